/* einsum contracts its operands two at a time, each pair with one bmm.
 *
 * A label is a letter's place in the alphabet, capitals first. The dimensions under "..." follow,
 * counted from the last, so that they line up as in broadcasting. */
#include "passes/decompose/decomposition.h"

enum {
    LETTERS = 52,
    LABELS = LETTERS + MAX_RANK,
    MAX_PATH_TERMS = 1024, /* following a path takes quadratic time */
};

/* A tensor with a label for each dimension. */
struct term {
    value_id value;
    struct sym_list labels;
};

/* How many of the terms that are left have each label. The result counts as one. */
typedef uint32_t label_uses[LABELS];

static int64_t position_of(struct sym_list labels, sym label) {
    for (uint32_t i = 0; i < labels.count; i++) {
        if (labels.items[i] == label) {
            return i;
        }
    }
    return -1;
}

/* ---- The equation ---- */

static int letter_label(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' : c >= 'a' && c <= 'z' ? c - 'a' + 26 : -1;
}

static struct sym_list read_labels(struct builder *b, struct span text, int64_t ellipsis_rank) {
    struct sym_list labels = NO_SYMS;
    for (size_t i = 0, dots = 0; i < text.size; i++) {
        if (letter_label(text.data[i]) >= 0) {
            labels = syms_join(b, labels, SYMS(letter_label(text.data[i])));
        }
        for (int64_t back = text.data[i] == '.' && ++dots == 3 ? ellipsis_rank : 0; back > 0;
             back--) {
            labels = syms_join(b, labels, SYMS(LETTERS + back - 1));
        }
        decline_unless(b, labels.count <= MAX_RANK, "Its equation has too many labels.");
    }
    return labels;
}

/* Takes the text up to a comma or an arrow off the front. */
static struct span next_subscripts(struct span *text) {
    size_t size = 0;
    while (size < text->size && text->data[size] != ',' && text->data[size] != '-') {
        size++;
    }
    struct span taken = {text->data, size};
    size += size < text->size && text->data[size] == ',';
    *text = (struct span){text->data + size, text->size - size};
    return taken;
}

/* With no arrow, the result has the ellipsis and then the letters that occur once. */
static struct sym_list result_labels(struct builder *b, struct span rest,
                                     const label_uses occurrences) {
    int64_t ellipsis_rank = 0;
    while (ellipsis_rank < MAX_RANK && occurrences[LETTERS + ellipsis_rank]) {
        ellipsis_rank++;
    }
    struct sym_list labels = read_labels(b, rest.size ? rest : SPAN("..."), ellipsis_rank);
    for (sym letter = 0; !rest.size && letter < LETTERS; letter++) {
        labels = occurrences[letter] == 1 ? syms_join(b, labels, SYMS(letter)) : labels;
    }
    return labels;
}

/* ---- One term ---- */

/* Takes the diagonal for a label that repeats, and drops dimensions of size 1, which broadcast. */
static struct term simplified(struct builder *b, struct term term) {
    for (int64_t d = term.labels.count - (int64_t)1; d > 0; d--) {
        sym label = term.labels.items[d];
        int64_t first = position_of(term.labels, label);
        if (first < d) {
            term.value = emit(b, "diagonal", term.value, 0, first, d);
            term.labels = syms_replace(b, syms_replace(b, term.labels, d, NO_SYMS), first, NO_SYMS);
            term.labels = syms_join(b, term.labels, SYMS(label));
            return simplified(b, term);
        }
    }
    struct sym_list sizes = sizes_of(b, term.value);
    for (int64_t d = sizes.count; d-- > 0;) {
        if (sizes.items[d] == 1) {
            sizes = syms_replace(b, sizes, d, NO_SYMS);
            term.labels = syms_replace(b, term.labels, d, NO_SYMS);
        }
    }
    return (struct term){emit_view(b, term.value, sizes), term.labels};
}

/* Sums over the labels that nothing else has. */
static struct term summed(struct builder *b, struct term term, const label_uses uses) {
    struct sym_list dims = NO_SYMS;
    struct sym_list labels = NO_SYMS;
    for (uint32_t d = 0; d < term.labels.count; d++) {
        sym label = term.labels.items[d];
        if (uses[label] == 1) {
            dims = syms_join(b, dims, SYMS(d));
        } else {
            labels = syms_join(b, labels, SYMS(label));
        }
    }
    return (struct term){dims.count ? emit_sum(b, term.value, dims, false) : term.value, labels};
}

static struct sym_list sizes_for(struct builder *b, struct term term, struct sym_list labels) {
    sym *sizes = syms_new(b, labels.count);
    for (uint32_t i = 0; i < labels.count; i++) {
        int64_t dim = position_of(term.labels, labels.items[i]);
        sizes[i] = dim < 0 ? 1 : size_of(b, term.value, dim);
    }
    return (struct sym_list){sizes, labels.count};
}

/* The term's dimensions in the order of `labels`, which may have more. */
static value_id in_order(struct builder *b, struct term term, struct sym_list labels) {
    struct sym_list dims = NO_SYMS;
    for (uint32_t i = 0; i < labels.count; i++) {
        int64_t dim = position_of(term.labels, labels.items[i]);
        dims = dim < 0 ? dims : syms_join(b, dims, SYMS(dim));
    }
    return emit_reorder(b, term.value, dims);
}

