#include "passes/ops/layout.h"

#include "proto/ir/quantization.h"

enum answer equal_as_traced(struct sym_table *syms, sym a, sym b) {
    if (a == b || (sym_is_constant(a) && sym_is_constant(b))) {
        return a == b ? ANSWER_YES : ANSWER_NO;
    }
    int64_t difference;
    if (sym_hint(syms, sym_sub(syms, a, b), &difference)) {
        return difference == 0 ? ANSWER_YES : ANSWER_NO;
    }
    int64_t left;
    int64_t right;
    if (sym_hint(syms, a, &left) && sym_hint(syms, b, &right)) {
        return left == right ? ANSWER_YES : ANSWER_NO;
    }
    return sym_proves_less(syms, a, b) || sym_proves_less(syms, b, a) ? ANSWER_NO : ANSWER_UNSURE;
}

bool exceeds_as_traced(struct sym_table *syms, sym a, sym b) {
    int64_t excess;
    return sym_hint(syms, sym_sub(syms, a, b), &excess) ? excess > 0 : sym_proves_less(syms, b, a);
}

bool layout_is_empty(const struct tensor_type *layout) {
    for (uint32_t d = 0; d < layout->rank; d++) {
        if (layout->sizes[d] == 0) {
            return true;
        }
    }
    return false;
}

/* ---- Making layouts ---- */

static void check_rank(const struct program *program, uint32_t rank) {
    if (rank > MAX_RANK) {
        context_fail(program->context, ERROR_RANK_LIMIT,
                     "A tensor would have %u dimensions, and we handle at most %d.", rank,
                     MAX_RANK);
    }
}

struct layout_draft layout_draft(const struct program *program, const struct tensor_type *from) {
    uint32_t rank = from->rank;
    struct tensor_type *type =
        context_alloc_raw(program->context, 1, sizeof *type + 2 * sizeof(sym) * rank);
    struct layout_draft draft = {type, (sym *)(type + 1), (sym *)(type + 1) + rank};
    *type = *from;
    type->recorded = false;
    if (from->quantization &&
        (from->dtype != DTYPE_INT8 || from->quantization->kind != QUANTIZED_PER_TENSOR)) {
        type->quantization = NULL; /* no other kind holds in every view */
    }
    type->sizes = draft.sizes;
    type->strides = draft.strides;
    for (uint32_t d = 0; d < rank; d++) {
        draft.sizes[d] = from->sizes[d];
        draft.strides[d] = from->strides[d];
    }
    return draft;
}

const struct tensor_type *layout_keep(const struct program *program,
                                      const struct tensor_type *type) {
    const struct tensor_type **recent =
        &program->recent_types[tensor_type_hash(type) % RECENT_TYPES];
    if (!*recent || !tensor_type_equal(*recent, type)) {
        *recent = layout_draft(program, type).type;
    }
    return *recent;
}

void layout_draft_remove(struct layout_draft draft, uint32_t dim) {
    draft.type->rank--;
    for (uint32_t d = dim; d < draft.type->rank; d++) {
        draft.sizes[d] = draft.sizes[d + 1];
        draft.strides[d] = draft.strides[d + 1];
    }
}

/* The dimensions of a format from the outermost to the innermost. */
static bool format_order(enum memory_format format, uint32_t rank, uint8_t order[MAX_RANK]) {
    bool channels_last = format != MEMORY_CONTIGUOUS;
    for (uint32_t d = 0; d < rank; d++) {
        order[d] = (uint8_t)(!channels_last || d == 0 ? d : d % (rank - 1) + 1);
    }
    return !channels_last || rank == (format == MEMORY_CHANNELS_LAST ? 4 : 5);
}

static void dense_strides(struct sym_table *syms, const sym *sizes, const uint8_t *order,
                          uint32_t rank, sym *strides) {
    sym stride = 1;
    for (uint32_t i = rank; i-- > 0;) {
        uint32_t d = order ? order[i] : i;
        strides[d] = stride;
        stride = sizes[d] && i ? sym_mul(syms, stride, sizes[d]) : stride;
    }
}

