/* Turns names into value ids. A value gets its kind from its definition, and its uses and records
 * must agree. */
#include "proto/export/read.h"

static const char *const kind_names[VALUE_TABLE_COUNT] = {
    [VALUE_TENSOR] = "a tensor",
    [VALUE_SYM_INT] = "a symbolic integer",
    [VALUE_SYM_FLOAT] = "a symbolic float",
    [VALUE_SYM_BOOL] = "a symbolic boolean",
    [VALUE_CUSTOM_OBJECT] = "a custom object",
};

enum {
    /* A real export spends some 2,000 bytes on a value. */
    BYTES_FOR_A_NAME = 2000,
    /* This allows for little metadata, and for the values that the passes will add. Room that is
     * never used takes no pages, though it counts against the arena's limit. */
    BYTES_FOR_A_VALUE = 128,
};

void reader_expect_values(struct reader *reader, size_t input_size) {
    VECTOR_RESERVE(reader->context, &reader->program->values, input_size / BYTES_FOR_A_VALUE);
    SIDE_ARRAY_COVER(reader->program->scratch, &reader->notes, input_size / BYTES_FOR_A_NAME);
    table_reserve(reader->program->scratch, &reader->scope->names, input_size / BYTES_FOR_A_NAME);
}

static value_id find_hashed(const struct reader *reader, struct span name, uint64_t hash) {
    struct table_probe probe = table_probe(&reader->scope->names, hash);
    for (value_id id; (id = table_next(&probe));) {
        if (span_equal(program_value(reader->program, id)->name, name)) {
            return id;
        }
    }
    return NO_VALUE;
}

value_id reader_find(const struct reader *reader, struct span name) {
    return find_hashed(reader, name, span_hash(name));
}

static value_id add_value(struct reader *reader, struct value value, uint64_t hash,
                          const char *defined_at) {
    value_id id = program_add_value(reader->program, value);
    SIDE_ARRAY_AT(reader->program->scratch, &reader->notes, id)->defined_at = defined_at;
    VECTOR_PUSH(reader->program->scratch, &reader->scope->values, id);
    table_insert(reader->program->scratch, &reader->scope->names, hash, id);
    return id;
}

static _Noreturn void fail_kind(struct reader *reader, const char *at, value_id id,
                                const char *verb, enum value_kind kind) {
    const struct value *value = program_value(reader->program, id);
    READER_FAIL(reader, at, "\"%.*s\" is %s, but is %s as %s.", SPAN_ARGS(value->name),
                kind_names[value->kind], verb, kind_names[kind]);
}

/* Whether a tensor may stand for an integer is known only once the tables are read. */
static void check_use(struct reader *reader, const char *at, value_id id, enum value_kind kind) {
    enum value_kind defined = program_value(reader->program, id)->kind;
    if (defined == VALUE_TENSOR && kind == VALUE_SYM_INT) {
        struct value_notes *notes = &reader->notes.items[id];
        notes->scalar_use_at = notes->scalar_use_at ? notes->scalar_use_at : at;
    } else if (defined != kind) {
        fail_kind(reader, at, id, "used", kind);
    }
}

struct argument reader_resolve(struct reader *reader, const char *at, struct span name,
                               enum argument_kind kind, enum naming naming) {
    enum value_kind value_kind = (enum value_kind)(kind - ARGUMENT_TENSOR);
    uint64_t hash = span_hash(name);
    value_id id = find_hashed(reader, name, hash);
    if (naming == NAMING_MENTIONS) {
        return (struct argument){.kind = kind, .value = id};
    }
    if (name.size == 0) {
        READER_FAIL(reader, at, "The name of a value may not be empty.");
    }
    if (naming == NAMING_DEFINES) {
        if (id) {
            READER_FAIL(reader, at, "\"%.*s\" is defined twice.", SPAN_ARGS(name));
        }
        struct value value = {
            .name = reader_keep(reader, name), .kind = value_kind, .producer = reader->node};
        id = add_value(reader, value, hash, at);
    } else if (!id && kind == ARGUMENT_CUSTOM_OBJECT) {
        /* Older exports name a constant of the program without making it an input. */
        id = add_value(reader, (struct value){.name = name, .kind = value_kind}, hash, NULL);
    } else if (!id) {
        READER_FAIL(reader, at, "\"%.*s\" is used, but no input or earlier node defines it.",
                    SPAN_ARGS(name));
    } else if (naming == NAMING_USES_ANY) {
        return argument_value(reader->program, id);
    } else {
        check_use(reader, at, id, value_kind);
    }
    return (struct argument){.kind = kind, .value = id};
}

struct argument read_name(struct reader *reader, enum argument_kind kind, enum naming naming) {
    const char *at = json_here(&reader->json);
    return reader_resolve(reader, at, json_string(&reader->json), kind, naming);
}

/* PyTorch lists the tensors in the order of their definitions. */
static value_id find_recorded(struct reader *reader, struct span name) {
    struct scope *scope = reader->scope;
    for (; scope->recorded < scope->values.count; scope->recorded++) {
        value_id id = scope->values.items[scope->recorded];
        const struct value *value = program_value(reader->program, id);
        if (value->kind == VALUE_TENSOR && !reader->notes.items[id].recorded_in_tables) {
            return span_equal(value->name, name) ? id : reader_find(reader, name);
        }
    }
    return reader_find(reader, name);
}

struct value *reader_record(struct reader *reader, struct json_object *entry,
                            enum value_kind table) {
    value_id id = find_recorded(reader, entry->key);
    if (!id) {
        json_remember_key(&reader->json, entry);
        return NULL;
    }
    if (reader->notes.items[id].recorded_in_tables >> table & 1) {
        json_fail_duplicate(&reader->json, entry);
    }
    struct value *value = program_value(reader->program, id);
    if (value->kind == VALUE_TENSOR && table == VALUE_SYM_INT) {
        value->held_as_scalar = true;
    } else if (value->kind != table) {
        fail_kind(reader, json_here(&reader->json), id, "recorded", table);
    }
    reader->notes.items[id].recorded_in_tables |= 1U << table;
    return value;
}

void reader_check_scope(struct reader *reader) {
    for (uint32_t i = 0; i < reader->scope->values.count; i++) {
        value_id id = reader->scope->values.items[i];
        const struct value *value = program_value(reader->program, id);
        const struct value_notes *notes = &reader->notes.items[id];
        if (notes->defined_at && !(notes->recorded_in_tables >> value->kind & 1)) {
            reader->node = value->producer;
            reader->node_start = NULL; /* it was read whole */
            READER_FAIL(
                reader, notes->defined_at, "\"%.*s\" has no record in %.*s.",
                SPAN_ARGS(value->name),
                SPAN_ARGS(json_field_key(&format_graph_fields[format_tables[value->kind]])));
        }
        if (notes->scalar_use_at && !value->held_as_scalar) {
            fail_kind(reader, notes->scalar_use_at, id, "used", VALUE_SYM_INT);
        }
    }
}
