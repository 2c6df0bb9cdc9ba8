/* Questions about the memory that views of one storage cover. Each takes layouts of that
 * storage. */
#ifndef DEALIAS_PASSES_FUNCTIONALIZE_REGION_H
#define DEALIAS_PASSES_FUNCTIONALIZE_REGION_H

#include "passes/ops/layout.h"

/* In bytes, from the first that a layout covers to just past its last. */
struct byte_range {
    sym start;
    sym end;
};

struct byte_range region_range(struct sym_table *syms, const struct tensor_type *layout);

/* The same, if it is not empty and is the same at every size. Returns whether it is. */
bool region_fixed_range(struct sym_table *syms, const struct tensor_type *layout,
                        struct byte_range *range);

/* The same, counted from the start of a row of `whole`, for a region that takes the same bytes of
 * each row that it meets. Regions whose such ranges are apart are disjoint. */
bool region_range_in_row(struct sym_table *syms, const struct tensor_type *layout,
                         const struct tensor_type *whole, struct byte_range *range);

/* Both are true only if they hold at every size. Equal regions list the same elements in the same
 * order. */
bool region_equal(const struct tensor_type *a, const struct tensor_type *b);
bool region_disjoint(struct sym_table *syms, const struct tensor_type *a,
                     const struct tensor_type *b);

/* Whether two indexes lead to one element. Where no proof is found, the traced example decides: at
 * sizes where the answer differs, a write is undefined in the input program too. */
enum answer region_overlaps_itself(const struct program *program, const struct tensor_type *layout);

enum read_order {
    READS_IN_ANY_ORDER,
    READS_POINTWISE, /* each element just before it writes the one at the same index */
    READS_TO_COPY,   /* likewise, and writes what it read */
};

/* An expression that is at least 0 only where writing `destination` in memory order changes no
 * element of `operand` before it is read. */
sym region_safety_margin(struct sym_table *syms, const struct tensor_type *operand,
                         const struct tensor_type *destination, enum read_order order);

/* Whether an operator that writes `destination` in memory order would, in the traced example, read
 * an element of `operand` that it has already changed. Past a million elements, it is unsure. */
enum answer region_read_after_write(const struct program *program,
                                    const struct tensor_type *operand,
                                    const struct tensor_type *destination, enum read_order order);

#endif
