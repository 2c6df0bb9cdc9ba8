/* Where a tensor's elements lie in memory: a `tensor_type` whose strides and offset are meant. */
#ifndef DEALIAS_PASSES_OPS_LAYOUT_H
#define DEALIAS_PASSES_OPS_LAYOUT_H

#include "proto/ir/graph.h"

enum answer {
    ANSWER_NO,
    ANSWER_YES,
    ANSWER_UNSURE,
};

/* Whether two sizes were equal in the traced example. Use it only for what the trace itself
 * decided that way, such as whether a `reshape` aliased. */
enum answer equal_as_traced(struct sym_table *syms, sym a, sym b);

/* Whether `a > b` in the example or, where there is none, at every size. */
bool exceeds_as_traced(struct sym_table *syms, sym a, sym b);

/* A lasting type equal to `type`, which may be on the stack. The passes make the same few over and
 * over, so most are shared. */
const struct tensor_type *layout_keep(const struct program *program,
                                      const struct tensor_type *type);

/* A contiguous type with these sizes, and all else from `like`. Keeps a copy of `sizes`. */
const struct tensor_type *layout_contiguous(const struct program *program,
                                            const struct tensor_type *like, const sym *sizes,
                                            uint32_t rank);

/* `type` made dense in this format: `type` itself if it is that already, stride for stride. */
const struct tensor_type *layout_in_format(const struct program *program,
                                           const struct tensor_type *type,
                                           enum memory_format format);

/* A copy whose sizes and strides the caller may change. */
struct layout_draft {
    struct tensor_type *type;
    sym *sizes;
    sym *strides;
};
struct layout_draft layout_draft(const struct program *program, const struct tensor_type *from);
void layout_draft_remove(struct layout_draft draft, uint32_t dim);

const struct tensor_type *layout_at_offset(const struct program *program,
                                           const struct tensor_type *layout, sym offset);

/* PyTorch's `is_contiguous(format)`, as traced. */
enum answer layout_has_format(struct sym_table *syms, const struct tensor_type *layout,
                              enum memory_format format);

/* The same, but true only if it holds at every size. */
bool layout_proves_format(struct sym_table *syms, const struct tensor_type *layout,
                          enum memory_format format);

/* PyTorch's `suggest_memory_format()`, as traced. */
enum memory_format layout_suggested_format(struct sym_table *syms,
                                           const struct tensor_type *layout);

/* The dimensions from the largest stride to the smallest, as traced. Those of size 1 or stride 0
 * stay where they are. Returns whether that is their own order. */
bool layout_memory_order(struct sym_table *syms, const struct tensor_type *layout,
                         uint8_t order[MAX_RANK]);

/* Whether the elements fill a range of memory with no gap and no overlap, as traced. */
bool layout_is_dense(struct sym_table *syms, const struct tensor_type *layout);

/* A recorded layout with the `Max(1, size)` in the strides of a dense tensor reduced to `size`,
 * which differs only when there is no element. */
const struct tensor_type *layout_simplified(const struct program *program,
                                            const struct tensor_type *layout);

bool layout_is_empty(const struct tensor_type *layout);

/* Whether sizes that should be equal are not. A recorded type may spell a symbolic size in another
 * way than we do, so only their examples can clash. */
bool sizes_clash(struct sym_table *syms, sym a, sym b);

/* Whether two types that agree in the example have other sizes where each dynamic size is as small
 * as it can be. PyTorch traces as if no size were 0 or 1, and so records `s - 2` for `x[2:]`. */
bool layouts_differ_when_small(struct sym_table *syms, const struct tensor_type *a,
                               const struct tensor_type *b);

/* Whether a size holds a minimum or maximum that matters only where a dynamic size is 0 or 1, and
 * that PyTorch therefore leaves out of the sizes that follow from it. */
bool layout_clamps_when_small(struct sym_table *syms, const struct tensor_type *layout);

/* Whether `from` may be broadcast to `sizes`. */
bool layout_may_broadcast(struct sym_table *syms, const struct tensor_type *from, const sym *sizes,
                          uint32_t rank);

/* Whether the dtype and sizes may be those of the recorded type. */
bool layout_fits_record(struct sym_table *syms, const struct tensor_type *computed,
                        const struct tensor_type *recorded);

#endif
