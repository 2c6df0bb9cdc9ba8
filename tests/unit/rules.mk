# Each test_NAME.c is one cmocka program, run from the top of the checkout.
# `make run-unit-NAME` runs one of them.

UNIT_NAMES := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_PROGRAMS := $(UNIT_NAMES:%=$(BUILD)/tests/unit/test_%)
UNIT_RUNS := $(UNIT_NAMES:%=run-unit-%)

.PHONY: run-unit-tests $(UNIT_RUNS)
run-tests: run-unit-tests
run-unit-tests: $(UNIT_RUNS)

$(UNIT_RUNS): run-unit-%: $(BUILD)/tests/unit/test_%
	$< 2>&1

# As an archive, the server gives a test the modules that it calls, and never `main`.
$(BUILD)/libserver.a: $(SERVER)
	@rm -f $@ && $(AR) rcs $@ $^

$(UNIT_PROGRAMS): %: %.o $(TEST_SUPPORT) $(BUILD)/libserver.a $(BUILD)/libdealias.a
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(TEST_LIBRARIES)
