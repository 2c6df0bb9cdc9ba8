# The options `quantize` and `external_weights`, on ExecuTorch's real runtime.

.PHONY: test-quantize
test-quantize: $(BUILD)/dealias library executorch-env ## Run quantized files and external weights on ExecuTorch's runtime
	@$(NEED) /usr/bin/time:time
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/quantize $(ARGS)
