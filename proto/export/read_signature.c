/* The signature and `module_call_graph`, which both describe the top graph and are read after
 * it. */
#include "proto/export/read.h"

/* An input or output spec, whichever `kind` is of. */
struct spec {
    const char *at;
    uint32_t kind;
    struct argument argument;
    struct span target;
    struct span extra;
};

static struct spec read_spec(struct reader *reader, const struct spec_format *formats,
                             uint32_t count) {
    struct json *json = &reader->json;
    struct spec spec = {.at = json_here(json)};
    struct span key = json_open_union(json);
    while (!span_equal(formats[spec.kind].key, key)) {
        if (++spec.kind == count) {
            READER_FAIL(reader, spec.at, "\"%.*s\" is no kind of spec that we know here.",
                        SPAN_ARGS(key));
        }
    }
    const struct spec_format *format = &formats[spec.kind];
    struct json_record record;
    json_open_record(json, &record, format->fields, format->field_count);
    while (json_next_field(json, &record)) {
        if (record.field == 0) {
            spec.argument = format->bare == ARGUMENT_UNKNOWN
                                ? read_argument(reader, NAMING_MENTIONS)
                                : read_payload(reader, format->bare, NAMING_MENTIONS);
        } else if (record.field == 1) {
            spec.target = json_string(json);
        } else {
            json_bool(json);
        }
    }
    json_close_union(json);
    spec.extra = record.extra;
    return spec;
}

static void check_spec(struct reader *reader, const struct spec *spec, const argument_list *border,
                       uint32_t index, const char *side) {
    if (index >= border->count) {
        READER_FAIL(reader, spec->at, "The signature has more %ss than the graph's %u.", side,
                    border->count);
    }
    const struct argument *actual = &border->items[index];
    if (!argument_is_value(actual)) {
        if (argument_is_value(&spec->argument)) {
            READER_FAIL(reader, spec->at, "The spec names a value, but %s %u is a constant.", side,
                        index);
        }
    } else if (!argument_equal(actual, &spec->argument)) {
        READER_FAIL(reader, spec->at, "The spec does not match the graph's %s %u, \"%.*s\".", side,
                    index, SPAN_ARGS(program_value(reader->program, actual->value)->name));
    }
}

static void finish_specs(struct reader *reader, const char *start, uint32_t count,
                         const argument_list *border, const char *side) {
    if (count != border->count) {
        READER_FAIL(reader, start, "The signature has %u %ss, but the graph has %u.", count, side,
                    border->count);
    }
}

static void read_input_specs(struct reader *reader) {
    struct json *json = &reader->json;
    struct program *program = reader->program;
    const argument_list *inputs = &program->graph->inputs;
    const char *start = json_here(json);
    VECTOR_RESERVE(reader->context, &program->input_specs, inputs->count);
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        struct spec spec = read_spec(reader, format_input_specs, INPUT_KIND_COUNT);
        check_spec(reader, &spec, inputs, program->input_specs.count, "input");
        if (spec.kind == INPUT_CONSTANT && argument_is_value(&spec.argument)) {
            READER_FAIL(reader, spec.at, "A constant input may not name a value.");
        }
        if (!spec.target.data && argument_is_value(&spec.argument)) {
            spec.target = program_value(program, spec.argument.value)->name;
        }
        struct input_spec input = {
            .kind = spec.kind, .target = spec.target, .text = json_since(json, spec.at)};
        VECTOR_PUSH(reader->context, &program->input_specs, input);
    }
    finish_specs(reader, start, program->input_specs.count, inputs, "input");
}

/* The inputs by target, indexed only if the signature declares a mutation. */
struct mutable_inputs {
    struct table index; /* to one more than the input's position */
    bool *written;
};

static void index_inputs(struct reader *reader, struct mutable_inputs *inputs) {
    const struct program *program = reader->program;
    inputs->written = NEW_ARRAY(reader->program->scratch, bool, program->input_specs.count);
    for (uint32_t i = 0; i < program->input_specs.count; i++) {
        if (program->graph->inputs.items[i].kind == ARGUMENT_TENSOR) {
            uint64_t hash = span_hash(program->input_specs.items[i].target);
            table_insert(reader->program->scratch, &inputs->index, hash, i + 1);
        }
    }
}

