/* The union `Argument`. Spellings that mean the same become one: an optional tensor is a tensor or
 * none, and a symbolic number that is constant is a plain one. */
#include "proto/export/read.h"

static struct argument text_argument(struct reader *reader, enum argument_kind kind,
                                     struct span text) {
    if (text.size > UINT32_MAX) {
        READER_FAIL(reader, reader->json.at, "An argument may hold at most 4 GB.");
    }
    return (struct argument){.kind = kind, .count = (uint32_t)text.size, .text = text.data};
}

struct argument *reader_pop_arguments(struct reader *reader, uint32_t base, uint32_t *count) {
    *count = reader->arguments.count - base;
    reader->arguments.count = base;
    return COPY_ARRAY(reader->context, struct argument,
                      *count ? reader->arguments.items + base : NULL, *count);
}

static struct argument read_tensor(struct reader *reader, enum naming naming) {
    static const struct json_field fields[] = {{JSON_KEY("name"), .required = true}};
    struct argument tensor = {0};
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        tensor = read_name(reader, ARGUMENT_TENSOR, naming);
    }
    return tensor;
}

static struct argument read_custom_object(struct reader *reader, enum naming naming) {
    static const struct json_field fields[] = {
        {JSON_KEY("name"), .required = true},
        {JSON_KEY("class_fqn"), .required = true},
    };
    struct argument object = {0};
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        if (record.field == 0) {
            object = read_name(reader, ARGUMENT_CUSTOM_OBJECT, naming);
        } else {
            json_skip_string(&reader->json);
        }
    }
    if (naming != NAMING_MENTIONS && !program_value(reader->program, object.value)->text.size) {
        program_value(reader->program, object.value)->text =
            json_since(&reader->json, record.start);
    }
    return object;
}

static struct argument read_complex(struct reader *reader) {
    static const struct json_field fields[] = {
        {JSON_KEY("real"), .required = true},
        {JSON_KEY("imag"), .required = true},
    };
    struct argument *parts = NEW_ARRAY(reader->context, struct argument, 2);
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        parts[record.field] = argument_float(read_float(reader));
    }
    return (struct argument){.kind = ARGUMENT_COMPLEX, .count = 2, .items = parts};
}

/* A union of a value of `kind`, under `value_key`, and a constant. */
static struct argument read_either(struct reader *reader, enum argument_kind kind,
                                   enum argument_kind constant, enum naming naming) {
    struct span value_key = kind == ARGUMENT_TENSOR ? SPAN("as_tensor") : SPAN("as_name");
    const char *start = json_here(&reader->json);
    struct span key = json_open_union(&reader->json);
    struct argument argument;
    if (span_equal(key, value_key)) {
        argument =
            kind == ARGUMENT_TENSOR ? read_tensor(reader, naming) : read_name(reader, kind, naming);
    } else if (span_equal(key, format_argument_keys[constant])) {
        argument = read_payload(reader, constant, naming);
    } else {
        READER_FAIL(reader, start, "Expected the key \"%.*s\" or \"%.*s\".", SPAN_ARGS(value_key),
                    SPAN_ARGS(format_argument_keys[constant]));
    }
    json_close_union(&reader->json);
    return argument;
}

struct argument read_payload(struct reader *reader, enum argument_kind kind, enum naming naming) {
    struct json *json = &reader->json;
    switch (kind) {
    case ARGUMENT_NONE:
        json_bool(json);
        return argument_none();
    case ARGUMENT_INT:
        return argument_int(json_integer(json));
    case ARGUMENT_BOOL:
        return argument_number(kind, json_bool(json));
    case ARGUMENT_FLOAT:
        return argument_float(read_float(reader));
    case ARGUMENT_STRING:
    case ARGUMENT_OPERATOR:
        return text_argument(reader, kind, json_string(json));
    case ARGUMENT_COMPLEX:
        return read_complex(reader);
    case ARGUMENT_DEVICE:
        return argument_device(read_device(reader));
    case ARGUMENT_GRAPH:
        return (struct argument){.kind = kind, .graph = read_subgraph(reader)};
    case ARGUMENT_TENSOR:
        return read_tensor(reader, naming);
    case ARGUMENT_SYM_INT:
        return read_either(reader, kind, ARGUMENT_INT, naming);
    case ARGUMENT_SYM_FLOAT:
        return read_either(reader, kind, ARGUMENT_FLOAT, naming);
    case ARGUMENT_SYM_BOOL:
        return read_either(reader, kind, ARGUMENT_BOOL, naming);
    case ARGUMENT_CUSTOM_OBJECT:
        return read_custom_object(reader, naming);
    default:
        return argument_number(kind, read_enumerator(reader));
    }
}

static struct argument read_list(struct reader *reader, enum list_kind list, enum naming naming);

