# The page is served as one file: each line `<!-- include FILE -->` of index.html becomes that file.

PAGE_PARTS := $(shell sed -n 's/^<!-- include \(.*\) -->$$/\1/p' server/page/index.html)

$(BUILD)/page.html: server/page/index.html $(PAGE_PARTS)
	@mkdir -p $(@D)
	@awk '/^<!-- include / { while ((getline line < $$3) > 0) print line; next } 1' $< > $@

$(BUILD)/server/daemon/embedded.o: $(BUILD)/page.html
$(BUILD)/server/daemon/embedded.o: ALL_CFLAGS += -Wa,-I$(BUILD)
