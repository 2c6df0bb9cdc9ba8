# The XNNPACK delegate on ExecuTorch's real runtime. ARGS goes to pytest, or to the script.

SCRIPT_PATH = $(TRANSFORMERS):deploy/python
EXECUTORCH_SCRIPT = PYTHONPATH=$(SCRIPT_PATH) PYTHONDONTWRITEBYTECODE=1 \
    DEALIAS_LIBRARY=$(abspath $(BUILD)/libdealias.so) OMP_NUM_THREADS=1 $(EXECUTORCH_ENV)/bin/python

.PHONY: test-xnnpack bench-lowering
test-xnnpack: $(BUILD)/dealias executorch-env ## Run files that use XNNPACK on ExecuTorch's runtime
	$(call PYTEST,$(EXECUTORCH_ENV)) tests/xnnpack $(ARGS)

bench-lowering: $(BUILD)/dealias library executorch-env $(TRANSFORMERS) ## Time both compilers from a program to a .pte; prints Markdown
	@$(NEED) /usr/bin/time:time
	@$(EXECUTORCH_SCRIPT) tests/xnnpack/whole_job.py $(BUILD) $(ARGS)
