/* Statements that make a view, or a copy where PyTorch would. */
#include "tests/property/draft.h"

static int any_dim(struct draft *draft, const struct variable *tensor) {
    return draft_between(draft, 0, tensor->rank - 1);
}

/* The dimension as a user might spell it. */
static int spelled(struct draft *draft, const struct variable *tensor, int dim) {
    return draft_one_in(draft, 3) ? dim - tensor->rank : dim;
}

static void advance(struct draft *draft, struct variable *tensor, int dim, sym steps) {
    tensor->offset =
        sym_add(draft->syms, tensor->offset, sym_mul(draft->syms, steps, tensor->strides[dim]));
}

/* Now and then as the operator's `_copy` variant. */
static void define_view(struct draft *draft, struct variable view, const char *op,
                        const char *overload, const char *arguments) {
    const char *operand = view.name;
    bool copies = draft_one_in(draft, 16);
    view = copies ? draft_new(draft, view, false) : view;
    draft_define(draft, &view,
                 DRAFT_TEXT(draft, "%s%s%s(%s%s%s)", op, copies ? "_copy" : "", overload, operand,
                            *arguments ? ", " : "", arguments));
}

/* ---- Parts ---- */

static void select_one(struct draft *draft, struct variable view) {
    int dim = view.rank ? any_dim(draft, &view) : 0;
    int least = view.rank ? draft_least(draft, view.sizes[dim]) : 0;
    if (least > 0) {
        int index = draft_between(draft, -least, least - 1);
        const char *arguments = DRAFT_TEXT(draft, "%d, %d", spelled(draft, &view, dim), index);
        advance(draft, &view, dim, sym_add(draft->syms, index, index < 0 ? view.sizes[dim] : 0));
        variable_remove(&view, dim);
        define_view(draft, view, "select", ".int", arguments);
    }
}

static sym clamped(struct sym_table *syms, int bound, sym size) {
    return bound < 0 ? sym_max(syms, sym_add(syms, bound, size), 0) : sym_min(syms, bound, size);
}

static void slice(struct draft *draft, struct variable view) {
    if (view.rank == 0) {
        return;
    }
    struct sym_table *syms = draft->syms;
    int dim = any_dim(draft, &view);
    sym size = view.sizes[dim];
    bool may_clamp = draft->program.size_sets == SIZE_SETS && !sym_is_constant(size);
    int reach = may_clamp ? 3 : draft_least(draft, size);
    int start = draft_one_in(draft, 3) ? 0 : draft_between(draft, -reach, reach);
    int end = draft_between(draft, -reach, reach);
    bool is_open = draft_one_in(draft, 2);
    int step = draft_one_in(draft, 4) ? draft_between(draft, 2, 3) : 1;
    sym first = clamped(syms, start, size);
    sym length = sym_sub(syms, is_open ? size : clamped(syms, end, size), first);
    if (may_clamp ? draft_example(draft, length) < 1
                  : !sym_proves_at_most(syms, draft_one_in(draft, 20) ? 0 : 1, length)) {
        return;
    }
    length = sym_max(syms, length, 0);
    const char *arguments = DRAFT_TEXT(draft, "%d, %d, %lld, %d", spelled(draft, &view, dim), start,
                                       is_open ? (long long)INT64_MAX : end, step);
    advance(draft, &view, dim, first);
    view.sizes[dim] = sym_floor_div(syms, sym_add(syms, length, step - 1), step);
    view.strides[dim] = sym_mul(syms, view.strides[dim], step);
    define_view(draft, view, "slice", ".Tensor", arguments);
}

bool draft_slice(struct draft *draft, struct variable *tensor, int dim, int start, int length) {
    advance(draft, tensor, dim, start);
    tensor->sizes[dim] = length;
    return draft_define(
        draft, tensor,
        DRAFT_TEXT(draft, "narrow(%s, %d, %d, %d)", tensor->name, dim, start, length));
}

