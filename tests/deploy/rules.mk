# The files under deploy/, each with its own tool. The image test needs root, and is skipped without.

DEPLOY_ENV := $(CACHE)/deploy

.PHONY: test-deploy
test-deploy: $(BUILD)/dealias ## Test install, dist, the image, HAProxy and the other deployment files
	@$(NEED) buildah:buildah docker-compose:docker-compose /usr/sbin/haproxy:haproxy \
	    systemd-analyze:systemd
	@$(MAKE) --silent $(PROMTOOL)
	@$(PYTHON_ENV) $(DEPLOY_ENV) pytest==9.1.1 kubernetes-validate==1.37.0
	PATH="$(DEPLOY_ENV)/bin:$(dir $(PROMTOOL)):$$PATH:/usr/sbin" \
	    $(call PYTEST,$(DEPLOY_ENV)) -rsP --show-capture=stdout tests/deploy $(ARGS)
