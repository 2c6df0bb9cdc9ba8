# `dealias convert`, with the oldest and the newest transformers. ARGS goes to pytest.

NEWEST_TRANSFORMERS_VERSION := 5.27.1
NEWEST_TRANSFORMERS := $(CACHE)/transformers-$(NEWEST_TRANSFORMERS_VERSION)-pytorch-$(PYTORCH_VERSION)
TEST_CONVERT = $(call PYTEST,$(EXECUTORCH_ENV)) --disable-plugin-autoload tests/convert $(ARGS)

.PHONY: test-convert
test-convert: $(BUILD)/dealias library executorch-env $(TRANSFORMERS) $(NEWEST_TRANSFORMERS) ## Convert tiny checkpoints of transformers, and run the files
	PYTHONPATH=$(TRANSFORMERS) $(TEST_CONVERT)
	PYTHONPATH=$(NEWEST_TRANSFORMERS) $(TEST_CONVERT)

.PHONY: test-pretrained
test-pretrained: library executorch-env $(TRANSFORMERS) ## Convert four models from the hub, and compare the files with PyTorch
	@$(NEED) espeak-ng:espeak-ng
	@$(EXECUTORCH_SCRIPT) tests/convert/pretrained.py $(BUILD)/pretrained $(ARGS)
