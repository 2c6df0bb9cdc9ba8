/* From nodes of the graph to XNNPACK's.
 *
 * An operator has one rule, a kernel under KEY_XNNPACK, which appends XNNPACK's nodes or gives up
 * through `require`. To learn whether a node is supported, we run its rule and drop what it made.
 *
 * A value may be held with its dimensions in any order. A permute only changes our note of that
 * order, most rules keep it, and one that needs another asks for it. That is how a convolutional
 * network stays channels-last throughout, and how a transposed matrix costs nothing. */
#ifndef DEALIAS_PASSES_BACKENDS_XNNPACK_TRANSLATE_H
#define DEALIAS_PASSES_BACKENDS_XNNPACK_TRANSLATE_H

#include <math.h>

#include "passes/backends/xnnpack/subgraph.h"
#include "passes/rewrite/emit.h"

/* The only operators of our own that have rules here are the quantized ones. */
static inline bool node_is_quantized(const struct node *node) {
    return op_has(node->op, OP_IS_FUSED);
}

/* ---- translate.c ---- */

/* As `struct backend` describes them. The analysis is the `is_shared` of a subgraph. */
const char *xnn_why_unsupported(const struct program *program, const void *analysis,
                                const struct node *node);
struct translation xnn_translate(struct pass_run *run, const void *analysis,
                                 const struct partition *partition);

uint32_t value_rank(const struct subgraph *g, value_id value);

/* A dimension of the value, counted from the front. */
uint32_t value_dim(struct subgraph *g, value_id value, int64_t dim);

/* The order in which a value is held. */
struct order order_of(struct subgraph *g, value_id value);

/* The same for the operand that the result of an elementwise operator had best follow. */
struct order order_of_operands(struct subgraph *g);

/* `order` with dimension `dim` moved to the end. */
struct order order_with_last(struct order order, uint32_t rank, uint32_t dim);
uint32_t order_position(struct order order, uint32_t dim);

struct xnn_tensor *operand_in(struct subgraph *g, value_id value, struct order order);

/* A tensor or a number, ready to be broadcast against a result that is held in `order`. */
struct xnn_tensor *broadcast_operand(struct subgraph *g, const struct argument *operand,
                                     struct order order);

/* A tensor of the result's type, that nothing defines yet. */
struct xnn_tensor *new_result(struct subgraph *g, struct order order);

/* Says what holds the result. A float is rounded to the result's dtype. */
void set_result(struct subgraph *g, struct xnn_tensor *tensor, struct order order);

/* ---- The rules ---- */

#define XNN_RULE(function, ...) KERNEL(subgraph, function, __VA_ARGS__)

/* Broadcasts by multiplying with ones of these sizes, and gives float32. */
struct xnn_tensor *xnn_repeat(struct subgraph *g, struct xnn_tensor *x, struct sym_list repeats);

/* Item `index` of a list of two, in which one may stand for both. */
uint32_t xnn_pair_item(struct subgraph *g, struct sym_list pair, uint32_t index, int64_t least);

extern const struct kernel_entry xnnpack_expansions[];
extern const struct kernel_entry xnnpack_elementwise_rules[];
extern const struct kernel_entry xnnpack_move_rules[];
extern const struct kernel_entry xnnpack_product_rules[];
extern const struct kernel_entry xnnpack_reduction_rules[];
extern const struct kernel_entry xnnpack_window_rules[];

#endif
