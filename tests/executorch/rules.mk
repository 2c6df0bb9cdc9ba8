# This is the release of ExecuTorch that was built against $(PYTORCH_VERSION).
EXECUTORCH_VERSION := 1.5.1
EXECUTORCH_ENV := $(CACHE)/executorch-$(EXECUTORCH_VERSION)

.PHONY: test-executorch
test-executorch: $(BUILD)/dealias ## Lower our output with ExecuTorch, which it installs, and run it
	@$(PYTHON_ENV) $(EXECUTORCH_ENV) --torch $(PYTORCH_VERSION) \
	    executorch==$(EXECUTORCH_VERSION) pytest==9.1.1
	$(call PYTEST,$(EXECUTORCH_ENV)) -rP --show-capture=stdout tests/executorch $(ARGS)
