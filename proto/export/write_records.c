/* The tables of a graph, which list its values in the order of definition. */
#include "proto/export/write.h"

static void write_sym(struct writer *writer, const struct value *value, sym s) {
    if (sym_is_constant(s)) {
        WRITE(writer, "{\"as_int\": ");
        write_integer(writer, s);
        WRITE(writer, "}");
        return;
    }
    struct span text = sym_text(writer->program->syms, s);
    if (!text.size) {
        node_fail(writer->program, value->producer, ERROR_UNKNOWN_SIZE,
                  "A size of \"%.*s\" grows too large to be written as an expression. Export the "
                  "model with fewer dynamic dimensions.",
                  SPAN_ARGS(value->name));
    }
    WRITE(writer, "{\"as_expr\": {\"expr_str\": ");
    write_string(writer, text);
    int64_t hint;
    if (sym_hint(writer->program->syms, s, &hint)) {
        WRITE(writer, ", \"hint\": {\"as_int\": ");
        write_integer(writer, hint);
        WRITE(writer, "}}}");
    } else {
        WRITE(writer, ", \"hint\": null}}");
    }
}

static void write_syms(struct writer *writer, const struct value *value, const sym *syms) {
    WRITE(writer, "[");
    for (uint32_t d = 0; d < value->type->rank; d++) {
        write_comma(writer, d);
        write_sym(writer, value, syms[d]);
    }
    WRITE(writer, "]");
}

static void write_new_type(struct writer *writer, const struct value *value) {
    const struct tensor_type *type = value->type;
    WRITE(writer, "{\"dtype\": ");
    write_integer(writer, type->dtype);
    WRITE(writer, ", \"sizes\": ");
    write_syms(writer, value, type->sizes);
    WRITE(writer, ", \"requires_grad\": ");
    write_bool(writer, type->requires_grad);
    WRITE(writer, ", \"device\": ");
    write_device(writer, type->device);
    WRITE(writer, ", \"strides\": ");
    write_syms(writer, value, type->strides);
    WRITE(writer, ", \"storage_offset\": ");
    write_sym(writer, value, type->offset);
    WRITE(writer, ", \"layout\": ");
    write_integer(writer, type->layout);
    write_spliced(writer, type->recorded ? type->extra : SPAN(""));
    WRITE(writer, "}");
}

/* A program has thousands of tensors, and only dozens of types. */
static void write_type(struct writer *writer, const struct value *value) {
    const struct tensor_type *type = value->type;
    struct written_type *earlier = &writer->types[tensor_type_hash(type) % REMEMBERED_TYPES];
    if (earlier->text.size &&
        (earlier->type == type || (!type->extra.size && !earlier->type->extra.size &&
                                   tensor_type_equal(earlier->type, type)))) {
        write_spliced(writer, earlier->text);
        return;
    }
    const struct rope before = *writer->out;
    write_new_type(writer, value);
    *earlier = (struct written_type){type, rope_since(writer->out, &before)};
}

static void write_scalar(struct writer *writer, const struct value *value, enum value_kind table) {
    struct span text =
        sym_is_constant(value->scalar) ? SPAN("") : sym_text(writer->program->syms, value->scalar);
    if (!text.size && value->example) {
        write_argument(writer, value->example);
    } else if (table == VALUE_SYM_INT) {
        write_sym(writer, value, value->scalar);
    } else if (text.size) {
        WRITE(writer, "{\"as_expr\": {\"expr_str\": ");
        write_string(writer, text);
        WRITE(writer, ", \"hint\": ");
        if (value->example) {
            write_argument(writer, value->example);
        } else {
            WRITE(writer, "null");
        }
        WRITE(writer, "}}");
    } else {
        node_fail(writer->program, value->producer, ERROR_INTERNAL, "\"%.*s\" has no expression.",
                  SPAN_ARGS(value->name));
    }
}

static void write_record(struct writer *writer, value_id id, enum value_kind table) {
    const struct value *value = program_value(writer->program, id);
    if (table == VALUE_CUSTOM_OBJECT) {
        struct argument object = argument_value(writer->program, id);
        write_payload(writer, &object);
    } else if (table == VALUE_TENSOR) {
        write_type(writer, value);
    } else {
        write_scalar(writer, value, table);
    }
}

/* Writes the entries of the values that `definitions` name, and counts them in `written`. */
static void write_entries(struct writer *writer, const struct argument *definitions, uint32_t count,
                          enum value_kind table, uint32_t *written) {
    FOR_EACH_LEAF (leaf, definitions, count) {
        const struct value *value = program_value(writer->program, leaf->value);
        if (value->kind == table || (table == VALUE_SYM_INT && value->held_as_scalar)) {
            write_comma(writer, (*written)++);
            write_name(writer, leaf->value);
            WRITE(writer, ": ");
            write_record(writer, leaf->value, table);
        }
    }
}

void write_table(struct writer *writer, const struct graph *graph, enum value_kind table) {
    write_text(writer, format_graph_fields[format_tables[table]].spelling);
    WRITE(writer, "{");
    if (writer->tables_in_use >> table & 1) {
        uint32_t written = 0;
        write_entries(writer, graph->inputs.items, graph->inputs.count, table, &written);
        for (uint32_t n = 0; n < graph->nodes.count; n++) {
            const struct node *node = graph->nodes.items[n];
            write_entries(writer, node->results, node->result_count, table, &written);
        }
    }
    WRITE(writer, "}");
}
