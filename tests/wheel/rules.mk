# The Python package with its engine, as a user installs it, in front of ExecuTorch's runtime.

.PHONY: test-wheel

test-wheel: wheel executorch-env ## Install the wheel and the git URL afresh, and run what they lower
	@$(NEED) git:git
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/wheel $(ARGS)
