/* The few primitive views to which all of ATen's are reduced.
 *
 * A step speaks of logical contents. Its constructor takes the operand's type and arguments that
 * are in range, and works out the sizes of the result. */
#ifndef DEALIAS_PASSES_OPS_STEP_H
#define DEALIAS_PASSES_OPS_STEP_H

#include "passes/ops/layout.h"
#include "proto/ir/symbol_renames.h"

enum step_kind {
    STEP_RESHAPE,
    STEP_PERMUTE,
    STEP_SLICE,
    STEP_SELECT,
    STEP_DIAGONAL,
    STEP_EXPAND,
    STEP_UNFOLD,
    STEP_STRIDED,
    STEP_BITCAST,
    STEP_AS_REAL,
    STEP_AS_COMPLEX,
    STEP_CONJUGATE,
    STEP_NEGATE,
    STEP_DETACH,
    STEP_KIND_COUNT,
};

/* The `end` of a slice that runs to the end of a symbolic size. */
#define OPEN_END INT64_MAX

struct step {
    enum step_kind kind;
    uint8_t dim;
    uint8_t other_dim; /* of a diagonal */
    /* A slice's start and a select's index, either of which may count from the end of a symbolic
     * size; a diagonal's offset; the storage offset of a strided step, relative to its operand. */
    sym start;
    sym end;
    sym stride; /* of a slice or an unfold */
    union {
        const uint8_t *order; /* of a permute */
        const sym *strides;   /* of a strided step */
    };
    const struct tensor_type *type; /* of the result; its strides mean nothing */
    /* Of a slice whose bounds depend on data: the split in the input program that it is a piece of,
     * if any, and which piece. */
    const struct node *split;
    uint32_t piece;
};

/* A reshape or an expand. */
struct step step_to_sizes(const struct program *program, enum step_kind kind,
                          const struct tensor_type *from, const sym *sizes, uint32_t rank);
struct step step_permute(const struct program *program, const struct tensor_type *from,
                         const uint8_t *order);
struct step step_slice(const struct program *program, const struct tensor_type *from, uint32_t dim,
                       sym start, sym end, sym stride);
struct step step_select(const struct program *program, const struct tensor_type *from, uint32_t dim,
                        sym index);
struct step step_diagonal(const struct program *program, const struct tensor_type *from,
                          int64_t offset, uint32_t dim, uint32_t other_dim);
struct step step_unfold(const struct program *program, const struct tensor_type *from, uint32_t dim,
                        sym size, sym stride);
struct step step_strided(const struct program *program, const struct tensor_type *from,
                         const sym *sizes, const sym *strides, uint32_t rank, sym offset);
struct step step_bitcast(const struct program *program, const struct tensor_type *from,
                         enum dtype dtype);

/* The kinds from STEP_AS_REAL on, which take no arguments. */
struct step step_plain(const struct program *program, enum step_kind kind,
                       const struct tensor_type *from);

/* Notes that a slice is result `piece` of a split whose pieces follow each other. */
void step_mark_piece(struct sym_table *syms, struct step *slice, const struct node *split,
                     uint32_t piece);

/* Whether two steps do the same to one operand. */
bool step_equal(const struct step *a, const struct step *b);

/* `step` itself if it names no renamed symbol. */
const struct step *step_renamed(const struct program *program, const struct step *step,
                                struct symbol_renames *renames);

/* The first index that a slice or select takes along its dimension, counted from the front, and
 * how many it takes. The index is right only when it takes any. */
sym step_first(const struct program *program, const struct step *step,
               const struct tensor_type *from);
sym step_length(const struct step *step);

/* The permutation that undoes `order`. */
void order_invert(const uint8_t *order, uint32_t rank, uint8_t inverse[MAX_RANK]);

/* Sets `result` to the layout of the view. A reshape may have none, or none that we can be sure
 * of; `result` then has unknown strides. */
enum answer step_layout(const struct program *program, const struct step *step,
                        const struct tensor_type *from, const struct tensor_type **result);

#endif
