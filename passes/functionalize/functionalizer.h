/* The state of `functionalize` within one graph, for its kernels (KEY_FUNCTIONALIZE).
 *
 * A kernel is given a node of the input program. It reads the node's operands, emits nodes that
 * neither write nor depend on layout, and binds the node's results. */
#ifndef DEALIAS_PASSES_FUNCTIONALIZE_FUNCTIONALIZER_H
#define DEALIAS_PASSES_FUNCTIONALIZE_FUNCTIONALIZER_H

#include "passes/functionalize/alias_set.h"
#include "passes/functionalize/functionalize.h"
#include "passes/ops/view.h"
#include "proto/ir/autocast.h"

/* A tensor object. The result of `add_` is the same object as its operand, and `t_` gives an object
 * another view. */
struct tensor_object {
    struct view *view;
};

/* What a value of the input program has become. With neither member set, it still stands for
 * itself, and nothing has been a view of it yet. */
struct binding {
    struct tensor_object *tensor;
    value_id value; /* the stand-in of a scalar or an object */
    uint32_t input; /* one more than its position among its graph's inputs, or 0 */
};

typedef SIDE_ARRAY(struct binding) binding_table;

struct functionalizer {
    struct pass_run *run;
    struct program *program;
    struct graph *graph;
    struct builder builder;
    binding_table *bindings; /* by value, for the whole program */
    struct node *node;       /* being handled */
    VECTOR(struct near_alias *) near_aliases;
    struct table shared_state; /* to one more than the index in the run's; filled on first use */

    const struct autocast *autocast; /* of the node being handled */
    /* In a body that runs inside autocast regions: regions that switch those off. */
    const struct autocast *without_autocast;
};

/* ---- Bodies (functionalize.c) ---- */

/* Rewrites the nodes of a body. Its caller may then reorder its inputs and add outputs, which are
 * values of the input program, before it calls `functionalize_finish`. */
struct functionalizer *functionalize_body(const struct functionalizer *outer, struct graph *body);
void functionalize_finish(struct functionalizer *f);

/* The view of an input of the graph if that was written, else NULL. */
const struct view *written_input(struct functionalizer *f, const struct argument *input);

/* Handles a node of the input program, or one that a kernel made up from values of the input
 * program. */
void functionalize_node(struct functionalizer *f, struct node *node);

/* ---- Values of the input program (bindings.c) ---- */

struct binding *binding_of(struct functionalizer *f, value_id value);
struct tensor_object *tensor_of(struct functionalizer *f, value_id value);

/* The value that holds the current contents of a tensor; of an operand of any kind. */
value_id functionalizer_read(struct functionalizer *f, value_id value);
value_id functionalizer_read_operand(struct functionalizer *f, const struct argument *operand);

/* Makes `result` a new tensor object with this view. */
void bind_view(struct functionalizer *f, value_id result, struct view *view);

/* Makes `result` a tensor with new storage and the recorded strides, that holds `contents`. */
struct view *bind_contents(struct functionalizer *f, value_id result, value_id contents);

/* For a new tensor that may in truth be a view, and so need not begin its storage. */
void trust_recorded_offset(struct functionalizer *f, value_id result);

/* Makes `result` the same tensor object as `value`. */
void bind_same(struct functionalizer *f, value_id result, value_id value);

/* ---- Kernels that other kernels fall back on ---- */

/* Reads the operands of a node that neither writes nor aliases, and appends it (computations.c). */
void functionalize_computation(struct functionalizer *f, struct node *node);

/* The same for one whose results may alias its operands in a way that we cannot describe. That is
 * no matter until one of them is written. */
void functionalize_as_undecided(struct functionalizer *f, struct node *node);

/* The same for one that keeps its operands (OP_RETAINS), which then cannot be written. */
void functionalize_retainer(struct functionalizer *f, struct node *node);

/* Notes on each tensor in `argument` that it must keep the layout that it has in the input program.
 */
void keep_layouts(struct functionalizer *f, struct argument *argument);
enum layout_need need_for_layout(struct sym_table *syms, const struct tensor_type *layout);

/* Gives each operand of the node its current contents. */
void read_operands(struct functionalizer *f, struct node *node);

/* Appends a random node if the operator `manner` says that its draws depend on layout, and returns
 * whether it did (draws.c). */
bool functionalize_draw(struct functionalizer *f, struct node *node, const struct op *manner);

/* views.c */
void warn_of_near_aliases(const struct functionalizer *f);
void functionalize_view(struct functionalizer *f, struct node *node);
void describe_view(struct functionalizer *f, struct view_call *call, const struct view *operand,
                   value_id result);
struct view *apply_steps(struct functionalizer *f, struct view *view, const struct view_call *call,
                         enum answer *fits);

/* variants.c */
void functionalize_through_variant(struct functionalizer *f, struct node *node);

/* rebinding.c */
void functionalize_rebinding(struct functionalizer *f, struct node *node);
void resize_tensor(struct functionalizer *f, struct tensor_object *tensor, const sym *sizes,
                   uint32_t rank, enum memory_format format);

/* custom.c */
void functionalize_custom_write(struct functionalizer *f, struct node *node);

/* Whether two arguments of a custom operator are both written, and are the same elements. The
 * operator is then given one copy for both. */
bool custom_writes_together(struct functionalizer *f, const struct node *node,
                            const struct argument *a, const struct argument *b);

/* higher_order.c */
void functionalize_higher_order(struct functionalizer *f, struct node *node);

/* Whether an output of the body may share storage with one of its inputs or another output. */
bool body_outputs_share(struct functionalizer *body);

/* Refuses the write to `written`, an input of a body. `reason` may be empty. */
_Noreturn void refuse_body_write(const struct functionalizer *f, const struct view *written,
                                 const char *reason);

/* ---- Writing (writes.c) ---- */

/* Refuses a write to this view unless it has one defined result that a runtime can take back. */
void require_writable(struct functionalizer *f, const struct view *destination);

/* Sets `occurrences` in the alias set of each operand. */
void count_occurrences(struct functionalizer *f, const struct node *node);

/* Refuses a node whose result depends on the order in which it reads its other operands and writes
 * `destination`, one of its tensors. */
void require_order_independent(struct functionalizer *f, const struct node *node,
                               const struct argument *destination);

/* Refuses an input program in which `source` does not broadcast to the sizes of what it fills. */
void require_broadcasts(const struct functionalizer *f, value_id source,
                        const struct tensor_type *destination);

/* Checks the view, converts `contents` to its dtype, and writes. */
void functionalizer_write(struct functionalizer *f, struct view *destination, value_id contents);

_Noreturn void refuse_operator(const struct functionalizer *f, const char *reason_and_way_out);

extern const struct kernel_entry computation_kernels[];
extern const struct kernel_entry copy_kernels[];
extern const struct kernel_entry rebinding_kernels[];
extern const struct kernel_entry statistics_kernels[];
extern const struct kernel_entry higher_order_kernels[];
extern const struct kernel_entry control_flow_kernels[];

#endif
