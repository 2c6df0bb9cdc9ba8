#include "proto/pte/constant_methods.h"

#include "proto/base/json.h"
#include "proto/base/real.h"

static struct slot read_literal(struct json *json, struct span method) {
    char first = json_peek(json);
    if (first == '"') {
        struct span text = json_string(json);
        return (struct slot){SLOT_STRING, .count = (uint32_t)text.size, .text = text.data};
    }
    if (first == 't' || first == 'f') {
        return (struct slot){SLOT_BOOL, .integer = json_bool(json)};
    }
    if (first != '-' && (first < '0' || first > '9')) {
        context_fail(
            json->context, ERROR_INVALID_OPTION,
            "The constant method `%.*s` must return a number, a boolean, a string, or a flat list of those.",
            SPAN_ARGS(method));
    }
    struct json ahead = *json;
    struct span number = json_number(&ahead);
    if (strpbrk(context_format(json->context, "%.*s", SPAN_ARGS(number)).data, ".eE")) {
        return (struct slot){SLOT_DOUBLE, .real = real_parse(json->context, json_number(json))};
    }
    return (struct slot){SLOT_INT, .integer = json_integer(json)};
}

static void add_output(struct schedule *method, struct json *json) {
    slot_id slot = schedule_add_slot(method, read_literal(json, method->name));
    VECTOR_PUSH(method->context, &method->outputs, slot);
}

static void require_distinct_names(struct context *context, const schedule_list *methods) {
    struct name_set seen = {0};
    for (uint32_t i = 0; i < methods->count; i++) {
        struct span name = methods->items[i]->name;
        if (!name_set_add(context, &seen, name) || !name.size ||
            memchr(name.data, '\0', name.size)) {
            context_fail(
                context, ERROR_INVALID_OPTION,
                "Each method needs a name of its own, and `%.*s` is empty, taken, or holds a NUL. Rename it.",
                SPAN_ARGS(name));
        }
    }
}

struct reading {
    struct json json;
    schedule_list *methods;
};

static void read_methods(void *data) {
    struct reading *reading = data;
    struct json *json = &reading->json;
    for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
        struct schedule *method = schedule_create(json->context, object.key);
        VECTOR_PUSH(json->context, reading->methods, method);
        if (json_peek(json) != '[') {
            add_output(method, json);
            continue;
        }
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            add_output(method, json);
        }
    }
    json_finish(json);
}

void constant_methods_read(struct context *context, struct span text, schedule_list *methods) {
    struct reading reading = {json_start(context, text.size ? text : SPAN("{}")), methods};
    if (!context_run(context, read_methods, &reading)) {
        context_fail_within(context, "the JSON of constant_methods", ERROR_INVALID_OPTION);
    }
    require_distinct_names(context, methods);
}
