# The page, in headless Chromium. Screenshots are left in $(BUILD)/screenshots.

PAGE_ENV := $(CACHE)/page

.PHONY: test-page
test-page: $(BUILD)/dealias ## Test the web page in headless Chromium
	@$(NEED) chromium:chromium
	@$(PYTHON_ENV) $(PAGE_ENV) pytest==9.1.1 playwright==1.65.2
	$(call PYTEST,$(PAGE_ENV)) tests/page $(ARGS)

.PHONY: page-picture
page-picture: ## Draw docs/page.png anew
	@$(MAKE) test-page ARGS='-k "test_plan_fits_the_window and light-1280"'
	cp $(BUILD)/screenshots/plan-light-1280.png docs/page.png
