# `make soak SEED=7 PROGRAMS=1` repeats the seed that a failure printed. WAYS=one compiles each
# program for one target, or one subset of the passes, instead of for all.

PROPERTY_RUNNER := $(BUILD)/tests/property/runner
SEED ?= 0
PROGRAMS ?= 100000
WAYS ?= all

.PHONY: run-property-tests soak
run-tests: run-property-tests

run-property-tests: $(PROPERTY_RUNNER)
	@$< 0 500 all

soak: $(PROPERTY_RUNNER) ## Check PROGRAMS random programs, from SEED on
	@$< $(SEED) $(PROGRAMS) $(WAYS)

$(PROPERTY_RUNNER): $(call objects,$(call sources,tests/property)) $(TEST_SUPPORT) \
    $(BUILD)/libdealias.a
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(TEST_LIBRARIES)
