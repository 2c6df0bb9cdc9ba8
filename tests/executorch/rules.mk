# This is the release of ExecuTorch that was built against $(PYTORCH_VERSION).
EXECUTORCH_VERSION := 1.5.1
EXECUTORCH_ENV := $(CACHE)/executorch-$(EXECUTORCH_VERSION)

.PHONY: executorch-env test-executorch
executorch-env:
	@$(PYTHON_ENV) $(EXECUTORCH_ENV) --torch $(PYTORCH_VERSION) \
	    executorch==$(EXECUTORCH_VERSION) onnx==1.24.0 onnxscript==0.7.2 onnxruntime==1.32.0 \
	    pytest==9.1.1 expecttest==0.3.0

test-executorch: $(BUILD)/dealias library executorch-env ## Hand our output to ExecuTorch and ONNX, which it installs
	$(call PYTEST,$(EXECUTORCH_ENV)) -rP --show-capture=stdout tests/executorch $(ARGS)

NEWEST_ENV := $(CACHE)/executorch-$(NEWEST_EXECUTORCH)

# Compiling all its Python takes longer than what the tests import of it.
.PHONY: newest-env test-newest
newest-env:
	@PIP_COMPILE=false $(PYTHON_ENV) $(NEWEST_ENV) --torch $(NEWEST_EXECUTORCH_PYTORCH) \
	    executorch==$(NEWEST_EXECUTORCH) pytest==9.1.1 expecttest==0.3.0

test-newest: $(BUILD)/dealias library newest-env ## Run the README's example and some .pte tests with the newest ExecuTorch
	$(call PYTEST,$(NEWEST_ENV)) tests/executorch/test_readme_files.py tests/pte/test_emission.py \
	    tests/xnnpack/test_partitions.py $(ARGS)
