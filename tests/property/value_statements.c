/* Statements that write a tensor, or compute a new one. */
#include "tests/property/draft.h"

static struct variable cloned(struct draft *draft, struct variable tensor) {
    struct variable copy = draft_new(draft, tensor, true);
    draft_define(draft, &copy, DRAFT_TEXT(draft, "clone(%s)", tensor.name));
    return copy;
}

static bool broadcasts_to(const struct variable *tensor, const struct variable *shape) {
    bool fits = tensor->rank <= shape->rank;
    for (int back = 1; fits && back <= tensor->rank; back++) {
        sym size = tensor->sizes[tensor->rank - back];
        fits = size == 1 || size == shape->sizes[shape->rank - back];
    }
    return fits;
}

struct variable draft_operand(struct draft *draft, const struct variable *destination) {
    struct variable operand = *destination;
    for (int tries = 0; tries < 8; tries++) {
        struct variable other = draft->tensors[draft_between(draft, 0, draft->tensor_count - 1)];
        if (broadcasts_to(&other, destination) &&
            dtype_category(other.dtype) <= dtype_category(destination->dtype)) {
            operand = other;
            break;
        }
    }
    return operand.storage == destination->storage ? cloned(draft, operand) : operand;
}

/* ---- Writes ---- */

/* The destination stands between `op` and `rest`. */
static void write_to(struct draft *draft, struct variable destination, const char *op,
                     const char *rest) {
    if (!draft_overlaps_itself(draft, &destination)) {
        int count = draft->tensor_count;
        draft_define(draft, &destination, DRAFT_TEXT(draft, "%s%s%s)", op, destination.name, rest));
        draft->tensor_count = draft_one_in(draft, 4) ? draft->tensor_count : count;
    }
}

static void update(struct draft *draft, struct variable destination) {
    static const char *const ops[] = {"add_.Tensor(", "mul_.Tensor(", "fill_.Scalar("};
    const char *op = ops[draft_between(draft, 0, 2)];
    write_to(draft, destination, op, DRAFT_TEXT(draft, ", %d", draft_between(draft, 2, 4)));
}

static void update_alone(struct draft *draft, struct variable destination) {
    int die = draft_between(draft, 0, 3);
    if (die == 0 && dtype_category(destination.dtype) == CATEGORY_FLOATING) {
        write_to(draft, destination, "uniform_(", "");
    } else if (die == 1) {
        write_to(draft, destination, "cumsum_(", ", 0");
    } else {
        write_to(draft, destination, die == 2 ? "zero_(" : "neg_(", "");
    }
}

static void update_from(struct draft *draft, struct variable destination) {
    const char *operand = draft_operand(draft, &destination).name;
    write_to(draft, destination, draft_one_in(draft, 3) ? "add_.Tensor(" : "copy_(",
             DRAFT_TEXT(draft, ", %s", operand));
}

static void write_out(struct draft *draft, struct variable destination) {
    const char *left = cloned(draft, destination).name;
    const char *right = draft_operand(draft, &destination).name;
    write_to(draft, destination, DRAFT_TEXT(draft, "mul.out(%s, %s, out=", left, right), "");
}

static void update_each(struct draft *draft, struct variable first) {
    struct variable second = draft->tensors[draft_between(draft, 0, draft->tensor_count - 1)];
    if (!draft_overlaps_itself(draft, &first) && !draft_overlaps_itself(draft, &second)) {
        draft_line(draft,
                   DRAFT_TEXT(draft, "_foreach_mul_.Scalar([%s, %s], 3)", first.name, second.name));
    }
}

/* Writes to neighbouring slices, which may tile the tensor. */
static void write_tiles(struct draft *draft, struct variable whole) {
    int dim = whole.rank ? draft_between(draft, 0, whole.rank - 1) : 0;
    int size = whole.rank ? draft_least(draft, whole.sizes[dim]) : 0;
    for (int start = 0, tiles = 0; start < size && tiles < 4; tiles++) {
        int length = draft_between(draft, 1, size - start);
        struct variable tile = whole;
        if (draft_slice(draft, &tile, dim, start, length)) {
            (draft_one_in(draft, 2) ? update : update_from)(draft, tile);
        }
        start += length - (length > 1 && draft_one_in(draft, 8));
    }
}

statement *const write_statements[] = {
    update,      update,      update,    update_alone, update_alone, update_from,
    update_from, update_from, write_out, update_each,  write_tiles,  NULL,
};

/* ---- Reads ---- */

static void copy(struct draft *draft, struct variable operand) {
    if (draft_one_in(draft, 2)) {
        cloned(draft, operand);
        return;
    }
    struct variable result = draft_new(draft, operand, false);
    draft_define(draft, &result,
                 DRAFT_TEXT(draft, "clone(%s, memory_format=contiguous_format)", operand.name));
}

static void compute(struct draft *draft, struct variable operand) {
    struct variable other = draft_operand(draft, &operand);
    struct variable result = draft_new(draft, operand, true);
    bool is_binary = other.dtype == operand.dtype && draft_one_in(draft, 2);
    draft_define(
        draft, &result,
        DRAFT_TEXT(draft, "add.Tensor(%s, %s)", operand.name, is_binary ? other.name : "1"));
}

static void reduce(struct draft *draft, struct variable result) {
    if (result.rank > 0) {
        int dim = draft_between(draft, 0, result.rank - 1);
        variable_remove(&result, dim);
        result.dtype =
            dtype_category(result.dtype) < CATEGORY_FLOATING ? DTYPE_INT64 : result.dtype;
        result = draft_new(draft, result, false);
        draft_define(draft, &result,
                     DRAFT_TEXT(draft, "sum.dim_IntList(%s, [%d])", result.name, dim));
    }
}

static void make_constant(struct draft *draft, struct variable like) {
    struct variable result = draft_new(draft, like, true);
    const char *op = draft_one_in(draft, 2) ? "zeros_like" : "ones_like";
    draft_define(draft, &result, DRAFT_TEXT(draft, "%s(%s)", op, like.name));
}

static void concatenate(struct draft *draft, struct variable first) {
    if (first.rank == 0 || first.rank == 4 || first.rank == 5) {
        return; /* the last two may come out with channels last */
    }
    int dim = draft_between(draft, 0, first.rank - 1);
    struct variable second = draft_new(draft, first, true);
    draft_define(draft, &second, DRAFT_TEXT(draft, "mul.Tensor(%s, 2)", first.name));
    struct variable result = first;
    result.sizes[dim] = sym_mul(draft->syms, first.sizes[dim], 2);
    result = draft_new(draft, result, false);
    draft_define(draft, &result,
                 DRAFT_TEXT(draft, "cat([%s, %s], %d)", first.name, second.name, dim));
}

/* As a program that is functional already has them. */
static void scatter(struct draft *draft, struct variable operand) {
    int dim = operand.rank ? draft_between(draft, 0, operand.rank - 1) : 0;
    int size = operand.rank ? draft_least(draft, operand.sizes[dim]) : 0;
    if (size == 0) {
        return;
    }
    struct variable base = cloned(draft, operand);
    int start = draft_between(draft, 0, size - 1);
    int length = draft_between(draft, 1, size - start);
    if (draft_slice(draft, &operand, dim, draft_between(draft, 0, size - length), length)) {
        struct variable result = draft_new(draft, base, true);
        draft_define(draft, &result,
                     DRAFT_TEXT(draft, "slice_scatter(%s, %s, %d, %d, %d)", base.name, operand.name,
                                dim, start, start + length));
    }
}

statement *const read_statements[] = {
    copy, copy, compute, compute, compute, reduce, make_constant, concatenate, scatter, NULL,
};
