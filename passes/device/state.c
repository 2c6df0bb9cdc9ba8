/* Two methods mean one buffer if theirs are the same tensor, or have one name, type and contents.
 * An archive stores each program's weights apart, so the second is all that it can show. */
#include "passes/constants/array.h"
#include "passes/device/backend.h"

enum {
    /* Fewer zeros than this take less room in the file than the instructions that write them. */
    FEWEST_ZEROS_WRITTEN = 1024
};

static bool has_name(const struct shared_memory *shared, struct span name) {
    struct table_probe probe = table_probe(&shared->states_by_name, span_hash(name));
    for (uint32_t number; (number = table_next(&probe));) {
        if (span_equal(shared->states.items[number - 1]->name, name)) {
            return true;
        }
    }
    return false;
}

static bool have_same_elements(const struct tensor_type *a, const struct tensor_type *b) {
    return a->dtype == b->dtype && tensor_type_same_sizes(a, b);
}

static struct state *find_by_name(struct shared_memory *shared, const struct state *wanted) {
    struct table_probe probe = table_probe(&shared->states_by_name, span_hash(wanted->name));
    for (uint32_t number; (number = table_next(&probe));) {
        struct state *state = shared->states.items[number - 1];
        if (span_equal(state->name, wanted->name) &&
            have_same_elements(state->weight.type, wanted->weight.type) &&
            (store_add(shared->store, state->contents) ==
             store_add(shared->store, wanted->contents))) {
            return state;
        }
    }
    return NULL;
}

static bool ranges_overlap(const struct tensor_type *a, const struct tensor_type *b) {
    return a->offset * dtype_width(a->dtype) < layout_extent(b) * dtype_width(b->dtype) &&
           b->offset * dtype_width(b->dtype) < layout_extent(a) * dtype_width(a->dtype);
}

/* Views that overlap within one method were refused as it was functionalized. */
static struct state *find_by_storage(const struct pass_run *run, const struct state *wanted) {
    const struct shared_memory *shared = run->lowering->shared;
    const struct state *overlapping = NULL;
    struct table_probe probe =
        table_probe(&shared->states_by_storage, hash_mix(0, wanted->weight.storage));
    for (uint32_t number; (number = table_next(&probe));) {
        struct state *state = shared->states.items[number - 1];
        context_poll(run->program->context);
        if (state->weight.storage != wanted->weight.storage ||
            layout_is_empty(wanted->weight.type) || layout_is_empty(state->weight.type)) {
            continue;
        }
        if (layout_equal(state->weight.type, wanted->weight.type)) {
            return state;
        }
        if (state->contents->program != run->program &&
            ranges_overlap(state->weight.type, wanted->weight.type)) {
            overlapping = state;
        }
    }
    if (overlapping) {
        node_fail(
            run->program, NULL, ERROR_SHARED_STATE_WRITTEN,
            "`%.*s` shares part of its storage with `%.*s`, which another method writes, and the file would keep them apart. Give both methods the same tensor, and take the view in forward().",
            SPAN_ARGS(wanted->name), SPAN_ARGS(overlapping->name));
    }
    return NULL;
}

static struct state describe(const struct pass_run *run, uint32_t input) {
    struct weights *weights = run->lowering->weights;
    struct weight weight = lowering_find_weight(run, input);
    return (struct state){run->program->input_specs.items[input].target,
                          constant_of_weight(run->program, weights, weight), .weight = weight};
}

static struct state *find(const struct pass_run *run, const struct state *wanted) {
    struct state *state = find_by_storage(run, wanted);
    return state ? state : find_by_name(run->lowering->shared, wanted);
}

void states_add(struct pass_run *run) {
    struct shared_memory *shared = run->lowering->shared;
    const struct program *program = run->program;
    struct context *context = program->context;
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        if (spec->kind != OUTPUT_BUFFER_MUTATION && spec->kind != OUTPUT_PARAMETER_MUTATION) {
            continue;
        }
        struct state wanted = describe(run, spec->input);
        if (!find(run, &wanted)) {
            VECTOR_PUSH(context, &shared->states, COPY_ARRAY(context, struct state, &wanted, 1));
            table_insert(context, &shared->states_by_name, span_hash(wanted.name),
                         shared->states.count);
            table_insert(context, &shared->states_by_storage, hash_mix(0, wanted.weight.storage),
                         shared->states.count);
        }
    }
}

