/* Grouped matrix products, as a mixture of experts computes them. Each group is a product of its
 * own, whose size is read as the program runs, so an expert that no token chose costs nothing. */
#include "passes/backends/portable/rules.h"
#include "passes/rewrite/assertions.h"

enum {
    MOST_GROUPS = 1 << 14
};

struct groups {
    int64_t count;
    sym size; /* of the dimension that they divide */
    value_id starts;
    value_id lengths;
};

static struct groups read_groups(struct builder *b, value_id offsets, sym size) {
    int64_t count = size_constant(b, size_of(b, offsets, 0));
    decline_unless(b, count > 0 && count <= MOST_GROUPS, "It has no group, or too many.");
    value_id ends = emit(b, "clamp", emit_cast(b, offsets, DTYPE_INT64), 0, size);
    value_id starts = emit_narrow(b, emit(b, "constant_pad_nd", ends, SYMS(1, 0)), 0, 0, count);
    return (struct groups){count, size, starts, emit_sub(b, ends, starts)};
}

static value_id positions_of(struct builder *b, struct groups groups, int64_t index) {
    sym length = builder_new_size(b);
    struct argument read =
        emit_scalar(b, builder_op(b, "_local_scalar_dense"),
                    ARGUMENTS(argument_tensor(emit_at(b, groups.lengths, 0, index))),
                    (struct value){.kind = VALUE_SYM_INT, .scalar = length});
    emit_assertion(b, emit_comparison(b, argument_int(0), RELATION_AT_MOST, read),
                   SPAN("the offsets of the groups do not fall"));
    length = sym_min(b->program->syms, length, groups.size);
    return emit_add(b, emit_arange(b, length, DTYPE_INT64), emit_at(b, groups.starts, 0, index));
}

/* [rows, inputs] times [groups, inputs, outputs]. Rows in no group are 0. */
static value_id by_rows(struct builder *b, value_id x, value_id weights, value_id offsets) {
    struct groups groups = read_groups(b, offsets, size_of(b, x, 0));
    value_id result = emit_filled(b, SYMS(groups.size, size_of(b, weights, 2)), 0, dtype_of(b, x));
    value_id transposed = emit_transpose(b, weights, 1, 2);
    for (int64_t i = 0; i < groups.count; i++) {
        value_id rows = positions_of(b, groups, i);
        value_id product =
            emit(b, "linear", emit(b, "index_select", x, 0, rows), emit_at(b, transposed, 0, i));
        result = emit(b, "index_copy", result, 0, rows, product);
    }
    return result;
}

/* Two matrices, whose common dimension is divided. */
static value_id by_terms(struct builder *b, value_id x, value_id y, value_id offsets) {
    struct groups groups = read_groups(b, offsets, size_of(b, x, 1));
    value_id *products = tensors_new(b, groups.count);
    for (int64_t i = 0; i < groups.count; i++) {
        value_id terms = positions_of(b, groups, i);
        value_id left = emit(b, "index_select", x, 1, terms);
        products[i] = emit(b, "mm", left, emit(b, "index_select", y, 0, terms));
    }
    return emit_stack(b, (struct tensor_list){products, (uint32_t)groups.count}, 0);
}

struct tensor_list expand_grouped_product(struct builder *b, const struct node *node) {
    decline_unless(b, node->argument_count < 4 || node->arguments[3].kind == ARGUMENT_NONE,
                   "PyTorch takes no bias for it.");
    value_id x = operand_of(b, node, 0);
    value_id y = operand_of(b, node, 1);
    if (rank_of(b, x) == 3 && rank_of(b, y) == 3) {
        return RESULTS(b, emit(b, "bmm", x, y));
    }
    value_id offsets = operand_of(b, node, 2);
    if (rank_of(b, x) == 3) {
        value_id columns = emit_transpose(b, y, 0, 1);
        return RESULTS(
            b, emit_transpose(b, by_rows(b, columns, emit_transpose(b, x, 1, 2), offsets), 0, 1));
    }
    return RESULTS(b, rank_of(b, y) == 3 ? by_rows(b, x, y, offsets) : by_terms(b, x, y, offsets));
}
