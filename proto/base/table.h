/* A hash table in the arena that maps keys to nonzero 32-bit indexes.
 *
 * It stores only hashes and indexes. The keys stay in the caller's own array, so one table serves
 * names, expressions and nodes alike:
 *
 *     struct table_probe probe = table_probe(&table, hash);
 *     for (uint32_t index; (index = table_next(&probe));)
 *         if (equal(items[index], key))
 *             return index;
 *     table_insert(context, &table, hash, add(key));
 */
#ifndef DEALIAS_PROTO_BASE_TABLE_H
#define DEALIAS_PROTO_BASE_TABLE_H

#include "proto/base/context.h"

struct table_slot {
    uint32_t hash;
    uint32_t index;
};

/* All zeros is an empty table. */
struct table {
    struct table_slot *slots;
    uint32_t mask;
    uint32_t count;
};

struct table_probe {
    const struct table *table;
    uint32_t hash;
    uint32_t position;
};

void table_reserve(struct context *context, struct table *table, size_t count);
void table_insert(struct context *context, struct table *table, uint64_t hash, uint32_t index);

static inline struct table_probe table_probe(const struct table *table, uint64_t hash) {
    return (struct table_probe){table, (uint32_t)hash, (uint32_t)hash};
}

/* The next index that was inserted with the probe's hash, or 0. */
static inline uint32_t table_next(struct table_probe *probe) {
    while (probe->table->slots) {
        struct table_slot slot = probe->table->slots[probe->position++ & probe->table->mask];
        if (slot.index == 0 || slot.hash == probe->hash) {
            return slot.index;
        }
    }
    return 0;
}

#endif
