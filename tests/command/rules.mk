# Tests of scripts/cudapool.
.PHONY: test-command
test-command: $(B)/libcudapool.so $(B)/tests/command/solver
	$(UNITTEST) tests/command

# Unoptimised, so that the report's lines are those of the source.
$(B)/tests/command/solver: tests/command/solver.c $(B)/sim/libcuda.so.1
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -O0 -g -ffile-prefix-map=$(CURDIR)=. $< $(B)/sim/libcuda.so.1 -o $@
