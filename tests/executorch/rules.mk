# This is the release of ExecuTorch that was built against $(PYTORCH_VERSION).
EXECUTORCH_VERSION := 1.5.1
EXECUTORCH_ENV := $(CACHE)/executorch-$(EXECUTORCH_VERSION)

.PHONY: executorch-env test-executorch
executorch-env:
	@$(PYTHON_ENV) $(EXECUTORCH_ENV) --torch $(PYTORCH_VERSION) \
	    executorch==$(EXECUTORCH_VERSION) onnx==1.24.0 onnxscript==0.7.2 onnxruntime==1.32.0 \
	    pytest==9.1.1

test-executorch: $(BUILD)/dealias executorch-env ## Hand our output to ExecuTorch and ONNX, which it installs
	$(call PYTEST,$(EXECUTORCH_ENV)) -rP --show-capture=stdout tests/executorch $(ARGS)
