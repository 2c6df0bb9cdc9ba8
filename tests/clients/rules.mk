# The Python package without PyTorch, and the build-system examples.

CLIENTS_ENV := $(CACHE)/clients
BAZEL_ENV := $(CACHE)/bazel-7

.PHONY: test-clients test-bazel clients-env

test-clients: $(BUILD)/dealias library clients-env ## Test the Python package without PyTorch, and the Make and CMake rules
	@$(NEED) cmake:cmake
	$(call PYTEST,$(CLIENTS_ENV)) tests/clients -k 'not bazel' $(ARGS)

test-bazel: $(BUILD)/dealias library clients-env ## Test the Bazel rule; installs Bazel with micromamba
	@[ -x $(BAZEL_ENV)/bin/bazel ] || micromamba create -y -q -p $(BAZEL_ENV) -c conda-forge bazel=7
	BAZEL_PREFIX=$(BAZEL_ENV) $(call PYTEST,$(CLIENTS_ENV)) tests/clients -k bazel $(ARGS)

clients-env:
	@$(PYTHON_ENV) $(CLIENTS_ENV) pytest==9.1.1 setuptools==84.0.0
