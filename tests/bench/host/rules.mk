# The pool and the tracker alone, on the CPU.
.PHONY: bench-host
bench-host: $(B)/bench/host
	TEST_BUILD=$(B) TEST_EMULATOR='$(EMULATOR)' $(PYTHON) -m tests.bench.host $(BENCH_ARGS)

$(B)/bench/host: $(call objects,tests/bench/host/churn.c scripts/replay/gpu.c) $(B)/obj/core.a
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) $^ $(CORE_LIBS) $(LDFLAGS) -o $@
