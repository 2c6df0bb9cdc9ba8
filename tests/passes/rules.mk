# `make run-pass-tests CASES=tests/passes/dce/effects.txt` runs just some files.

CASES ?= $(sort $(wildcard tests/passes/*/*.txt))
PASS_RUNNER := $(BUILD)/tests/passes/runner

.PHONY: run-pass-tests refresh-tests
run-tests: run-pass-tests

run-pass-tests: $(PASS_RUNNER)
	@$< $(CASES) 2>&1

refresh-tests: $(PASS_RUNNER) ## Rewrite the expectations of the pass tests; review the diff
	@$< --refresh $(CASES) >/dev/null

$(PASS_RUNNER): $(call objects,$(call sources,tests/passes)) $(TEST_SUPPORT) $(BUILD)/libdealias.a
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(TEST_LIBRARIES)
