/* What the reader and the writer both know of PyTorch's format (torch/_export/serde/schema.py): the
 * keys of its objects in PyTorch's order, and the parts of an input that pass through unread. */
#ifndef DEALIAS_PROTO_EXPORT_FORMAT_H
#define DEALIAS_PROTO_EXPORT_FORMAT_H

#include "proto/base/json.h"
#include "proto/ir/graph.h"

enum {
    FORMAT_MAJOR_VERSION = 8
};

enum program_field {
    PROGRAM_GRAPH_MODULE,
    PROGRAM_OPSET_VERSION,
    PROGRAM_RANGE_CONSTRAINTS,
    PROGRAM_SCHEMA_VERSION,
    PROGRAM_VERIFIERS,
    PROGRAM_TORCH_VERSION,
    PROGRAM_GUARDS_CODE,
    PROGRAM_FIELD_COUNT,
};

enum module_field {
    MODULE_GRAPH,
    MODULE_SIGNATURE,
    MODULE_CALL_GRAPH,
    MODULE_METADATA,
    MODULE_NAMEDTUPLE_FIELDS,
    MODULE_FIELD_COUNT,
};

enum graph_field {
    GRAPH_INPUTS,
    GRAPH_OUTPUTS,
    GRAPH_NODES,
    GRAPH_TENSOR_VALUES,
    GRAPH_SYM_INT_VALUES,
    GRAPH_SYM_BOOL_VALUES,
    GRAPH_SINGLE_TENSOR_RETURN,
    GRAPH_CUSTOM_OBJ_VALUES,
    GRAPH_SYM_FLOAT_VALUES,
    GRAPH_FIELD_COUNT,
};

extern const struct json_field format_program_fields[PROGRAM_FIELD_COUNT];
extern const struct json_field format_module_fields[MODULE_FIELD_COUNT];
extern const struct json_field format_graph_fields[GRAPH_FIELD_COUNT];

/* The table that records each kind of value. */
extern const enum graph_field format_tables[VALUE_TABLE_COUNT];

/* Keys of the union `Argument`. Lists have theirs by `enum list_kind`. */
enum {
    ARGUMENT_KIND_COUNT = ARGUMENT_CUSTOM_OBJECT + 1,
    LIST_KIND_COUNT = LIST_DICTIONARY + 1,
};
extern const struct span format_argument_keys[ARGUMENT_KIND_COUNT];
extern const struct span format_list_keys[LIST_KIND_COUNT];

/* One kind of entry of the signature: {"buffer": {"arg": {...}, "buffer_name": "cache"}}. */
struct spec_format {
    struct span key;
    enum argument_kind bare; /* the kind of `arg`, or ARGUMENT_UNKNOWN if `arg` says so itself */
    uint32_t field_count;
    struct json_field fields[3]; /* the argument, then the target, then `persistent` */
};

enum {
    INPUT_KIND_COUNT = INPUT_CONSTANT + 1,
    OUTPUT_KIND_COUNT = OUTPUT_TOKEN + 1,
};
extern const struct spec_format format_input_specs[INPUT_KIND_COUNT];
extern const struct spec_format format_output_specs[OUTPUT_KIND_COUNT];

/* A span is empty if the input had no such member. */
struct program_text {
    struct span program[PROGRAM_FIELD_COUNT];
    struct span program_extra;
    struct span module[MODULE_FIELD_COUNT];
    struct span module_extra;
    struct span signature_extra;
    bool nameless_nodes; /* the input is from a PyTorch whose nodes have no `name` */
};

#endif
