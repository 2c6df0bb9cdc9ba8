#include "proto/base/table.h"

/* Polls the deadline, since keys chosen to collide make the runs long. */
static inline void place(struct context *context, struct table *table, struct table_slot slot) {
    uint32_t position = slot.hash;
    while (table->slots[position & table->mask].index) {
        context_poll(context);
        position++;
    }
    table->slots[position & table->mask] = slot;
}

void table_reserve(struct context *context, struct table *table, size_t count) {
    size_t old_size = table->slots ? (size_t)table->mask + 1 : 0;
    if (count * 2 <= old_size) {
        return;
    }
    size_t size = 16;
    while (size < count * 2) {
        size *= 2;
    }
    const struct table_slot *old = table->slots;
    table->slots = NEW_ARRAY(context, struct table_slot, size);
    table->mask = (uint32_t)(size - 1);
    for (size_t i = 0; i < old_size; i++) {
        if (old[i].index) {
            place(context, table, old[i]);
        }
    }
}

void table_insert(struct context *context, struct table *table, uint64_t hash, uint32_t index) {
    if (table->count * (size_t)2 >= table->mask) {
        table_reserve(context, table, (size_t)table->count + 1);
    }
    place(context, table, (struct table_slot){(uint32_t)hash, index});
    table->count++;
}
