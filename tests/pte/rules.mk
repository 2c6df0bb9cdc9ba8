# Our .pte files on ExecuTorch's real runtime. ARGS goes to pytest.

.PHONY: test-pte kernel-table
test-pte: $(BUILD)/dealias executorch-env ## Run the .pte files that we write on ExecuTorch's runtime
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/pte $(ARGS)

kernel-table: executorch-env ## Derive the table of the runtime's kernels again from ExecuTorch
	$(EXECUTORCH_ENV)/bin/python passes/backends/portable/derive_kernels.py > $(BUILD)/kernels.def
	mv $(BUILD)/kernels.def passes/backends/portable/kernels.def
