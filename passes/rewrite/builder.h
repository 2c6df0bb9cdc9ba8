/* Appends new nodes to the graph that a pass is building.
 *
 * Each new node takes the metadata of `origin`, so that it leads back to the user's code. A new
 * value has no name until the pipeline ends. */
#ifndef DEALIAS_PASSES_REWRITE_BUILDER_H
#define DEALIAS_PASSES_REWRITE_BUILDER_H

#include "passes/ops/registry.h"
#include "passes/ops/step.h"
#include "proto/base/map.h"

/* Where a symbolic size can be had at this point of the graph. */
struct size_source {
    value_id scalar; /* a value that holds it */
    value_id tensor; /* the first tensor with a dimension of that size */
    uint32_t dim;
};

struct builder {
    struct program *program;
    const struct registry *registry;
    node_list nodes;
    const struct node *origin;
    bool tracks_sizes;       /* the program has symbolic ones */
    struct map size_sources; /* by size */

    /* For emit.h. With an opset, a call that it does not admit is decomposed as it is emitted. */
    const struct opset *opset;
    uint32_t depth;       /* of decompositions within decompositions */
    struct map named_ops; /* by the address of the string that named them */
};

/* An empty builder for a graph with the inputs of `graph`. It takes over the memory of `room`, a
 * list that is no longer needed and may be empty. */
struct builder builder_start(struct program *program, const struct registry *registry,
                             const struct graph *graph, node_list room);

/* Appends a node whose arguments and results are set. */
void builder_append(struct builder *builder, struct node *node);

/* The same for a node that some builder has appended before, with the same results. */
static inline void builder_keep(struct builder *builder, struct node *node) {
    if (builder->tracks_sizes) {
        builder_append(builder, node);
        return;
    }
    context_poll(builder->program->context);
    VECTOR_PUSH(builder->program->context, &builder->nodes, node);
}

/* Takes back all but the first `count` nodes. */
void builder_rewind(struct builder *builder, uint32_t count);

/* A call of `op` with the given first arguments and defaults for the rest, not yet appended and
 * with no results. An argument marked PASSED_NOT takes its default too. */
struct node *builder_node(struct builder *builder, const struct op *op,
                          const struct argument *arguments, uint32_t count);

/* Gives a node `count` results, all None. */
struct argument *builder_results(struct builder *builder, struct node *node, uint32_t count);

value_id builder_new_tensor(struct builder *builder, const struct tensor_type *type);

/* Lets a new value take over the name of the one that it replaces. */
void builder_inherit_name(struct builder *builder, value_id heir, value_id replaced);

/* Makes a node call an operator with the same parameters, by position. */
void node_retarget(struct node *node, const struct op *op);

#define ARGUMENTS(...)                                                                             \
    (struct argument[]){__VA_ARGS__},                                                              \
        (uint32_t)(sizeof((struct argument[]){__VA_ARGS__}) / sizeof(struct argument))
#define ARGUMENT_DEFAULT ((struct argument){.passing = PASSED_NOT})

/* Appends a call with one tensor result: `emit_call(b, OP_NEG, ARGUMENTS(operand), type)`. */
value_id emit_call(struct builder *builder, enum op_id id, const struct argument *arguments,
                   uint32_t count, const struct tensor_type *type);

/* The same in two halves, for a caller that has more to say about the node. */
struct node *builder_call(struct builder *builder, const struct op *op,
                          const struct argument *arguments, uint32_t count,
                          const struct tensor_type *type);
value_id emit_built(struct builder *builder, struct node *node);

/* ---- Symbolic sizes as arguments (builder_sizes.c) ---- */

/* Notes the sizes that a value makes available. */
void builder_note_value(struct builder *builder, value_id id);

/* The reverse, for a value whose node is taken back. */
void builder_forget_value(struct builder *builder, value_id id);

/* A new symbol, for a size that depends on data and that the input program does not name. */
sym builder_new_size(struct builder *builder);

bool builder_can_compute(struct builder *builder, sym size);
bool builder_can_compute_all(struct builder *builder, const sym *sizes, uint32_t count);

/* Whether that takes no tensor but the graph's inputs. */
bool builder_can_compute_from_inputs(struct builder *builder, sym size);

/* A call that gives one scalar, from at most three arguments if the operator has no schema. */
struct argument emit_scalar(struct builder *builder, const struct op *op,
                            const struct argument *arguments, uint32_t count, struct value result);

/* One call each, whose result is `size`. */
struct argument emit_size_read(struct builder *builder, value_id tensor, uint32_t dim, sym size);
struct argument emit_size_operation(struct builder *builder, enum sym_operation operation,
                                    struct argument a, struct argument b, sym size);

/* Each appends whatever nodes it takes to compute the sizes, or refuses the program. */
struct argument emit_size(struct builder *builder, sym size);
struct argument emit_sizes(struct builder *builder, const sym *sizes, uint32_t count);

/* ---- Moving elements (builder_views.c) ---- */

/* The node gets a copy of `step`. */
value_id emit_step(struct builder *builder, value_id operand, const struct step *step);

/* `whole`, with the part that `step` views replaced by `part`. The step must have an inverse, as
 * all but an expand and an unfold do. */
value_id emit_write_back(struct builder *builder, value_id whole, const struct step *step,
                         value_id part);

/* These return the operand itself if there is nothing to do. */
value_id emit_reshape(struct builder *builder, value_id operand, const sym *sizes, uint32_t rank);
value_id emit_expand(struct builder *builder, value_id operand, const sym *sizes, uint32_t rank);
value_id emit_permute(struct builder *builder, value_id operand, const uint8_t *order);
value_id emit_select(struct builder *builder, value_id operand, uint32_t dim, sym index);

/* To the dtype, device and layout of `like`. `format` may be 0. */
value_id emit_convert(struct builder *builder, value_id operand, const struct tensor_type *like,
                      enum memory_format format);

value_id emit_clone(struct builder *builder, value_id operand, enum memory_format format);
value_id emit_full(struct builder *builder, const struct tensor_type *type, struct argument number);

/* OP_CAT or OP_STACK of `count` parts into a tensor of the given type. */
value_id emit_join(struct builder *builder, enum op_id id, const value_id *parts, uint32_t count,
                   uint32_t dim, const struct tensor_type *type);

/* The step of the node that defines `value`, if that is a view of the given kind; else NULL. */
const struct step *value_step(const struct program *program, value_id value, enum step_kind kind);

/* A node with a step is a view of its first operand, or else a scatter of its second into that. */
static inline bool node_is_scatter(const struct node *node) {
    return node && node->step && op_is_scatter(node->op);
}

static inline bool node_is_step(const struct node *node) {
    return node && node->step && !node_is_scatter(node);
}

static inline value_id node_operand(const struct node *node, uint32_t index) {
    return node->arguments[index].value;
}

#endif
