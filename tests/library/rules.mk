# The installed library, as a program outside the project uses it.

$(BUILD)/lint/tests/library/%: ALL_CPPFLAGS += -Ipasses/driver

.PHONY: run-library-tests
run-tests: run-library-tests
run-library-tests: $(BUILD)/dealias $(BUILD)/libdealias.so | service-packages
	@[ -e /usr/share/i18n/locales/de_DE ] || $(NEED) de_DE:locales
	@rm -rf $(BUILD)/installed
	@$(MAKE) --silent install PREFIX=$(abspath $(BUILD)/installed)
	@$(SERVICE_PYTHON) PREFIX=$(abspath $(BUILD)/installed) CC='$(CC) $(CFLAGS)' \
	    python3 -m unittest --quiet tests/library/test_installed.py
