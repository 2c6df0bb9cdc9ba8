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

KUBERNETES_VERSION := 1.34
KUBERNETES := $(CACHE)/kubernetes-$(KUBERNETES_VERSION)

.PHONY: test-kubernetes
test-kubernetes: ## Apply the manifests to a real API server on loopback; needs micromamba
	@$(NEED) openssl:openssl
	@[ -x $(KUBERNETES)/bin/kubectl ] || micromamba create -y -q -p $(KUBERNETES) -c conda-forge \
	    kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd
	@$(PYTHON_ENV) $(DEPLOY_ENV) pytest==9.1.1 kubernetes-validate==1.37.0
	PATH="$(KUBERNETES)/bin:$$PATH" $(call PYTEST,$(DEPLOY_ENV)) tests/kubernetes $(ARGS)
