# Include this file, and NAME.TARGET.pt2 is made from NAME.pt2 for each of dealias's targets.
# The daemon is at $DEALIAS_URL. If it is down, $(DEALIAS) compiles; set that empty to fail instead.

DEALIAS_CLIENT ?= dealias-client
DEALIAS ?= $(shell command -v dealias)
DEALIAS_FLAGS ?=

define dealias_rule
%.$(1).pt2: %.pt2
	$$(DEALIAS_CLIENT) $$< -o $$@ --target $(1) $$(addprefix --fallback=,$$(DEALIAS)) $$(DEALIAS_FLAGS)
endef

$(foreach target,functional opaque executorch vulkan,$(eval $(call dealias_rule,$(target))))
