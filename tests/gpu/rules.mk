# Tests on a real GPU. The programs are built as a user would build them: plain nvcc -g.
NVCC_ARCH ?= -gencode arch=compute_75,code=compute_75 -gencode arch=compute_90,code=sm_90
NVCC_FLAGS = -std=c++17 -g $(NVCC_ARCH) -Iinterpose/include -MMD -MP \
	-Xcompiler -Wall,-Wextra $(if $(WERROR),-Xcompiler $(WERROR) -Werror all-warnings)
# Given an architecture, nvcc would compile a device-link stub that nothing here needs.
NVCC_LINK = $(NVCC) --no-device-link -Wno-deprecated-gpu-targets -Xlinker -rpath,$(CUDA_HOME)/lib64

GPU_LINKED := $(addprefix $(B)/gpu/,stream_api thrust_header arena)
GPU_PROGRAMS := $(GPU_LINKED) $(addprefix $(B)/gpu/,thrust_sort thrust_sort_shared \
	thrust_sort_per_thread exit_order exit_order_shared driver_api libraries full_gpu kinds mistakes \
	objects deep_host deep_plugin.so)
# Without the EGL and GL headers the GL tests are skipped.
GPU_GL_PROGRAM = $(shell $(CC) -E -include EGL/egl.h -include GL/gl.h -xc /dev/null \
	>/dev/null 2>&1 && echo $(B)/gpu/gl_interop)

.PHONY: gpu-tests test-gpu require-gpu
gpu-tests: $(GPU_PROGRAMS) $(GPU_GL_PROGRAM) $(B)/tests/preload/hosts/service

require-gpu:
	@$(PYTHON) -m tests.gpu.device

test-gpu: require-gpu
	$(MAKE) all gpu-tests conformance-tests
	TEST_BUILD=$(B) $(PYTHON) -m tests.gpu
	TEST_REAL_GPU=1 $(RUN_SUITES) conformance

$(B)/obj/gpu/%.o: tests/gpu/programs/%.cu
	@$(BEGIN)
	$(NVCC) $(NVCC_FLAGS) -c $< -o $@

$(B)/obj/gpu/%.o: tests/gpu/programs/%.cpp
	@$(BEGIN)
	$(NVCC) $(NVCC_FLAGS) -c $< -o $@

$(B)/obj/gpu/%_per_thread.o: tests/gpu/programs/%.cu
	@$(BEGIN)
	$(NVCC) $(NVCC_FLAGS) --default-stream per-thread -c $< -o $@

.PRECIOUS: $(B)/obj/gpu/%.o $(B)/obj/gpu/%_per_thread.o

$(B)/gpu/%: $(B)/obj/gpu/%.o
	@$(BEGIN)
	$(NVCC_LINK) $< -o $@ $(GPU_LIBS)

$(B)/gpu/%_shared: $(B)/obj/gpu/%.o
	@$(BEGIN)
	$(NVCC_LINK) -cudart shared $< -o $@

$(B)/gpu/%.so: tests/gpu/programs/%.cpp
	@$(BEGIN)
	$(NVCC) $(NVCC_FLAGS) -shared -Xcompiler -fPIC $< -o $@

$(B)/gpu/driver_api: GPU_LIBS = -cudart none -lcuda
$(B)/gpu/kinds: GPU_LIBS = -lcuda
$(B)/gpu/libraries: GPU_LIBS = -lcublas -lcufft
$(B)/gpu/objects: GPU_LIBS = -lcuda -lcublas -lcufft -ldl
$(B)/gpu/full_gpu: GPU_LIBS = -lcublas
$(B)/gpu/gl_interop: GPU_LIBS = -lcuda -lEGL -lOpenGL
$(GPU_LINKED): GPU_LIBS = -L$(B) -lcudapool -Xlinker -rpath,'$$ORIGIN/..'
$(GPU_LINKED): | $(B)/libcudapool.so
