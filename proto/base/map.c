#include "proto/base/map.h"

void *map_find(const struct map *map, uint64_t key) {
    struct table_probe probe = table_probe(&map->index, hash_mix(key, 0));
    for (uint32_t index; (index = table_next(&probe));) {
        if (map->entries.items[index - 1].key == key) {
            return map->entries.items[index - 1].value;
        }
    }
    return NULL;
}

void *map_add(struct context *context, struct map *map, uint64_t key, const void *value) {
    VECTOR_PUSH(context, &map->entries, ((struct map_entry){key, (void *)value}));
    table_insert(context, &map->index, hash_mix(key, 0), map->entries.count);
    return (void *)value;
}

static uint32_t find_hashed(const struct name_set *set, struct span name, uint64_t hash) {
    struct table_probe probe = table_probe(&set->index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(set->names.items[index - 1], name)) {
            return index - 1;
        }
    }
    return NO_NAME;
}

uint32_t name_set_find(const struct name_set *set, struct span name) {
    return find_hashed(set, name, span_hash(name));
}

uint32_t name_set_intern(struct context *context, struct name_set *set, struct span name) {
    uint64_t hash = span_hash(name);
    uint32_t position = find_hashed(set, name, hash);
    if (position != NO_NAME) {
        return position;
    }
    VECTOR_PUSH(context, &set->names, name);
    table_insert(context, &set->index, hash, set->names.count);
    return set->names.count - 1;
}
