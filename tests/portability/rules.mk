# Systems other than the Debian on which all else is tested.

MUSL_HEADERS := $(BUILD)/musl-headers
NEW_MICROHTTPD := $(CACHE)/libmicrohttpd-1.0

.PHONY: test-musl test-new-microhttpd

# Debian builds none of our libraries for musl, so this compiles and does not link.
test-musl: build-packages ## Compile every source file against musl's headers
	@$(NEED) musl-gcc:musl-tools
	@rm -rf $(MUSL_HEADERS) && mkdir -p $(MUSL_HEADERS) && ln -s -t $(MUSL_HEADERS) \
	    $(addprefix /usr/include/,cjson microhttpd.h uv uv.h zconf.h zip.h zipconf.h zlib.h)
	@musl-gcc -fsyntax-only -std=c11 -Werror=implicit-function-declaration $(ALL_CPPFLAGS) \
	    -isystem $(MUSL_HEADERS) \
	    $(call sources,proto passes server)

test-new-microhttpd: $(BUILD)/libdealias.a ## Run the service tests with libmicrohttpd 1.0; needs micromamba
	@[ -d $(NEW_MICROHTTPD) ] || \
	    micromamba create -y -q -p $(NEW_MICROHTTPD) -c conda-forge libmicrohttpd=1.0
	@mkdir -p $(BUILD)/microhttpd-1.0
	@$(MAKE) BUILD=$(BUILD)/microhttpd-1.0 ENGINE='$(ENGINE)' CPPFLAGS=-I$(NEW_MICROHTTPD)/include \
	    LDFLAGS='-L$(NEW_MICROHTTPD)/lib -Wl,-rpath,$(NEW_MICROHTTPD)/lib' run-service-tests
