#include <math.h>

#include "proto/base/real.h"
#include "proto/export/write.h"

void write_name(struct writer *writer, value_id value) {
    struct span name = program_value(writer->program, value)->name;
    if (!name.size) {
        context_fail(writer->context, ERROR_INTERNAL, "Value %u has no name.", value);
    }
    write_string(writer, name);
}

void write_device(struct writer *writer, const struct device *device) {
    WRITE(writer, "{\"type\": ");
    write_string(writer, device->type);
    WRITE(writer, ", \"index\": ");
    if (device->index < 0) {
        WRITE(writer, "null");
    } else {
        write_integer(writer, device->index);
    }
    WRITE(writer, "}");
}

static void write_float(struct writer *writer, double real) {
    char text[REAL_TEXT_SIZE];
    write_text(writer, isfinite(real) ? real_format(real, text)
                       : isnan(real)  ? SPAN("\"NaN\"")
                       : real < 0     ? SPAN("\"-Infinity\"")
                                      : SPAN("\"Infinity\""));
}

static void write_tensor(struct writer *writer, value_id value) {
    WRITE(writer, "{\"name\": ");
    write_name(writer, value);
    WRITE(writer, "}");
}

/* The commonest argument, in the fewest appends. */
static void write_as_tensor(struct writer *writer, value_id value) {
    WRITE(writer, "{\"as_tensor\": {\"name\": ");
    write_name(writer, value);
    WRITE(writer, "}}");
}

static void write_custom_object(struct writer *writer, value_id value) {
    struct json record = json_start(writer->context, program_value(writer->program, value)->text);
    WRITE(writer, "{\"name\": ");
    write_name(writer, value);
    WRITE(writer, ", \"class_fqn\": ");
    json_find(&record, SPAN("class_fqn"));
    write_text(writer, json_skip(&record));
    WRITE(writer, "}");
}

static void write_item(struct writer *writer, enum list_kind list, const struct argument *item) {
    bool is_value = argument_is_value(item);
    if (list == LIST_TENSORS && is_value) {
        write_tensor(writer, item->value);
    } else if (list == LIST_OPTIONAL_TENSORS && is_value) {
        write_as_tensor(writer, item->value);
    } else if (list >= LIST_OPTIONAL_TENSORS && list <= LIST_SYM_BOOLS && !is_value) {
        write_argument(writer, item);
    } else {
        write_payload(writer, item);
    }
}

static void write_list(struct writer *writer, const struct argument *list) {
    WRITE(writer, "[");
    for (uint32_t i = 0; i < list->count; i++) {
        write_comma(writer, i);
        write_item(writer, list->list, &list->items[i]);
    }
    WRITE(writer, "]");
}

static void write_dictionary(struct writer *writer, const struct argument *dictionary) {
    WRITE(writer, "{");
    for (uint32_t i = 0; i + 1 < dictionary->count; i += 2) {
        write_comma(writer, i);
        write_payload(writer, &dictionary->items[i]);
        WRITE(writer, ": ");
        write_argument(writer, &dictionary->items[i + 1]);
    }
    WRITE(writer, "}");
}

void write_payload(struct writer *writer, const struct argument *argument) {
    switch ((enum argument_kind)argument->kind) {
    case ARGUMENT_NONE:
    case ARGUMENT_BOOL:
        write_bool(writer, argument->kind == ARGUMENT_NONE || argument->integer);
        break;
    case ARGUMENT_INT:
    case ARGUMENT_DTYPE:
    case ARGUMENT_MEMORY_FORMAT:
    case ARGUMENT_LAYOUT:
        write_integer(writer, argument->integer);
        break;
    case ARGUMENT_LARGE_INT:
        rope_append_unsigned(writer->context, writer->out, argument->large);
        break;
    case ARGUMENT_FLOAT:
        write_float(writer, argument->real);
        break;
    case ARGUMENT_UNKNOWN:
        write_text(writer, argument_text(argument));
        break;
    case ARGUMENT_STRING:
    case ARGUMENT_OPERATOR:
        write_string(writer, argument_text(argument));
        break;
    case ARGUMENT_COMPLEX:
        WRITE(writer, "{\"real\": ");
        write_payload(writer, &argument->items[0]);
        WRITE(writer, ", \"imag\": ");
        write_payload(writer, &argument->items[1]);
        WRITE(writer, "}");
        break;
    case ARGUMENT_DEVICE:
        write_device(writer, argument->device);
        break;
    case ARGUMENT_GRAPH:
        WRITE(writer, "{\"name\": ");
        write_string(writer, argument->graph->name);
        WRITE(writer, ", \"graph\": ");
        write_graph(writer, argument->graph);
        WRITE(writer, "}");
        break;
    case ARGUMENT_LIST:
        (argument->list == LIST_DICTIONARY ? write_dictionary : write_list)(writer, argument);
        break;
    case ARGUMENT_TENSOR:
        write_tensor(writer, argument->value);
        break;
    case ARGUMENT_SYM_INT:
    case ARGUMENT_SYM_FLOAT:
    case ARGUMENT_SYM_BOOL:
        WRITE(writer, "{\"as_name\": ");
        write_name(writer, argument->value);
        WRITE(writer, "}");
        break;
    case ARGUMENT_CUSTOM_OBJECT:
        write_custom_object(writer, argument->value);
        break;
    }
}

void write_argument(struct writer *writer, const struct argument *argument) {
    if (argument->kind == ARGUMENT_UNKNOWN) {
        write_payload(writer, argument);
        return;
    }
    if (argument->kind == ARGUMENT_TENSOR) {
        write_as_tensor(writer, argument->value);
        return;
    }
    enum argument_kind kind = argument->kind == ARGUMENT_LARGE_INT ? ARGUMENT_INT : argument->kind;
    write_opening(writer, kind == ARGUMENT_LIST ? format_list_keys[argument->list]
                                                : format_argument_keys[kind]);
    write_payload(writer, argument);
    WRITE(writer, "}");
}

void write_arguments(struct writer *writer, const struct argument *arguments, uint32_t count) {
    WRITE(writer, "[");
    for (uint32_t i = 0; i < count; i++) {
        write_comma(writer, i);
        write_argument(writer, &arguments[i]);
    }
    WRITE(writer, "]");
}
