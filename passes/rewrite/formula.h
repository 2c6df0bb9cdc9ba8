/* The vocabulary of decompositions: short names for what formulas need most, on top of `emit`.
 *
 * A dimension may count from the end. Whatever is out of range declines the node, so code that goes
 * through these functions is safe on any input. New lists live in the scratch. */
#ifndef DEALIAS_PASSES_REWRITE_FORMULA_H
#define DEALIAS_PASSES_REWRITE_FORMULA_H

#include "passes/ops/promotion.h"
#include "passes/rewrite/emit.h"

/* `reason` is a sentence for the remark: "The kernel size is symbolic." */
static inline void decline_unless(struct builder *b, bool condition, const char *reason) {
    if (!condition) {
        builder_decline(b, "%s", reason);
    }
}

/* ---- Types and sizes (formula_sizes.c) ---- */

static inline const struct tensor_type *type_of(struct builder *b, value_id x) {
    decline_unless(b, x != NO_VALUE, "A tensor is missing.");
    return program_type(b->program, x);
}

static inline enum dtype dtype_of(struct builder *b, value_id x) {
    return type_of(b, x)->dtype;
}

static inline int64_t rank_of(struct builder *b, value_id x) {
    return type_of(b, x)->rank;
}

static inline struct sym_list sizes_of(struct builder *b, value_id x) {
    return (struct sym_list){type_of(b, x)->sizes, type_of(b, x)->rank};
}

/* A dimension counted from the front. A rank of 0 takes 0 and -1, and that size is 1. */
int64_t dim_within(struct builder *b, sym dim, int64_t rank);
int64_t dim_of(struct builder *b, value_id x, sym dim);
sym size_of(struct builder *b, value_id x, sym dim);
sym numel_of(struct builder *b, value_id x);

/* Declines if the size is symbolic. */
int64_t size_constant(struct builder *b, sym size);

static inline sym size_add(struct builder *b, sym x, sym y) {
    return sym_add(b->program->syms, x, y);
}

static inline sym size_sub(struct builder *b, sym x, sym y) {
    return sym_sub(b->program->syms, x, y);
}

static inline sym size_mul(struct builder *b, sym x, sym y) {
    return sym_mul(b->program->syms, x, y);
}

/* Rounds down. */
sym size_div(struct builder *b, sym x, sym y);

/* Item `index`, from the end if negative. A single item stands for all, as in `stride=[2]`. */
sym syms_at(struct builder *b, struct sym_list list, int64_t index);

/* `list[start:end]`, `list + other`, `[value] * count` and `range(start, end)`, as in Python. */
struct sym_list syms_slice(struct sym_list list, int64_t start, int64_t end);
struct sym_list syms_join(struct builder *b, struct sym_list list, struct sym_list other);
struct sym_list syms_repeat(struct builder *b, sym value, int64_t count);
struct sym_list syms_range(struct builder *b, int64_t start, int64_t end);

/* `list` with item `index` replaced by any number of others. */
struct sym_list syms_replace(struct builder *b, struct sym_list list, int64_t index,
                             struct sym_list others);
struct sym_list syms_broadcast(struct builder *b, struct sym_list list, struct sym_list other);
sym syms_product(struct builder *b, struct sym_list list);
bool syms_equal(struct sym_list list, struct sym_list other);

#define NO_SYMS ((struct sym_list){(const sym[]){0}, 0})
#define TO_END INT64_MAX

/* Room for a list that the caller fills in. */
sym *syms_new(struct builder *b, int64_t count);
value_id *tensors_new(struct builder *b, int64_t count);

/* ---- Views (formula_views.c). Each returns its operand if there is nothing to do. ---- */

value_id emit_view(struct builder *b, value_id x, struct sym_list sizes);
value_id emit_broadcast(struct builder *b, value_id x, struct sym_list sizes);
value_id emit_reorder(struct builder *b, value_id x, struct sym_list dims);
value_id emit_transpose(struct builder *b, value_id x, sym dim, sym other_dim);
value_id emit_move_dim(struct builder *b, value_id x, sym from, sym to);
value_id emit_unsqueeze(struct builder *b, value_id x, sym dim);
value_id emit_squeeze(struct builder *b, value_id x, sym dim);
value_id emit_flatten(struct builder *b, value_id x);
value_id emit_unflatten(struct builder *b, value_id x, sym dim, struct sym_list sizes);
value_id emit_slice(struct builder *b, value_id x, sym dim, sym start, sym end, sym step);
value_id emit_narrow(struct builder *b, value_id x, sym dim, sym start, sym length);
value_id emit_at(struct builder *b, value_id x, sym dim, sym index); /* select */

