# Tests of cudapool-replay.
.PHONY: test-replay
test-replay: $(B)/cudapool-replay $(B)/libcudapool.so $(B)/tests/replay/churn
	$(UNITTEST) tests/replay

$(B)/tests/replay/churn: tests/replay/churn.c $(B)/sim/libcuda.so.1
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $< $(B)/sim/libcuda.so.1 $(LDFLAGS) -o $@
