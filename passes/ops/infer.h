/* KEY_INFER: the sizes and dtypes of a call's results, from its arguments.
 *
 * Every Core ATen operator that computes tensors has a rule; a view's follows from its steps. An
 * operator that has a decomposition needs none, since that tells its types. A rule is a kernel that
 * adds the results in order, and a line in its file's table:
 *
 *     static void infer_mm(struct inference *call, value_id left, value_id right) {
 *         struct inferred *result = infer_add(call, infer_dtype(call, left));
 *         infer_push(call, result, infer_size(call, left, 0));
 *         infer_push(call, result, infer_size(call, right, 1));
 *     }
 *     KERNEL(inference, infer_mm, TENSOR, TENSOR);
 *
 * The helpers check dimensions and ranks, so that a rule is safe on any input. */
#ifndef DEALIAS_PASSES_OPS_INFER_H
#define DEALIAS_PASSES_OPS_INFER_H

#include "passes/ops/dispatch.h"
#include "passes/ops/layout.h"
#include "passes/ops/promotion.h"

/* A size that a rule cannot tell, such as one that depends on data, as in `nonzero`. */
#define SIZE_FROM_DATA SYM_NONE

enum {
    MAX_INFERRED = 5
};

struct inferred {
    enum dtype dtype;
    uint32_t rank;
    sym sizes[MAX_RANK];
};

struct inference {
    const struct program *program;
    const struct node *node;
    const struct device *device; /* of all results */
    uint32_t count;
    struct inferred results[MAX_INFERRED];
};

void infer_register_kernels(struct context *context, struct registry *registry);

static inline bool op_can_infer(const struct op *op) {
    return op->kernels[KEY_INFER] != NULL;
}

/* Fills in `call` for a bound node whose operator has a rule. Arguments that do not fit each other
 * fail with ERROR_INVALID_PROGRAM. */
void infer_node(struct inference *call, const struct program *program, const struct node *node);

/* The size of a dimension that two operands broadcast to. False if they clash. */
bool size_broadcast(struct sym_table *syms, sym a, sym b, sym *result);

/* How many positions a window has in a padded size, as in convolution and pooling. */
sym size_of_windows(struct sym_table *syms, sym size, sym kernel, sym stride, sym padding,
                    sym dilation, bool ceil_mode);

/* `floor(size * factor)`, as in interpolation; SYM_NONE if no expression of ours says that. */
sym size_scaled(struct sym_table *syms, sym size, double factor);

/* ---- For rules ---- */

void infer_require(const struct inference *call, bool condition, const char *what_is_wrong);

static inline const struct tensor_type *infer_type(const struct inference *call, value_id tensor) {
    return program_type(call->program, tensor);
}

static inline enum dtype infer_dtype(const struct inference *call, value_id tensor) {
    return infer_type(call, tensor)->dtype;
}

static inline bool infer_on_cpu(const struct inference *call) {
    return span_equal(call->device->type, SPAN("cpu"));
}

/* A dimension out of `rank`, counted from the end if negative. A rank of 0 takes 0 and -1. */
uint32_t infer_dim(const struct inference *call, sym dim, uint32_t rank);
sym infer_size(const struct inference *call, value_id tensor, int64_t dim);

/* Item `index` of a list in which a single item stands for all, as in `stride=[2]`. */
sym infer_item(const struct inference *call, struct sym_list list, uint32_t index);

/* The dtype that the operator table gives the next result; else the one that the call computes in.
 */
enum dtype infer_next_dtype(const struct inference *call);

/* Each adds a result: with no dimension yet, with these sizes, or with the type of a tensor. */
struct inferred *infer_add(struct inference *call, enum dtype dtype);
struct inferred *infer_add_sized(struct inference *call, enum dtype dtype, const sym *sizes,
                                 uint32_t rank);
struct inferred *infer_add_like(struct inference *call, value_id tensor);

/* Adds the last result once more, in another dtype. */
void infer_add_again(struct inference *call, enum dtype dtype);

void infer_push(const struct inference *call, struct inferred *result, sym size);
void infer_broadcast(const struct inference *call, struct inferred *result, const sym *sizes,
                     uint32_t rank);

/* Ends with NULL. */
extern const struct kernel_entry *const infer_tables[];

extern const struct kernel_entry infer_pointwise_kernels[];
extern const struct kernel_entry infer_reduction_kernels[];
extern const struct kernel_entry infer_shape_kernels[];
extern const struct kernel_entry infer_layer_kernels[];

#endif
