# Installing, the source tarball, and the container image.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*DEALIAS_VERSION "\(.*\)"/\1/p' passes/driver/dealias.h)
IMAGE ?= dealias:$(VERSION)
TARBALL := $(BUILD)/dealias-$(VERSION).tar.gz

INSTALLED_PROGRAM = $(DESTDIR)$(PREFIX)/bin/dealias
INSTALLED_UNIT = $(DESTDIR)$(PREFIX)/lib/systemd/system/dealias.service
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/dealias

.PHONY: install uninstall dist image

install: $(BUILD)/dealias ## Install the program, its systemd unit and the manual; takes PREFIX and DESTDIR
	install -D $< '$(INSTALLED_PROGRAM)'
	sed 's|/usr/local|$(PREFIX)|' deploy/systemd/dealias.service | \
	    install -D -m 644 /dev/stdin '$(INSTALLED_UNIT)'
	install -D -m 644 -t '$(INSTALLED_DOCS)' $(wildcard docs/*)

uninstall: ## Remove what `make install` installed
	rm -rf '$(INSTALLED_PROGRAM)' '$(INSTALLED_UNIT)' '$(INSTALLED_DOCS)'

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
