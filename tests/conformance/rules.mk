# The differential conformance suite. TEST_REAL_GPU=1 runs it on the real driver.
CONFORMANCE_OBJ := $(B)/obj/conformance
CONFORMANCE_NAMES := $(sort $(basename $(notdir $(wildcard tests/conformance/*.c))))
CONFORMANCE_TARGETS := $(B)/tests/conformance $(B)/tests/conformance-per-thread
CONFORMANCE_COMPILE = $(BEGIN) && $(CC) $(BASE_CFLAGS) -c -o $@ $<

.PHONY: conformance-tests
conformance-tests: $(CONFORMANCE_TARGETS) sim

$(CONFORMANCE_OBJ)/legacy/%.o: tests/conformance/%.c
	$(CONFORMANCE_COMPILE)

# The same cases through the _ptds and _ptsz functions.
$(CONFORMANCE_OBJ)/per-thread/%.o: tests/conformance/%.c
	$(CONFORMANCE_COMPILE) -DCUDA_API_PER_THREAD_DEFAULT_STREAM

$(CONFORMANCE_OBJ)/legacy/rig.o $(CONFORMANCE_OBJ)/per-thread/rig.o: tests/conformance/kernels.ptx

$(B)/tests/conformance: $(CONFORMANCE_NAMES:%=$(CONFORMANCE_OBJ)/legacy/%.o)
$(B)/tests/conformance-per-thread: $(CONFORMANCE_NAMES:%=$(CONFORMANCE_OBJ)/per-thread/%.o)

# No run path: LD_LIBRARY_PATH picks the simulator, and otherwise the real driver is loaded.
$(CONFORMANCE_TARGETS): | $(B)/sim/libcuda.so
	$(BEGIN) && $(CC) $(BASE_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) -L$(B)/sim -lcuda -ldl