static bool is_tied(const struct pass_run *run, struct span name) {
    for (size_t i = 0; i < run->shared_state_count; i++) {
        context_poll(run->program->context);
        if (span_equal(run->shared_state[i], name)) {
            return true;
        }
    }
    return false;
}

struct state *state_bind(struct pass_run *run, uint32_t input, bool uses) {
    struct lowering *lowering = run->lowering;
    struct context *context = run->program->context;
    const struct input_spec *spec = &run->program->input_specs.items[input];
    if (!uses && !(has_name(lowering->shared, spec->target) && is_tied(run, spec->target))) {
        return NULL;
    }
    struct state wanted = describe(run, input);
    struct state *state =
        spec->kind == INPUT_TENSOR_CONSTANT ? find_by_storage(run, &wanted) : find(run, &wanted);
    if (state && is_tied(run, wanted.name)) {
        node_fail(
            run->program, NULL, ERROR_SHARED_STATE_WRITTEN,
            "Another method writes `%.*s`, which here shares its storage with another parameter or buffer, and the graph treats them as separate. Register it under one name, or give each name a clone.",
            SPAN_ARGS(wanted.name));
    }
    if (!state) {
        return NULL;
    }
    if (!state->group) {
        if (!lowering->own_states) {
            lowering->own_states = NEW(context, struct state_group);
            lowering->own_states->method_name = lowering->method_name;
            lowering->own_states->number = lowering->shared->group_count++;
        }
        state->group = lowering->own_states;
        state->position = state->group->states.count;
        VECTOR_PUSH(context, &state->group->states, state);
    } else if (state->group != lowering->own_states && !lowering->shared->shared_arenas) {
        node_fail(
            run->program, NULL, ERROR_METHODS_SHARE_STATE,
            "This method and %.*s share the written buffer `%.*s`, but a default Module in C++, Java, Swift or the LLM runner gives each method its own copy. Export one method that does both jobs, or pass the buffer as an input and an output. If the app gives all methods the same arenas (share_memory_arenas in C++, or executorch.runtime in Python), set shared_arenas=true. If they are meant as two buffers, give each its own name and tensor.",
            SPAN_ARGS(state->group->method_name), SPAN_ARGS(wanted.name));
    }
    return state;
}

void lowering_hand_over_state(struct pass_run *run, uint32_t output) {
    struct graph *graph = run->program->graph;
    uint32_t input = run->program->output_specs.items[output].input;
    run->lowering->states[input]->is_delegated = true;
    graph->outputs.items[output].value = graph->inputs.items[input].value;
}

static uint64_t take(uint64_t *arena_bytes, uint64_t size) {
    uint64_t offset = *arena_bytes;
    *arena_bytes += align_up(size ? size : 1, TENSOR_ALIGNMENT);
    return offset;
}

/* `share_memory_arenas` shares only the first arena of the state, so with `shared_arenas` all lies
 * there. Nothing is then left to the runtime, which would set it again for each method that it
 * loads. */
void state_group_place(struct shared_memory *shared, struct state_group *group) {
    if (group->is_placed) {
        return;
    }
    uint32_t turn = shared->shared_arenas ? 0 : group->number % STATE_ARENAS;
    uint64_t *arena_bytes = &shared->arena_bytes[turn];
    for (uint32_t i = 0; i < group->states.count; i++) {
        struct state *state = group->states.items[i];
        uint64_t size = constant_bytes(state->contents);
        if (!state->is_delegated) {
            state->offset = take(arena_bytes, size);
            state->is_zeros = size >= FEWEST_ZEROS_WRITTEN &&
                              dtype_is_evaluated(state->weight.type->dtype) &&
                              constant_is_zeros(state->contents);
            state->is_set_by_first_call = size && (state->is_zeros || shared->shared_arenas);
            group->has_marker |= state->is_set_by_first_call;
        }
    }
    group->marker_offset = group->has_marker ? take(arena_bytes, sizeof(int64_t)) : 0;
    group->arena = ARENA_STATE + turn;
    group->end = *arena_bytes;
    group->is_placed = true;
}
