# Installing, the source tarball, and the container image.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*DEALIAS_VERSION "\(.*\)"/\1/p' passes/driver/dealias.h)
IMAGE ?= dealias:$(VERSION)
TARBALL := $(BUILD)/dealias-$(VERSION).tar.gz

ROOT = $(DESTDIR)$(PREFIX)
INSTALLED := bin/dealias include/dealias.h lib/$(SONAME) lib/libdealias.so lib/pkgconfig/dealias.pc \
    lib/systemd/system/dealias.service share/doc/dealias

.PHONY: install uninstall dist image

install: $(BUILD)/dealias $(BUILD)/libdealias.so ## Install the program, the library and the manual; takes PREFIX and DESTDIR
	install -D $(BUILD)/dealias '$(ROOT)/bin/dealias'
	install -D -m 644 passes/driver/dealias.h '$(ROOT)/include/dealias.h'
	install -D $(BUILD)/libdealias.so '$(ROOT)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(ROOT)/lib/libdealias.so'
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' deploy/dealias.pc.in | \
	    install -D -m 644 /dev/stdin '$(ROOT)/lib/pkgconfig/dealias.pc'
	sed 's|/usr/local|$(PREFIX)|' deploy/systemd/dealias.service | \
	    install -D -m 644 /dev/stdin '$(ROOT)/lib/systemd/system/dealias.service'
	install -D -m 644 -t '$(ROOT)/share/doc/dealias' $(wildcard docs/*)

uninstall: ## Remove what `make install` installed
	rm -rf $(INSTALLED:%='$(ROOT)/%')

# In a checkout only what git tracks is packed, so that a stray token or model stays out.
LIST_SOURCES = $(if $(wildcard .git),git ls-files -z,\
    find * .[!.]* $(patsubst %/,-name '%' -prune -o,$(file <.gitignore)) -type f -print0)

dist: ## Pack the sources as build/dealias-VERSION.tar.gz
	@mkdir -p $(BUILD)
	@$(LIST_SOURCES) | tar --create --gzip --file $(TARBALL) --owner=0 --group=0 --numeric-owner \
	    --transform 's|^|dealias-$(VERSION)/|S' --null --files-from -
	@echo $(TARBALL)

# This machine's build stands in for the Containerfile's first stage, so nothing is pulled.
image: $(BUILD)/dealias ## Make a container image of this build with buildah; needs no registry
	@$(NEED) buildah:buildah
	@rm -rf $(BUILD)/image && deploy/tools/gather-image $< $(BUILD)/image/files
	buildah build --format docker --isolation chroot --pull-never --tag $(IMAGE) \
	    --build-context build=$(BUILD)/image --file deploy/container/Containerfile $(BUILD)/image