static uint32_t find_mutated_input(struct reader *reader, struct mutable_inputs *inputs,
                                   const struct spec *spec) {
    enum input_kind kind = spec->kind == OUTPUT_BUFFER_MUTATION      ? INPUT_BUFFER
                           : spec->kind == OUTPUT_PARAMETER_MUTATION ? INPUT_PARAMETER
                                                                     : INPUT_USER;
    if (!inputs->written) {
        index_inputs(reader, inputs);
    }
    struct table_probe probe = table_probe(&inputs->index, span_hash(spec->target));
    for (uint32_t index; (index = table_next(&probe));) {
        const struct input_spec *input = &reader->program->input_specs.items[index - 1];
        if (input->kind == kind && span_equal(input->target, spec->target)) {
            if (inputs->written[index - 1]) {
                READER_FAIL(reader, spec->at, "Two outputs are written back to \"%.*s\".",
                            SPAN_ARGS(spec->target));
            }
            inputs->written[index - 1] = true;
            return index - 1;
        }
    }
    READER_FAIL(reader, spec->at,
                "The output is written back to \"%.*s\", which is no %.*s tensor.",
                SPAN_ARGS(spec->target), SPAN_ARGS(format_input_specs[kind].key));
}

static void read_output_specs(struct reader *reader) {
    struct json *json = &reader->json;
    struct program *program = reader->program;
    const argument_list *outputs = &program->graph->outputs;
    struct mutable_inputs inputs = {0};
    const char *start = json_here(json);
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        struct spec spec = read_spec(reader, format_output_specs, OUTPUT_KIND_COUNT);
        check_spec(reader, &spec, outputs, program->output_specs.count, "output");
        struct output_spec output = {.kind = spec.kind, .target = spec.target, .extra = spec.extra};
        if (output_is_mutation(output.kind)) {
            output.input = find_mutated_input(reader, &inputs, &spec);
        }
        VECTOR_PUSH(reader->context, &program->output_specs, output);
    }
    finish_specs(reader, start, program->output_specs.count, outputs, "output");
}

void read_signature(struct reader *reader) {
    static const struct json_field fields[] = {
        {JSON_KEY("input_specs"), .required = true},
        {JSON_KEY("output_specs"), .required = true, .after = 1},
    };
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        if (record.field == 0) {
            read_input_specs(reader);
        } else {
            read_output_specs(reader);
        }
    }
    reader->text->signature_extra = record.extra;
}

/* ---- Module calls ---- */

/* PyTorch loads a signature that names a value which is gone, so we do too. But such a name could
 * be given to a new value, so the signature is dropped from a rewritten graph. */
static void read_call_values(struct reader *reader, struct module_call *call) {
    struct json *json = &reader->json;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        struct argument argument = read_argument(reader, NAMING_MENTIONS);
        FOR_EACH_LEAF (leaf, &argument, 1) {
            if (leaf->value) {
                VECTOR_PUSH(reader->context, &call->values, leaf->value);
            } else if (leaf->kind != ARGUMENT_CUSTOM_OBJECT) {
                call->signature_dropped = true;
            }
        }
    }
}

static void read_call_signature(struct reader *reader, struct module_call *call) {
    static const struct json_field fields[] = {
        {JSON_KEY("inputs"), .required = true},
        {JSON_KEY("outputs"), .required = true},
        {JSON_KEY("in_spec"), .required = true},
        {JSON_KEY("out_spec"), .required = true},
        {JSON_KEY("forward_arg_names"), .required = false},
    };
    struct json_record record;
    JSON_OPEN_RECORD(&reader->json, &record, fields);
    while (json_next_field(&reader->json, &record)) {
        if (record.field < 2) {
            read_call_values(reader, call);
        } else if (record.field < 4) {
            json_skip_string(&reader->json);
        } else if (!json_null(&reader->json)) {
            json_strings(&reader->json, !reader->program->module_calls.count
                                            ? &reader->program->parameter_names
                                            : &(span_vector){0});
        }
    }
}

void read_module_calls(struct reader *reader) {
    static const struct json_field fields[] = {
        {JSON_KEY("fqn"), .required = true},
        {JSON_KEY("signature"), .required = false},
    };
    struct json *json = &reader->json;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        struct module_call call = {0};
        struct json_record record;
        JSON_OPEN_RECORD(json, &record, fields);
        while (json_next_field(json, &record)) {
            if (record.field == 0) {
                call.module = json_string(json);
            } else if (!json_null(json)) {
                read_call_signature(reader, &call);
            }
        }
        call.text = json_since(json, record.start);
        VECTOR_PUSH(reader->context, &reader->program->module_calls, call);
    }
}
