/* Appends the slots and instructions of a method, for the rules of this folder. */
#ifndef DEALIAS_PASSES_BACKENDS_PORTABLE_EMITTER_H
#define DEALIAS_PASSES_BACKENDS_PORTABLE_EMITTER_H

#include "passes/backends/portable/kernels.h"
#include "passes/ops/dispatch.h"

struct emitter {
    struct program *program;
    struct lowering *lowering;
    struct schedule *schedule;
    value_table slots;       /* by value, one more than its slot */
    const struct node *node; /* that new slots and instructions lead back to */
};

static inline const struct tensor_type *type_at(const struct program *program,
                                                const struct node *node, uint32_t index) {
    return program_type(program, unbox_tensor(program, node, index));
}

static inline const struct tensor_type *result_type(const struct program *program,
                                                    const struct node *node) {
    return program_type(program, node->results->value);
}

/* ---- Slots (slots.c) ---- */

/* A constant gets its slot when it is first asked for. */
slot_id slot_of(struct emitter *emitter, value_id value);
void slot_bind(struct emitter *emitter, value_id value, slot_id slot);

/* A new slot for a value that an instruction is about to write. */
slot_id slot_define(struct emitter *emitter, value_id value);

/* A tensor with a buffer of its own. */
slot_id slot_new_tensor(struct emitter *emitter, const struct tensor_type *type);
slot_id slot_new_scalar(struct emitter *emitter, enum slot_kind kind);
slot_id slot_of_constant(struct emitter *emitter, const struct constant *constant);
slot_id slot_new_list(struct emitter *emitter, enum slot_kind kind, const slot_id *items,
                      uint32_t count);

/* A value, None, a number or a string, as it is. */
slot_id slot_of_argument(struct emitter *emitter, const struct argument *argument);

/* The size of a dimension as it is at this point of the run. */
slot_id slot_of_size(struct emitter *emitter, slot_id tensor, const struct tensor_type *type,
                     uint32_t dim);

static inline struct tensor_slot *slot_tensor(const struct emitter *emitter, slot_id slot) {
    return schedule_tensor(emitter->schedule, slot);
}

/* ---- Instructions (calls.c). A pointer to one lasts until the next is added. ---- */

slot_list slot_list_of(struct emitter *emitter, const slot_id *slots, uint32_t count);
#define SLOTS(emitter, ...)                                                                        \
    slot_list_of(emitter, (slot_id[]){__VA_ARGS__},                                                \
                 sizeof((slot_id[]){__VA_ARGS__}) / sizeof(slot_id))

struct instruction *emit_instruction(struct emitter *emitter, struct instruction instruction);

/* A call of an out variant, whose parameters are found among the node's by name. Defines the node's
 * results. The first result may overwrite the arguments in `in_place`, as in `struct rule`. */
struct instruction *emit_kernel(struct emitter *emitter, const struct signature *signature,
                                const struct node *node, uint32_t in_place);

/* The same for the node's own operator and rule. */
struct instruction *emit_own_kernel(struct emitter *emitter, const struct node *node);

struct call call_of_copy(struct emitter *emitter, slot_id from, slot_id to);
struct instruction *emit_copy(struct emitter *emitter, slot_id from, slot_id to,
                              enum byte_sharing sharing);

/* Sets the sizes of a dynamic tensor, and leaves its bytes alone. */
struct call call_of_resize(struct emitter *emitter, slot_id tensor, const slot_id *sizes);

/* An operator on scalars: `emit_primitive(e, "executorch_prim::add.Scalar", SLOT_INT, SLOTS(e, a,
 * b))`. */
slot_id emit_primitive(struct emitter *emitter, const char *kernel, enum slot_kind result,
                       slot_list operands);

/* Fails the call unless a boolean scalar or tensor is true (rules_control.c). */
void emit_guard(struct emitter *emitter, slot_id condition, struct span what_must_hold);

/* ---- Jumps (rules_control.c) ---- */

/* Both return the jump's index, so that a target that is not yet known can be set. */
uint32_t emit_jump_unless(struct emitter *emitter, slot_id condition, uint32_t target);
uint32_t emit_jump(struct emitter *emitter, uint32_t target);

/* Makes the next instruction the target of a jump. */
void land_here(struct emitter *emitter, uint32_t jump);

/* ---- Kernels that go wrong if a dynamic size turns out to be 0 (empty_tensors.c) ---- */

/* The optimized `mm` and `bmm` leave a sum of no terms unwritten, so it is cleared after them. */
void emit_product(struct emitter *emitter, const struct node *node);

/* For an empty result the optimized `log_softmax` divides by zero, and `constant_pad_nd` fails.
 * They are skipped then. */
void emit_unless_empty(struct emitter *emitter, const struct node *node);

/* `index_select` fails if it is to take nothing from an empty dimension. */
void emit_index_select(struct emitter *emitter, const struct node *node);

/* `cat` leaves out a piece with no elements, so pieces with no rows are joined to no columns. After
 * the call, this gives the result the sizes that it should have. */
void emit_joined_sizes(struct emitter *emitter, const struct node *node, uint32_t dim);

/* XNNPACK fails on many empty tensors. So the call of a delegate is skipped if a size of 0 leaves
 * it nothing to compute, and its results are only resized. */
void emit_delegate_unless_empty(struct emitter *emitter, const struct node *node,
                                struct instruction call);

/* ---- State (state.c) ---- */

/* Binds the inputs of the graph that are state, and sees to their initial contents. */
void emit_states(struct emitter *emitter);

/* ---- Graphs (schedule.c) ---- */

void emit_nodes(struct emitter *emitter, const struct graph *graph);

/* Assigns all at once: no source is read after a target is written. */
void emit_assignments(struct emitter *emitter, const slot_id *targets, const slot_id *sources,
                      uint32_t count);

#endif
