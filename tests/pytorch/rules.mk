# The comparison with real PyTorch. ARGS goes to pytest: `make test-pytorch ARGS='-k unfold'`.

PYTEST = DEALIAS_BINARY=$(abspath $(BUILD)/dealias) OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1 \
    $(1)/bin/python -m pytest -q

.PHONY: test-pytorch
test-pytorch: $(BUILD)/dealias library $(BUILD)/tests/unit/test_infer pytorch-env ## Compare with real PyTorch, which it installs
	$(call PYTEST,$(PYTORCH_ENV)) -n auto --maxprocesses 4 --dist worksteal tests/pytorch $(ARGS)

.PHONY: bench-client
bench-client: library pytorch-env ## Time the Python client beside run_decompositions({})
	@PYTHONPATH=deploy/python OMP_NUM_THREADS=1 DEALIAS_URL= \
	    DEALIAS_LIBRARY=$(BUILD)/libdealias.so \
	    $(PYTORCH_ENV)/bin/python tests/pytorch/client_time.py
