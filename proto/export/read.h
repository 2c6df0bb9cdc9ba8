/* What the parts of the reader share. Each `read_` function consumes one JSON value. */
#ifndef DEALIAS_PROTO_EXPORT_READ_H
#define DEALIAS_PROTO_EXPORT_READ_H

#include "proto/export/format.h"

enum {
    REMEMBERED_SPELLINGS = 256,
    REMEMBERED_MEMBERS = 8,
};

struct call_spelling {
    struct span target;
    const struct span *argument_names;
    uint32_t argument_count;
};

/* Spans of earlier metadata, as it is spelled. */
struct earlier_metadata {
    struct span keys[REMEMBERED_MEMBERS]; /* of one object, with all between its values */
    uint32_t key_count;
    struct span values[REMEMBERED_MEMBERS]; /* the latest at each position */
};

struct known_type {
    struct span text;
    const struct tensor_type *type;
};

/* The names of one graph. A subgraph sees none of its parent's. */
struct scope {
    struct table names; /* to value ids */
    VECTOR(value_id) values;
    uint32_t recorded; /* all tensors among this many of `values` have their record */
};

/* What the reader has yet to check of a value. */
struct value_notes {
    const char *defined_at;     /* NULL for an object that is a constant of the program */
    const char *scalar_use_at;  /* where a tensor was first named as a symbolic integer */
    uint8_t recorded_in_tables; /* a bit for each enum value_kind */
};

struct reader {
    struct json json;
    struct context *context;
    struct program *program;
    struct program_text *text;
    struct scope *scope;
    struct node *node; /* the innermost that is being read */
    const char *node_start;
    SIDE_ARRAY(struct value_notes) notes; /* by value id */
    argument_list arguments;              /* a stack of the items of unfinished lists */
    VECTOR(struct span) names;            /* likewise, of the arguments of unfinished nodes */
    VECTOR(struct known_type) types;
    struct table type_index; /* by text, to one more than the index in `types` */
    const struct device *last_device;
    struct earlier_metadata metadata;
    struct call_spelling spellings[REMEMBERED_SPELLINGS]; /* by a hash of the target */
    struct rope kept_names;
    uint32_t list_depth;
    bool saw_node_name;
};

#define READER_FAIL(reader, at, ...)                                                               \
    json_fail(&(reader)->json, at, ERROR_INVALID_PROGRAM, __VA_ARGS__)

/* ---- read_names.c ---- */

/* What it means that an argument names a value. */
enum naming {
    NAMING_DEFINES,
    NAMING_USES,
    NAMING_USES_ANY, /* of whatever kind */
    NAMING_MENTIONS, /* and it need not exist: the result is then NO_VALUE */
};

/* A copy of a name. In the input each lies on a cache line of its own, between long stack traces,
 * and has left the cache by the time that a pass looks at it. */
static inline struct span reader_keep(struct reader *reader, struct span name) {
    char *copy = rope_extend(reader->context, &reader->kept_names, name.size);
    bytes_copy(copy, name.data, name.size);
    return (struct span){copy, name.size};
}

/* Makes room in the current scope at once, which is cheaper than growing. */
void reader_expect_values(struct reader *reader, size_t input_size);

value_id reader_find(const struct reader *reader, struct span name);

/* The value `name`, which stands at `at` and is spelled as `kind`. */
struct argument reader_resolve(struct reader *reader, const char *at, struct span name,
                               enum argument_kind kind, enum naming naming);

/* The same for the string that comes next. */
struct argument read_name(struct reader *reader, enum argument_kind kind, enum naming naming);

/* The value that the current key of the table for `table` names, which must not have come before.
 * NULL if there is no such value, as PyTorch may list some that it dropped. */
struct value *reader_record(struct reader *reader, struct json_object *entry,
                            enum value_kind table);

/* Checks that every value of the current scope has its records. */
void reader_check_scope(struct reader *reader);

/* ---- read_argument.c ---- */

/* A member of the union `Argument`. Only `read_operand` takes a subgraph. */
struct argument read_argument(struct reader *reader, enum naming naming);
struct argument read_operand(struct reader *reader);

/* What stands under the key of `kind` in that union. */
struct argument read_payload(struct reader *reader, enum argument_kind kind, enum naming naming);

/* Moves the items from `base` on off the stack `arguments`. */
struct argument *reader_pop_arguments(struct reader *reader, uint32_t base, uint32_t *count);

/* ---- read_records.c ---- */

const struct device *read_device(struct reader *reader);
double read_float(struct reader *reader);
int64_t read_enumerator(struct reader *reader);
void read_table(struct reader *reader, enum value_kind table);

/* ---- read_graph.c ---- */

/* Reads into the current scope. */
void read_graph(struct reader *reader, struct graph *graph);
struct graph *read_subgraph(struct reader *reader);

/* ---- read_metadata.c ---- */

/* An object whose values are strings. */
struct span read_metadata(struct reader *reader);

/* ---- read_signature.c ---- */

void read_signature(struct reader *reader);
void read_module_calls(struct reader *reader);

/* ---- read_program.c ---- */

void read_program(struct reader *reader);

/* Reads `schema_version`, and refuses a major version other than ours. Returns the minor one. */
int64_t read_schema_version(struct json *json);

#endif
