# Formatters and linters disagree between their own versions, so all are pinned.

LLVM_VERSION ?= 14
CLANG_FORMAT := clang-format-$(LLVM_VERSION)
CLANG_TIDY := clang-tidy-$(LLVM_VERSION)
LINT_ENV := $(CACHE)/lint

project_files = $(sort $(shell find proto passes server tests deploy -name build -prune -o \
    -name '$(1)' -print 2>/dev/null))
C_FILES = $(call project_files,*.[ch])
FORMATTED_FILES = $(C_FILES) $(call project_files,*.cpp)
PYTHON_FILES = $(call project_files,*.py)
LINT_STAMPS := $(patsubst %.c,$(BUILD)/lint/%.ok,$(call project_files,*.c))

.PHONY: lint lint-includes lint-c lint-python lint-stamps format lint-packages lint-env

lint: lint-includes lint-c lint-python ## Check includes, format, warnings, clang-tidy, ruff and mypy

lint-includes: service-packages
	@python3 tests/lint/includes.py $(filter-out tests/%,$(C_FILES))

lint-c: lint-packages
	@$(CLANG_FORMAT) --dry-run --Werror $(FORMATTED_FILES)
	@$(MAKE) $(PARALLEL) --keep-going --output-sync=target lint-stamps

# mypy reads PyTorch's own annotations, so that calls into it are checked too.
lint-python: lint-env pytorch-env
	@$(LINT_ENV)/bin/ruff check --quiet $(PYTHON_FILES)
	@$(LINT_ENV)/bin/ruff format --check $(PYTHON_FILES)
	@$(LINT_ENV)/bin/mypy --strict --python-executable $(PYTORCH_ENV)/bin/python \
	    --cache-dir $(BUILD)/lint/mypy $(filter-out tests/%,$(PYTHON_FILES))

format: lint-packages lint-env ## Format all C and Python in place
	@$(CLANG_FORMAT) -i $(FORMATTED_FILES)
	@$(LINT_ENV)/bin/ruff check --quiet --select I --fix $(PYTHON_FILES)
	@$(LINT_ENV)/bin/ruff format $(PYTHON_FILES)

lint-packages: test-packages
	@$(NEED) $(CLANG_FORMAT):$(CLANG_FORMAT) $(CLANG_TIDY):$(CLANG_TIDY)

lint-env:
	@$(PYTHON_ENV) $(LINT_ENV) ruff==0.17.8 mypy==2.5.0

lint-stamps: $(LINT_STAMPS)

# Paths explored in each function. Clang's own 225,000 takes seven minutes of CPU for the whole tree.
ANALYZER_BUDGET ?= -Xclang -analyzer-config -Xclang max-nodes=40000

# A file is checked again only when it or one of its headers changed. The compiler optimizes
# because its flow-sensitive warnings need that.
$(BUILD)/lint/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	@echo "  LINT $<"
	@$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Werror -g0 -MMD -MP -MT $@ -MF $(@:.ok=.d) \
	    -S -o /dev/null $<
	@$(CLANG_TIDY) --quiet $< -- $(ALL_CPPFLAGS) -std=c11 $(WARNINGS) -fno-caret-diagnostics \
	    $(ANALYZER_BUDGET)
	@touch $@

-include $(wildcard $(LINT_STAMPS:.ok=.d))