static struct argument read_item(struct reader *reader, enum list_kind list, enum naming naming) {
    static const enum argument_kind item_kinds[LIST_KIND_COUNT] = {
        [LIST_INTS] = ARGUMENT_INT,           [LIST_FLOATS] = ARGUMENT_FLOAT,
        [LIST_BOOLS] = ARGUMENT_BOOL,         [LIST_STRINGS] = ARGUMENT_STRING,
        [LIST_SYM_INTS] = ARGUMENT_SYM_INT,   [LIST_SYM_FLOATS] = ARGUMENT_SYM_FLOAT,
        [LIST_SYM_BOOLS] = ARGUMENT_SYM_BOOL,
    };
    /* PyTorch spells any mixed list of nodes as tensors, such as the operands of a `cond` whose
     * bodies use a size. */
    enum naming loosely = naming == NAMING_USES ? NAMING_USES_ANY : naming;
    switch (list) {
    case LIST_TENSORS:
        return read_tensor(reader, loosely);
    case LIST_OPTIONAL_TENSORS:
        return read_either(reader, ARGUMENT_TENSOR, ARGUMENT_NONE, loosely);
    case LIST_NESTED_TENSORS:
        return read_list(reader, LIST_TENSORS, naming);
    case LIST_INT_LISTS:
        return read_list(reader, LIST_INTS, naming);
    case LIST_FLOAT_LISTS:
        return read_list(reader, LIST_FLOATS, naming);
    default:
        return read_payload(reader, item_kinds[list], naming);
    }
}

static void push(struct reader *reader, struct argument item) {
    VECTOR_PUSH(reader->program->scratch, &reader->arguments, item);
}

static struct argument read_list(struct reader *reader, enum list_kind list, enum naming naming) {
    struct json *json = &reader->json;
    if (++reader->list_depth > MAX_LIST_DEPTH) {
        json_fail(json, json_here(json), ERROR_NESTED_TOO_DEEP,
                  "The lists of an argument may nest at most %d deep.", MAX_LIST_DEPTH);
    }
    uint32_t base = reader->arguments.count;
    if (list == LIST_DICTIONARY) {
        for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
            push(reader, text_argument(reader, ARGUMENT_STRING, object.key));
            push(reader, read_argument(reader, naming));
        }
    } else {
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            push(reader, read_item(reader, list, naming));
        }
    }
    reader->list_depth--;
    struct argument argument = {.kind = ARGUMENT_LIST, .list = list};
    argument.items = reader_pop_arguments(reader, base, &argument.count);
    return argument;
}

/* The index of `key`, or `count`. */
static uint32_t find_key(const struct span *keys, uint32_t count, struct span key) {
    uint32_t index = 0;
    while (index < count && !(key.size && span_equal(keys[index], key))) {
        index++;
    }
    return index;
}

/* Only an argument of its own can be a Scalar; items of lists and sizes have 64 bits with a sign.
 */
static struct argument read_scalar_integer(struct json *json) {
    bool negative;
    uint64_t magnitude = json_magnitude(json, &negative);
    if (!negative && magnitude > INT64_MAX) {
        return (struct argument){.kind = ARGUMENT_LARGE_INT, .large = magnitude};
    }
    return argument_int((int64_t)(negative ? 0 - magnitude : magnitude));
}

static struct argument read_by_key(struct reader *reader, struct span key, enum naming naming) {
    uint32_t kind = find_key(format_argument_keys, ARGUMENT_KIND_COUNT, key);
    if (kind == ARGUMENT_INT) {
        return read_scalar_integer(&reader->json);
    }
    if (kind < ARGUMENT_KIND_COUNT) {
        return read_payload(reader, kind, naming);
    }
    uint32_t list = find_key(format_list_keys, LIST_KIND_COUNT, key);
    if (list < LIST_KIND_COUNT) {
        return read_list(reader, list, naming);
    }
    if (span_equal(key, SPAN("as_optional_tensor"))) {
        return read_either(reader, ARGUMENT_TENSOR, ARGUMENT_NONE, naming);
    }
    json_skip(&reader->json);
    return (struct argument){.kind = ARGUMENT_UNKNOWN};
}

static struct argument read_union(struct reader *reader, enum naming naming, bool may_be_graph) {
    const char *start = json_here(&reader->json);
    struct span name;
    if (reader->json.depth + 2 <= JSON_MAX_DEPTH &&
        json_accept_around(&reader->json, SPAN("{\"as_tensor\": {\"name\": \""), &name,
                           SPAN("\"}}"))) {
        return reader_resolve(reader, name.data - 1, name, ARGUMENT_TENSOR, naming);
    }
    struct span key = json_open_union(&reader->json);
    if (!may_be_graph && span_equal(key, SPAN("as_graph"))) {
        READER_FAIL(reader, start, "A subgraph can only be a direct argument of a node.");
    }
    struct argument argument = read_by_key(reader, key, naming);
    json_close_union(&reader->json);
    if (argument.kind == ARGUMENT_UNKNOWN) {
        return text_argument(reader, ARGUMENT_UNKNOWN, json_since(&reader->json, start));
    }
    return argument;
}

struct argument read_argument(struct reader *reader, enum naming naming) {
    return read_union(reader, naming, false);
}

struct argument read_operand(struct reader *reader) {
    return read_union(reader, NAMING_USES, true);
}
