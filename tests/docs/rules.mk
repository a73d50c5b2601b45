# The manual's examples, taken from the pages themselves.
DOCS_GPU_PROGRAMS := $(B)/docs/sort $(B)/docs/nodes

.PHONY: docs-tests option-docs
docs-tests: $(B)/docs/phases $(B)/demo/leaky $(B)/demo/server sim

option-docs: $(B)/libcudapool.so
	PYTHONPATH=scripts/python $(PYTHON) -m scripts.write_option_docs $<

gpu-tests: $(DOCS_GPU_PROGRAMS)

$(addprefix $(B)/docs/,phases.c sort.cu nodes.cu): docs/api.md
	@$(BEGIN)
	$(PYTHON) -m tests.docs.examples $(@F) >$@

$(B)/docs/phases: $(B)/docs/phases.c $(B)/libcudapool.so
	$(CC) $(BASE_CFLAGS) -std=c99 $< -L$(B) -lcudapool -Wl,-rpath,'$$ORIGIN/..' $(LDFLAGS) -o $@

$(DOCS_GPU_PROGRAMS): %: %.cu | $(B)/libcudapool.so
	$(NVCC) $(NVCC_FLAGS) $< -L$(B) -lcudapool -Xlinker -rpath,'$$ORIGIN/..' -o $@
