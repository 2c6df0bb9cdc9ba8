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

span_vector decomposition_family_operators(struct context *context,
                                           const struct decomposition_family *family) {
    span_vector names = {0};
    for (const struct kernel_entry *entry = family->entries; entry->kernel; entry++) {
        for (struct span rest = span_of(entry->operators); rest.size;) {
            struct span name = span_take_until(&rest, ' ');
            if (!span_starts_with(name, SPAN("dealias::"))) {
                VECTOR_PUSH(context, &names, name);
            }
        }
    }
    VECTOR_SORT(&names, span_compare);
    return names;
}
