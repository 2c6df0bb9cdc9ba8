$(BUILD)/passes/ops/registry.o: $(wildcard passes/ops/*.txt)

.PHONY: op-table
op-table: pytorch-env ## Derive the table of ATen's operators again from PyTorch
	$(PYTORCH_ENV)/bin/python passes/ops/derive_table.py > $(BUILD)/aten.txt
	mv $(BUILD)/aten.txt passes/ops/aten.txt
