# `dealias check`, `profile` and `explain`. ARGS goes to pytest.

.PHONY: test-inspection
test-inspection: $(BUILD)/dealias library executorch-env ## Check, profile and explain right and damaged files
	$(call PYTEST,$(EXECUTORCH_ENV)) --disable-plugin-autoload tests/inspection $(ARGS)
