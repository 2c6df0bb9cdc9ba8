# The compiler's dependency files do not list what the assembler includes.
$(BUILD)/server/daemon/embedded.o: \
    $(shell sed -n 's/^[^/].*"\([^"]*\)".$$/\1/p' server/daemon/embedded.def)

include server/page/rules.mk
