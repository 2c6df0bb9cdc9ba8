/* The tables of a graph, which record each value's type, and the small things inside them. */
#include "proto/base/real.h"
#include "proto/export/read.h"

enum {
    /* A type with a longer text is not looked for among the earlier ones. */
    LONGEST_SHARED_TYPE = 4096
};

int64_t read_enumerator(struct reader *reader) {
    const char *at = json_here(&reader->json);
    int64_t number = json_integer(&reader->json);
    if (number < 0 || number > UINT8_MAX) {
        READER_FAIL(reader, at, "Expected the number of an enumerator, from 0 to %d.", UINT8_MAX);
    }
    return number;
}

double read_float(struct reader *reader) {
    const char *at = json_here(&reader->json);
    if (json_peek(&reader->json) != '"') {
        return real_parse(reader->program->scratch, json_number(&reader->json));
    }
    struct span word = json_string(&reader->json);
    if (span_equal(word, SPAN("Infinity")) || span_equal(word, SPAN("-Infinity")) ||
        span_equal(word, SPAN("NaN"))) {
        return real_parse(reader->program->scratch, word);
    }
    READER_FAIL(reader, at, "Expected a number, \"Infinity\", \"-Infinity\" or \"NaN\".");
}

const struct device *read_device(struct reader *reader) {
    static const struct json_field fields[] = {
        {JSON_KEY("type"), .required = true},
        {JSON_KEY("index"), .required = false},
    };
    struct json *json = &reader->json;
    struct device device = {.index = -1};
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, fields);
    while (json_next_field(json, &record)) {
        const char *at = json_here(json);
        if (record.field == 0) {
            device.type = json_string(json);
        } else if (!json_null(json) && (device.index = json_integer(json)) < 0) {
            READER_FAIL(reader, at, "The index of a device may not be negative.");
        }
    }
    if (!reader->last_device || !device_equal(reader->last_device, &device)) {
        reader->last_device = COPY_ARRAY(reader->context, struct device, &device, 1);
    }
    return reader->last_device;
}

/* ---- Symbolic scalars ---- */

/* What no sym can hold goes into `example`. Only an integer's expression is parsed. */
static sym read_expression(struct reader *reader, enum argument_kind type,
                           struct argument *example) {
    static const struct json_field fields[] = {
        {JSON_KEY("expr_str"), .required = true},
        {JSON_KEY("hint"), .required = false},
    };
    struct json *json = &reader->json;
    sym expression = 0;
    struct argument hint = argument_none();
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, fields);
    while (json_next_field(json, &record)) {
        const char *at = json_here(json);
        if (record.field == 1) {
            hint = json_null(json) ? hint : read_argument(reader, NAMING_MENTIONS);
        } else if (type != ARGUMENT_INT) {
            expression = sym_opaque(reader->program->syms, json_string(json));
        } else if (!sym_parse(reader->program->syms, json_string(json), &expression)) {
            READER_FAIL(reader, at,
                        "The symbolic size is not sympy's srepr text, or is nested too deep.");
        }
    }
    if (hint.kind == type && type == ARGUMENT_INT) {
        sym_set_hint(reader->program->syms, expression, hint.integer);
    } else if (hint.kind == type) {
        *example = hint;
    }
    return expression;
}

/* A union of an expression and a constant of `type`. */
static sym read_symbolic(struct reader *reader, enum argument_kind type, struct argument *example) {
    const char *start = json_here(&reader->json);
    struct span key = json_open_union(&reader->json);
    sym result = 0;
    if (span_equal(key, format_argument_keys[type])) {
        struct argument constant = read_payload(reader, type, NAMING_MENTIONS);
        if (constant.kind == ARGUMENT_INT && sym_is_constant(constant.integer)) {
            result = constant.integer;
        } else {
            *example = constant;
            result = type == ARGUMENT_INT ? sym_unknown(reader->program->syms) : 0;
        }
    } else if (span_equal(key, SPAN("as_expr"))) {
        result = read_expression(reader, type, example);
    } else {
        READER_FAIL(reader, start, "Expected the key \"as_expr\" or \"%.*s\".",
                    SPAN_ARGS(format_argument_keys[type]));
    }
    json_close_union(&reader->json);
    return result;
}

/* ---- Tensors ---- */

static sym read_extent(struct reader *reader) {
    const char *at = json_here(&reader->json);
    struct argument unused;
    sym extent = read_symbolic(reader, ARGUMENT_INT, &unused);
    bool negative =
        sym_is_constant(extent) ? extent < 0 : !sym_text(reader->program->syms, extent).size;
    if (negative) {
        READER_FAIL(reader, at, "A size, stride or offset must be from 0 to 2^63 - 1.");
    }
    return extent;
}

static uint32_t read_extents(struct reader *reader, sym extents[MAX_RANK]) {
    struct json *json = &reader->json;
    uint32_t count = 0;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        if (count == MAX_RANK) {
            json_fail(json, json_here(json), ERROR_RANK_LIMIT,
                      "A tensor may have at most %d dimensions.", MAX_RANK);
        }
        extents[count++] = read_extent(reader);
    }
    return count;
}

enum tensor_field {
    TENSOR_DTYPE,
    TENSOR_SIZES,
    TENSOR_REQUIRES_GRAD,
    TENSOR_DEVICE,
    TENSOR_STRIDES,
    TENSOR_OFFSET,
    TENSOR_LAYOUT,
};

