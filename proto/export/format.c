#include "proto/export/format.h"

#define AFTER_NODES (1U << GRAPH_NODES)

const struct json_field format_program_fields[PROGRAM_FIELD_COUNT] = {
    [PROGRAM_GRAPH_MODULE] = {JSON_KEY("graph_module"), .required = true},
    [PROGRAM_OPSET_VERSION] = {JSON_KEY("opset_version"), .required = true},
    [PROGRAM_RANGE_CONSTRAINTS] = {JSON_KEY("range_constraints"), .required = true},
    [PROGRAM_SCHEMA_VERSION] = {JSON_KEY("schema_version"), .required = true},
    [PROGRAM_VERIFIERS] = {JSON_KEY("verifiers"), .required = false},
    [PROGRAM_TORCH_VERSION] = {JSON_KEY("torch_version"), .required = false},
    [PROGRAM_GUARDS_CODE] = {JSON_KEY("guards_code"), .required = false},
};

const struct json_field format_module_fields[MODULE_FIELD_COUNT] = {
    [MODULE_GRAPH] = {JSON_KEY("graph"), .required = true},
    [MODULE_SIGNATURE] = {JSON_KEY("signature"), .required = true, .after = 1U << MODULE_GRAPH},
    [MODULE_CALL_GRAPH] = {JSON_KEY("module_call_graph"), .required = true,
                           .after = 1U << MODULE_GRAPH},
    [MODULE_METADATA] = {JSON_KEY("metadata"), .required = false},
    [MODULE_NAMEDTUPLE_FIELDS] = {JSON_KEY("treespec_namedtuple_fields"), .required = false},
};

/* Definitions are read before uses, so that each name can be checked where it stands. */
const struct json_field format_graph_fields[GRAPH_FIELD_COUNT] = {
    [GRAPH_INPUTS] = {JSON_KEY("inputs"), .required = true},
    [GRAPH_OUTPUTS] = {JSON_KEY("outputs"), .required = true, .after = AFTER_NODES},
    [GRAPH_NODES] = {JSON_KEY("nodes"), .required = true, .after = 1U << GRAPH_INPUTS},
    [GRAPH_TENSOR_VALUES] = {JSON_KEY("tensor_values"), .required = true, .after = AFTER_NODES},
    [GRAPH_SYM_INT_VALUES] = {JSON_KEY("sym_int_values"), .required = true, .after = AFTER_NODES},
    [GRAPH_SYM_BOOL_VALUES] = {JSON_KEY("sym_bool_values"), .required = true, .after = AFTER_NODES},
    [GRAPH_SINGLE_TENSOR_RETURN] = {JSON_KEY("is_single_tensor_return"), .required = false},
    [GRAPH_CUSTOM_OBJ_VALUES] = {JSON_KEY("custom_obj_values"), .after = AFTER_NODES},
    [GRAPH_SYM_FLOAT_VALUES] = {JSON_KEY("sym_float_values"), .after = AFTER_NODES},
};

const enum graph_field format_tables[VALUE_TABLE_COUNT] = {
    [VALUE_TENSOR] = GRAPH_TENSOR_VALUES,
    [VALUE_SYM_INT] = GRAPH_SYM_INT_VALUES,
    [VALUE_SYM_FLOAT] = GRAPH_SYM_FLOAT_VALUES,
    [VALUE_SYM_BOOL] = GRAPH_SYM_BOOL_VALUES,
    [VALUE_CUSTOM_OBJECT] = GRAPH_CUSTOM_OBJ_VALUES,
};

const struct span format_argument_keys[ARGUMENT_KIND_COUNT] = {
    [ARGUMENT_NONE] = SPAN_INITIALIZER("as_none"),
    [ARGUMENT_INT] = SPAN_INITIALIZER("as_int"),
    [ARGUMENT_BOOL] = SPAN_INITIALIZER("as_bool"),
    [ARGUMENT_DTYPE] = SPAN_INITIALIZER("as_scalar_type"),
    [ARGUMENT_MEMORY_FORMAT] = SPAN_INITIALIZER("as_memory_format"),
    [ARGUMENT_LAYOUT] = SPAN_INITIALIZER("as_layout"),
    [ARGUMENT_FLOAT] = SPAN_INITIALIZER("as_float"),
    [ARGUMENT_STRING] = SPAN_INITIALIZER("as_string"),
    [ARGUMENT_OPERATOR] = SPAN_INITIALIZER("as_operator"),
    [ARGUMENT_COMPLEX] = SPAN_INITIALIZER("as_complex"),
    [ARGUMENT_DEVICE] = SPAN_INITIALIZER("as_device"),
    [ARGUMENT_GRAPH] = SPAN_INITIALIZER("as_graph"),
    [ARGUMENT_TENSOR] = SPAN_INITIALIZER("as_tensor"),
    [ARGUMENT_SYM_INT] = SPAN_INITIALIZER("as_sym_int"),
    [ARGUMENT_SYM_FLOAT] = SPAN_INITIALIZER("as_sym_float"),
    [ARGUMENT_SYM_BOOL] = SPAN_INITIALIZER("as_sym_bool"),
    [ARGUMENT_CUSTOM_OBJECT] = SPAN_INITIALIZER("as_custom_obj"),
};

