/* Operator schemas, such as `mylib::update(Tensor(a!) cache, int row=0) -> ()`. */
#ifndef DEALIAS_PASSES_OPS_SCHEMA_H
#define DEALIAS_PASSES_OPS_SCHEMA_H

#include "proto/ir/graph.h"

enum {
    MAX_PARAMETERS = 128
};

enum base_type {
    TYPE_OTHER, /* takes any argument */
    TYPE_TENSOR,
    TYPE_INT,
    TYPE_FLOAT,
    TYPE_BOOL,
    TYPE_SCALAR,
    TYPE_STRING,
    TYPE_DTYPE,
    TYPE_LAYOUT,
    TYPE_DEVICE,
    TYPE_MEMORY_FORMAT,
};

/* A parameter or a result. */
struct parameter {
    uint8_t type; /* enum base_type; of the items, in a list */
    bool is_list : 1;
    bool is_optional : 1;
    bool items_optional : 1;
    bool keyword_only : 1;
    bool has_default : 1;
    bool aliased : 1;
    bool written : 1;
    char alias_set; /* the `a` of `Tensor(a!)`, hashed to a byte if it is longer */
    struct argument default_value;
};

/* Points into the text that it was read from. */
struct schema {
    struct span text;
    struct span space;    /* "aten"; empty if the text names none */
    struct span name;     /* "add" */
    struct span overload; /* "Tensor"; empty for the default */
    struct parameter *parameters;
    struct span *parameter_names;
    struct parameter *results;
    uint32_t parameter_count;
    uint32_t result_count;
};

/* Fails with ERROR_INVALID_SCHEMA. */
struct schema schema_parse(struct context *context, struct span text);

/* The index of the parameter with this name, or `parameter_count`. */
uint32_t schema_find(const struct schema *schema, struct span name);

/* The written parameter that a result hands back, or `parameter_count`. */
uint32_t schema_returned_parameter(const struct schema *schema, uint32_t result);

/* What an integer means for a parameter of this type. A dtype or a memory format is then numbered
 * as in c10, and not as in the export format. */
struct argument schema_integer(enum base_type type, int64_t number);

#endif
