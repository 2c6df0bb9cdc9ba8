# Systems other than the Debian on which all else is tested.

LIBRARY_HEADERS := $(BUILD)/library-headers
NEW_MICROHTTPD := $(CACHE)/libmicrohttpd-1.0
ZIG_ENV := $(CACHE)/zig
MACOS := $(BUILD)/macos
ARM64 := $(BUILD)/arm64
ARM64_LIBRARIES := $(CACHE)/debian-arm64
ENGINE_LIBRARY_NAMES := libcjson libcrypto libzip libz
CROSS_INCLUDES := -isystem $(LIBRARY_HEADERS) -isystem $(LIBRARY_HEADERS)/cjson

.PHONY: test-musl test-macos test-arm64 test-new-microhttpd

# The headers of our libraries, without those of this machine's C library.
$(LIBRARY_HEADERS): | build-packages
	@mkdir -p $@ && ln -s -t $@ \
	    $(addprefix /usr/include/,cjson microhttpd.h uv uv.h zconf.h zip.h zipconf.h zlib.h)
	@mkdir $@/openssl && ln -s -t $@/openssl /usr/include/openssl/* /usr/include/$$(cc -dumpmachine)/openssl/*

# Debian builds none of our libraries for musl, so this compiles and does not link.
test-musl: $(LIBRARY_HEADERS) ## Compile every source file against musl's headers
	@$(NEED) musl-gcc:musl-tools
	@musl-gcc -fsyntax-only -std=c11 -Werror=implicit-function-declaration $(ALL_CPPFLAGS) \
	    -isystem $(LIBRARY_HEADERS) \
	    $(call sources,proto passes server)

# Empty functions stand for our libraries and for macOS's libiconv, which zig does not bring.
# So the link shows that its C library has all the rest.
$(MACOS)/libraries.c: | build-packages
	@mkdir -p $(@D)
	@nm --dynamic --defined-only $(foreach name,$(ENGINE_LIBRARY_NAMES),\
	    $(shell $(CC) -print-file-name=$(name).so)) | \
	    sed -n 's/.* T \([A-Za-z][A-Za-z0-9_]*\).*/void \1(void); void \1(void) {}/p' > $@
	@printf 'void %s(void); void %s(void) {}\n' $(foreach name,iconv iconv_open iconv_close,$(name) $(name)) >> $@

test-macos: $(LIBRARY_HEADERS) $(MACOS)/libraries.c ## Compile and link the library and the command for macOS on arm64
	@$(PYTHON_ENV) $(ZIG_ENV) ziglang==0.16.0
	@zig=$$(echo $(ZIG_ENV)/lib/python3*/site-packages/ziglang/zig) && \
	    $(MAKE) $(PARALLEL) --silent BUILD=$(MACOS) SYSTEM=Darwin NEED=: AR="$$zig ar" \
	    CC="$$zig cc -target aarch64-macos" CFLAGS='-O0 -g0 -fno-sanitize=undefined -Werror' \
	    PACKAGE_CFLAGS='$(CROSS_INCLUDES)' LIBRARIES=$(MACOS)/libraries.c \
	    ENGINE_LIBRARIES=$(MACOS)/libraries.c all library

# apt keeps its lists for arm64 in this folder, so the machine gains no second architecture.
$(ARM64_LIBRARIES):
	@echo "Unpacking Debian's arm64 libraries into $@" >&2
	@rm -rf $@.new && mkdir -p $@.new/apt/partial $@.new/archives/partial $@.new/lib
	@for command in update 'install --download-only libcjson-dev libzip-dev'; do \
	    apt-get -qq --no-install-recommends -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
	        -o Dir::State::Lists=$@.new/apt -o Dir::State::status=/dev/null -o Dir::Cache=$@.new \
	        -o APT::Sandbox::User=root $$command; \
	done
	@for package in $@.new/archives/*.deb; do dpkg-deb --extract $$package $@.new/root; done
	@find $@.new/root -path '*/aarch64-linux-gnu/lib*.so.*' -exec cp -P -t $@.new/lib {} +
	@cd $@.new && rm -r apt archives root lib/lib[cm].so.* && mv $@.new $@

test-arm64: $(BUILD)/dealias $(LIBRARY_HEADERS) $(ARM64_LIBRARIES) pytorch-env ## Check under qemu that an arm64 build writes the same bytes
	@$(NEED) aarch64-linux-gnu-g++:g++-aarch64-linux-gnu
	@$(MAKE) --silent $(QEMU)
	@$(MAKE) $(PARALLEL) --silent BUILD=$(ARM64) DAEMON= NEED=: CC=aarch64-linux-gnu-gcc \
	    AR=aarch64-linux-gnu-ar CFLAGS=-O2 PACKAGE_CFLAGS='$(CROSS_INCLUDES)' \
	    LIBRARIES='$(ENGINE_LIBRARY_NAMES:%=$(ARM64_LIBRARIES)/lib/%.so.?) -lm' \
	    LDFLAGS=-Wl,--disable-new-dtags,-rpath,$(ARM64_LIBRARIES)/lib all
	ARM64_DEALIAS='$(QEMU) -L /usr/aarch64-linux-gnu $(ARM64)/dealias' \
	    $(call PYTEST,$(PYTORCH_ENV)) tests/portability $(ARGS)

test-new-microhttpd: $(BUILD)/libdealias.a ## Run the service tests with libmicrohttpd 1.0; needs micromamba
	@[ -d $(NEW_MICROHTTPD) ] || \
	    micromamba create -y -q -p $(NEW_MICROHTTPD) -c conda-forge libmicrohttpd=1.0
	@mkdir -p $(BUILD)/microhttpd-1.0
	@$(MAKE) BUILD=$(BUILD)/microhttpd-1.0 ENGINE='$(ENGINE)' CPPFLAGS=-I$(NEW_MICROHTTPD)/include \
	    LDFLAGS='-L$(NEW_MICROHTTPD)/lib -Wl,-rpath,$(NEW_MICROHTTPD)/lib' run-service-tests
