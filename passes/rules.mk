$(OPERATOR_TABLES:.o=.c): $(BUILD)/embedded/%.c: passes/ops/%.txt

.PHONY: op-table
op-table: pytorch-env ## Derive the table of ATen's operators again from PyTorch
	$(PYTORCH_ENV)/bin/python passes/ops/derive_table.py > $(BUILD)/aten.txt
	mv $(BUILD)/aten.txt passes/ops/aten.txt

.PHONY: library-table
library-table: ## Derive the schemas of torchao's and ExecuTorch's operators again
	@$(PYTHON_ENV) $(EXECUTORCH_ENV) --torch $(PYTORCH_VERSION) executorch==$(EXECUTORCH_VERSION)
	$(EXECUTORCH_ENV)/bin/python passes/ops/derive_libraries.py > $(BUILD)/libraries.txt
	mv $(BUILD)/libraries.txt passes/ops/libraries.txt
