# A wheel that needs nothing but the C library: auditwheel copies the other libraries into it.

WHEEL_ENV := $(CACHE)/wheel
WHEELS := $(BUILD)/wheel

.PHONY: wheel
wheel: $(BUILD)/dealias $(BUILD)/libdealias.so ## Make a self-contained Python wheel in build/wheel
	@$(PYTHON_ENV) $(WHEEL_ENV) setuptools==84.0.0 auditwheel==6.8.2 patchelf==0.19.3.0
	@rm -rf $(WHEELS)
	DEALIAS_BUILD=$(BUILD) $(WHEEL_ENV)/bin/python -m pip wheel --quiet --no-build-isolation \
	    --no-deps --wheel-dir $(WHEELS)/linked ./deploy/python
	PATH="$(WHEEL_ENV)/bin:$$PATH" auditwheel repair --strip --wheel-dir $(WHEELS) \
	    $(WHEELS)/linked/*.whl 2>$(WHEELS)/log || { cat $(WHEELS)/log >&2; exit 1; }
	@rm -r $(WHEELS)/linked $(WHEELS)/log && ls $(WHEELS)/*.whl
