# The page is served as one file: each line `<!-- include FILE -->` of index.html becomes that file,
# and each line `<!-- base64 FILE -->` becomes that file in base64.

PAGE_PARTS := $(shell awk '/^<!-- (include|base64) / { print $$3 }' server/page/index.html)

$(BUILD)/page.html: server/page/index.html $(PAGE_PARTS)
	@mkdir -p $(@D)
	@awk '/^<!-- include / { while ((getline line < $$3) > 0) print line; next } \
	    /^<!-- base64 / { while ((("base64 " $$3) | getline line) > 0) print line; next } 1' $< > $@

$(BUILD)/embedded/page.c: $(BUILD)/page.html
