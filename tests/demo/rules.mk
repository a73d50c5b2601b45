# A leaky program under the library: on the GPU if there is one, else on the simulated driver.
.PHONY: demo
demo: $(B)/demo/leaky $(B)/libcudapool.so sim
	@cd $(B)/demo && if ./leaky --probe 2>/dev/null; then \
		echo 'Running tests/demo/leaky.c on the GPU.'; \
	else \
		echo 'No GPU here: running tests/demo/leaky.c on the simulated driver.'; \
		export LD_LIBRARY_PATH=../sim; \
	fi && echo && LD_PRELOAD=../libcudapool.so ./leaky

$(B)/demo/leaky $(B)/demo/server: $(B)/demo/%: tests/demo/%.c $(B)/sim/libcuda.so.1
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) -g $< $(B)/sim/libcuda.so.1 $(LDFLAGS) -o $@