static value_id aligned(struct builder *b, struct term term, struct sym_list labels) {
    return emit_view(b, in_order(b, term, labels), sizes_for(b, term, labels));
}

static value_id as_matrices(struct builder *b, struct term term, struct sym_list batch,
                            struct sym_list rows, struct sym_list columns) {
    value_id ordered = in_order(b, term, syms_join(b, batch, syms_join(b, rows, columns)));
    struct sym_list sizes =
        SYMS(syms_product(b, sizes_for(b, term, batch)), syms_product(b, sizes_for(b, term, rows)),
             syms_product(b, sizes_for(b, term, columns)));
    return emit_view(b, ordered, syms_slice(sizes, !batch.count, TO_END));
}

/* ---- Two terms ---- */

static struct term contract(struct builder *b, struct term left, struct term right,
                            label_uses uses) {
    struct sym_list batch = NO_SYMS;
    struct sym_list rows = NO_SYMS;
    struct sym_list inner = NO_SYMS;
    struct sym_list columns = NO_SYMS;
    for (uint32_t d = 0; d < left.labels.count; d++) {
        sym label = left.labels.items[d];
        struct sym_list *role = position_of(right.labels, label) < 0 ? &rows
                                : --uses[label] > 1                  ? &batch
                                                                     : &inner;
        *role = syms_join(b, *role, SYMS(label));
    }
    for (uint32_t d = 0; d < right.labels.count; d++) {
        sym label = right.labels.items[d];
        columns =
            position_of(left.labels, label) < 0 ? syms_join(b, columns, SYMS(label)) : columns;
    }
    struct sym_list of_left = syms_join(b, batch, rows);
    struct sym_list labels = syms_join(b, of_left, columns);
    if (!inner.count) {
        return (struct term){emit_mul(b, aligned(b, left, labels), aligned(b, right, labels)),
                             labels};
    }
    value_id product = emit(b, batch.count ? "bmm" : "mm", as_matrices(b, left, batch, rows, inner),
                            as_matrices(b, right, batch, inner, columns));
    struct sym_list sizes = syms_join(b, sizes_for(b, left, of_left), sizes_for(b, right, columns));
    return (struct term){emit_view(b, product, sizes), labels};
}

static struct term take(struct builder *b, struct term *terms, uint32_t *count, sym index) {
    decline_unless(b, index >= 0 && index < *count, "Its path names an operand that is not there.");
    struct term taken = terms[index];
    memmove(terms + index, terms + index + 1, (--*count - (size_t)index) * sizeof *terms);
    return taken;
}

/* A path names two terms for each step, and their product goes last. With none, the order is from
 * left to right. */
static struct term contract_all(struct builder *b, struct term *terms, uint32_t count,
                                struct sym_list path, label_uses uses) {
    if (!path.count || count > MAX_PATH_TERMS) {
        for (uint32_t i = 1; i < count; i++) {
            terms[0] = contract(b, terms[0], terms[i], uses);
        }
        return terms[0];
    }
    for (int64_t step = 0; count > 1; step += 2) {
        sym i = syms_at(b, path, step);
        sym j = syms_at(b, path, step + 1);
        struct term right = take(b, terms, &count, i < j ? j : i);
        struct term left = take(b, terms, &count, i < j ? i : j);
        terms[count++] = contract(b, left, right, uses);
    }
    return terms[0];
}

static void count_labels(label_uses uses, struct sym_list labels) {
    for (uint32_t d = 0; d < labels.count; d++) {
        uses[labels.items[d]]++;
    }
}

static value_id einsum(struct builder *b, struct span equation, struct tensor_list operands,
                       struct sym_list path) {
    decline_unless(b, operands.count > 0, "There is no operand.");
    struct term *terms = NEW_ARRAY(b->program->scratch, struct term, operands.count);
    label_uses occurrences = {0};
    label_uses uses = {0};
    for (uint32_t i = 0; i < operands.count; i++) {
        struct span text = next_subscripts(&equation);
        int64_t rank = rank_of(b, operands.items[i]);
        struct sym_list labels = read_labels(b, text, rank - read_labels(b, text, 0).count);
        decline_unless(b, labels.count == rank, "Its equation does not fit its operands.");
        count_labels(occurrences, labels);
        terms[i] = simplified(b, (struct term){operands.items[i], labels});
        count_labels(uses, terms[i].labels);
    }
    struct sym_list labels = result_labels(b, equation, occurrences);
    count_labels(uses, labels);
    for (uint32_t i = 0; i < operands.count; i++) {
        enum dtype dtype = dtype_of(b, terms[i].value);
        terms[i] = summed(b, terms[i], uses);
        terms[i].value = operands.count > 1 ? emit_cast(b, terms[i].value, dtype) : terms[i].value;
    }
    return aligned(b, contract_all(b, terms, operands.count, path, uses), labels);
}
DECOMPOSITION(einsum, STRING, TENSORS, OPTIONAL_SYMS);

const struct kernel_entry einsum_decompositions[] = {
    {&einsum_kernel, "einsum"},
    {0},
};
