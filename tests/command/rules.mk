# Tests of scripts/cudapool.
.PHONY: command-tests
command-tests: $(B)/libcudapool.so $(B)/tests/command/solver sim \
	$(B)/tests/preload/hosts/service

# Unoptimised, so that the report's lines are those of the source.
$(B)/tests/command/solver: tests/command/solver.c $(B)/sim/libcuda.so.1
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) -O0 -g -ffile-prefix-map=$(CURDIR)=. $< $(B)/sim/libcuda.so.1 -o $@
