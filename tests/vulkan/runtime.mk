# Builds ExecuTorch's Vulkan backend, which its wheel leaves out, as a library that registers itself
# when it is loaded. rules.mk runs this in an empty folder, and gives it three paths:
#   SOURCE  a checkout of ExecuTorch; its submodules are not needed
#   TOOLS   the shader compiler, the Vulkan headers and loader, the allocator and FlatBuffers
#   PYTHON  an interpreter that has the wheel, whose core runtime the library links against

BACKEND := $(SOURCE)/backends/vulkan
WHEEL := $(wildcard $(dir $(PYTHON))../lib/python3.??/site-packages/executorch)
SCHEMA := headers/executorch/backends/vulkan/serialization/schema_generated.h

# We write no quantized or training operator, and those are half of the time that a build takes.
UNUSED := q8|q4|qw_|qcs|int8x4|int4|quant|qparams|adamw|fused_?ce|linear_?dw
used = $(shell find $(1) | grep -viE '($(UNUSED))[^/]*\.(cpp|glsl|yaml)$$')
OBJECTS := $(patsubst $(BACKEND)/%.cpp,%.o,$(call used,$(BACKEND)/runtime -name '*.cpp'))

# The wheel's headers come first, since they describe the library that we link against.
CPPFLAGS := -DC10_USING_CUSTOM_GENERATED_MACROS -I$(WHEEL)/include \
    -I$(WHEEL)/include/executorch/runtime/core/portable_type/c10 -Iheaders -Ilinks -I$(TOOLS)/include
CXXFLAGS := -std=c++17 -O0 -fPIC -w

.DELETE_ON_ERROR:

libvulkan_backend.so: $(OBJECTS) shaders/spv.o
	$(CXX) -shared -o $@ $^ -L$(WHEEL)/lib -lexecutorch -L$(TOOLS)/lib -lvulkan \
	    -Wl,-rpath,$(TOOLS)/lib

# The sources include <executorch/backends/...> and <include/vk_mem_alloc.h>.
links:
	mkdir $@ && ln -s $(SOURCE) $@/executorch && ln -s $(TOOLS)/include/vma $@/include

$(SCHEMA):
	$(TOOLS)/bin/flatc --cpp --cpp-std c++11 --scoped-enums -o $(@D) $(BACKEND)/serialization/schema.fbs

shaders/spv.cpp:
	@mkdir -p glsl && ln -sf $(call used,$(BACKEND)/runtime/graph/ops/glsl -type f) glsl
	$(PYTHON) -B $(BACKEND)/runtime/gen_vulkan_spv.py --glsl-paths glsl \
	    --glslc-path $(TOOLS)/bin/glslc --output-path $(@D) --tmp-dir-path $(@D)/cache --nthreads 1

shaders/spv.o: shaders/spv.cpp | links
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -c -o $@ $<

# Every operator starts by parsing the same large header.
operators.h.gch: | links
	echo '#include <executorch/backends/vulkan/runtime/graph/ops/OperatorRegistry.h>' >operators.h
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) -x c++-header -o $@ operators.h

runtime/graph/%.o: private CXXFLAGS += -include operators.h

$(OBJECTS): %.o: $(BACKEND)/%.cpp | operators.h.gch $(SCHEMA)
	@mkdir -p $(@D)
	@echo "  CXX $*.cpp"; $(CXX) $(CPPFLAGS) $(CXXFLAGS) -c -o $@ $<
