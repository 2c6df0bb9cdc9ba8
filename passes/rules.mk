$(OPERATOR_TABLES:.o=.c): $(BUILD)/embedded/%.c: passes/ops/%.txt

.PHONY: op-table
op-table: ## Derive the table of ATen's operators again from the newest PyTorch
	@$(MAKE) pytorch-env PYTORCH_VERSION=$(NEWEST_PYTORCH)
	$(CACHE)/pytorch-$(NEWEST_PYTORCH)/bin/python passes/ops/derive_table.py > $(BUILD)/aten.txt
	mv $(BUILD)/aten.txt passes/ops/aten.txt

.PHONY: library-table
library-table: newest-env ## Derive the schemas of torchao's and ExecuTorch's operators again
	$(NEWEST_ENV)/bin/python passes/ops/derive_libraries.py > $(BUILD)/libraries.txt
	mv $(BUILD)/libraries.txt passes/ops/libraries.txt

# These have loops over whole models. Neither flag changes a result.
$(call objects,passes/quantize/scales.c passes/constants/convert.c passes/constants/numbers.c): \
    ALL_CFLAGS += -ftree-vectorize -fno-trapping-math
