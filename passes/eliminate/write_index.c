#include "passes/eliminate/write_index.h"

struct indexed_write {
    uint32_t time; /* 0 for none */
    value_id result;
};

/* Stands for a range of indexes, and its children for the two halves. NULL has no write. */
struct write_tree {
    struct indexed_write covering; /* the last to write the whole range */
    struct indexed_write touching; /* the last to write any of it */
    const struct write_tree *halves[2];
};

static struct index_range half_of(struct index_range range, int side) {
    int64_t middle = range.first + (range.end - range.first) / 2;
    return side ? (struct index_range){middle, range.end}
                : (struct index_range){range.first, middle};
}

static bool overlaps(struct index_range a, struct index_range b) {
    return a.first < b.end && b.first < a.end;
}

static bool covers(struct index_range outer, struct index_range inner) {
    return outer.first <= inner.first && inner.end <= outer.end;
}

static const struct write_tree *add(struct context *context, const struct write_tree *tree,
                                    struct index_range domain, struct index_range range,
                                    struct indexed_write write) {
    if (!overlaps(domain, range)) {
        return tree;
    }
    struct write_tree *added = NEW(context, struct write_tree);
    added->touching = write;
    if (covers(range, domain)) {
        added->covering = write;
        return added;
    }
    added->covering = tree ? tree->covering : added->covering;
    for (int side = 0; side < 2; side++) {
        added->halves[side] =
            add(context, tree ? tree->halves[side] : NULL, half_of(domain, side), range, write);
    }
    return added;
}

struct write_index write_index_add(struct context *context, struct write_index index,
                                   struct index_range range, value_id result) {
    struct indexed_write write = {++index.writes, result};
    index.tree = add(context, index.tree, index.domain, range, write);
    return index;
}

static struct indexed_write find(const struct write_tree *tree, struct index_range domain,
                                 struct index_range range) {
    if (!tree || !overlaps(domain, range)) {
        return (struct indexed_write){0};
    }
    if (covers(range, domain)) {
        return tree->touching;
    }
    struct indexed_write last = tree->covering;
    for (int side = 0; side < 2; side++) {
        struct indexed_write inner = find(tree->halves[side], half_of(domain, side), range);
        last = inner.time > last.time ? inner : last;
    }
    return last;
}

value_id write_index_find(const struct write_index *index, struct index_range range) {
    return find(index->tree, index->domain, range).result;
}
