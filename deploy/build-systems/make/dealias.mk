# Include this file, and these are made from NAME.pt2:
#   NAME.pte         an ExecuTorch program
#   NAME.kernels     the kernels that it calls, for -DEXECUTORCH_SELECT_OPS_LIST
#   NAME.TARGET.pt2  an exported program, for each of dealias's targets
# If $DEALIAS_URL names a daemon that is down, $(DEALIAS) compiles; set that empty to fail instead.

DEALIAS_CLIENT ?= dealias-client
DEALIAS ?= $(shell command -v dealias)
DEALIAS_FLAGS ?=
DEALIAS_PTE_FLAGS ?=

dealias_command = $(DEALIAS_CLIENT) $< $(addprefix --fallback=,$(DEALIAS)) $(DEALIAS_FLAGS)

%.pte %.kernels: %.pt2
	$(dealias_command) -o $*.pte --kernels $*.kernels $(DEALIAS_PTE_FLAGS)

define dealias_rule
%.$(1).pt2: %.pt2
	$$(dealias_command) -o $$@ --target $(1)
endef

$(foreach target,functional opaque executorch vulkan,$(eval $(call dealias_rule,$(target))))
