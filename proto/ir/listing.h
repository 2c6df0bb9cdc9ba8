/* A program as text for people, a node to a line:
 *
 *     graph(x: f32[2, 3]):
 *       row: f32[3] = select.int(x, 0, 1)
 *       return row
 */
#ifndef DEALIAS_PROTO_IR_LISTING_H
#define DEALIAS_PROTO_IR_LISTING_H

#include "proto/base/rope.h"
#include "proto/ir/graph.h"

/* Every value must have a name. With `sources`, a line ends in a comment such as `#
 * model.py:41`. */
void program_list(const struct program *program, bool sources, struct rope *out);

/* The operators of `nodes` alone: "linear, add.Tensor". */
void list_operators(struct context *context, const node_list *nodes, struct rope *out);

/* The listing's word for a dtype, memory format or layout; NULL for a number that has none. */
const char *listing_enumerator(enum argument_kind kind, int64_t number);

/* Whether a target is a Python function, which the listing spells in full: `_operator.mul`. */
bool listing_is_function(struct span target);

/* The strides that a listing leaves unsaid: those of a contiguous tensor. */
void listing_plain_strides(struct sym_table *syms, const struct tensor_type *type, sym *strides);

#endif
