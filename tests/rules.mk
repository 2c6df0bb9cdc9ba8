# What the test folders share. A folder joins `make test` with a line `run-tests: run-its-tests`.

SANITIZE_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined \
    -fno-sanitize-recover=all

TEST_SUPPORT := $(call objects,$(call sources,tests/support))
TEST_LIBRARIES = $(LIBRARIES) $(shell pkg-config --libs cmocka)

# Python environments live outside the checkout, and are named by what they hold.
PYTHON_ENV := deploy/tools/python-env
PYTORCH_VERSION := 2.14.1
PYTORCH_ENV := $(CACHE)/pytorch-$(PYTORCH_VERSION)

# The newest releases that we support. ExecuTorch asks for a PyTorch of its own.
NEWEST_PYTORCH := 2.16.0
NEWEST_EXECUTORCH := 1.6.0
NEWEST_EXECUTORCH_PYTORCH := 2.15.0

.PHONY: test run-tests test-packages pytorch-env

test: ## Run unit, pass and service tests under ASan and UBSan; needs no PyTorch
	@$(MAKE) $(PARALLEL) --output-sync=line BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE_CFLAGS)' \
	    run-tests

run-tests:

test-packages: build-packages
	@$(NEED) cmocka.pc:libcmocka-dev curl:curl

$(call objects,$(call sources,tests)): | test-packages

pytorch-env:
	@$(PYTHON_ENV) $(PYTORCH_ENV) --torch $(PYTORCH_VERSION) \
	    pytest==9.1.1 pytest-xdist==3.8.0 expecttest==0.3.0
