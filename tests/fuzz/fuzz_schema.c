/* An operator schema is refused, or else all its parts can be used as the passes use them. */
#include "passes/ops/schema.h"
#include "tests/fuzz/harness.h"

static bool lies_in(struct span part, struct span whole) {
    return !part.size ||
           (part.data >= whole.data && part.data + part.size <= whole.data + whole.size);
}

static void check_default(struct context *context, const struct argument *value) {
    FUZZ_REQUIRE(value->passing == PASSED_NOT);
    FOR_EACH_LEAF (leaf, value, 1) {
        FUZZ_REQUIRE(!argument_is_value(leaf));
    }
    struct argument copy = argument_copy(context, value);
    FUZZ_REQUIRE(argument_equal(value, &copy) && argument_hash(value) == argument_hash(&copy));
}

void fuzz_one(struct context *context, struct span input) {
    struct schema schema = schema_parse(context, input);
    FUZZ_REQUIRE(schema.name.size && lies_in(schema.name, input));
    FUZZ_REQUIRE(lies_in(schema.space, input) && lies_in(schema.overload, input));
    FUZZ_REQUIRE(schema.parameter_count <= MAX_PARAMETERS);
    for (uint32_t i = 0; i < schema.parameter_count; i++) {
        FUZZ_REQUIRE(lies_in(schema.parameter_names[i], input));
        FUZZ_REQUIRE(schema_find(&schema, schema.parameter_names[i]) <= i);
        FUZZ_REQUIRE(schema.parameters[i].type <= TYPE_MEMORY_FORMAT);
        check_default(context, &schema.parameters[i].default_value);
    }
    for (uint32_t i = 0; i < schema.result_count; i++) {
        FUZZ_REQUIRE(schema.results[i].type <= TYPE_MEMORY_FORMAT);
    }
}
