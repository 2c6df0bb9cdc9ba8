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
    struct exported_view *exported; /* see small_sizes.c; mostly NULL */
};

/* How the shape that the input program records for a tensor fails at sizes 0 and 1. */
enum shape_fault {
    SHAPE_CORRECTED = 1 << 0, /* its type now has the true sizes */
    SHAPE_SIZES_UNTRUE = 1 << 1,
    SHAPE_RANK_UNTRUE = 1 << 2,
    /* Our own arithmetic takes an input's size to be at least 1, as PyTorch's symbols say. Where a
     * range starts at 0 all the same, even our length for `x[1:]` is untrue. */
    SHAPE_UNTRUE_IF_EMPTY = 1 << 3,
    SHAPE_UNTRUE = SHAPE_SIZES_UNTRUE | SHAPE_RANK_UNTRUE,
};

/* What a value of the input program has become. With neither member set, it still stands for
 * itself, and nothing has been a view of it yet. */
struct binding {
    struct tensor_object *tensor;
    value_id value; /* the stand-in of a scalar or an object */
    uint32_t input; /* one more than its position among its graph's inputs, or 0 */
    uint8_t shape_faults;
};

typedef SIDE_ARRAY(struct binding) binding_table;

typedef VECTOR(uint32_t) input_list;

/* A size that must be above 1 for some recorded shape to be true. */
struct shape_assumption {
    sym size;
    bool may_be_zero; /* only 1 is a problem, as for a squeeze */
};
typedef VECTOR(struct shape_assumption) shape_assumptions;

struct functionalizer {
    struct pass_run *run;
    struct functionalizer *outer; /* of a body */
    struct program *program;
    struct graph *graph;
    struct builder builder;
    binding_table *bindings;        /* by value, for the whole program */
    struct node *node;              /* being handled */
    uint8_t shape_faults;           /* of its operands */
    shape_assumptions *assumptions; /* of the whole program so far */
    uint32_t assumptions_asserted;  /* how many of them this graph has seen to */
    bool allows_empty;              /* the range of some input size starts at 0 */
    uint32_t symbols_seen;          /* a cursor of `sym_next_symbol` */
    uint64_t next_symbol;           /* above the number of each `u` symbol before the cursor */
    VECTOR(struct near_alias *) near_aliases;
    struct {
        struct name_set listed; /* the run's `shared_state` */
        /* If the list may lack some: the weights that the graph uses, and the views among them. */
        input_list used;
        input_list used_views;
    } tied_weights;

    const struct autocast *autocast; /* of the node being handled */
    /* In a body that runs inside autocast regions: regions that switch those off. */
    const struct autocast *without_autocast;
};

/* ---- Tied weights (tied_weights.c) ---- */

/* Looks at the top graph, before any of its nodes changes. */
void tied_weights_prepare(struct functionalizer *f);

/* Refuses a write to a parameter or buffer that another weight may see. */
void tied_weights_refuse_write(const struct functionalizer *f, uint32_t input);

/* ---- Bodies (functionalize.c) ---- */

/* Rewrites the nodes of a body. Its caller may then reorder its inputs and add outputs, which are
 * values of the input program, before it calls `functionalize_finish`. */
struct functionalizer *functionalize_body(struct functionalizer *outer, struct graph *body);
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

/* near_aliases.c. The second comes after the last node of a graph. */
void near_alias_note(struct functionalizer *f, const struct view *operand, struct alias_set *copy,
                     const struct view_call *call);
void near_aliases_rule_out(struct functionalizer *f);

/* views.c */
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

/* ---- Shapes that are untrue at small sizes (small_sizes.c) ---- */

bool program_allows_empty_inputs(const struct program *program);

/* Before and after the kernel of each node, in a program with symbolic sizes. */
void shapes_before_node(struct functionalizer *f);
void shapes_after_node(struct functionalizer *f);

/* Lets `result` be read by calling `node`, the view of `source` that `call` describes, again. */
void shapes_keep_view(struct functionalizer *f, const struct node *node,
                      struct tensor_object source, struct tensor_object *result,
                      const struct view_call *call);

/* Gives a value of the input program the sizes of `truth`, if its own differ at small sizes. */
void shapes_correct(struct functionalizer *f, value_id value, const struct tensor_type *truth);

/* The current contents of a tensor, in the shape that it has when the program runs. */
value_id tensor_object_read(struct functionalizer *f, const struct tensor_object *tensor);

/* `contents`, which the node being handled computed, in the shape of the view that they go to. */
value_id shapes_fit_write(struct functionalizer *f, const struct view *destination,
                          value_id contents);

/* Notes the slices of a dynamic size among the steps of `call`. */
void shapes_note_slices(struct functionalizer *f, const struct view_call *call);

/* Whether a tensor built from the sizes of `value` might not fit it when the program runs. */
static inline bool shape_may_mislead(struct functionalizer *f, value_id value) {
    return binding_of(f, value)->shape_faults & (SHAPE_UNTRUE | SHAPE_UNTRUE_IF_EMPTY);
}

static inline bool shape_is_untrue(struct functionalizer *f, value_id value) {
    return binding_of(f, value)->shape_faults & SHAPE_UNTRUE;
}

/* ---- Writing (writes.c, operands.c) ---- */

/* Refuses a write to this view unless it has one defined result that a runtime can take back. */
void require_writable(struct functionalizer *f, const struct view *destination);

/* Sets `occurrences` in the alias set of each operand. */
void count_occurrences(struct functionalizer *f, const struct node *node);

/* Does the same, and returns true only if no two operands of one set overlap. It sorts them, which
 * spares a long list of parts of one buffer from being compared pair by pair. */
bool operands_lie_apart(struct functionalizer *f, const struct node *node);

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
extern const struct kernel_entry split_kernels[];
extern const struct kernel_entry rebinding_kernels[];
extern const struct kernel_entry statistics_kernels[];
extern const struct kernel_entry higher_order_kernels[];
extern const struct kernel_entry control_flow_kernels[];

#endif
