# `make` builds build/dealias.

BUILD ?= build
CFLAGS ?= -O2 -g
PACKAGES := libmicrohttpd libcjson libuv libzip zlib

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
ALL_CPPFLAGS = -I. -D_GNU_SOURCE $(shell pkg-config --cflags $(PACKAGES)) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 $(WARNINGS) -pthread $(CFLAGS)
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -lm

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
ENGINE := $(call objects,$(call sources,proto passes))
SERVER := $(call objects,$(call sources,server))

.PHONY: all clean
all: $(BUILD)/dealias

$(BUILD)/dealias: $(SERVER) $(BUILD)/libdealias.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/libdealias.a: $(ENGINE)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(sort $(wildcard tests/*/rules.mk deploy/rules.mk))
-include $(shell find $(BUILD) -name '*.d' -not -path '*/env*' 2>/dev/null)
