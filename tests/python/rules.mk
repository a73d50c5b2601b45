# Python programs, on stand-ins for PyTorch and CuPy.
.PHONY: python-tests
python-tests: $(B)/libcudapool.so sim $(B)/tests/python/cupy/cuda/memory.so \
	$(B)/tests/preload/hosts/tensors $(B)/tests/python/future_python.so \
	$(B)/tests/preload/plugins/linked.so

# The library knows CuPy's pool by this path.
$(B)/tests/python/cupy/cuda/memory.so: $(B)/tests/preload/plugins/cache.so
	@$(BEGIN)
	cp $< $@

$(B)/tests/python/future_python.so: tests/python/future_python.c
	@$(BEGIN)
	$(CC) $(BASE_CFLAGS) -fPIC -shared $< -o $@
