/* The outer two objects of an export, `ExportedProgram` and `GraphModule`. */
#include <inttypes.h>
#include <stdlib.h>

#include "proto/export/read.h"

int64_t read_schema_version(struct json *json) {
    static const struct json_field fields[] = {
        {JSON_KEY("major"), .required = true},
        {JSON_KEY("minor"), .required = true, .after = 1},
    };
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, fields);
    int64_t minor = 0;
    while (json_next_field(json, &record)) {
        const char *at = json_here(json);
        int64_t number = json_integer(json);
        minor = record.field == 1 ? number : minor;
        if (record.field == 0 && number != FORMAT_MAJOR_VERSION) {
            json_fail(json, at, ERROR_UNSUPPORTED_VERSION,
                      "The program has schema version %" PRId64 ", and dealias reads version %d. "
                      "Export it with a PyTorch that writes that version.",
                      number, FORMAT_MAJOR_VERSION);
        }
    }
    return minor;
}

/* "2.16.0+cpu" gives 216. */
static uint32_t read_torch_release(struct json *json) {
    struct span version = json_string(json);
    char *end;
    unsigned long major =
        strtoul(context_format(json->context, "%.*s", SPAN_ARGS(version)).data, &end, 10);
    return *end == '.' ? (uint32_t)(100 * major + strtoul(end + 1, NULL, 10)) : 0;
}

static void read_range(struct reader *reader, struct span name) {
    static const struct json_field fields[] = {
        {JSON_KEY("min_val"), .required = true},
        {JSON_KEY("max_val"), .required = true},
    };
    struct json *json = &reader->json;
    struct size_range range = {.name = name, .least = INT64_MIN, .most = INT64_MAX};
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, fields);
    while (json_next_field(json, &record)) {
        if (!json_null(json)) {
            *(record.field == 0 ? &range.least : &range.most) = json_integer(json);
        }
    }
    if (range.least > range.most) {
        READER_FAIL(reader, record.start, "The range is empty: min_val is above max_val.");
    }
    VECTOR_PUSH(reader->context, &reader->program->ranges, range);
}

static void read_module(struct reader *reader) {
    struct json *json = &reader->json;
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, format_module_fields);
    while (json_next_field(json, &record)) {
        const char *start = json_here(json);
        switch (record.field) {
        case MODULE_GRAPH:
            read_graph(reader, reader->program->graph);
            break;
        case MODULE_SIGNATURE:
            read_signature(reader);
            break;
        case MODULE_CALL_GRAPH:
            read_module_calls(reader);
            break;
        case MODULE_METADATA:
            read_metadata(reader);
            break;
        default:
            json_skip(json);
        }
        reader->text->module[record.field] = json_since(json, start);
    }
    reader->text->module_extra = record.extra;
}

static void read_program_member(struct reader *reader, enum program_field field) {
    struct json *json = &reader->json;
    switch (field) {
    case PROGRAM_GRAPH_MODULE:
        read_module(reader);
        break;
    case PROGRAM_OPSET_VERSION:
        for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
            json_integer(json);
        }
        break;
    case PROGRAM_RANGE_CONSTRAINTS:
        for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
            read_range(reader, object.key);
        }
        break;
    case PROGRAM_SCHEMA_VERSION:
        reader->program->minor_version = read_schema_version(json);
        break;
    case PROGRAM_TORCH_VERSION:
        reader->program->torch_release = read_torch_release(json);
        break;
    case PROGRAM_GUARDS_CODE:
        json_strings(json, &reader->program->guard_code);
        break;
    default:
        json_strings(json, &(span_vector){0});
    }
}

void read_program(struct reader *reader) {
    struct json *json = &reader->json;
    struct program *program = reader->program = program_create(reader->context);
    program->text = reader->text = NEW(reader->context, struct program_text);
    reader->scope = NEW(reader->context, struct scope);
    reader_expect_values(reader, (size_t)(json->end - json->at));
    struct json_record record;
    JSON_OPEN_RECORD(json, &record, format_program_fields);
    while (json_next_field(json, &record)) {
        const char *start = json_here(json);
        read_program_member(reader, record.field);
        reader->text->program[record.field] = json_since(json, start);
    }
    reader->text->program_extra = record.extra;
    reader->text->nameless_nodes = program->graph->nodes.count && !reader->saw_node_name;
    for (uint32_t i = 0; i < program->ranges.count; i++) {
        const struct size_range *range = &program->ranges.items[i];
        sym_set_range(program->syms, range->name, range->least, range->most);
    }
}
