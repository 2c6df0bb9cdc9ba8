# The Vulkan delegate. docs/vulkan.md says what each of the two targets shows.

EXECUTORCH_REPOSITORY := https://github.com/pytorch/executorch
EXECUTORCH_SOURCE ?= $(CACHE)/executorch-source-$(EXECUTORCH_VERSION)
VULKAN_TOOLS := $(CACHE)/vulkan-tools
VULKAN_RUNTIME := $(CACHE)/vulkan-runtime-$(EXECUTORCH_VERSION)
VULKAN_LIBRARY := $(VULKAN_RUNTIME)/libvulkan_backend.so

.PHONY: vulkan-runtime test-vulkan test-vulkan-blobs

$(VULKAN_TOOLS)/bin/glslc:
	micromamba create -y -q -p $(VULKAN_TOOLS) -c conda-forge shaderc=2026.3 mesa-lavapipe=26.2.3 \
	    libvulkan-headers=1.4.341 libvulkan-loader=1.4.341 vulkan-memory-allocator=3.3.0 \
	    flatbuffers=25.12.19

$(CACHE)/executorch-source-$(EXECUTORCH_VERSION):
	@$(NEED) git:git
	git clone --depth 1 --branch v$(EXECUTORCH_VERSION) $(EXECUTORCH_REPOSITORY) $@

# Built once for each release of ExecuTorch: from then on the sources are not needed.
$(VULKAN_LIBRARY): | executorch-env $(VULKAN_TOOLS)/bin/glslc
	@$(NEED) g++:g++
	@$(MAKE) $(EXECUTORCH_SOURCE)
	@mkdir -p $(@D)
	@$(MAKE) $(PARALLEL) -C $(@D) -f $(abspath tests/vulkan/runtime.mk) TOOLS=$(VULKAN_TOOLS) \
	    SOURCE=$(abspath $(EXECUTORCH_SOURCE)) PYTHON=$(EXECUTORCH_ENV)/bin/python

vulkan-runtime: $(VULKAN_LIBRARY)

test-vulkan: $(BUILD)/dealias vulkan-runtime ## Run our Vulkan files on lavapipe; needs micromamba
	EXECUTORCH_LIBRARIES=$(VULKAN_LIBRARY) \
	    VK_DRIVER_FILES=$(wildcard $(VULKAN_TOOLS)/share/vulkan/icd.d/lvp_icd.*.json) \
	    $(call PYTEST,$(EXECUTORCH_ENV)) tests/vulkan/test_runtime.py $(ARGS)

test-vulkan-blobs: $(BUILD)/dealias executorch-env ## Check our Vulkan graphs against ExecuTorch's registry
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/vulkan/test_blobs.py $(ARGS)
