/* How to write a decomposition.
 *
 * It is a function from the operator's arguments to its result, in the words of rewrite/formula.h
 * and `emit` (rewrite/emit.h). A macro states its signature (see ops/dispatch.h), and a line in
 * the file's table names the operators that it serves:
 *
 *     static value_id silu(struct builder *b, value_id x) {
 *         return emit_mul(b, x, emit(b, "sigmoid", x));
 *     }
 *     DECOMPOSITION_IN_FLOAT(silu, TENSOR);
 *
 *     const struct kernel_entry activation_decompositions[] = {
 *         {&silu_kernel, "silu"},
 *         {RENAMED("erf"), "special_erf"},
 *         {0},
 *     };
 *
 * A new file gets a line in families.def.
 *
 * It may emit any operator that is Core ATen or has a decomposition itself. Each call is offered to
 * the opset, and is decomposed in turn only if that does not admit it. The result is checked
 * against the type that the input program records. For arguments that it cannot handle, it calls
 * `decline_unless`: all that it emitted is taken back, and the node stays.
 *
 * It must hold for every value of a symbolic size. `size == 1` asks whether a size is always 1,
 * and `size_constant` declines if it is not static. It may return an operand, or a view of one. */
#ifndef DEALIAS_PASSES_DECOMPOSE_DECOMPOSITION_H
#define DEALIAS_PASSES_DECOMPOSE_DECOMPOSITION_H

#include <math.h>

#include "passes/rewrite/formula.h"

#define FAMILY(name, title) extern const struct kernel_entry name##_decompositions[];
#include "passes/decompose/families.def"
#undef FAMILY

/* `value_id function(struct builder *, ...)` */
#define DECOMPOSITION(function, ...)                                                               \
    DECOMPOSITION_KERNEL(function, value_id, builder, given, TENSORS(result), __VA_ARGS__)

/* `struct tensor_list function(struct builder *, ...)`, for a tuple or a list. Return it with
 * RESULTS; NO_VALUE stands for a result that the program then must not use. */
#define DECOMPOSITION_OF_MANY(function, ...)                                                       \
    DECOMPOSITION_KERNEL(function, struct tensor_list, builder_of_many, given, result, __VA_ARGS__)

/* For an operator that computes in floating point. The function gets all its tensors in their
 * common dtype, made at least float32, and its result is rounded to the common dtype once. */
#define DECOMPOSITION_IN_FLOAT(function, ...) DECOMPOSITION_WIDENED(function, true, __VA_ARGS__)

/* The same, but integers stay integers. */
#define DECOMPOSITION_PROMOTED(function, ...) DECOMPOSITION_WIDENED(function, false, __VA_ARGS__)

/* `struct tensor_list function(struct builder *, const struct node *)`, for any schema. */
#define BOXED_DECOMPOSITION(function)                                                              \
    static void function##_expand(struct expansion *expansion, const struct node *node) {          \
        expansion->results = function(expansion->builder, node);                                   \
    }                                                                                              \
    static void function##_boxed(void *data, const struct program *program,                        \
                                 const struct node *node) {                                        \
        (void)program;                                                                             \
        function##_expand(data, node);                                                             \
    }                                                                                              \
    static const struct kernel function##_kernel = {function##_boxed, NULL, "builder:"}

/* A kernel that calls another operator with the same arguments, as far as that takes them. */
#define RENAMED(name) FORWARDING(expand_renamed, name)

/* ---- Calls that are common enough for a typed entry. Each goes straight to its kernel. ---- */

value_id emit_matmul(struct builder *b, value_id x, value_id y);
value_id emit_linear(struct builder *b, value_id x, value_id weight, value_id bias);
value_id emit_softmax(struct builder *b, value_id x, int64_t dim);
value_id emit_log_softmax(struct builder *b, value_id x, int64_t dim);

/* For a size that depends on data: reads it from an integer tensor with one element, as the symbol
 * that the node being rewritten has for it. */
sym emit_read_size(struct builder *b, value_id size);

/* The index of the first of the sorted `edges` that is above each value. */
#define emit_upper_bound(b, edges, values)                                                         \
    emit(b, "searchsorted.Tensor", edges, values, false, true)

/* An operand for a kernel that reads it as contiguous. */
static inline struct argument contiguous(value_id x) {
    return x ? (struct argument){.kind = ARGUMENT_TENSOR, .need = NEED_CONTIGUOUS, .value = x}
             : argument_none();
}

/* ---- What the macros are made of ---- */

#define DECOMPOSITION_KERNEL(function, type, tag, prepared, finished, ...)                         \
    static void function##_boxed(void *data, const struct program *program,                        \
                                 const struct node *given) {                                       \
        struct expansion *expansion = data;                                                        \
        struct builder *b = expansion->builder;                                                    \
        enum dtype dtype = DTYPE_UNKNOWN;                                                          \
        const struct node *node = prepared;                                                        \
        (void)program, (void)node, (void)dtype;                                                    \
        type result = function(b KERNEL_MAP(KERNEL_EACH_UNBOX, __VA_ARGS__));                      \
        expansion->results = tensors_copy(b, finished);                                            \
    }                                                                                              \
    static const struct kernel function##_kernel = {                                               \
        function##_boxed,                                                                          \
        _Generic(function, KERNEL_RETURNING(type, builder, __VA_ARGS__)                            \
                 : (void (*)(void))(function)),                                                    \
        KERNEL_SIGNATURE(tag, __VA_ARGS__)}

#define DECOMPOSITION_WIDENED(function, inexact, ...)                                              \
    DECOMPOSITION_KERNEL(function, value_id, builder_widened,                                      \
                         widen_operands(b, given, inexact, &dtype),                                \
                         TENSORS(emit_cast(b, result, dtype)), __VA_ARGS__)

/* A copy of the node with its tensors widened. Sets `dtype` to that of its result. */
const struct node *widen_operands(struct builder *b, const struct node *node, bool inexact,
                                  enum dtype *dtype);

/* A kernel that serves many operators, each in terms of another that it is told by name. */
struct forwarding_kernel {
    struct kernel kernel;
    const char *name;
};

#define FORWARDING(boxed, name)                                                                    \
    (&(const struct forwarding_kernel){{boxed, NULL, "builder:"}, name}.kernel)

const struct op *forwarded_op(struct builder *b, const struct node *node);
void expand_renamed(void *data, const struct program *program, const struct node *node);

#endif
