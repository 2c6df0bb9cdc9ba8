/* Stores equal constants once. Most differ in their fingerprints, and are never read here; those
 * that do not are hashed whole, and compared if the hashes agree too. */
#include "passes/constants/source.h"

struct pooled {
    struct payload payload;
    const struct constant *constant;
    bool is_hashed;
};

struct constant_pool {
    struct context *context;
    VECTOR(struct pooled *) entries;
    struct table by_fingerprint; /* the first with each */
    struct table by_contents;
};

struct constant_pool *constant_pool_create(struct context *context) {
    struct constant_pool *pool = NEW(context, struct constant_pool);
    pool->context = context;
    return pool;
}

static void write_pooled(const struct payload *payload, struct sink sink) {
    constant_write(((const struct pooled *)payload)->constant, sink);
}

struct inspection {
    struct span bytes;
    const struct constant *other;
    uint64_t hash;
    bool equal;
};

static void hash_elements(void *data, const char *elements) {
    struct inspection *inspection = data;
    inspection->hash = span_hash((struct span){elements, inspection->bytes.size});
}

static uint64_t hash_contents(const struct constant *constant) {
    struct inspection inspection = {.bytes.size = constant_bytes(constant)};
    constant_visit(constant, hash_elements, &inspection);
    return inspection.hash;
}

static void compare_piece(void *data, struct span piece) {
    struct inspection *inspection = data;
    inspection->equal &= memcmp(inspection->bytes.data, piece.data, piece.size) == 0;
    inspection->bytes.data += piece.size;
}

static void compare_with_other(void *data, const char *elements) {
    struct inspection *inspection = data;
    inspection->bytes.data = elements;
    constant_write(inspection->other, (struct sink){compare_piece, inspection});
}

static bool have_equal_contents(const struct constant *a, const struct constant *b) {
    struct inspection inspection = {.other = b, .equal = constant_bytes(a) == constant_bytes(b)};
    if (inspection.equal) {
        constant_visit(a, compare_with_other, &inspection);
    }
    return inspection.equal;
}

static const struct payload *add(struct constant_pool *pool, const struct constant *constant,
                                 struct table *table, uint64_t hash) {
    struct pooled *entry = NEW(pool->context, struct pooled);
    *entry = (struct pooled){
        {constant_bytes(constant), write_pooled}, constant, table == &pool->by_contents};
    VECTOR_PUSH(pool->context, &pool->entries, entry);
    table_insert(pool->context, table, hash, pool->entries.count);
    return &entry->payload;
}

const struct payload *constant_payload(struct constant_pool *pool,
                                       const struct constant *constant) {
    uint64_t fingerprint = constant_fingerprint(constant);
    struct table_probe probe = table_probe(&pool->by_fingerprint, fingerprint);
    uint32_t number = table_next(&probe);
    if (!number) {
        return add(pool, constant, &pool->by_fingerprint, fingerprint);
    }
    struct pooled *first = pool->entries.items[number - 1];
    if (first->constant == constant) {
        return &first->payload;
    }
    if (!first->is_hashed) {
        first->is_hashed = true;
        table_insert(pool->context, &pool->by_contents, hash_contents(first->constant), number);
    }
    uint64_t hash = hash_contents(constant);
    for (probe = table_probe(&pool->by_contents, hash); (number = table_next(&probe));) {
        if (have_equal_contents(pool->entries.items[number - 1]->constant, constant)) {
            return &pool->entries.items[number - 1]->payload;
        }
    }
    return add(pool, constant, &pool->by_contents, hash);
}
