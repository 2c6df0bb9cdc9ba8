# The benchmark. ARGS names sections: `make bench ARGS='scaling calls'`.

# Beside PyTorch's environment and not in it, which the tests share.
TRANSFORMERS_VERSION := 5.9.0
TRANSFORMERS := $(CACHE)/transformers-$(TRANSFORMERS_VERSION)-pytorch-$(PYTORCH_VERSION)
BENCH_PROGRAMS := $(addprefix $(BUILD)/tests/bench/,echo calls)

.PHONY: bench
bench: $(BUILD)/dealias $(BENCH_PROGRAMS) $(TRANSFORMERS) ## Measure speed, memory and scaling; prints Markdown
	@$(NEED) wrk:wrk
	@PYTHONPATH=tests:$(TRANSFORMERS) PYTHONDONTWRITEBYTECODE=1 OMP_NUM_THREADS=1 \
	    $(PYTORCH_ENV)/bin/python tests/bench/bench.py $(BUILD) $(ARGS)
	$(if $(ARGS),,@$(MAKE) -j1 bench-fairness bench-lowering bench-language-models)

.PHONY: bench-fairness
bench-fairness: $(BUILD)/dealias ## Measure small requests while long jobs hold every worker
	@PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 python3 tests/bench/fairness.py $<

$(BENCH_PROGRAMS): %: %.o $(TEST_SUPPORT) $(BUILD)/libserver.a $(BUILD)/libdealias.a
	@$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(TEST_LIBRARIES)

$(CACHE)/transformers-%-pytorch-$(PYTORCH_VERSION): | pytorch-env
	@echo "Installing into $@" >&2
	@rm -rf $@.new && $(PYTORCH_ENV)/bin/python -m pip install -q --root-user-action ignore \
	    --target $@.new transformers==$* && mv $@.new $@

.PHONY: bench-archives
bench-archives: $(BUILD)/dealias ## Measure the memory of lowering large archives; ARGS names a delegate
	@PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 python3 tests/bench/large_archives.py $< $(ARGS)

# Built for this processor, since the binaries that are packaged use no AVX2.
LLAMA_CPP := $(CACHE)/llama-cpp-python-0.3.38
$(LLAMA_CPP): | executorch-env
	@$(NEED) g++:g++
	@echo "Building $@, for some minutes" >&2
	@rm -rf $@.new && CMAKE_ARGS=-DLLAVA_BUILD=OFF $(EXECUTORCH_ENV)/bin/python -m pip install -q \
	    --root-user-action ignore --no-deps --target $@.new llama-cpp-python==0.3.38 diskcache \
	    gguf==0.19.0 && mv $@.new $@

LLM_PEERS := $(CACHE)/language-model-peers

.PHONY: bench-language-models bench-quantize
bench-language-models bench-quantize: SCRIPT_PATH = $(TRANSFORMERS):$(LLAMA_CPP):deploy/python

bench-language-models: library executorch-env $(TRANSFORMERS) $(LLAMA_CPP) ## Run SmolLM2 beside export_llm and llama.cpp; prints Markdown
	@$(EXECUTORCH_SCRIPT) tests/bench/language_models.py $(LLM_PEERS) $(BUILD)/language-models

bench-quantize: library executorch-env $(TRANSFORMERS) $(LLAMA_CPP) ## Quantize SmolLM2's layers, beside torchao and llama.cpp; prints Markdown
	@$(EXECUTORCH_SCRIPT) tests/bench/quantizers.py $(LLM_PEERS)
