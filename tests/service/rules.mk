# Tests of the real daemon and the real command line. They take the binary from $DEALIAS.

SERVICE_TESTS := $(patsubst tests/service/test_%.py,%,$(wildcard tests/service/test_*.py))
SERVICE_PYTHON = DEALIAS=$(BUILD)/dealias PYTHONPATH=tests/service PYTHONDONTWRITEBYTECODE=1
CONFORMANCE_ENV := $(CACHE)/conformance
PROMETHEUS := $(CACHE)/prometheus
PROMTOOL := $(PROMETHEUS)/usr/bin/promtool

.PHONY: run-service-tests service-packages test-threads test-conformance

run-tests: run-service-tests
run-service-tests: $(addprefix run-service-,$(SERVICE_TESTS))

# One file: `make run-service-limits`.
run-service-%: tests/service/test_%.py $(BUILD)/dealias | service-packages
	@$(SERVICE_PYTHON) python3 -m unittest --quiet test_$*

service-packages: build-packages
	@$(NEED) python3:python3 openssl:openssl

# ThreadSanitizer of GCC 12 cannot start under the address randomization of newer kernels.
test-threads: ## Run the service tests of load and operation under ThreadSanitizer
	@$(MAKE) $(PARALLEL) BUILD=$(BUILD)/threads CFLAGS='-O1 -g -fsanitize=thread' all
	@TSAN_OPTIONS=halt_on_error=1 setarch -R $(MAKE) BUILD=$(BUILD)/threads \
	    run-service-load run-service-queue run-service-operation

test-conformance: $(BUILD)/dealias $(PROMTOOL) ## Check the API with schemathesis, and the metrics
	@$(PYTHON_ENV) $(CONFORMANCE_ENV) schemathesis==4.32.5
	@$(SERVICE_PYTHON) PROMTOOL=$(PROMTOOL) $(CONFORMANCE_ENV)/bin/python -m unittest conformance

# Unpacked and not installed, since installing Debian's package starts a Prometheus server. Newer
# releases have the tool in a package of its own.
$(PROMTOOL):
	@echo "Unpacking Prometheus into $(PROMETHEUS)" >&2
	@rm -rf $(PROMETHEUS) && mkdir -p $(PROMETHEUS) && cd $(PROMETHEUS) && \
	    apt-get -qq download prometheus && { apt-get -qq download promtool 2>/dev/null || true; } && \
	    for package in ./*.deb; do dpkg-deb --extract $$package .; done && rm ./*.deb && touch $@
