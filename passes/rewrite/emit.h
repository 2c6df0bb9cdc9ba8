/* Emits a call of any ATen operator, and infers the types of its results:
 *
 *     value_id mean = emit(b, "mean.dim", x, SYMS(-1), true);
 *     struct tensor_list sorted = emit_tuple(b, "sort", x, dim);
 *
 * The name is a string literal, spelled as in ops/aten.txt. The builder looks each literal up once.
 * Arguments follow the schema, keyword-only ones too, and trailing ones may be left out. The schema
 * says how a C value is meant:
 *
 *   value_id                         a tensor, or None for NO_VALUE
 *   int, int64_t, sym, enum dtype    an integer, bool or dtype; None for SYM_NONE or DTYPE_UNKNOWN.
 *                                    A symbolic size gets the nodes that compute it.
 *   double, string literal           itself
 *   struct sym_list, tensor_list     a list
 *   struct argument, or its address  itself; ARGUMENT_DEFAULT takes the schema's default
 *
 * A value_id is a uint32_t, so cast a rank or a count to `sym` where the schema says Tensor.
 *
 * If the builder has an opset and that does not admit the call, the call is dispatched to its
 * KEY_DECOMPOSE kernel instead (see decompose/decomposition.h). Views become steps. */
#ifndef DEALIAS_PASSES_REWRITE_EMIT_H
#define DEALIAS_PASSES_REWRITE_EMIT_H

#include "passes/ops/dispatch.h"
#include "passes/ops/target.h"
#include "passes/rewrite/builder.h"

#define emit(builder, name, ...) (emit_tuple(builder, name, __VA_ARGS__).items[0])
#define emit_tuple(builder, name, ...)                                                             \
    emit_operands(builder, builder_op(builder, name), OPERANDS(__VA_ARGS__))

/* For an operator with one result whose type the caller knows, and no rule need infer. */
#define emit_typed(builder, type, name, ...)                                                       \
    emit_operands_typed(builder, type, builder_op(builder, name), OPERANDS(__VA_ARGS__))

#define SYMS(...)                                                                                  \
    ((struct sym_list){(const sym[]){__VA_ARGS__}, sizeof((sym[]){__VA_ARGS__}) / sizeof(sym)})
#define TENSORS(...)                                                                               \
    ((struct tensor_list){(const value_id[]){__VA_ARGS__},                                         \
                          sizeof((value_id[]){__VA_ARGS__}) / sizeof(value_id)})

/* The ATen operator with this name, which must have static storage. */
const struct op *builder_op(struct builder *builder, const char *name);

/* Gives up on the node being rewritten, with ERROR_UNSUPPORTED_OPERATOR. `decompose` then leaves
 * that node as it was, and quotes the reason in a remark. */
