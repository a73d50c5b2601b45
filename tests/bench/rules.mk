# Benchmarks on a real GPU. NVCC_FLAGS, NVCC_LINK and require-gpu come from tests/gpu/rules.mk.
# RMM is an optional peer: `make bench-deps` fetches it, and the next build picks it up.
RMM_HOME := $(B)/rmm
RMM_LIBRARIES := $(wildcard $(RMM_HOME)/librmm/lib64/*.so $(RMM_HOME)/rapids_logger/lib64/*.so)
# RMM needs the Thrust and CUB that it ships with, so every contender is built against those.
RMM_FLAGS := $(if $(RMM_LIBRARIES),-DWITH_RMM -I$(RMM_HOME)/librmm/include/rapids \
	-isystem $(RMM_HOME)/librmm/include -isystem $(RMM_HOME)/rapids_logger/include)
RMM_LINK := $(if $(RMM_LIBRARIES),-L$(B)/bench -lrmm -lrapids_logger -Xlinker -rpath='$$ORIGIN')

BENCH_OBJECTS := $(addprefix $(B)/obj/bench/,$(addsuffix .o,worker timing allocators patterns \
	streams bystanders pipeline sorts in_kernel no_allocation))

.PHONY: benchmarks bench bench-deps
benchmarks: $(B)/bench/worker $(B)/bench/ordinary

bench: require-gpu
	$(MAKE) all benchmarks
	TEST_BUILD=$(B) $(PYTHON) -m tests.bench $(BENCH_ARGS)

bench-deps:
	$(PYTHON) -m pip install --quiet --upgrade --only-binary=:all: --target $(RMM_HOME) librmm-cu13

$(B)/obj/bench/%.o: tests/bench/programs/%.cu $(RMM_LIBRARIES)
	@$(BEGIN)
	$(NVCC) $(filter-out -g,$(NVCC_FLAGS)) -O3 -DNDEBUG $(RMM_FLAGS) -c $< -o $@

$(B)/bench/worker: $(BENCH_OBJECTS)
	@$(BEGIN)
	$(if $(RMM_LIBRARIES),cp $(RMM_LIBRARIES) $(@D))
	$(NVCC_LINK) $^ -o $@ $(RMM_LINK)

# With debug information, which the exit report has to read.
$(B)/bench/ordinary: tests/bench/programs/ordinary.cu
	@$(BEGIN)
	$(NVCC) $(NVCC_FLAGS) -O2 $< -o $@
