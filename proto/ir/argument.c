#include "proto/ir/graph.h"

_Static_assert(ARGUMENT_CUSTOM_OBJECT - ARGUMENT_TENSOR == VALUE_CUSTOM_OBJECT,
               "the kinds of arguments that name values are in the order of enum value_kind");

struct argument argument_value(const struct program *program, value_id value) {
    return (struct argument){.kind = ARGUMENT_TENSOR + program_value(program, value)->kind,
                             .value = value};
}

struct argument argument_new_list(struct context *context, enum list_kind list, uint32_t count) {
    return (struct argument){.kind = ARGUMENT_LIST,
                             .list = list,
                             .count = count,
                             .items = NEW_ARRAY(context, struct argument, count)};
}

struct argument argument_copy(struct context *context, const struct argument *argument) {
    struct argument copy = *argument;
    if (argument->kind == ARGUMENT_LIST) {
        copy.items = context_alloc_raw(context, argument->count, sizeof *copy.items);
        for (uint32_t i = 0; i < argument->count; i++) {
            copy.items[i] = argument_copy(context, &argument->items[i]);
        }
    }
    return copy;
}

double argument_to_double(const struct argument *argument) {
    return argument->kind == ARGUMENT_FLOAT       ? argument->real
           : argument->kind == ARGUMENT_LARGE_INT ? (double)argument->large
                                                  : (double)argument->integer;
}

/* Floats are compared by their bits, so `0.0` and `-0.0` stay apart, and a NaN equals itself. The
 * spelling of a list does not matter, only its items. */
bool argument_equal(const struct argument *a, const struct argument *b) {
    if (a->kind != b->kind) {
        return false;
    }
    switch (a->kind) {
    case ARGUMENT_NONE:
        return true;
    case ARGUMENT_STRING:
    case ARGUMENT_OPERATOR:
    case ARGUMENT_UNKNOWN:
        return span_equal(argument_text(a), argument_text(b));
    case ARGUMENT_DEVICE:
        return device_equal(a->device, b->device);
    case ARGUMENT_GRAPH:
        return a->graph == b->graph;
    case ARGUMENT_COMPLEX:
    case ARGUMENT_LIST:
        if (a->count != b->count || (a->list == LIST_DICTIONARY) != (b->list == LIST_DICTIONARY)) {
            return false;
        }
        for (uint32_t i = 0; i < a->count; i++) {
            if (!argument_equal(&a->items[i], &b->items[i])) {
                return false;
            }
        }
        return true;
    default:
        return argument_is_value(a) ? a->value == b->value : a->integer == b->integer;
    }
}

uint64_t argument_hash(const struct argument *argument) {
    uint64_t hash = hash_mix(0, argument->kind);
    switch (argument->kind) {
    case ARGUMENT_NONE:
        return hash;
    case ARGUMENT_STRING:
    case ARGUMENT_OPERATOR:
    case ARGUMENT_UNKNOWN:
        return hash_mix(hash, span_hash(argument_text(argument)));
    case ARGUMENT_DEVICE:
        return hash_mix(hash ^ span_hash(argument->device->type),
                        (uint64_t)argument->device->index);
    case ARGUMENT_GRAPH:
        return hash_mix(hash, span_hash(argument->graph->name));
    case ARGUMENT_COMPLEX:
    case ARGUMENT_LIST:
        for (uint32_t i = 0; i < argument->count; i++) {
            hash = hash_mix(hash, argument_hash(&argument->items[i]));
        }
        return hash;
    default:
        return hash_mix(hash, argument_is_value(argument) ? argument->value
                                                          : (uint64_t)argument->integer);
    }
}
