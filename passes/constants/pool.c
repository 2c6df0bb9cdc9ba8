/* Stores equal constants once. One that is made in the same way from the same weights as an earlier
 * one is known without reading it. Most others differ in their fingerprints, and are not read here
 * either; those that do not are hashed whole, and compared if the hashes agree too. */
#include "passes/constants/source.h"
#include "passes/ops/op.h"

enum {
    FINGERPRINT_BYTES = 256
};

struct pooled {
    struct payload payload;
    const struct constant *constant;
    const struct payload *stored; /* its own, or that of an equal one */
    bool is_hashed;
};

struct hashed_payload {
    const struct payload *payload;
    uint64_t hash;
};

struct constant_pool {
    struct context *context;
    VECTOR(struct pooled *) entries;
    struct table by_recipe;
    struct table by_fingerprint; /* the first with each */
    struct table by_contents;
    VECTOR(struct hashed_payload) hashes;
    struct table hashes_by_address;
};

struct constant_pool *constant_pool_create(struct context *context) {
    struct constant_pool *pool = NEW(context, struct constant_pool);
    pool->context = context;
    return pool;
}

static void hash_piece(void *data, struct span piece) {
    *(uint64_t *)data = hash_mix(*(uint64_t *)data, span_hash(piece));
}

uint64_t constant_pool_hash(struct constant_pool *pool, const struct payload *payload) {
    uint64_t address = hash_mix(0, (uintptr_t)payload);
    struct table_probe probe = table_probe(&pool->hashes_by_address, address);
    for (uint32_t number; (number = table_next(&probe));) {
        if (pool->hashes.items[number - 1].payload == payload) {
            return pool->hashes.items[number - 1].hash;
        }
    }
    struct hashed_payload hashed = {payload, payload->size};
    payload->write(payload, (struct sink){hash_piece, &hashed.hash});
    VECTOR_PUSH(pool->context, &pool->hashes, hashed);
    table_insert(pool->context, &pool->hashes_by_address, address, pool->hashes.count);
    return hashed.hash;
}

/* ---- Constants that are made alike ---- */

static const struct constant *operand_of(const struct constant *recipe, value_id value) {
    return program_value(recipe->program, value)->constant;
}

/* The bytes of a source in memory between which a constant lies. */
static struct span held_bytes(const struct constant *constant) {
    const struct tensor_type *layout = constant->layout;
    int64_t width = dtype_width(layout->dtype);
    return layout_is_empty(layout)
               ? SPAN("")
               : (struct span){constant->source->bytes + layout->offset * width,
                               (size_t)((layout_extent(layout) - layout->offset) * width)};
}

static uint64_t hash_recipe(const struct constant *constant) {
    const struct constant_source *source = constant->source;
    uint64_t hash = hash_mix(constant_bytes(constant), (uint64_t)constant->layout->offset);
    for (uint32_t d = 0; d < constant->layout->rank; d++) {
        hash = hash_mix(hash, (uint64_t)constant->layout->strides[d]);
    }
    if (!source->node) {
        return hash_mix(hash, source->copied  ? hash_recipe(source->copied)
                              : source->bytes ? span_hash(held_bytes(constant))
                                              : source->storage);
    }
    FOR_EACH_OPERAND (leaf, source->node) {
        hash = hash_mix(hash, hash_recipe(operand_of(constant, leaf->value)));
    }
    for (uint32_t i = 0; i < source->node->argument_count; i++) {
        const struct argument *argument = &source->node->arguments[i];
        bool is_number = argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_FLOAT;
        hash = hash_mix(hash, is_number ? argument_hash(argument) : 0);
    }
    return hash;
}

static bool same_recipe(const struct constant *a, const struct constant *b);

static bool same_arguments(const struct constant *a, const struct argument *ours,
                           const struct constant *b, const struct argument *theirs,
                           uint32_t count) {
    bool same = true;
    for (uint32_t i = 0; same && i < count; i++) {
        if (ours[i].kind != theirs[i].kind) {
            same = false;
        } else if (ours[i].kind == ARGUMENT_LIST) {
            same = ours[i].count == theirs[i].count &&
                   same_arguments(a, ours[i].items, b, theirs[i].items, ours[i].count);
        } else {
            same = argument_is_value(&ours[i])
                       ? same_recipe(operand_of(a, ours[i].value), operand_of(b, theirs[i].value))
                       : argument_equal(&ours[i], &theirs[i]);
        }
    }
    return same;
}

static bool same_elements(const struct tensor_type *a, const struct tensor_type *b) {
    return a->dtype == b->dtype && tensor_type_same_sizes(a, b);
}

