# The page, in headless Chromium. Screenshots are left in $(BUILD)/screenshots.

PAGE_ENV := $(CACHE)/page

.PHONY: test-page
test-page: $(BUILD)/dealias ## Test the web page in headless Chromium
	@$(NEED) chromium:chromium
	@$(PYTHON_ENV) $(PAGE_ENV) pytest==9.1.1 playwright==1.65.2
	$(call PYTEST,$(PAGE_ENV)) tests/page $(ARGS)