/* The elements of `x` along `dim` of a tensor with `rank` dimensions, for broadcasting. */
value_id emit_along(struct builder *b, value_id x, sym dim, int64_t rank);

value_id emit_cat(struct builder *b, struct tensor_list parts, sym dim);
value_id emit_stack(struct builder *b, struct tensor_list parts, sym dim);

/* ---- Conversions and new tensors (formula.c), on the device of the node being rewritten ---- */

/* NO_VALUE stays so, and DTYPE_UNKNOWN changes nothing. */
value_id emit_cast(struct builder *b, value_id x, enum dtype dtype);

/* To float32 if it is a narrower float, as PyTorch's kernels compute. */
value_id emit_widen(struct builder *b, value_id x);

struct argument builder_device(struct builder *b);

/* The dtype of a tensor or a number. */
static inline enum dtype argument_dtype(struct builder *b, const struct argument *argument) {
    return arguments_result_type(b->program, argument, 1);
}

/* 0, 1, ... up to `count`. */
value_id emit_arange(struct builder *b, sym count, enum dtype dtype);

#define emit_filled(b, sizes, number, dtype)                                                       \
    emit(b, "full", sizes, number, dtype, ARGUMENT_DEFAULT, builder_device(b))

/* A tensor is cast, and a number becomes a tensor with no dimension. */
#define emit_as_tensor(b, x, dtype) emit_operand_as_tensor(b, OPERAND(x), dtype)
value_id emit_operand_as_tensor(struct builder *b, struct operand x, enum dtype dtype);

/* ---- Arithmetic. Either operand may be a number, as long as the other is a tensor. ---- */

#define emit_add(b, x, y) emit(b, "add.Tensor", x, y)
#define emit_sub(b, x, y) emit(b, "sub.Tensor", x, y)
#define emit_mul(b, x, y) emit(b, "mul.Tensor", x, y)
#define emit_div(b, x, y) emit(b, "div.Tensor", x, y)
#define emit_floor_div(b, x, y) emit(b, "div.Tensor_mode", x, y, "floor")

/* Both may be numbers here. */
#define emit_where(b, condition, x, y) emit_choice(b, OPERAND_ARRAY(condition, x, y))

/* `x * factor`, or `x` itself if the factor is the number 1. */
#define emit_scale(b, x, factor) emit_scaled(b, OPERAND_ARRAY(x, factor))

/* Only the second may be a number here. */
#define emit_eq(b, x, y) emit_overload(b, "eq.Tensor", "eq.Scalar", OPERANDS(x, y))
#define emit_ne(b, x, y) emit_overload(b, "ne.Tensor", "ne.Scalar", OPERANDS(x, y))
#define emit_lt(b, x, y) emit_overload(b, "lt.Tensor", "lt.Scalar", OPERANDS(x, y))
#define emit_le(b, x, y) emit_overload(b, "le.Tensor", "le.Scalar", OPERANDS(x, y))
#define emit_gt(b, x, y) emit_overload(b, "gt.Tensor", "gt.Scalar", OPERANDS(x, y))
#define emit_ge(b, x, y) emit_overload(b, "ge.Tensor", "ge.Scalar", OPERANDS(x, y))
#define emit_pow(b, x, y) emit_overload(b, "pow.Tensor_Tensor", "pow.Tensor_Scalar", OPERANDS(x, y))
#define emit_max(b, x, y) emit_overload(b, "maximum", "clamp", OPERANDS(x, y))
#define emit_min(b, x, y) emit_at_most(b, OPERAND_ARRAY(x, y))

#define emit_and(b, x, y) emit(b, "logical_and", x, y)
#define emit_or(b, x, y) emit(b, "logical_or", x, y)
#define emit_not(b, x) emit(b, "logical_not", x)

/* An empty list of dimensions stands for all. */
#define emit_sum(b, x, dims, keepdim) emit(b, "sum.dim_IntList", x, dims, keepdim)
#define emit_mean(b, x, dims, keepdim) emit(b, "mean.dim", x, dims, keepdim)

value_id emit_choice(struct builder *b, const struct operand *operands);
value_id emit_scaled(struct builder *b, const struct operand *operands);
value_id emit_at_most(struct builder *b, const struct operand *operands);
value_id emit_overload(struct builder *b, const char *for_tensor, const char *for_number,
                       const struct operand *operands, uint32_t count);

/* Whether the argument is a constant that equals `number`. */
bool argument_is_number(const struct argument *argument, double number);

#endif