_Noreturn void builder_decline(struct builder *builder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* `context_attempt`, which also takes back what `body` emitted before it declined. The reason is in
 * the scratch. */
const char *builder_attempt(struct builder *builder, void (*body)(void *data), void *data);

/* The input program's symbol for a size that depends on data, and that the node being rewritten
 * brings into being. Declines if there is none. */
sym builder_size_from_data(struct builder *builder);

/* ---- Boxed calls ---- */

/* The results in order, with lists flattened. They last as long as the scratch. */
struct tensor_list emit_boxed(struct builder *builder, const struct op *op,
                              const struct argument *arguments, uint32_t count);

/* The same for a node that has its results: appends it if it is admitted, or else expands it. */
struct tensor_list emit_node(struct builder *builder, struct node *node);

/* Runs the first of the opset's expansions that does not decline, or else the common decomposition,
 * and checks what that gives against the node's results, if any. */
struct tensor_list emit_expansion(struct builder *builder, const struct node *node);

/* Declines unless `results` have the sizes and dtypes of the node's own. Values from `first_new` on
 * may be given the node's spelling of a symbolic size. */
void emit_check_results(struct builder *builder, const struct node *node,
                        struct tensor_list results, value_id first_new);

/* Lists are flattened, and a result that is no value is NO_VALUE. */
struct tensor_list node_result_values(struct builder *builder, const struct node *node);

/* For a call whose decomposition has appended the nodes from `start` on and given `results`, so
 * that their types are known: if the call itself is admitted, it takes the place of those nodes. */
struct tensor_list emit_whole_if_admitted(struct builder *builder, struct node *node,
                                          uint32_t start, struct tensor_list results);

/* The state of a KEY_DECOMPOSE kernel's boxed entry. */
struct expansion {
    struct builder *builder;
    struct tensor_list results; /* NO_VALUE for one that it cannot compute */
};

/* A copy in the scratch, for returning a list that is on the stack. */
struct tensor_list tensors_copy(struct builder *builder, struct tensor_list list);
#define RESULTS(b, ...) tensors_copy(b, TENSORS(__VA_ARGS__))

/* ---- Boxing (operands.c) ---- */

/* A C value on its way to becoming an argument. */
struct operand {
    enum {
        OPERAND_ID,
        OPERAND_SIZE,
        OPERAND_SIZES,
        OPERAND_TENSORS,
        OPERAND_ARGUMENT,
    } kind;
    union {
        sym number;
        struct sym_list sizes;
        struct tensor_list tensors;
        struct argument argument;
    };
};

static inline struct operand operand_id(uint32_t id) {
    return (struct operand){OPERAND_ID, .number = id};
}

static inline struct operand operand_size(sym size) {
    return (struct operand){OPERAND_SIZE, .number = size};
}

static inline struct operand operand_sizes(struct sym_list sizes) {
    return (struct operand){OPERAND_SIZES, .sizes = sizes};
}

static inline struct operand operand_tensors(struct tensor_list tensors) {
    return (struct operand){OPERAND_TENSORS, .tensors = tensors};
}

static inline struct operand operand_argument(struct argument argument) {
    return (struct operand){OPERAND_ARGUMENT, .argument = argument};
}

/* Another operator's argument keeps its value even if that was its default. */
static inline struct operand operand_forwarded(const struct argument *argument) {
    struct operand operand = operand_argument(*argument);
    operand.argument.passing = PASSED_UNSAID;
    return operand;
}

static inline struct operand operand_float(double real) {
    return operand_argument(argument_float(real));
}

static inline struct operand operand_string(const char *text) {
    return operand_argument(
        (struct argument){.kind = ARGUMENT_STRING, .text = text, .count = (uint32_t)strlen(text)});
}

static inline struct operand operand_itself(struct operand operand) {
    return operand;
}

// clang-format off
#define OPERAND(value)                                                                             \
    _Generic(value,                                                                                \
        uint32_t: operand_id, int: operand_size, int64_t: operand_size, bool: operand_size,        \
        double: operand_float, float: operand_float,                                               \
        char *: operand_string, const char *: operand_string,                                      \
        struct sym_list: operand_sizes, struct tensor_list: operand_tensors,                       \
        struct argument: operand_argument, struct operand: operand_itself,                         \
        struct argument *: operand_forwarded, const struct argument *: operand_forwarded)(value)
// clang-format on
#define OPERAND_EACH(unused, value, index) OPERAND(value),
#define OPERAND_ARRAY(...) ((const struct operand[]){MAP_EACH(OPERAND_EACH, , __VA_ARGS__)})
#define OPERANDS(...)                                                                              \
    OPERAND_ARRAY(__VA_ARGS__), MAP_PICK(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, )

/* What an operand means for a parameter of this type. */
struct argument operand_box(struct builder *builder, struct operand operand, enum base_type type);

/* A call of `op`, not yet appended and with no results. */
struct node *builder_node_of(struct builder *builder, const struct op *op,
                             const struct operand *operands, uint32_t count);

struct tensor_list emit_operands(struct builder *builder, const struct op *op,
                                 const struct operand *operands, uint32_t count);
value_id emit_operands_typed(struct builder *builder, const struct tensor_type *type,
                             const struct op *op, const struct operand *operands, uint32_t count);

#endif