const struct tensor_type *layout_contiguous(const struct program *program,
                                            const struct tensor_type *like, const sym *sizes,
                                            uint32_t rank) {
    check_rank(program, rank);
    sym strides[MAX_RANK];
    dense_strides(program->syms, sizes, NULL, rank, strides);
    struct tensor_type type = *like;
    type.rank = rank;
    type.sizes = sizes;
    type.strides = strides;
    type.offset = 0;
    return layout_keep(program, &type);
}

const struct tensor_type *layout_at_offset(const struct program *program,
                                           const struct tensor_type *layout, sym offset) {
    if (layout->offset == offset) {
        return layout;
    }
    struct tensor_type moved = *layout;
    moved.offset = offset;
    return layout_keep(program, &moved);
}

const struct tensor_type *layout_in_format(const struct program *program,
                                           const struct tensor_type *type,
                                           enum memory_format format) {
    uint8_t order[MAX_RANK];
    bool applies = format != MEMORY_CONTIGUOUS && format_order(format, type->rank, order);
    sym strides[MAX_RANK];
    dense_strides(program->syms, type->sizes, applies ? order : NULL, type->rank, strides);
    struct tensor_type dense = *type;
    dense.strides = strides;
    dense.offset = 0;
    return tensor_type_equal(&dense, type) ? type : layout_keep(program, &dense);
}

/* ---- Questions ---- */

/* A shortcut for the commonest case; false says nothing. */
static inline bool is_plainly_contiguous(const struct tensor_type *layout) {
    int64_t product = 1;
    for (uint32_t d = layout->rank; d-- > 0;) {
        sym size = layout->sizes[d];
        if (size <= 0 || (size != 1 && layout->strides[d] != product) ||
            __builtin_mul_overflow(product, size, &product)) {
            return false;
        }
    }
    return layout->layout == LAYOUT_STRIDED;
}

/* Compares each stride with the product of the sizes inside it. */
static enum answer is_dense_in_order(struct sym_table *syms, const struct tensor_type *layout,
                                     const uint8_t *order, bool as_traced) {
    if (layout->layout != LAYOUT_STRIDED || layout_is_empty(layout)) {
        return layout->layout == LAYOUT_STRIDED ? ANSWER_YES : ANSWER_NO;
    }
    enum answer answer = ANSWER_YES;
    sym product = 1;
    sym guarded = 1; /* the same, as PyTorch writes it for sizes that may be 0 */
    for (uint32_t i = layout->rank; i-- > 0;) {
        sym size = layout->sizes[order[i]];
        sym stride = layout->strides[order[i]];
        if (size != 1 && stride != product && stride != guarded) {
            enum answer single = as_traced ? equal_as_traced(syms, size, 1) : ANSWER_NO;
            enum answer fits = as_traced ? equal_as_traced(syms, stride, product) : ANSWER_NO;
            if (single == ANSWER_NO && fits == ANSWER_NO) {
                return ANSWER_NO;
            }
            answer = single == ANSWER_YES || fits == ANSWER_YES ? answer : ANSWER_UNSURE;
        }
        if (i > 0) {
            product = sym_mul(syms, product, size);
            guarded = sym_mul(syms, guarded, sym_is_constant(size) ? size : sym_max(syms, 1, size));
        }
    }
    return answer;
}

enum answer layout_has_format(struct sym_table *syms, const struct tensor_type *layout,
                              enum memory_format format) {
    uint8_t order[MAX_RANK];
    return format_order(format, layout->rank, order) ? is_dense_in_order(syms, layout, order, true)
                                                     : ANSWER_NO;
}

bool layout_proves_format(struct sym_table *syms, const struct tensor_type *layout,
                          enum memory_format format) {
    uint8_t order[MAX_RANK];
    return (format == MEMORY_CONTIGUOUS && is_plainly_contiguous(layout)) ||
           (format_order(format, layout->rank, order) &&
            is_dense_in_order(syms, layout, order, false) == ANSWER_YES);
}

/* A size that depends on data has no example, so let each unknown stand for several. */
static int64_t example_of(struct sym_table *syms, sym s) {
    int64_t example;
    sym operands[2];
    if (sym_hint(syms, s, &example)) {
        return example;
    }
    enum sym_operation operation = sym_split(syms, s, operands);
    if (operation != SYM_MUL || __builtin_mul_overflow(example_of(syms, operands[0]),
                                                       example_of(syms, operands[1]), &example)) {
        return 8;
    }
    return example;
}

