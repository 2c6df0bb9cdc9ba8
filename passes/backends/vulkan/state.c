#include "passes/backends/vulkan/state.h"

/* What one partition does with the values of the program. */
struct usage {
    struct map uses;
    struct map outputs;
    value_vector states; /* that it reads, in the order of first use */
};

static struct usage find_usage(struct vk_builder *b, const struct partition *partition) {
    struct usage usage = {0};
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, partition->nodes.items[i]) {
            uint32_t *uses = vk_entry(b, &usage.uses, operand->value);
            if (++*uses == 1 && b->facts[operand->value].write_back) {
                VECTOR_PUSH(b->graph.context, &usage.states, operand->value);
            }
        }
    }
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        vk_entry(b, &usage.outputs, partition->outputs.items[i]);
    }
    return usage;
}

static bool is_used_outside(struct vk_builder *b, struct usage *usage, value_id value) {
    return *vk_entry(b, &usage->uses, value) != b->facts[value].uses;
}

/* NULL if the delegate can keep the state. A 64-bit integer may outgrow 32 bits. */
static const char *why_on_host(struct vk_builder *b, const struct lowering *lowering,
                               struct usage *usage, value_id old, value_id next) {
    if (lowering->shared->shared_arenas && lowering->shared->method_count > 1) {
        return "the file has several methods, which share their state through the host";
    }
    if (is_used_outside(b, usage, old) || b->facts[old].is_read_on_host ||
        !map_find(&usage->outputs, next)) {
        return "it is also read or written outside this partition";
    }
    if (vk_split(b, vk_shape_of_value(b, old)).count > 1) {
        return "it has more elements than one dispatch is sure to cover";
    }
    return vk_type(b, old)->dtype == DTYPE_INT64 ? "it holds 64-bit integers" : NULL;
}

/* The runtime cannot fill a tensor of high rank from a weight, so that one is kept flat. */
static vk_id new_state(struct vk_builder *b, value_id old, const struct constant *contents) {
    struct vk_shape shape = vk_shape_of_value(b, old);
    vk_id state = vk_new_constant(
        b, contents,
        shape.rank > VK_PLAIN_RANK ? VK_SHAPE(vk_product(b, shape, 0, shape.rank)) : shape);
    vk_tensor(b, state)->is_state = true;
    vk_tensor(b, state)->magnitude = vk_tensor(b, state)->dtype == VK_BOOL ? 1 : INT32_MAX;
    vk_bind(b, old, vk_view(b, state, shape));
    return state;
}

vk_state_list vk_adopt_states(struct vk_builder *b, struct pass_run *run,
                              const struct partition *partition, struct translation *translation) {
    struct usage usage = find_usage(b, partition);
    vk_state_list states = {0};
    for (uint32_t i = 0; i < usage.states.count; i++) {
        value_id old = usage.states.items[i];
        uint32_t output = b->facts[old].write_back - 1;
        value_id next = b->program->graph->outputs.items[output].value;
        const struct state *state =
            run->lowering->states[b->program->output_specs.items[output].input];
        const char *reason = why_on_host(b, run->lowering, &usage, old, next);
        if (reason) {
            pass_remark(run, REMARK_MISSED, "state_on_host", partition->nodes.items[0],
                        "`%.*s` is copied to the device on each call: %s", SPAN_ARGS(state->name),
                        reason);
            continue;
        }
        vk_id tensor = new_state(b, old, state->contents);
        VECTOR_PUSH(b->graph.context, &states, ((struct vk_state){next, tensor}));
        VECTOR_PUSH(b->graph.context, &translation->adopted_states, output);
        ++*vk_entry(b, &usage.uses, next);
        pass_count(run, "states_on_device");
    }
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        if (is_used_outside(b, &usage, partition->outputs.items[i])) {
            VECTOR_PUSH(b->graph.context, &translation->outputs, partition->outputs.items[i]);
        }
    }
    return states;
}

/* All at once: no state is read after another is written. */
void vk_write_back(struct vk_builder *b, vk_state_list states) {
    vk_id *sources = NEW_ARRAY(b->graph.context, vk_id, states.count);
    for (uint32_t i = 0; i < states.count; i++) {
        vk_id next = vk_indexes(b, states.items[i].next);
        bool is_other_state = next != states.items[i].tensor && vk_tensor(b, next)->is_state;
        sources[i] = is_other_state ? vk_copy(b, next) : next;
    }
    for (uint32_t i = 0; i < states.count; i++) {
        if (sources[i] != states.items[i].tensor) {
            vk_view_into(b, sources[i], states.items[i].tensor);
        }
    }
}
