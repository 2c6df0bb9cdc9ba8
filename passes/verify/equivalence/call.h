/* The state of a kernel under KEY_ELEMENT: one call, and the places where its results go.
 *
 * A kernel gives its results in order, and need not know whether it serves a view, the view's
 * `_copy` variant, or the in-place or `out=` form of either. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_CALL_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_CALL_H

#include "passes/verify/equivalence/machine.h"

struct slot {
    value_id value;        /* that the result defines, if any */
    bool is_destination;   /* the result is written into `tensor` */
    struct tensor *tensor; /* otherwise made by `call_result` */
    uint32_t skipped;      /* results of the operator before this one that have no slot */
};

struct element_call {
    struct machine *machine;
    struct check *check;
    const struct node *node; /* the functional variant, once a writer has been turned into one */
    bool skips_autocast;
    bool writer_draws_in_memory_order;
    VECTOR(struct slot) slots;
    uint32_t given;
};

void call_add_slot(struct element_call *call, struct slot slot);

/* Runs the node's kernel, which must fill every slot. */
void call_dispatch(struct element_call *call, const struct node *node);

static inline struct tensor *call_tensor(struct element_call *call, value_id value) {
    return machine_tensor(call->machine, value);
}

static inline int64_t call_number(struct element_call *call, sym s) {
    return numbers_value(&call->machine->numbers, s);
}

/* A tensor with these sizes and no storage, to pass as a `shape`. */
struct tensor *call_shape(struct element_call *call, struct sym_list sizes);

struct slot *call_slot(struct element_call *call);

/* The next result, for the kernel to write into: a destination, or else a new tensor. */
struct tensor *call_result(struct element_call *call);

/* Each moves on to the next result. The first gives what `call_result` holds, and the second a view
 * or an operand itself. */
void call_give_result(struct element_call *call);
void call_give(struct element_call *call, struct tensor *tensor);
void call_give_copy(struct element_call *call, const struct tensor *tensor);
void call_give_broadcast(struct element_call *call, const struct tensor *tensor);
void call_give_scalar(struct element_call *call, uint64_t identity);

/* Gives the tensor the sizes and strides of `layout`, and grows its storage to hold them. */
void call_resize(struct element_call *call, struct tensor *tensor, const struct tensor *layout);

/* Treats the call as an unknown function (compute.c). */
void call_compute(struct element_call *call);

/* Gives the next result as that of an unknown function. */
void call_give_computed(struct element_call *call, uint64_t identity);

/* Returns the identity of the call's results, which depend on the effects before it. */
uint64_t call_record_effect(struct element_call *call, uint64_t identity);

/* The fallback: serves writers through their functional variants, and foreach operators by item
 * (writers.c). */
void call_by_schema(struct element_call *call, const struct node *node);

/* A call of `op` that takes each argument from the one of `node` with that name (writers.c). */
const struct node *call_rename(struct element_call *call, const struct node *node,
                               const struct op *op);

/* The views that have a scatter (kernels_views.c). */
struct tensor *call_slice(struct element_call *call, const struct tensor *tensor, int64_t dim,
                          sym start, sym end, sym step);
struct tensor *call_select(struct element_call *call, const struct tensor *tensor, int64_t dim,
                           sym index);
struct tensor *call_diagonal(struct element_call *call, const struct tensor *tensor, int64_t offset,
                             int64_t dim1, int64_t dim2);
struct tensor *call_strided(struct element_call *call, const struct tensor *tensor,
                            struct sym_list sizes, struct sym_list strides, sym offset);

extern const struct kernel_entry element_view_kernels[];
extern const struct kernel_entry element_shape_kernels[];
extern const struct kernel_entry element_conversion_kernels[];
extern const struct kernel_entry element_copy_kernels[];
extern const struct kernel_entry element_composite_kernels[];
extern const struct kernel_entry element_control_kernels[];
extern const struct kernel_entry element_higher_order_kernels[];

#endif
