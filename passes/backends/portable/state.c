/* The slots of a method's state, and the instructions with which a first call sets it.
 *
 * The runtime copies stored contents into the arena whenever it loads a method. That would reset
 * what another method has written, and would need a cache's zeros in the file. Such states are set
 * by the method itself, unless a marker in the arena says that they have been. */
#include "passes/backends/portable/emitter.h"

/* The core runtime does not clear arenas, so the marker is a number that no stray bytes spell. */
static const int64_t states_are_set = INT64_C(0x1D3A71A55E7B00C5);
static const int64_t states_are_not_set = 0;

static slot_id new_state_slot(struct emitter *emitter, const struct tensor_type *type,
                              const struct state_group *group, uint64_t offset) {
    struct schedule *schedule = emitter->schedule;
    slot_id slot = slot_new_tensor(emitter, type);
    slot_tensor(emitter, slot)->buffer->role = BUFFER_STATE;
    slot_tensor(emitter, slot)->buffer->offset = offset;
    schedule->state_arena = group->arena;
    schedule->state_bytes = group->end > schedule->state_bytes ? group->end : schedule->state_bytes;
    return slot;
}

static void emit_initial_contents(struct emitter *emitter, const struct state *state,
                                  slot_id slot) {
    if (!state->is_zeros) {
        emit_copy(emitter, slot_of_constant(emitter, state->contents), slot, SHARE_NOTHING);
        return;
    }
    const struct tensor_slot *tensor = slot_tensor(emitter, slot);
    slot_id sizes[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < tensor->rank; d++) {
        sizes[d] = schedule_int(emitter->schedule, tensor->sizes[d]);
    }
    slot_list arguments = SLOTS(emitter, slot_new_list(emitter, SLOT_INT_LIST, sizes, tensor->rank),
                                schedule_int(emitter->schedule, 0), slot, slot);
    emit_instruction(emitter, (struct instruction){.call = {"aten::full.out", arguments},
                                                   .writes = SLOTS(emitter, slot)});
}

static const struct constant *number(const struct emitter *emitter, int64_t value) {
    struct argument argument = argument_int(value);
    return constant_of_number(emitter->program, &argument, DTYPE_INT64);
}

/* `slots` is parallel to the group's states. */
static void emit_first_call(struct emitter *emitter, const struct state_group *group,
                            const slot_id *slots) {
    struct shared_memory *shared = emitter->lowering->shared;
    const struct constant *set = number(emitter, states_are_set);
    slot_id marker = new_state_slot(emitter, set->layout, group, group->marker_offset);
    if (!shared->shared_arenas) {
        /* An arena may be memory that an earlier instance of the method has used. */
        slot_tensor(emitter, marker)->contents =
            &store_add(shared->store, number(emitter, states_are_not_set))->payload;
    }
    slot_id found = slot_new_scalar(emitter, SLOT_INT);
    emit_instruction(emitter, (struct instruction){.call = {"aten::_local_scalar_dense",
                                                            SLOTS(emitter, marker, found)},
                                                   .reads = SLOTS(emitter, marker)});
    slot_id is_set =
        emit_primitive(emitter, "executorch_prim::eq.Scalar", SLOT_BOOL,
                       SLOTS(emitter, found, schedule_int(emitter->schedule, states_are_set)));
    uint32_t to_setting = emit_jump_unless(emitter, is_set, 0);
    uint32_t to_end = emit_jump(emitter, 0);
    land_here(emitter, to_setting);
    for (uint32_t i = 0; i < group->states.count; i++) {
        if (group->states.items[i]->is_set_by_first_call) {
            emit_initial_contents(emitter, group->states.items[i], slots[i]);
        }
    }
    emit_copy(emitter, slot_of_constant(emitter, set), marker, SHARE_NOTHING);
    land_here(emitter, to_end);
}

/* Returns a slot for each of the group's states. */
static const slot_id *emit_group(struct emitter *emitter, struct state_group *group) {
    struct shared_memory *shared = emitter->lowering->shared;
    slot_id *slots = NEW_ARRAY(emitter->program->scratch, slot_id, group->states.count);
    state_group_place(shared, group);
    for (uint32_t i = 0; i < group->states.count; i++) {
        const struct state *state = group->states.items[i];
        if (!state->is_delegated) {
            slots[i] = new_state_slot(emitter, state->weight.type, group, state->offset);
            slot_tensor(emitter, slots[i])->contents =
                state->is_set_by_first_call ? NULL
                                            : &store_add(shared->store, state->contents)->payload;
        }
    }
    if (group->has_marker) {
        emit_first_call(emitter, group, slots);
    }
    return slots;
}

void emit_states(struct emitter *emitter) {
    const struct program *program = emitter->program;
    const struct lowering *lowering = emitter->lowering;
    const slot_id **slots =
        NEW_ARRAY(program->scratch, const slot_id *, lowering->shared->group_count);
    for (uint32_t i = 0; i < program->graph->inputs.count; i++) {
        const struct state *state = lowering->states[i];
        if (state && !state->is_delegated) {
            const slot_id **group = &slots[state->group->number];
            *group = *group ? *group : emit_group(emitter, state->group);
            slot_bind(emitter, program->graph->inputs.items[i].value, (*group)[state->position]);
        }
    }
}
