/* Tied weights. A graph has each parameter and buffer as an input of its own, so a functional
 * program would hide a write to one from another that shares its bytes. */
#include "passes/functionalize/functionalizer.h"

static bool is_stored(const struct program *program, uint32_t input) {
    enum input_kind kind = program->input_specs.items[input].kind;
    return program->graph->inputs.items[input].kind == ARGUMENT_TENSOR &&
           (kind == INPUT_PARAMETER || kind == INPUT_BUFFER || kind == INPUT_TENSOR_CONSTANT);
}

static const struct tensor_type *type_of_input(const struct program *program, uint32_t input) {
    return program_type(program, program->graph->inputs.items[input].value);
}

/* Whether it starts late, has gaps, or is transposed. Modules make their own weights in two
 * formats, so those show nothing. */
static bool shows_a_view(const struct program *program, const struct tensor_type *type) {
    return type->layout == LAYOUT_STRIDED &&
           (type->offset != 0 ||
            (layout_has_format(program->syms, type, MEMORY_CONTIGUOUS) == ANSWER_NO &&
             (type->rank != 4 ||
              layout_has_format(program->syms, type, MEMORY_CHANNELS_LAST) == ANSWER_NO) &&
             (type->rank != 5 ||
              layout_has_format(program->syms, type, MEMORY_CHANNELS_LAST_3D) == ANSWER_NO)));
}

static void find_used_weights(struct functionalizer *f) {
    const struct program *program = f->program;
    const struct graph *graph = program->graph;
    bool *is_used = NEW_ARRAY(program->scratch, bool, program->values.count);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        FOR_EACH_OPERAND (operand, graph->nodes.items[i]) {
            is_used[operand->value] = true;
        }
    }
    FOR_EACH_LEAF (output, graph->outputs.items, graph->outputs.count) {
        is_used[output->value] = true;
    }
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        if (is_stored(program, i) && is_used[graph->inputs.items[i].value]) {
            VECTOR_PUSH(program->scratch, &f->tied_weights.used, i);
            if (shows_a_view(program, type_of_input(program, i))) {
                VECTOR_PUSH(program->scratch, &f->tied_weights.used_views, i);
            }
        }
    }
}

void tied_weights_prepare(struct functionalizer *f) {
    const struct program *program = f->program;
    for (uint32_t i = 0; i < f->run->shared_state_count; i++) {
        context_poll(program->context);
        name_set_add(program->scratch, &f->tied_weights.listed, f->run->shared_state[i]);
    }
    bool list_may_lack_some = f->run->tied_weights == TIED_WEIGHTS_HIDDEN;
    for (uint32_t i = 0;
         f->run->tied_weights == TIED_WEIGHTS_UNRECORDED && i < program->graph->inputs.count; i++) {
        list_may_lack_some |=
            is_stored(program, i) && shows_a_view(program, type_of_input(program, i));
    }
    if (list_may_lack_some) {
        find_used_weights(f);
    }
}

/* Offsets count from the start of the storage, so tensors that would lie apart in one are safe. */
static bool may_be_tied(const struct program *program, const struct tensor_type *a,
                        const struct tensor_type *b) {
    return a->dtype == b->dtype && a->layout == b->layout && device_equal(a->device, b->device) &&
           !layout_is_empty(b) &&
           (a->layout != LAYOUT_STRIDED || !region_disjoint(program->syms, a, b));
}

/* The size of the dimension that has this stride; 1 if there is none. */
static sym size_with_stride(const struct tensor_type *type, sym stride) {
    for (uint32_t d = 0; d < type->rank; d++) {
        if (type->sizes[d] != 1 && type->strides[d] == stride) {
            return type->sizes[d];
        }
    }
    return 1;
}

/* A dense tensor at offset 0 may just be the clone of a transposed one. It shows a view only of a
 * tensor that has the same dimensions in another order. */
static bool shows_a_tie(const struct program *program, const struct tensor_type *a,
                        const struct tensor_type *b) {
    struct sym_table *syms = program->syms;
    if (a->offset || b->offset || !layout_is_dense(syms, a) || !layout_is_dense(syms, b)) {
        return true;
    }
    bool is_reordering =
        !region_equal(a, b) && tensor_type_count(syms, a) == tensor_type_count(syms, b);
    for (uint32_t d = 0; d < a->rank; d++) {
        is_reordering &= a->sizes[d] == 1 || size_with_stride(b, a->strides[d]) == a->sizes[d];
    }
    return is_reordering;
}

void tied_weights_refuse_write(const struct functionalizer *f, uint32_t input) {
    const struct program *program = f->program;
    const struct input_spec *specs = program->input_specs.items;
    if (name_set_find(&f->tied_weights.listed, specs[input].target) != NO_NAME) {
        node_fail(program, f->node, ERROR_SHARED_STATE_WRITTEN,
                  "This writes `%.*s`, which shares its storage with another parameter or "
                  "buffer, and the graph treats them as separate. Register it under one name, "
                  "or give each name a clone.",
                  SPAN_ARGS(specs[input].target));
    }
    const struct tensor_type *type = type_of_input(program, input);
    bool is_hidden = f->run->tied_weights == TIED_WEIGHTS_HIDDEN;
    const input_list *others = is_hidden || shows_a_view(program, type)
                                   ? &f->tied_weights.used
                                   : &f->tied_weights.used_views;
    for (uint32_t i = 0; i < others->count; i++) {
        uint32_t other = others->items[i];
        context_poll(program->context);
        const struct tensor_type *other_type = type_of_input(program, other);
        if (other != input && may_be_tied(program, type, other_type) &&
            (is_hidden || shows_a_tie(program, type, other_type))) {
            node_fail(program, f->node, ERROR_SHARED_STATE_WRITTEN,
                      "This writes `%.*s`, which may share its storage with `%.*s`: %s, which "
                      "records that. If no weights are tied, you may also send the JSON in an "
                      "envelope with \"shared_state\": [].",
                      SPAN_ARGS(specs[input].target), SPAN_ARGS(specs[other].target),
                      is_hidden ? "an archive of PyTorch 2.8 hides that in a pickle. Load the "
                                  "program and save it with PyTorch 2.9 or later"
                                : "the offset or the strides of one of them show a view. Send "
                                  "the .pt2 archive with its weights");
        }
    }
}