static const struct json_field tensor_fields[] = {
    [TENSOR_DTYPE] = {JSON_KEY("dtype"), .required = true},
    [TENSOR_SIZES] = {JSON_KEY("sizes"), .required = true},
    [TENSOR_REQUIRES_GRAD] = {JSON_KEY("requires_grad"), .required = true},
    [TENSOR_DEVICE] = {JSON_KEY("device"), .required = true},
    [TENSOR_STRIDES] = {JSON_KEY("strides"), .required = true},
    [TENSOR_OFFSET] = {JSON_KEY("storage_offset"), .required = true},
    [TENSOR_LAYOUT] = {JSON_KEY("layout"), .required = true},
};

static const struct tensor_type *read_new_type(struct reader *reader) {
    struct json *json = &reader->json;
    struct tensor_type *type = NEW(reader->context, struct tensor_type);
    sym sizes[MAX_RANK];
    sym strides[MAX_RANK] = {0};
    uint32_t stride_count = 0;
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, tensor_fields);
    while (json_next_field(json, &record)) {
        switch ((enum tensor_field)record.field) {
        case TENSOR_DTYPE:
            type->dtype = (enum dtype)read_enumerator(reader);
            break;
        case TENSOR_SIZES:
            type->rank = read_extents(reader, sizes);
            break;
        case TENSOR_REQUIRES_GRAD:
            type->requires_grad = json_bool(json);
            break;
        case TENSOR_DEVICE:
            type->device = read_device(reader);
            break;
        case TENSOR_STRIDES:
            stride_count = read_extents(reader, strides);
            break;
        case TENSOR_OFFSET:
            type->offset = read_extent(reader);
            break;
        case TENSOR_LAYOUT:
            type->layout = (uint8_t)read_enumerator(reader);
            break;
        }
    }
    type->recorded = true;
    type->extra = record.extra;
    type->sizes = COPY_ARRAY(reader->context, sym, sizes, type->rank);
    type->strides = COPY_ARRAY(reader->context, sym, strides, type->rank);
    if (type->layout == LAYOUT_STRIDED && stride_count != type->rank) {
        READER_FAIL(reader, record.start, "The tensor has %u sizes, but %u strides.", type->rank,
                    stride_count);
    }
    if (!tensor_type_is_countable(type)) {
        READER_FAIL(reader, record.start, "The tensor spans more than 2^63 bytes.");
    }
    return type;
}

/* The text of the next type, if `layout` is its last key as PyTorch has it. Else it matches no
 * earlier type, and is just parsed. */
static struct span find_type_text(struct json *json) {
    const char *start = json_here(json);
    size_t left = (size_t)(json->end - start);
    left = left < LONGEST_SHARED_TYPE ? left : LONGEST_SHARED_TYPE;
    const char *key = memmem(start, left, "\"layout\"", strlen("\"layout\""));
    const char *brace = key ? memchr(key, '}', left - (size_t)(key - start)) : NULL;
    return (struct span){start, brace ? (size_t)(brace + 1 - start) : 0};
}

/* A model has thousands of tensors but only dozens of types. Parsing each text once saves 15% of a
 * Llama's round trip. */
static const struct tensor_type *read_type(struct reader *reader) {
    struct span text = find_type_text(&reader->json);
    uint64_t hash = span_hash(text);
    struct table_probe probe = table_probe(&reader->type_index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        if (json_accept(&reader->json, reader->types.items[index - 1].text)) {
            return reader->types.items[index - 1].type;
        }
    }
    struct known_type known = {text, read_new_type(reader)};
    if (reader->json.at == text.data + text.size) {
        VECTOR_PUSH(reader->program->scratch, &reader->types, known);
        table_insert(reader->program->scratch, &reader->type_index, hash, reader->types.count);
    }
    return known.type;
}

/* ---- Tables ---- */

static void read_scalar(struct reader *reader, enum argument_kind type, struct value *value) {
    struct argument example = argument_none();
    value->scalar = read_symbolic(reader, type, &example);
    if (example.kind != ARGUMENT_NONE) {
        value->example = COPY_ARRAY(reader->context, struct argument, &example, 1);
    }
}

static void read_record(struct reader *reader, enum value_kind table, struct value *value) {
    const char *start = json_here(&reader->json);
    switch (table) {
    case VALUE_TENSOR:
        value->type = read_type(reader);
        break;
    case VALUE_SYM_INT:
        read_scalar(reader, ARGUMENT_INT, value);
        break;
    case VALUE_SYM_FLOAT:
        read_scalar(reader, ARGUMENT_FLOAT, value);
        break;
    case VALUE_SYM_BOOL:
        read_scalar(reader, ARGUMENT_BOOL, value);
        break;
    case VALUE_CUSTOM_OBJECT:
        read_payload(reader, ARGUMENT_CUSTOM_OBJECT, NAMING_MENTIONS);
        value->text = json_since(&reader->json, start);
        break;
    }
}

void read_table(struct reader *reader, enum value_kind table) {
    struct json *json = &reader->json;
    struct json_object object = json_open_object(json);
    while (json_next_key(json, &object)) {
        struct value unused;
        struct value *value = reader_record(reader, &object, table);
        read_record(reader, table, value ? value : &unused);
    }
}
