#include "tests/property/draft.h"

enum {
    MOST_ELEMENTS = 400
};

/* ---- Chance ---- */

int64_t random_below(uint64_t *state, int64_t limit) {
    *state += 0x9E3779B97F4A7C15U;
    return (int64_t)(hash_mix(hash_mix(*state, 0), 0) >> 16) % limit;
}

int draft_between(struct draft *draft, int64_t least, int64_t most) {
    return (int)(least + random_below(&draft->random, most - least + 1));
}

bool draft_one_in(struct draft *draft, int chances) {
    return random_below(&draft->random, chances) == 0;
}

enum dtype draft_dtype(struct draft *draft) {
    static const enum dtype dtypes[] = {
        DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_INT32,    DTYPE_INT32,   DTYPE_UINT8,     DTYPE_INT16,
        DTYPE_INT64,   DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT64, DTYPE_COMPLEX64,
    };
    return dtypes[random_below(&draft->random, sizeof dtypes / sizeof *dtypes)];
}

/* ---- Sizes ---- */

static sym at_sizes(struct draft *draft, sym s, int which) {
    for (int i = 0; i < GENERATED_SYMBOLS && !sym_is_constant(s); i++) {
        s = sym_substitute(draft->syms, s, draft->symbols[i], generated_symbols[i].sizes[which]);
    }
    return s;
}

int64_t draft_example(struct draft *draft, sym s) {
    return at_sizes(draft, s, 0);
}

int draft_least(struct draft *draft, sym size) {
    if (sym_is_constant(size)) {
        return (int)size;
    }
    int least = 6;
    while (least > 0 && !sym_proves_at_most(draft->syms, least, size)) {
        least--;
    }
    return least;
}

bool draft_equal(struct draft *draft, sym a, sym b) {
    for (int which = 0; which < draft->program.size_sets && a != b; which++) {
        draft->ambiguous |= at_sizes(draft, a, which) == at_sizes(draft, b, which);
    }
    return a == b;
}

/* ---- Layouts ---- */

/* From the innermost dimension out. A broadcast dimension stays where it is. */
static void order_by_stride(struct draft *draft, const struct variable *tensor, int *order) {
    for (int i = 0; i < tensor->rank; i++) {
        int dim = tensor->rank - 1 - i;
        int64_t stride = draft_example(draft, tensor->strides[dim]);
        order[i] = dim;
        for (int moved = i, other = i - 1; other >= 0 && stride != 0; other--) {
            if (draft_example(draft, tensor->strides[order[other]]) > stride) {
                order[moved] = order[other];
                order[other] = dim;
                moved = other;
            }
        }
    }
}

struct variable draft_new(struct draft *draft, struct variable like, bool keeps_order) {
    int order[DRAFT_RANK + 1];
    order_by_stride(draft, &like, order);
    sym stride = 1;
    for (int i = 0; i < like.rank; i++) {
        int dim = keeps_order ? order[i] : like.rank - 1 - i;
        like.strides[dim] = stride;
        stride = sym_mul(draft->syms, stride, like.sizes[dim] ? like.sizes[dim] : 1);
    }
    like.storage = ++draft->names;
    like.storage_bytes = sym_mul(draft->syms, sym_product(draft->syms, like.sizes, like.rank),
                                 dtype_width(like.dtype));
    like.offset = 0;
    like.conjugated = like.negated = false;
    return like;
}

bool draft_is_contiguous(struct draft *draft, const struct variable *tensor) {
    bool contiguous = true;
    sym stride = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        contiguous &= tensor->sizes[i] == 1 || draft_equal(draft, tensor->strides[i], stride);
        stride = sym_mul(draft->syms, stride, tensor->sizes[i]);
    }
    return contiguous || stride == 0;
}

/* Errs towards yes where strides interleave. */
bool draft_overlaps_itself(struct draft *draft, const struct variable *tensor) {
    int order[DRAFT_RANK + 1];
    order_by_stride(draft, tensor, order);
    sym last = 0;
    for (int i = 0; i < tensor->rank; i++) {
        sym size = tensor->sizes[order[i]];
        sym stride = tensor->strides[order[i]];
        if (size != 1 && (at_sizes(draft, stride, 0) <= at_sizes(draft, last, 0) ||
                          at_sizes(draft, stride, 1) <= at_sizes(draft, last, 1))) {
            return true;
        }
        last =
            sym_add(draft->syms, last, sym_mul(draft->syms, sym_sub(draft->syms, size, 1), stride));
    }
    return false;
}

void variable_insert(struct variable *tensor, int dim, sym size, sym stride) {
    for (int i = tensor->rank++; i > dim; i--) {
        tensor->sizes[i] = tensor->sizes[i - 1];
        tensor->strides[i] = tensor->strides[i - 1];
    }
    tensor->sizes[dim] = size;
    tensor->strides[dim] = stride;
}

void variable_remove(struct variable *tensor, int dim) {
    tensor->rank--;
    for (int i = dim; i < tensor->rank; i++) {
        tensor->sizes[i] = tensor->sizes[i + 1];
        tensor->strides[i] = tensor->strides[i + 1];
    }
}

/* ---- Text ---- */

const char *draft_list(struct draft *draft, const sym *items, int count) {
    const char *text = "";
    for (int i = 0; i < count; i++) {
        text = DRAFT_TEXT(draft, "%s%s%.*s", text, i ? ", " : "",
                          SPAN_ARGS(sym_pretty(draft->syms, items[i])));
    }
    return text;
}

const char *draft_type(struct draft *draft, const struct variable *tensor) {
    return DRAFT_TEXT(draft, "%s[%s]{%s}+(%s)", dtype_name(tensor->dtype),
                      draft_list(draft, tensor->sizes, tensor->rank),
                      draft_list(draft, tensor->strides, tensor->rank),
                      draft_list(draft, &tensor->offset, 1));
}

void draft_line(struct draft *draft, const char *text) {
    struct span line = context_format(draft->context, "%s%s\n", draft->indent, text);
    VECTOR_PUSH(draft->context, &draft->program.lines, line);
}

const char *draft_declare(struct draft *draft, struct variable *tensor) {
    tensor->name = DRAFT_TEXT(draft, "t%u", ++draft->names);
    if (draft->tensor_count < DRAFT_TENSORS) {
        draft->tensors[draft->tensor_count++] = *tensor;
    }
    return DRAFT_TEXT(draft, "%s: %s", tensor->name, draft_type(draft, tensor));
}

bool draft_define(struct draft *draft, struct variable *result, const char *call) {
    sym count = sym_product(draft->syms, result->sizes, result->rank);
    bool suits = !draft->ambiguous && result->rank <= DRAFT_RANK &&
                 draft_example(draft, count) <= MOST_ELEMENTS;
    /* A trace guards on a symbolic size that is 0 or 1, and only the ranges keep those guards. */
    for (int i = 0; i < result->rank; i++) {
        sym size = result->sizes[i];
        suits &= sym_proves_at_most(draft->syms, 0, size);
        suits &= sym_is_constant(size) ||
                 (draft->program.size_sets == SIZE_SETS ? draft_example(draft, size)
                                                        : draft_least(draft, size)) >= 2;
    }
    if (suits) {
        draft_line(draft, DRAFT_TEXT(draft, "%s = %s", draft_declare(draft, result), call));
    }
    return suits;
}
