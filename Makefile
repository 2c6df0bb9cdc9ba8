# `make help` lists the targets. Every other kind of build (sanitized, fuzzing) is this Makefile
# again with another BUILD and CFLAGS, and each folder under tests/ brings its own rules.mk.

BUILD ?= build
CFLAGS ?= -O2 -g
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/dealias
ENGINE_PACKAGES := libcjson libcrypto libzip zlib

# The library and `dealias compile` are POSIX. The daemon is built on Linux only.
SYSTEM := $(shell uname -s)
DAEMON := $(filter Linux,$(SYSTEM))
PACKAGES := $(if $(DAEMON),libmicrohttpd libuv) $(ENGINE_PACKAGES)

# Takes PROBE:DEBIAN_PACKAGE pairs, and installs the packages whose probe is missing.
NEED := deploy/tools/need-packages

# Asked on first use, by which time `build-packages` has installed what pkg-config looks for.
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES)))$(PACKAGE_CFLAGS)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
FEATURES_Linux := -D_GNU_SOURCE
# macOS has POSIX's times of a file under other names.
FEATURES_Darwin := -Dst_mtim=st_mtimespec -Dst_ctim=st_ctimespec
ALL_CPPFLAGS = -I. $(FEATURES_$(SYSTEM)) $(if $(DAEMON),,-DNO_DAEMON) $(PACKAGE_CFLAGS) $(CPPFLAGS)
# A fused multiply-add rounds differently, so folded constants would depend on the machine.
ALL_CFLAGS = -std=c11 -ffp-contract=off $(WARNINGS) -pthread -fPIC -fvisibility=hidden $(CFLAGS)
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) $(C_LIBRARIES)
ENGINE_LIBRARIES = $(shell pkg-config --libs $(ENGINE_PACKAGES)) $(C_LIBRARIES)
C_LIBRARIES = -lm $(if $(filter Darwin,$(SYSTEM)),-liconv)

# For a make that we start ourselves: all cores, unless the caller chose with -j.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell getconf _NPROCESSORS_ONLN))
MAKEFLAGS += --no-print-directory

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
embedded = $(patsubst %,$(BUILD)/embedded/%.o,$(1))
OPERATOR_TABLES := $(call embedded,$(basename $(notdir $(wildcard passes/ops/*.txt))))
ENGINE := $(call objects,$(call sources,proto passes)) $(OPERATOR_TABLES)
DAEMON_SOURCES := $(call sources,server/daemon server/http) \
    $(addprefix server/,address.c spool.c workspace.c cli/health.c)
SERVER := $(call objects,$(filter-out $(DAEMON_SOURCES),$(call sources,server))) \
    $(if $(DAEMON),$(call objects,$(DAEMON_SOURCES)) $(call embedded,page openapi))

.DELETE_ON_ERROR:
.PHONY: all library run demo clean help build-packages

all: $(BUILD)/dealias ## Build build/dealias

library: $(BUILD)/libdealias.so ## Build the shared library; its header is passes/driver/dealias.h

run: $(BUILD)/dealias ## Serve on 127.0.0.1:8080; ARGS holds further flags
	$< serve $(ARGS)

demo: $(BUILD)/dealias ## Post a small export to a daemon; show it before, after and as a .pte
	@$(NEED) curl:curl jq:jq
	@deploy/tools/with-daemon $< deploy/tools/demo tests/fixtures/example.json \
	    tests/fixtures/example.pt2

clean: ## Remove build/
	rm -rf $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 20

build-packages:
	@$(NEED) $(firstword $(CC)):build-essential pkg-config:pkg-config \
	    $(if $(DAEMON),libmicrohttpd.pc:libmicrohttpd-dev libuv.pc:libuv1-dev) \
	    libcjson.pc:libcjson-dev libcrypto.pc:libssl-dev libzip.pc:libzip-dev zlib.pc:zlib1g-dev

$(BUILD)/dealias: $(SERVER) $(BUILD)/libdealias.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/libdealias.a: $(ENGINE)
	@rm -f $@ && $(AR) rcs $@ $^

SONAME := libdealias.so.0
SHARED_Linux = -Wl,-soname,$(SONAME) -Wl,--version-script,$<
$(BUILD)/libdealias.so: passes/driver/library/exports.map $(ENGINE)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared $(SHARED_$(SYSTEM)) -o $@ \
	    $(ENGINE) $(ENGINE_LIBRARIES)

# A text file as the C string `embedded_NAME`. The rules.mk of its folder names the file.
$(BUILD)/embedded/%.o: $(BUILD)/embedded/%.c
	@$(CC) $(ALL_CFLAGS) -c -o $@ $<

$(BUILD)/embedded/%.c:
	@mkdir -p $(@D)
	@{ echo 'const char embedded_$*[] ='; \
	    od -An -v -to1 $< | sed 's/ *$$//; s/  */\\/g; s/.*/"&"/'; echo ';'; } > $@

# `make V=1` shows whole command lines.
$(BUILD)/%.o: %.c | build-packages
	@mkdir -p $(@D)
	$(if $(V),,@echo "  CC $<";) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

include tests/rules.mk
include $(sort $(wildcard passes/rules.mk server/rules.mk tests/*/rules.mk deploy/rules.mk deploy/*/rules.mk))
-include $(wildcard $(patsubst %.c,$(BUILD)/%.d,$(call sources,proto passes server tests)))