static void narrow_at_position(struct draft *draft, struct variable view) {
    int dim = view.rank ? any_dim(draft, &view) : 0;
    if (!draft->position || view.rank == 0 || draft_least(draft, view.sizes[dim]) < 3) {
        return;
    }
    draft_line(draft, "element: i64[] = select.int(position, 0, 0)");
    draft_line(draft, "start: int(u0) = item(element)");
    int length = draft_between(draft, 1, draft_least(draft, view.sizes[dim]) - 2);
    advance(draft, &view, dim, draft->position);
    view.sizes[dim] = length;
    draft->position = 0;
    draft_define(draft, &view,
                 DRAFT_TEXT(draft, "narrow(%s, %d, start, %d)", view.name, dim, length));
}

static void split(struct draft *draft, struct variable whole) {
    int dim = whole.rank ? any_dim(draft, &whole) : 0;
    sym size = whole.sizes[dim];
    if (whole.rank == 0 || !sym_is_constant(size) || size < 1 || size > 6) {
        return;
    }
    bool unbinds = draft_one_in(draft, 3);
    int length = unbinds ? 1 : draft_between(draft, 1, size);
    const char *results = "";
    for (int start = 0; start < size; start += length) {
        struct variable piece = whole;
        advance(draft, &piece, dim, start);
        piece.sizes[dim] = size - start < length ? size - start : length;
        if (unbinds) {
            variable_remove(&piece, dim);
        }
        results =
            DRAFT_TEXT(draft, "%s%s%s", results, start ? ", " : "", draft_declare(draft, &piece));
    }
    draft_line(draft, unbinds
                          ? DRAFT_TEXT(draft, "[%s] = unbind.int(%s, %d)", results, whole.name, dim)
                          : DRAFT_TEXT(draft, "[%s] = split.Tensor(%s, %d, %d)", results,
                                       whole.name, length, dim));
}

static void diagonal(struct draft *draft, struct variable view) {
    int rows = view.rank ? any_dim(draft, &view) : 0;
    int columns = view.rank ? any_dim(draft, &view) : 0;
    int offset = draft_between(draft, -1, 1);
    int shifted = offset < 0 ? rows : columns;
    if (rows == columns || view.sizes[shifted] == 0) {
        return;
    }
    advance(draft, &view, shifted, offset != 0);
    view.sizes[shifted] = sym_sub(draft->syms, view.sizes[shifted], offset != 0);
    sym size = sym_min(draft->syms, view.sizes[rows], view.sizes[columns]);
    sym stride = sym_add(draft->syms, view.strides[rows], view.strides[columns]);
    variable_remove(&view, rows > columns ? rows : columns);
    variable_remove(&view, rows > columns ? columns : rows);
    variable_insert(&view, view.rank, size, stride);
    define_view(draft, view, "diagonal", "",
                DRAFT_TEXT(draft, "%d, %d, %d", offset, rows, columns));
}

static void unfold(struct draft *draft, struct variable view) {
    int dim = view.rank ? any_dim(draft, &view) : 0;
    int size = draft_between(draft, 1, 3);
    int step = draft_between(draft, 1, 3);
    if (view.rank > 0 && draft_least(draft, view.sizes[dim]) >= size) {
        variable_insert(&view, view.rank, size, view.strides[dim]);
        sym rest = sym_sub(draft->syms, view.sizes[dim], size);
        view.sizes[dim] = sym_add(draft->syms, sym_floor_div(draft->syms, rest, step), 1);
        view.strides[dim] = sym_mul(draft->syms, view.strides[dim], step);
        define_view(draft, view, "unfold", "", DRAFT_TEXT(draft, "%d, %d, %d", dim, size, step));
    }
}

static void as_strided(struct draft *draft, struct variable view) {
    bool sets_offset = draft_one_in(draft, 2);
    view.offset = sets_offset ? draft_between(draft, 0, 5) : view.offset;
    view.rank = draft_between(draft, 1, 2);
    if (draft->program.is_symbolic || !sym_is_constant(view.offset)) {
        return;
    }
    int64_t last = view.offset;
    for (int i = 0; i < view.rank; i++) {
        view.sizes[i] = draft_between(draft, 1, 3);
        view.strides[i] = draft_between(draft, 1, 5);
        last += (view.sizes[i] - 1) * view.strides[i];
    }
    if ((last + 1) * dtype_width(view.dtype) <= view.storage_bytes) {
        define_view(draft, view, "as_strided", "",
                    DRAFT_TEXT(draft, "[%s], [%s], %s", draft_list(draft, view.sizes, view.rank),
                               draft_list(draft, view.strides, view.rank),
                               sets_offset ? draft_list(draft, &view.offset, 1) : "None"));
    }
}

