/* A constant that is made in the same way from the same weights as an earlier one is known without
 * reading it. Most others begin unlike all earlier ones. Only the rest are read whole. */
#include "passes/constants/store.h"

#include "passes/constants/source.h"
#include "passes/ops/op.h"
#include "proto/base/map.h"

enum {
    BEGINNING_BYTES = 256
};

struct digest_map {
    struct name_set digests;
    VECTOR(struct stored *) values;
};

struct store {
    struct context *context;
    struct digest_map by_recipe;
    struct digest_map by_beginning;
    struct digest_map by_contents;
};

struct store *store_create(struct context *context) {
    struct store *store = NEW(context, struct store);
    store->context = context;
    return store;
}

/* The value for a digest, which is `value` unless the map already had one. */
static struct stored **map_enter(struct context *context, struct digest_map *map,
                                 struct digest digest, struct stored *value) {
    uint32_t index = name_set_find(&map->digests, SPAN_OF_OBJECT(digest));
    if (index == NO_NAME) {
        const struct digest *kept = COPY_ARRAY(context, struct digest, &digest, 1);
        index = name_set_intern(context, &map->digests, SPAN_OF_OBJECT(*kept));
        VECTOR_PUSH(context, &map->values, value);
    }
    return &map->values.items[index];
}

/* ---- Recipes as bytes, which differ whenever the results might ---- */

static void write_recipe(const void *data, struct sink sink);

static void write_layout(const struct tensor_type *layout, struct sink sink) {
    SINK_NUMBERS(sink, layout->dtype, layout->rank, layout->offset);
    for (uint32_t d = 0; d < layout->rank; d++) {
        SINK_NUMBERS(sink, layout->sizes[d], layout->sizes[d] > 1 ? layout->strides[d] : 0);
    }
}

static void write_arguments(const struct program *program, const struct argument *arguments,
                            uint32_t count, struct sink sink) {
    for (const struct argument *argument = arguments; argument < arguments + count; argument++) {
        SINK_NUMBERS(sink, argument->kind, argument->count);
        if (argument->kind == ARGUMENT_LIST) {
            write_arguments(program, argument->items, argument->count, sink);
        } else if (argument_is_value(argument)) {
            write_recipe(program_value(program, argument->value)->constant, sink);
        } else {
            SINK_NUMBERS(sink, argument->integer); /* or the address of a text or a device */
        }
    }
}

/* The methods of a file number their storages alike. */
static void write_recipe(const void *data, struct sink sink) {
    const struct constant *constant = data;
    const struct constant_source *source = constant->source;
    const struct node *node = source->node;
    const struct tensor_type *layout = constant->layout;
    write_layout(layout, sink);
    SINK_NUMBERS(sink, source->bytes != NULL, source->weights ? (int64_t)source->storage : -1,
                 (intptr_t)source->convert, source->scales != NULL,
                 node ? (int64_t)node->op->name.size : 0, node ? node->argument_count : 0);
    if (source->bytes && !layout_is_empty(layout)) {
        int64_t width = dtype_width(layout->dtype);
        sink.write(sink.data,
                   (struct span){source->bytes + layout->offset * width,
                                 (size_t)((layout_extent(layout) - layout->offset) * width)});
    }
    if (source->type) {
        write_layout(source->type, sink);
    }
    if (node) {
        sink.write(sink.data, node->op->name);
        write_arguments(constant->program, node->arguments, node->argument_count, sink);
    }
    if (source->converted) {
        write_recipe(source->converted, sink);
    }
    if (source->scales) {
        write_recipe(source->scales, sink);
    }
}

/* ---- Contents ---- */

static void write_beginning(const void *constant, struct sink sink) {
    SINK_NUMBERS(sink, (int64_t)constant_bytes(constant));
    constant_write_first(constant, BEGINNING_BYTES, sink);
}

static void write_contents(const void *constant, struct sink sink) {
    constant_write(constant, sink);
}

static void write_stored(const struct payload *payload, struct sink sink) {
    constant_write(((const struct stored *)payload)->constant, sink);
}

struct digest stored_digest(struct stored *stored) {
    if (!stored->has_digest) {
        stored->digest = digest_of(write_contents, stored->constant);
        stored->has_digest = true;
    }
    return stored->digest;
}

/* An earlier entry with the same bytes, or else a new one. */
static struct stored *merged(struct store *store, const struct constant *constant) {
    struct context *context = store->context;
    struct stored *stored = NEW(context, struct stored);
    *stored = (struct stored){{constant_bytes(constant), .write = write_stored},
                              constant,
                              .number = store->by_recipe.values.count};
    struct stored *similar =
        *map_enter(context, &store->by_beginning, digest_of(write_beginning, constant), stored);
    if (similar != stored) {
        map_enter(context, &store->by_contents, stored_digest(similar), similar);
        stored = *map_enter(context, &store->by_contents, stored_digest(stored), stored);
    }
    return stored;
}

struct stored *store_add(struct store *store, const struct constant *constant) {
    struct stored **known =
        map_enter(store->context, &store->by_recipe, digest_of(write_recipe, constant), NULL);
    if (!*known) {
        *known = merged(store, constant);
    }
    (*known)->payload.is_external |= constant->source->origin.is_external;
    return *known;
}
