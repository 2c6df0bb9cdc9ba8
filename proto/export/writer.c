/* The outer objects of an export and its signature. */
#include "proto/export/writer.h"

#include "proto/export/write.h"

enum {
    /* Its record and its node's metadata are spliced, with new text before each. */
    PIECES_OF_A_VALUE = 4
};

static void write_spec(struct writer *writer, const struct spec_format *format,
                       const struct argument *argument, struct span target, struct span extra) {
    write_opening(writer, format->key);
    write_opening(writer, json_field_key(&format->fields[0]));
    (format->bare == ARGUMENT_UNKNOWN ? write_argument : write_payload)(writer, argument);
    if (format->field_count > 1) {
        write_text(writer, format->fields[1].spelling);
        write_string(writer, target);
    }
    if (format->field_count > 2) {
        write_text(writer, format->fields[2].spelling);
        write_bool(writer, true);
    }
    write_spliced(writer, extra);
    WRITE(writer, "}}");
}

/* The `target` of a user input is the name that it was read with. */
static bool is_renamed(const struct program *program, const struct input_spec *spec,
                       const struct argument *input) {
    return spec->kind == INPUT_USER && argument_is_value(input) &&
           !span_equal(spec->target, program_value(program, input->value)->name);
}

static void write_input_specs(struct writer *writer) {
    const struct program *program = writer->program;
    WRITE(writer, "[");
    for (uint32_t i = 0; i < program->input_specs.count; i++) {
        const struct input_spec *spec = &program->input_specs.items[i];
        write_comma(writer, i);
        const struct argument *input = &program->graph->inputs.items[i];
        if (spec->text.size && !is_renamed(program, spec, input)) {
            write_spliced(writer, spec->text);
        } else {
            write_spec(writer, &format_input_specs[spec->kind], input, spec->target, SPAN(""));
        }
    }
    WRITE(writer, "]");
}

static void write_output_specs(struct writer *writer) {
    const struct program *program = writer->program;
    WRITE(writer, "[");
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        write_comma(writer, i);
        write_spec(writer, &format_output_specs[spec->kind], &program->graph->outputs.items[i],
                   spec->target, spec->extra);
    }
    WRITE(writer, "]");
}

static void write_signature(struct writer *writer, const struct program_text *text) {
    WRITE(writer, "{\"input_specs\": ");
    write_input_specs(writer);
    WRITE(writer, ", \"output_specs\": ");
    write_output_specs(writer);
    write_spliced(writer, text->signature_extra);
    WRITE(writer, "}");
}

static void write_module_call(struct writer *writer, const struct module_call *call) {
    struct json json = json_start(writer->context, call->text);
    if (!call->signature_dropped || !writer->program->functional ||
        !json_find(&json, SPAN("signature"))) {
        write_spliced(writer, call->text);
        return;
    }
    write_spliced(writer, json_since(&json, json.start));
    WRITE(writer, "null");
    json_skip(&json);
    write_spliced(writer, (struct span){json.at, (size_t)(json.end - json.at)});
}

/* A member that is left out if it has no text. */
static void write_member(struct writer *writer, const struct json_field *field, struct span text) {
    if (text.size) {
        write_text(writer, field->spelling);
        write_spliced(writer, text);
    }
}

static void write_module(struct writer *writer, const struct program_text *text) {
    const struct program *program = writer->program;
    WRITE(writer, "{\"graph\": ");
    write_graph(writer, program->graph);
    WRITE(writer, ", \"signature\": ");
    write_signature(writer, text);
    WRITE(writer, ", \"module_call_graph\": [");
    for (uint32_t i = 0; i < program->module_calls.count; i++) {
        write_comma(writer, i);
        write_module_call(writer, &program->module_calls.items[i]);
    }
    WRITE(writer, "]");
    write_member(writer, &format_module_fields[MODULE_METADATA],
                 writer->strip_metadata ? SPAN("{}") : text->module[MODULE_METADATA]);
    write_member(writer, &format_module_fields[MODULE_NAMEDTUPLE_FIELDS],
                 text->module[MODULE_NAMEDTUPLE_FIELDS]);
    write_spliced(writer, text->module_extra);
    WRITE(writer, "}");
}

static void write_bound(struct writer *writer, int64_t bound) {
    if (bound == INT64_MIN || bound == INT64_MAX) {
        WRITE(writer, "null");
    } else {
        write_integer(writer, bound);
    }
}

static void write_ranges(struct writer *writer) {
    WRITE(writer, ", \"range_constraints\": {");
    for (uint32_t i = 0; i < writer->program->ranges.count; i++) {
        const struct size_range *range = &writer->program->ranges.items[i];
        write_comma(writer, i);
        write_string(writer, range->name);
        WRITE(writer, ": {\"min_val\": ");
        write_bound(writer, range->least);
        WRITE(writer, ", \"max_val\": ");
        write_bound(writer, range->most);
        WRITE(writer, "}");
    }
    WRITE(writer, "}");
}

void program_write(const struct program *program, bool strip_metadata, struct rope *out) {
    struct writer writer = {.context = program->context,
                            .program = program,
                            .out = out,
                            .strip_metadata = strip_metadata};
    for (value_id id = 1; id < program->values.count; id++) {
        const struct value *value = program_value(program, id);
        writer.tables_in_use |= 1U << value->kind | (unsigned)value->held_as_scalar
                                                        << VALUE_SYM_INT;
    }
    VECTOR_RESERVE(program->context, &out->pieces,
                   (size_t)program->values.count * PIECES_OF_A_VALUE);
    const struct program_text *text = program->text;
    WRITE(&writer, "{\"graph_module\": ");
    write_module(&writer, text);
    for (uint32_t field = PROGRAM_GRAPH_MODULE + 1; field < PROGRAM_FIELD_COUNT; field++) {
        if (field == PROGRAM_RANGE_CONSTRAINTS && !text->program[field].size) {
            write_ranges(&writer);
        } else if (field == PROGRAM_VERIFIERS && program->functional) {
            write_member(&writer, &format_program_fields[field], SPAN("[\"ATEN\"]"));
        } else {
            write_member(&writer, &format_program_fields[field], text->program[field]);
        }
    }
    write_spliced(&writer, text->program_extra);
    WRITE(&writer, "}");
}