/* ---- Shapes ---- */

static void swap(struct variable *view, int a, int b) {
    struct variable before = *view;
    view->sizes[a] = before.sizes[b];
    view->sizes[b] = before.sizes[a];
    view->strides[a] = before.strides[b];
    view->strides[b] = before.strides[a];
}

static void permute(struct draft *draft, struct variable view) {
    sym dims[DRAFT_RANK];
    for (int i = 0; i < view.rank; i++) {
        int other = draft_between(draft, 0, i);
        dims[i] = other < i ? dims[other] : i;
        dims[other] = i;
        swap(&view, i, other);
    }
    define_view(draft, view, "permute", "",
                DRAFT_TEXT(draft, "[%s]", draft_list(draft, dims, view.rank)));
}

static void transpose(struct draft *draft, struct variable view) {
    if (view.rank < 2) {
        return;
    }
    int a = any_dim(draft, &view);
    int b = any_dim(draft, &view);
    if (!draft_one_in(draft, 4)) {
        swap(&view, a, b);
        define_view(draft, view, "transpose", ".int", DRAFT_TEXT(draft, "%d, %d", a, b));
        return;
    }
    /* A trace never uses the old name of a tensor that changed its shape. */
    int count = draft->tensor_count;
    if (draft_define(draft, &view, DRAFT_TEXT(draft, "alias(%s)", view.name))) {
        draft->tensor_count = count;
        swap(&view, a, b);
        draft_define(draft, &view, DRAFT_TEXT(draft, "transpose_(%s, %d, %d)", view.name, a, b));
    }
}

static void squeeze_or_unsqueeze(struct draft *draft, struct variable view) {
    int dim = draft_between(draft, 0, view.rank);
    const char *arguments = DRAFT_TEXT(draft, "%d", dim);
    if (dim < view.rank && view.sizes[dim] == 1) {
        variable_remove(&view, dim);
        define_view(draft, view, "squeeze", ".dim", arguments);
        return;
    }
    variable_insert(&view, dim, 1,
                    dim < view.rank ? sym_mul(draft->syms, view.sizes[dim], view.strides[dim]) : 1);
    define_view(draft, view, "unsqueeze", "", arguments);
}

static void expand(struct draft *draft, struct variable view) {
    sym sizes[DRAFT_RANK + 1] = {-1, -1, -1, -1, -1, -1};
    int dim = view.rank ? any_dim(draft, &view) : 0;
    if (view.rank == 0 || view.sizes[dim] != 1) {
        dim = 0;
        variable_insert(&view, 0, 1, 0);
    }
    sizes[dim] = view.sizes[dim] = draft_between(draft, 1, 3);
    view.strides[dim] = 0;
    define_view(draft, view, "expand", "",
                DRAFT_TEXT(draft, "[%s]", draft_list(draft, sizes, view.rank)));
}

/* Merges a run of dimensions, and perhaps cuts the result in two. */
static void reshape(struct draft *draft, struct variable view) {
    if (view.rank == 0 || sym_product(draft->syms, view.sizes, view.rank) == 0) {
        return;
    }
    const char *operand = view.name;
    int first = any_dim(draft, &view);
    int last = draft_between(draft, first, view.rank - 1);
    bool aliases = true;
    for (int i = first; i < last; i++) {
        sym run = sym_mul(draft->syms, view.sizes[first + 1], view.strides[first + 1]);
        if (view.sizes[first + 1] != 1) {
            aliases &= view.sizes[first] == 1 || draft_equal(draft, view.strides[first], run);
            view.strides[first] = view.strides[first + 1];
        }
        view.sizes[first] = sym_mul(draft->syms, view.sizes[first], view.sizes[first + 1]);
        variable_remove(&view, first + 1);
    }
    const char *call = DRAFT_TEXT(draft, "flatten.using_ints(%s, %d, %d)", operand, first, last);
    if (!draft->program.is_symbolic && !draft_one_in(draft, 4)) {
        int factor = draft_between(draft, 2, 3);
        if (aliases && view.sizes[first] % factor == 0) {
            view.sizes[first] /= factor;
            variable_insert(&view, first, factor, view.sizes[first] * view.strides[first]);
        }
        call = DRAFT_TEXT(draft, "%s(%s, [%s])",
                          aliases && draft_one_in(draft, 2) ? "view" : "reshape", operand,
                          draft_list(draft, view.sizes, view.rank));
    }
    view = aliases ? view : draft_new(draft, view, false);
    draft_define(draft, &view, call);
}

