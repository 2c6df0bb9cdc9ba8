/* A buffer that one partition alone reads and writes, such as a cache, belongs to the delegate. It
 * is uploaded as the method loads, and never comes back. Any other state is an input and an output
 * of each call. */
#include "passes/backends/vulkan/builder.h"

/* Why the state must stay with the runtime, or NULL. A 64-bit integer may outgrow 32 bits. */
static const char *obstacle(struct vk_builder *b, const struct lowering *lowering, value_id old,
                            value_id next) {
    const struct vk_facts *facts = &b->facts[old];
    if (lowering->shared->shared_arenas && lowering->shared->method_count > 1) {
        return "the file has several methods, which share their state through the host";
    }
    if (facts->inner_uses != facts->uses || facts->is_read_on_host ||
        b->facts[next].output_of != b->generation) {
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

/* Returns the state that the partition reads, in the order of first use. */
static value_vector count_inner_uses(struct vk_builder *b, const struct partition *partition) {
    value_vector states = {0};
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, partition->nodes.items[i]) {
            b->facts[operand->value].inner_uses = 0;
        }
    }
    for (uint32_t i = 0; i < partition->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, partition->nodes.items[i]) {
            struct vk_facts *facts = &b->facts[operand->value];
            if (facts->inner_uses++ == 0 && facts->write_back) {
                VECTOR_PUSH(b->graph.context, &states, operand->value);
            }
        }
    }
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        b->facts[partition->outputs.items[i]].output_of = b->generation;
    }
    return states;
}

vk_state_list vk_adopt_states(struct vk_builder *b, struct pass_run *run,
                              const struct partition *partition, struct translation *translation) {
    struct lowering *lowering = run->lowering;
    vk_state_list states = {0};
    value_vector read = count_inner_uses(b, partition);
    for (uint32_t i = 0; i < read.count; i++) {
        value_id old = read.items[i];
        const struct vk_facts *facts = &b->facts[old];
        value_id next = b->program->graph->outputs.items[facts->write_back - 1].value;
        const char *reason = obstacle(b, lowering, old, next);
        if (reason) {
            pass_remark(run, REMARK_MISSED, "state_on_host", partition->nodes.items[0],
                        "`%.*s` is copied to the device on each call: %s",
                        SPAN_ARGS(lowering->states[facts->input - 1]->name), reason);
            continue;
        }
        vk_id tensor = new_state(b, old, lowering->states[facts->input - 1]->contents);
        VECTOR_PUSH(b->graph.context, &states, ((struct vk_state){next, tensor}));
        VECTOR_PUSH(b->graph.context, &translation->adopted_states, facts->write_back - 1);
        b->facts[next].inner_uses++;
        pass_count(run, "states_on_device");
    }
    for (uint32_t i = 0; i < partition->outputs.count; i++) {
        const struct vk_facts *facts = &b->facts[partition->outputs.items[i]];
        if (facts->inner_uses != facts->uses) {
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
