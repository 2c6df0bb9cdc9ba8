/* Nodes with bodies. A region's body runs once, and is inlined. Control flow's is rewritten
 * alone. */
#include "passes/functionalize/functionalizer.h"

void functionalize_higher_order(struct functionalizer *f, struct node *node) {
    bool shares = false;
    FOR_EACH_BODY (body, node) {
        shares |= functionalize_body(f, body);
    }
    (shares ? functionalize_as_undecided : functionalize_computation)(f, node);
}

/* ---- Regions ---- */

static void connect(struct functionalizer *f, const struct argument *to, uint32_t to_count,
                    const struct argument *from, uint32_t from_count) {
    bool fits = to_count == from_count;
    for (uint32_t i = 0; fits && i < to_count; i++) {
        if (!argument_is_value(&to[i])) {
            fits = to[i].kind != ARGUMENT_LIST;
            continue;
        }
        fits = to[i].kind == from[i].kind;
        if (fits && to[i].kind == ARGUMENT_TENSOR) {
            bind_same(f, to[i].value, from[i].value);
        } else if (fits) {
            value_id stand_in = functionalizer_read_operand(f, &from[i]);
            binding_of(f, to[i].value)->value = stand_in;
        }
    }
    if (!fits) {
        node_fail(f->program, f->node, ERROR_INVALID_PROGRAM,
                  "The inputs and outputs of this region do not match those of its body.");
    }
}

/* The body is argument `settings`, and its operands follow. */
static void inline_region(struct functionalizer *f, const struct node *node, uint32_t settings) {
    if (node->argument_count <= settings || node->arguments[settings].kind != ARGUMENT_GRAPH) {
        node_fail(f->program, node, ERROR_INVALID_PROGRAM, "This region has no body.");
    }
    const struct graph *body = node->arguments[settings].graph;
    connect(f, body->inputs.items, body->inputs.count, node->arguments + settings + 1,
            node->argument_count - settings - 1);
    for (uint32_t i = 0; i < body->nodes.count; i++) {
        functionalize_node(f, body->nodes.items[i]);
    }
    bool gives_nothing =
        !body->outputs.count && node->result_count == 1 && node->results[0].kind == ARGUMENT_NONE;
    connect(f, node->results, gives_nothing ? 0 : node->result_count, body->outputs.items,
            body->outputs.count);
}

/* Programs are for inference, so the mode changes nothing. */
static void grad_mode(struct functionalizer *f, const struct node *node) {
    inline_region(f, node, 1);
    pass_count(f->run, "regions_inlined");
}
BOXED_KERNEL(functionalizer, grad_mode);

static void autocast(struct functionalizer *f, const struct node *node) {
    struct autocast *region = NEW(f->program->context, struct autocast);
    region->origin = node;
    region->outer = f->autocast;
    for (uint32_t i = 0; i < AUTOCAST_SETTING_COUNT && i < node->argument_count; i++) {
        region->settings[i] = node->arguments[i];
        enum argument_kind kind = node->arguments[i].kind;
        if (kind >= ARGUMENT_GRAPH || (i == AUTOCAST_ENABLED && kind != ARGUMENT_BOOL)) {
            node_fail(f->program, node, ERROR_INVALID_PROGRAM,
                      "The settings of this region must be constants.");
        }
    }
    f->autocast = region;
    inline_region(f, node, AUTOCAST_SETTING_COUNT);
    f->autocast = region->outer;
}
BOXED_KERNEL(functionalizer, autocast);

/* ---- Calls that PyTorch's own functionalization wrapped ---- */

/* This wrapper takes views of its `_all_bases` again by their strides and offsets. */
static void auto_functionalized_v2(struct functionalizer *f, const struct node *node) {
    bool by_strides = false;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        struct span name = node->argument_names[i];
        struct span suffix = SPAN("_storage_offset");
        by_strides |=
            name.size > suffix.size &&
            span_equal((struct span){name.data + name.size - suffix.size, suffix.size}, suffix);
    }
    const struct argument *bases = node_argument(node, SPAN("_all_bases"));
    FOR_EACH_LEAF (base, bases, bases && by_strides) {
        const struct tensor_type *layout =
            base->kind == ARGUMENT_TENSOR ? tensor_of(f, base->value)->view->layout : NULL;
        if (!layout || layout->offset != 0 ||
            need_for_layout(f->program->syms, layout) != NEED_CONTIGUOUS) {
            refuse_operator(f, "it takes a view of a tensor that is not contiguous. Send the "
                               "program as exported, before run_decompositions().");
        }
    }
    functionalize_higher_order(f, f->node);
    FOR_EACH_LEAF (base, bases, bases && by_strides) {
        base->need = NEED_DENSE;
    }
}
BOXED_KERNEL(functionalizer, auto_functionalized_v2);

const struct kernel_entry higher_order_kernels[] = {
    {&grad_mode_kernel, "torch.ops.higher_order.wrap_with_set_grad_enabled"},
    {&autocast_kernel, "torch.ops.higher_order.wrap_with_autocast"},
    {&auto_functionalized_v2_kernel, "torch.ops.higher_order.auto_functionalized_v2"},
    {0},
};