/* ---- Conversions ---- */

static void keep_or_copy(struct draft *draft, struct variable view) {
    const char *operand = view.name;
    if (draft_one_in(draft, 4)) {
        draft_define(draft, &view, DRAFT_TEXT(draft, "detach(%s)", operand));
    } else if (draft_one_in(draft, 2)) {
        view = draft_is_contiguous(draft, &view) ? view : draft_new(draft, view, false);
        draft_define(draft, &view, DRAFT_TEXT(draft, "contiguous(%s)", operand));
    } else {
        enum dtype from = view.dtype;
        view.dtype = draft_one_in(draft, 3) ? from : draft_dtype(draft);
        view = view.dtype == from ? view : draft_new(draft, view, true);
        draft_define(draft, &view,
                     DRAFT_TEXT(draft, "to.dtype(%s, %s)", operand, dtype_name(view.dtype)));
    }
}

static bool rescale(struct draft *draft, sym *elements, enum dtype from, enum dtype to) {
    sym bytes = sym_mul(draft->syms, *elements, dtype_width(from));
    return sym_divide(draft->syms, bytes, dtype_width(to), elements) == 0;
}

static bool reinterpret(struct draft *draft, struct variable *view, enum dtype to) {
    enum dtype from = view->dtype;
    view->dtype = to;
    if (dtype_width(from) == dtype_width(to)) {
        return true;
    }
    bool fits = view->rank > 0 && view->strides[view->rank - 1] == 1 &&
                rescale(draft, &view->sizes[view->rank - 1], from, to) &&
                rescale(draft, &view->offset, from, to);
    for (int i = 0; i + 1 < view->rank; i++) {
        fits &= rescale(draft, &view->strides[i], from, to);
    }
    return fits;
}

static void bitcast(struct draft *draft, struct variable view) {
    if (!view.conjugated && !view.negated && reinterpret(draft, &view, draft_dtype(draft))) {
        draft_define(draft, &view,
                     DRAFT_TEXT(draft, "view.dtype(%s, %s)", view.name, dtype_name(view.dtype)));
    }
}

static void complex_view(struct draft *draft, struct variable view) {
    const char *op = "view_as_complex";
    if (view.dtype == DTYPE_FLOAT32) {
        if (view.rank == 0 || view.sizes[view.rank - 1] != 2 ||
            !reinterpret(draft, &view, DTYPE_COMPLEX64)) {
            return;
        }
        view.rank--;
    } else if (view.dtype != DTYPE_COMPLEX64) {
        return;
    } else if (draft_one_in(draft, 2)) {
        op = "_conj";
        view.conjugated ^= true;
    } else {
        bool is_imaginary = view.conjugated || draft_one_in(draft, 2);
        op = is_imaginary ? "imag" : "view_as_real";
        variable_insert(&view, view.rank, 1, 1);
        reinterpret(draft, &view, DTYPE_FLOAT32);
        view.offset = sym_add(draft->syms, view.offset, is_imaginary);
        view.rank -= is_imaginary;
        view.negated ^= view.conjugated;
        view.conjugated = false;
    }
    draft_define(draft, &view, DRAFT_TEXT(draft, "%s(%s)", op, view.name));
}

statement *const view_statements[] = {
    select_one,
    select_one,
    select_one,
    slice,
    slice,
    slice,
    slice,
    narrow_at_position,
    narrow_at_position,
    split,
    diagonal,
    unfold,
    as_strided,
    permute,
    transpose,
    transpose,
    squeeze_or_unsqueeze,
    expand,
    reshape,
    reshape,
    reshape,
    keep_or_copy,
    keep_or_copy,
    bitcast,
    bitcast,
    complex_view,
    complex_view,
    NULL,
};