/* The methods of a file number their storages alike. */
static bool same_recipe(const struct constant *a, const struct constant *b) {
    const struct constant_source *ours = a->source;
    const struct constant_source *theirs = b->source;
    if (!layout_equal(a->layout, b->layout)) {
        return false;
    }
    if (ours == theirs) {
        return true;
    }
    if (ours->weights) {
        return theirs->weights && ours->storage == theirs->storage;
    }
    if (ours->bytes) {
        return theirs->bytes && span_equal(held_bytes(a), held_bytes(b));
    }
    if (ours->copied) {
        return theirs->copied && same_recipe(ours->copied, theirs->copied);
    }
    return theirs->node && span_equal(ours->node->op->name, theirs->node->op->name) &&
           same_elements(source_type(a), source_type(b)) &&
           ours->node->argument_count == theirs->node->argument_count &&
           same_arguments(a, ours->node->arguments, b, theirs->node->arguments,
                          ours->node->argument_count);
}

/* ---- Constants with equal bytes ---- */

/* Equal for constants that are computed alike from weights that begin alike. It reads little. */
static uint64_t fingerprint(const struct constant *constant) {
    const struct constant_source *source = constant->source;
    const struct tensor_type *layout = constant->layout;
    uint64_t hash = constant_bytes(constant);
    bool is_in_order = layout_proves_format(constant->program->syms, layout, MEMORY_CONTIGUOUS);
    for (uint32_t d = 0; !is_in_order && d < layout->rank; d++) {
        hash = hash_mix(hash, layout->sizes[d] > 1 ? (uint64_t)layout->strides[d] : 0);
    }
    if (source->copied) {
        return hash_mix(hash + (uint64_t)layout->offset, fingerprint(source->copied));
    }
    if (source->node) {
        hash = hash_mix(hash + (uint64_t)layout->offset, span_hash(source->node->op->name));
        FOR_EACH_OPERAND (operand, source->node) {
            hash = hash_mix(hash, fingerprint(operand_of(constant, operand->value)));
        }
        return hash;
    }
    if (layout_is_empty(layout)) {
        return hash;
    }
    char room[FINGERPRINT_BYTES];
    uint64_t width = (uint64_t)dtype_width(layout->dtype);
    uint64_t start = (uint64_t)layout->offset * width;
    uint64_t size = (uint64_t)layout_extent(layout) * width - start;
    size = size < sizeof room ? size : sizeof room;
    const char *bytes =
        source->bytes ? source->bytes + start
                      : source->weights->read(source->weights, source->storage, start, size, room);
    return hash_mix(hash, span_hash((struct span){bytes, size}));
}

static void write_pooled(const struct payload *payload, struct sink sink) {
    constant_write(((const struct pooled *)payload)->constant, sink);
}

/* The payload of an earlier entry with the bytes of the last, or else its own. */
static const struct payload *merge_last(struct constant_pool *pool) {
    struct pooled *entry = pool->entries.items[pool->entries.count - 1];
    uint64_t hash = fingerprint(entry->constant);
    struct table_probe probe = table_probe(&pool->by_fingerprint, hash);
    uint32_t number = table_next(&probe);
    if (!number) {
        table_insert(pool->context, &pool->by_fingerprint, hash, pool->entries.count);
        return &entry->payload;
    }
    struct pooled *first = pool->entries.items[number - 1];
    if (!first->is_hashed) {
        first->is_hashed = true;
        table_insert(pool->context, &pool->by_contents, constant_pool_hash(pool, &first->payload),
                     number);
    }
    hash = constant_pool_hash(pool, &entry->payload);
    for (probe = table_probe(&pool->by_contents, hash); (number = table_next(&probe));) {
        if (constant_bytes_equal(pool->entries.items[number - 1]->constant, entry->constant)) {
            return &pool->entries.items[number - 1]->payload;
        }
    }
    table_insert(pool->context, &pool->by_contents, hash, pool->entries.count);
    return &entry->payload;
}

const struct payload *constant_payload(struct constant_pool *pool,
                                       const struct constant *constant) {
    uint64_t hash = hash_recipe(constant);
    struct table_probe probe = table_probe(&pool->by_recipe, hash);
    for (uint32_t number; (number = table_next(&probe));) {
        if (same_recipe(pool->entries.items[number - 1]->constant, constant)) {
            return pool->entries.items[number - 1]->stored;
        }
    }
    struct pooled *entry = NEW(pool->context, struct pooled);
    *entry = (struct pooled){{constant_bytes(constant), write_pooled}, .constant = constant};
    VECTOR_PUSH(pool->context, &pool->entries, entry);
    table_insert(pool->context, &pool->by_recipe, hash, pool->entries.count);
    return entry->stored = merge_last(pool);
}
