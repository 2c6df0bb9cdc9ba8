# The options `quantize` and `external_weights`, on ExecuTorch's real runtime.

.PHONY: test-quantize bench-quantize
test-quantize: $(BUILD)/dealias library executorch-env ## Run quantized files and external weights on ExecuTorch's runtime
	@$(NEED) /usr/bin/time:time
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/quantize $(ARGS)

bench-quantize: library executorch-env $(TRANSFORMERS) ## Quantize SmolLM2-135M's layers, beside torchao; prints Markdown
	@$(EXECUTORCH_SCRIPT) tests/quantize/bench.py $(ARGS)
