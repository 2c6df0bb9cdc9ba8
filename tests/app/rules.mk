# Our files in a C++ app, on this machine and on arm64. The runner is linked against the libraries
# in ExecuTorch's wheels. ARGS goes to pytest.

APP := $(BUILD)/app
NATIVE_WHEEL = $(EXECUTORCH_ENV)/lib/python3.??/site-packages/executorch
ARM64_WHEEL = $(CACHE)/executorch-$(EXECUTORCH_VERSION)-arm64/executorch

# Debian's qemu 7.2 computes some of the int8 kernels wrongly.
QEMU_VERSION := 10.2
QEMU := $(CACHE)/qemu-$(QEMU_VERSION)/bin/qemu-execve-aarch64

# The kernels and the backend register themselves, so nothing refers to their libraries.
link_runner = mkdir -p $(@D) && $(1) -std=c++17 -O1 -Wall -Wextra -Werror -o $@ $< \
    -DC10_USING_CUSTOM_GENERATED_MACROS -DET_EVENT_TRACER_ENABLED -isystem $(2)/include \
    -isystem $(2)/include/executorch/runtime/core/portable_type/c10 \
    -L$(2)/lib -Wl,-rpath,$(2)/lib,--no-as-needed -lexecutorch \
    $(addprefix -lexecutorch_,kernels_optimized kernels_quantized backend_xnnpack threadpool)

$(APP)/runner-native: tests/app/runner.cpp | executorch-env
	@$(NEED) $(CXX):g++
	@echo "  CXX $@"; $(call link_runner,$(CXX),$$(echo $(NATIVE_WHEEL)))

$(APP)/runner-arm64: tests/app/runner.cpp | arm64-wheel
	@$(NEED) aarch64-linux-gnu-g++:g++-aarch64-linux-gnu
	@echo "  CXX $@"; $(call link_runner,aarch64-linux-gnu-g++,$(ARM64_WHEEL))

arm64-wheel: executorch-env
	@[ -d $(ARM64_WHEEL) ] || PIP_ROOT_USER_ACTION=ignore $(EXECUTORCH_ENV)/bin/python -m pip \
	    install -q --no-deps --only-binary=:all: --platform manylinux_2_28_aarch64 \
	    --target $(dir $(ARM64_WHEEL)) executorch==$(EXECUTORCH_VERSION)

$(QEMU):
	micromamba create -y -q -p $(CACHE)/qemu-$(QEMU_VERSION) -c conda-forge \
	    qemu-execve-aarch64=$(QEMU_VERSION)

.PHONY: arm64-wheel app-runners test-app
app-runners: $(APP)/runner-native $(APP)/runner-arm64 $(QEMU)

test-app: $(BUILD)/dealias app-runners ## Run our files in a C++ app, natively and on arm64; needs micromamba
	QEMU=$(QEMU) $(call PYTEST,$(EXECUTORCH_ENV)) tests/app $(ARGS)
