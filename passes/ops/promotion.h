/* PyTorch's rules for the dtype in which mixed operands meet. The default dtype is float32. */
#ifndef DEALIAS_PASSES_OPS_PROMOTION_H
#define DEALIAS_PASSES_OPS_PROMOTION_H

#include "proto/ir/graph.h"

/* `torch.promote_types`. DTYPE_UNKNOWN gives way to any other. */
enum dtype dtype_promote(enum dtype a, enum dtype b);

/* `torch.result_type`, one operand at a time. Tensors with dimensions outrank those without, and
 * those outrank numbers. All zeros is the start. */
struct promoter {
    enum dtype dimensioned;
    enum dtype dimensionless;
    enum dtype number;
};

/* An argument that is neither a tensor nor a number changes nothing. */
void promoter_add(struct promoter *promoter, const struct program *program,
                  const struct argument *argument);
enum dtype promoter_result(const struct promoter *promoter);

/* The same for consecutive arguments. */
enum dtype arguments_result_type(const struct program *program, const struct argument *arguments,
                                 uint32_t count);

/* The dtype of `torch.tensor(number)`; DTYPE_UNKNOWN if the argument is no number. */
enum dtype argument_number_dtype(const struct argument *argument);

/* Floating or complex. */
static inline bool dtype_is_inexact(enum dtype dtype) {
    return dtype_category(dtype) >= CATEGORY_FLOATING;
}

/* What `sin` or a true division gives: integers and bools become float32. */
static inline enum dtype dtype_to_inexact(enum dtype dtype) {
    return dtype_is_inexact(dtype) ? dtype : DTYPE_FLOAT32;
}

/* What a sum gives: integers and bools become int64. */
static inline enum dtype dtype_of_sum(enum dtype dtype) {
    return dtype_is_inexact(dtype) ? dtype : DTYPE_INT64;
}

/* What kernels compute in: floats narrower than float32 are widened to it. */
static inline enum dtype dtype_to_opmath(enum dtype dtype) {
    return dtype_is_inexact(dtype) ? dtype_promote(dtype, DTYPE_FLOAT32) : dtype;
}

#endif
