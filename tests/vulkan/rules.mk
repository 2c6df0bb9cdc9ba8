# The Vulkan delegate. docs/vulkan.md says what each of the two targets shows.

# ExecuTorch's Vulkan backend as a shared library. Its wheel has none, and we do not build one.
VULKAN_BACKEND ?=

.PHONY: test-vulkan test-vulkan-blobs

test-vulkan: $(BUILD)/dealias executorch-env ## Run our Vulkan files; needs VULKAN_BACKEND=library
	@test -f "$(VULKAN_BACKEND)" || { \
	    echo "Set VULKAN_BACKEND to the library of ExecuTorch's Vulkan backend: see docs/vulkan.md." >&2; \
	    exit 1; }
	EXECUTORCH_LIBRARIES=$(abspath $(VULKAN_BACKEND)) \
	    $(call PYTEST,$(EXECUTORCH_ENV)) tests/vulkan/test_runtime.py $(ARGS)

test-vulkan-blobs: $(BUILD)/dealias executorch-env ## Check our Vulkan graphs against ExecuTorch's registry
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/vulkan/test_blobs.py $(ARGS)
