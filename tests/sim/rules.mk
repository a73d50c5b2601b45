# The simulated driver, NVML, the fake GL, and stand-ins for the runtime and PyTorch.
SIM_OBJ := $(B)/obj/sim
SIM_PER_THREAD := copy memset stream_calls stream_memory
SIM_DRIVER_OBJECTS := $(patsubst tests/sim/%.c,$(SIM_OBJ)/%.o,$(wildcard tests/sim/driver/*.c)) \
	$(SIM_PER_THREAD:%=$(SIM_OBJ)/per-thread/%.o)
SIM_GL_OBJECTS := $(SIM_OBJ)/gl/egl.o $(SIM_OBJ)/gl/gl.o
SIM_TARGETS := $(addprefix $(B)/sim/,libcuda.so.1 libcuda.so libcudart.so.12 libcudart.so.13 \
	libcudart.so libcudart_static.a libnvidia-ml.so.1 gl/libEGL.so.1 gl/libEGL.so \
	torch/libc10_cuda.so)
# -Bsymbolic: a look-up must give the library's own function, not a preloaded one of that name.
SIM_LINK = $(BEGIN) && $(CC) $(BASE_CFLAGS) $(LDFLAGS) -shared -Wl,-Bsymbolic,-soname,$(@F) \
	-o $@ $(filter %.o,$^)
SIM_COMPILE = $(BEGIN) && $(CC) $(BASE_CFLAGS) -fPIC -c -o $@ $<

.PHONY: sim
sim: $(SIM_TARGETS)

$(SIM_OBJ)/driver/%.o: tests/sim/driver/%.c
	$(SIM_COMPILE)

$(SIM_OBJ)/per-thread/%.o: tests/sim/driver/%.c
	$(SIM_COMPILE) -DCUDA_API_PER_THREAD_DEFAULT_STREAM

$(B)/sim/libnvidia-ml.so.1: $(SIM_OBJ)/nvml.o $(B)/sim/libcuda.so.1
	$(SIM_LINK) $(B)/sim/libcuda.so.1

$(SIM_OBJ)/nvml.o: tests/sim/nvml/nvml.c
	$(SIM_COMPILE)

$(SIM_OBJ)/gl/%.o: tests/sim/gl/%.c
	$(SIM_COMPILE)

$(SIM_OBJ)/cudart-12.o $(SIM_OBJ)/cudart-13.o: $(SIM_OBJ)/cudart-%.o: tests/sim/runtime/cudart.c
	$(SIM_COMPILE) -DRUNTIME_VERSION=$*000

# Optimised as NVIDIA's is: a free after shutdown is recognised by what it keeps in registers.
$(SIM_OBJ)/cudart-static.o: tests/sim/runtime/cudart.c
	$(SIM_COMPILE) -O2 -fvisibility=hidden

# nodelete: its worker thread and fork handler must outlive a dlclose.
$(B)/sim/libcuda.so.1: $(SIM_DRIVER_OBJECTS) tests/sim/driver/exports.map
	$(SIM_LINK) -Wl,-z,nodelete,--version-script=tests/sim/driver/exports.map -ldl

# As in NVIDIA's runtime, each symbol's version is the soname.
$(B)/sim/libcudart.so.12 $(B)/sim/libcudart.so.13: $(B)/sim/libcudart.so.%: $(SIM_OBJ)/cudart-%.o
	$(SIM_LINK) -Wl,--default-symver -ldl

$(B)/sim/libcudart_static.a: $(SIM_OBJ)/cudart-static.o
	$(BEGIN) && $(AR) rcs $@ $<

$(B)/sim/gl/libEGL.so.1: $(SIM_GL_OBJECTS)
	$(SIM_LINK)

$(B)/sim/libcuda.so $(B)/sim/gl/libEGL.so: %: %.1
	ln -sf $(<F) $@

$(B)/sim/libcudart.so: $(B)/sim/libcudart.so.13
	ln -sf $(<F) $@

$(SIM_OBJ)/torch/%.o: tests/sim/torch/%.c
	$(SIM_COMPILE) -fno-optimize-sibling-calls

$(B)/sim/torch/libc10.so: $(SIM_OBJ)/torch/c10.o
	$(SIM_LINK)

$(B)/sim/torch/libc10_cuda.so: $(SIM_OBJ)/torch/c10_cuda.o $(B)/sim/torch/libc10.so \
		$(B)/sim/libcuda.so.1
	$(SIM_LINK) $(filter-out %.o,$^) -Wl,-rpath,$(abspath $(@D))