enum memory_format layout_suggested_format(struct sym_table *syms,
                                           const struct tensor_type *layout) {
    enum memory_format format = layout->rank == 4 ? MEMORY_CHANNELS_LAST : MEMORY_CHANNELS_LAST_3D;
    uint8_t order[MAX_RANK];
    if (!format_order(format, layout->rank, order) || layout_is_empty(layout)) {
        return MEMORY_CONTIGUOUS;
    }
    int64_t channel_stride = example_of(syms, layout->strides[1]);
    int64_t least = 1;
    for (uint32_t i = layout->rank; i-- > 0;) {
        int64_t stride = example_of(syms, layout->strides[order[i]]);
        /* With one element to an image, both readings fit, and PyTorch takes the plain one. */
        if (stride < least || (i == 0 && least == channel_stride) ||
            __builtin_mul_overflow(stride, example_of(syms, layout->sizes[order[i]]), &least)) {
            return MEMORY_CONTIGUOUS;
        }
    }
    return format;
}

bool layout_memory_order(struct sym_table *syms, const struct tensor_type *layout,
                         uint8_t order[MAX_RANK]) {
    uint8_t places[MAX_RANK];
    int64_t strides[MAX_RANK];
    uint32_t count = 0;
    bool own_order = true;
    bool empty = layout_is_empty(layout);
    for (uint32_t d = 0; d < layout->rank; d++) {
        order[d] = (uint8_t)d;
        strides[d] = example_of(syms, layout->strides[d]);
        if (empty || strides[d] == 0 || example_of(syms, layout->sizes[d]) == 1) {
            continue;
        }
        uint32_t at = count;
        places[count++] = (uint8_t)d;
        for (; at > 0 && strides[order[places[at - 1]]] < strides[d]; at--) {
            order[places[at]] = order[places[at - 1]];
            own_order = false;
        }
        order[places[at]] = (uint8_t)d;
    }
    return own_order;
}

bool layout_is_dense(struct sym_table *syms, const struct tensor_type *layout) {
    if (is_plainly_contiguous(layout)) {
        return true;
    }
    uint8_t order[MAX_RANK];
    layout_memory_order(syms, layout, order);
    return is_dense_in_order(syms, layout, order, true) == ANSWER_YES;
}

const struct tensor_type *layout_simplified(const struct program *program,
                                            const struct tensor_type *layout) {
    if (!sym_table_in_use(program->syms)) {
        return layout;
    }
    struct sym_table *syms = program->syms;
    uint8_t order[MAX_RANK];
    layout_memory_order(syms, layout, order);
    struct layout_draft draft = {0};
    sym product = 1;
    sym guarded = 1;
    for (uint32_t i = layout->rank; i-- > 0;) {
        if (layout->strides[order[i]] == guarded && guarded != product) {
            draft = draft.type ? draft : layout_draft(program, layout);
            draft.strides[order[i]] = product;
        }
        sym size = layout->sizes[order[i]];
        if (i > 0 && size != 0) {
            product = sym_mul(syms, product, size);
            guarded = sym_mul(syms, guarded, sym_max(syms, 1, size));
        }
    }
    return draft.type ? draft.type : layout;
}

bool sizes_clash(struct sym_table *syms, sym a, sym b) {
    int64_t examples[2];
    return a != b && sym_hint(syms, a, &examples[0]) && sym_hint(syms, b, &examples[1]) &&
           examples[0] != examples[1];
}

bool layout_may_broadcast(struct sym_table *syms, const struct tensor_type *from, const sym *sizes,
                          uint32_t rank) {
    for (uint32_t back = 1; back <= from->rank; back++) {
        sym size = from->sizes[from->rank - back];
        if (back > rank ||
            (sizes_clash(syms, size, 1) && sizes_clash(syms, size, sizes[rank - back]))) {
            return false;
        }
    }
    return true;
}

bool layout_fits_record(struct sym_table *syms, const struct tensor_type *computed,
                        const struct tensor_type *recorded) {
    if (computed->rank != recorded->rank || computed->dtype != recorded->dtype) {
        return false;
    }
    for (uint32_t d = 0; d < computed->rank; d++) {
        if (sizes_clash(syms, computed->sizes[d], recorded->sizes[d])) {
            return false;
        }
    }
    return true;
}
