/* The two usual uses of a hash table: a map from numbers, and a set of names. Both live in the
 * arena, keep the order of insertion, and are empty if all zeros. */
#ifndef DEALIAS_PROTO_BASE_MAP_H
#define DEALIAS_PROTO_BASE_MAP_H

#include "proto/base/table.h"
#include "proto/base/vector.h"

struct map_entry {
    uint64_t key; /* such as a size, an address or a hash */
    void *value;
};

struct map {
    VECTOR(struct map_entry) entries;
    struct table index;
};

/* NULL if the key was never added. */
void *map_find(const struct map *map, uint64_t key);

/* The key must be new. Returns the value. */
void *map_add(struct context *context, struct map *map, uint64_t key, const void *value);

/* It does not copy the names. A vector beside it can hold what each one stands for. */
struct name_set {
    span_vector names;
    struct table index;
};

#define NO_NAME UINT32_MAX

/* The position of a name, or NO_NAME. */
uint32_t name_set_find(const struct name_set *set, struct span name);

/* The position of a name, which is added if it is new. */
uint32_t name_set_intern(struct context *context, struct name_set *set, struct span name);

/* Returns whether the name is new. */
static inline bool name_set_add(struct context *context, struct name_set *set, struct span name) {
    uint32_t count = set->names.count;
    return name_set_intern(context, set, name) == count;
}

#endif
