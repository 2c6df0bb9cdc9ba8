/* Sizes of 0 that PyTorch rejects, and on which a kernel aborts, reads out of bounds or makes up a
 * result. The call gets an assertion before it. */
#include "passes/backends/portable/repairs.h"
#include "passes/rewrite/assertions.h"

void assert_not_empty(struct builder *b, struct sym_list sizes) {
    for (uint32_t i = 0; i < sizes.count; i++) {
        emit_size_assertion(b, 1, RELATION_AT_MOST, sizes.items[i],
                            "since the operator takes no empty dimension there");
    }
}

/* The dimensions after the batch and the channels. */
struct tensor_list repair_empty_image(struct builder *b, const struct node *node) {
    assert_not_empty(b, syms_slice(sizes_of(b, node_operand(node, 0)), 2, TO_END));
    return NO_REPAIR;
}

/* A pool may have no batch dimension. */
struct tensor_list repair_empty_plane(struct builder *b, const struct node *node) {
    assert_not_empty(b, syms_slice(sizes_of(b, node_operand(node, 0)), -2, TO_END));
    return NO_REPAIR;
}

struct tensor_list repair_empty_edge(struct builder *b, const struct node *node) {
    int64_t padded = unbox_syms(b->program, node, 1).count / 2;
    assert_not_empty(b, syms_slice(sizes_of(b, node_operand(node, 0)), -padded, TO_END));
    return NO_REPAIR;
}

struct tensor_list repair_empty_signal(struct builder *b, const struct node *node) {
    struct sym_list dims = unbox_syms(b->program, node, 1);
    for (uint32_t i = 0; i < dims.count; i++) {
        assert_not_empty(b, SYMS(size_of(b, node_operand(node, 0), dims.items[i])));
    }
    return NO_REPAIR;
}