const struct span format_list_keys[LIST_KIND_COUNT] = {
    [LIST_INTS] = SPAN_INITIALIZER("as_ints"),
    [LIST_FLOATS] = SPAN_INITIALIZER("as_floats"),
    [LIST_BOOLS] = SPAN_INITIALIZER("as_bools"),
    [LIST_STRINGS] = SPAN_INITIALIZER("as_strings"),
    [LIST_TENSORS] = SPAN_INITIALIZER("as_tensors"),
    [LIST_OPTIONAL_TENSORS] = SPAN_INITIALIZER("as_optional_tensors"),
    [LIST_SYM_INTS] = SPAN_INITIALIZER("as_sym_ints"),
    [LIST_SYM_FLOATS] = SPAN_INITIALIZER("as_sym_floats"),
    [LIST_SYM_BOOLS] = SPAN_INITIALIZER("as_sym_bools"),
    [LIST_NESTED_TENSORS] = SPAN_INITIALIZER("as_nested_tensors"),
    [LIST_INT_LISTS] = SPAN_INITIALIZER("as_int_lists"),
    [LIST_FLOAT_LISTS] = SPAN_INITIALIZER("as_float_lists"),
    [LIST_DICTIONARY] = SPAN_INITIALIZER("as_string_to_argument"),
};

#define FIELD(key)                                                                                 \
    { JSON_KEY(key), .required = true }
#define UNNAMED(key, bare)                                                                         \
    {                                                                                              \
        SPAN_INITIALIZER(key), bare, 1, {                                                          \
            FIELD("arg")                                                                           \
        }                                                                                          \
    }
#define NAMED(key, bare, target)                                                                   \
    {                                                                                              \
        SPAN_INITIALIZER(key), bare, 2, {                                                          \
            FIELD("arg"), FIELD(target)                                                            \
        }                                                                                          \
    }

const struct spec_format format_input_specs[INPUT_KIND_COUNT] = {
    [INPUT_USER] = UNNAMED("user_input", ARGUMENT_UNKNOWN),
    [INPUT_PARAMETER] = NAMED("parameter", ARGUMENT_TENSOR, "parameter_name"),
    [INPUT_BUFFER] = {SPAN_INITIALIZER("buffer"),
                      ARGUMENT_TENSOR,
                      3,
                      {FIELD("arg"), FIELD("buffer_name"), FIELD("persistent")}},
    [INPUT_TENSOR_CONSTANT] = NAMED("tensor_constant", ARGUMENT_TENSOR, "tensor_constant_name"),
    [INPUT_CUSTOM_OBJECT] = NAMED("custom_obj", ARGUMENT_CUSTOM_OBJECT, "custom_obj_name"),
    [INPUT_TOKEN] = UNNAMED("token", ARGUMENT_TENSOR),
    [INPUT_CONSTANT] = {SPAN_INITIALIZER("constant_input"),
                        ARGUMENT_UNKNOWN,
                        2,
                        {FIELD("value"), FIELD("name")}},
};

const struct spec_format format_output_specs[OUTPUT_KIND_COUNT] = {
    [OUTPUT_USER] = UNNAMED("user_output", ARGUMENT_UNKNOWN),
    [OUTPUT_LOSS] = UNNAMED("loss_output", ARGUMENT_TENSOR),
    [OUTPUT_BUFFER_MUTATION] = NAMED("buffer_mutation", ARGUMENT_TENSOR, "buffer_name"),
    [OUTPUT_PARAMETER_MUTATION] = NAMED("parameter_mutation", ARGUMENT_TENSOR, "parameter_name"),
    [OUTPUT_USER_INPUT_MUTATION] = NAMED("user_input_mutation", ARGUMENT_TENSOR, "user_input_name"),
    [OUTPUT_GRADIENT_TO_PARAMETER] =
        NAMED("gradient_to_parameter", ARGUMENT_TENSOR, "parameter_name"),
    [OUTPUT_GRADIENT_TO_USER_INPUT] =
        NAMED("gradient_to_user_input", ARGUMENT_TENSOR, "user_input_name"),
    [OUTPUT_TOKEN] = UNNAMED("token", ARGUMENT_TENSOR),
};
