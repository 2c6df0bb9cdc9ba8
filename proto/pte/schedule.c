#include "proto/pte/schedule.h"

struct schedule *schedule_create(struct context *context, struct span name) {
    struct schedule *schedule = NEW(context, struct schedule);
    schedule->context = context;
    schedule->name = name;
    return schedule;
}

slot_id schedule_add_slot(struct schedule *schedule, struct slot slot) {
    if (slot.kind <= SLOT_DOUBLE && !slot.is_computed) {
        uint64_t hash = hash_mix(slot.kind, (uint64_t)slot.integer);
        struct table_probe probe = table_probe(&schedule->constant_slots, hash);
        for (uint32_t number; (number = table_next(&probe));) {
            const struct slot *known = &schedule->slots.items[number - 1];
            if (known->kind == slot.kind && known->integer == slot.integer) {
                return number - 1;
            }
        }
        table_insert(schedule->context, &schedule->constant_slots, hash, schedule->slots.count + 1);
    }
    VECTOR_PUSH(schedule->context, &schedule->slots, slot);
    return schedule->slots.count - 1;
}

struct buffer *schedule_add_buffer(struct schedule *schedule, struct tensor_slot *tensor) {
    struct buffer *buffer = tensor->buffer = NEW(schedule->context, struct buffer);
    buffer->size = tensor->bytes;
    buffer->alignment = (uint32_t)dtype_width(tensor->dtype);
    buffer->first = UINT32_MAX;
    VECTOR_PUSH(schedule->context, &schedule->buffers, buffer);
    return buffer;
}

const uint32_t *schedule_number_instructions(const struct schedule *schedule) {
    uint32_t *numbers = NEW_ARRAY(schedule->context, uint32_t, schedule->instructions.count + 1);
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        numbers[i + 1] = numbers[i] + instruction_runs(&schedule->instructions.items[i]);
    }
    return numbers;
}

/* Halves the path as it goes, which keeps long chains of buffers cheap. */
struct location buffer_locate(struct buffer *buffer) {
    uint64_t offset = 0;
    for (; buffer->parent; buffer = buffer->parent) {
        if (buffer->parent->parent) {
            buffer->offset += buffer->parent->offset;
            buffer->parent = buffer->parent->parent;
        }
        offset += buffer->offset;
    }
    return (struct location){buffer, offset};
}

static uint32_t larger(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

void buffer_merge(struct buffer *buffer, struct location place) {
    struct buffer *root = buffer->parent = place.root;
    buffer->offset = place.offset;
    root->alignment = larger(root->alignment, buffer->alignment);
    root->first = buffer->first < root->first ? buffer->first : root->first;
    root->last = larger(root->last, buffer->last);
    root->last_write = larger(root->last_write, buffer->last_write);
    root->holds_input |= buffer->holds_input;
    root->holds_output |= buffer->holds_output;
}

struct address tensor_address(const struct tensor_slot *tensor) {
    struct location place = buffer_locate(tensor->buffer);
    return (struct address){place.root->role == BUFFER_STATE ? ARENA_STATE : ARENA_ACTIVATIONS,
                            place.root->offset + place.offset};
}
