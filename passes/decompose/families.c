#include <stdlib.h>

#include "passes/decompose/decompose.h"
#include "passes/decompose/decomposition.h"
#include "passes/ops/infer.h"

const struct decomposition_family decomposition_families[] = {
#define FAMILY(name, title) {title, name##_decompositions},
#include "passes/decompose/families.def"
#undef FAMILY
    {0},
};

void decompose_register_kernels(struct context *context, struct registry *registry) {
    infer_register_kernels(context, registry);
    for (const struct decomposition_family *family = decomposition_families; family->name;
         family++) {
        dispatch_register_lazily(context, registry, KEY_DECOMPOSE, family->entries);
    }
}

static int compare_names(const void *left, const void *right) {
    const struct span *a = left;
    const struct span *b = right;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

struct operator_names decomposition_family_operators(struct context *context,
                                                     const struct decomposition_family *family) {
    VECTOR(struct span) names = {0};
    for (const struct kernel_entry *entry = family->entries; entry->kernel; entry++) {
        const char *rest = entry->operators;
        for (struct span name; (name = kernel_entry_next(&rest)).size;) {
            VECTOR_PUSH(context, &names, name);
        }
    }
    if (names.count) {
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    }
    return (struct operator_names){names.items, names.count};
}
