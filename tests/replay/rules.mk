# Tests of cudapool-replay.
.PHONY: replay-tests
replay-tests: $(B)/cudapool-replay $(B)/libcudapool.so $(B)/tests/replay/churn

$(B)/tests/replay/churn: tests/replay/churn.c $(B)/sim/libcuda.so.1
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) $< $(B)/sim/libcuda.so.1 $(LDFLAGS) -o $@
