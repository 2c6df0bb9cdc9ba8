# `make fuzz FUZZ_SECONDS=600 FUZZ_TARGETS='graph sym'` runs fuzz_graph.c and fuzz_sym.c in turn.
# What a target has learnt, and any input that breaks it, stay in build/fuzz/corpus/ and findings/.

FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(sort $(wildcard tests/fuzz/fuzz_*.c)))
FUZZ_TARGETS ?= $(FUZZ_NAMES)
FUZZ_SECONDS ?= 10
FUZZ_CC ?= clang-$(LLVM_VERSION)
FUZZ_PROGRAMS := $(FUZZ_NAMES:%=$(BUILD)/tests/fuzz/fuzz_%)
FUZZ_SUPPORT := $(BUILD)/tests/fuzz/harness.o $(BUILD)/tests/fuzz/mutate.o
FUZZ_MAKE = $(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) \
    CFLAGS='$(SANITIZE_CFLAGS) -fsanitize=fuzzer-no-link'

# Seeds of a target, beside those in seeds/NAME/.
FUZZ_SEEDS_archive := tests/fixtures/tied_buffers.pt2
FUZZ_SEEDS_graph := $(wildcard tests/fixtures/*.json)
FUZZ_SEEDS_json := tests/fixtures/refused.json
FUZZ_SEEDS_pipeline := tests/fixtures/scalar_read.json

.PHONY: fuzz fuzz-programs soak-damaged

fuzz: ## Run each fuzzer for FUZZ_SECONDS; FUZZ_TARGETS chooses among them
	@$(NEED) $(FUZZ_CC):$(FUZZ_CC)
	@$(FUZZ_CC) -print-file-name=libclang_rt.fuzzer-$$(uname -m).a | grep -q / || \
	    $(NEED) libclang_rt.fuzzer:libclang-rt-$(LLVM_VERSION)-dev
	+@$(FUZZ_MAKE) $(PARALLEL) fuzz-programs
	+@$(FUZZ_MAKE) -j1 $(FUZZ_TARGETS:%=run-fuzzer-%)

fuzz-programs: $(FUZZ_TARGETS:%=$(BUILD)/tests/fuzz/fuzz_%)

run-fuzzer-%: $(BUILD)/tests/fuzz/fuzz_%
	@mkdir -p $(BUILD)/corpus/$* $(BUILD)/findings
	@cp $(FUZZ_SEEDS_$*) $(wildcard tests/fuzz/seeds/$*/*) $(BUILD)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=$(BUILD)/findings/$*- \
	    $(BUILD)/corpus/$* 2>$(BUILD)/$*.log || { tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "fuzz_$*: $$(tail -n 1 $(BUILD)/$*.log)"

$(FUZZ_PROGRAMS): %: %.o $(FUZZ_SUPPORT) $(TEST_SUPPORT) $(BUILD)/libdealias.a
	@$(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(TEST_LIBRARIES)

soak-damaged: $(BUILD)/tests/fuzz/blind ## Compile PROGRAMS damaged programs, from SEED on
	@$< $(SEED) $(PROGRAMS)

$(BUILD)/tests/fuzz/blind: $(addprefix $(BUILD)/tests/fuzz/,blind.o fuzz_pipeline.o harness.o) \
    $(TEST_SUPPORT) $(BUILD)/libdealias.a
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(TEST_LIBRARIES)

$(BUILD)/tests/fuzz/fuzz_pipeline $(BUILD)/tests/fuzz/blind: \
    $(call objects,$(filter-out %/runner.c,$(call sources,tests/property)))
