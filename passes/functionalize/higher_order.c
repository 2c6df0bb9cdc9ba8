/* Higher-order operators other than control flow. A region's body runs once, and is inlined. Any
 * other body is rewritten alone, and may not write its inputs. */
#include "passes/functionalize/functionalizer.h"

bool body_outputs_share(struct functionalizer *body) {
    const argument_list *outputs = &body->graph->outputs;
    FOR_EACH_LEAF (output, outputs->items, outputs->count) {
        if (output->kind == ARGUMENT_TENSOR) {
            tensor_of(body, output->value)->view->set->occurrences = 0;
        }
    }
    FOR_EACH_LEAF (output, outputs->items, outputs->count) {
        struct alias_set *set =
            output->kind == ARGUMENT_TENSOR ? tensor_of(body, output->value)->view->set : NULL;
        if (set && (set->occurrences++ || set->doubt || binding_of(body, set->storage)->input)) {
            return true;
        }
    }
    return false;
}

void refuse_body_write(const struct functionalizer *f, const struct view *written,
                       const char *reason) {
    node_fail(f->program, written->set->writer, ERROR_BODY_WRITES_OPERAND,
              "This writes an operand of the body of %.*s that it is in%s. Write to a clone, and "
              "return that from the body.",
              SPAN_ARGS(f->node->op->name), reason);
}

/* Only the `auto_functionalized` operators give their callee copies to write. */
static void require_callee_functional(struct functionalizer *f, const struct node *node) {
    bool copies =
        span_starts_with(node->target, f->run->registry->named[OP_AUTO_FUNCTIONALIZED]->target);
    for (uint32_t i = 0; !copies && i < node->argument_count; i++) {
        const struct argument *argument = &node->arguments[i];
        const struct op *callee =
            argument->kind == ARGUMENT_OPERATOR
                ? registry_find(f->program->context, f->run->registry, argument_text(argument))
                : NULL;
        if (callee && op_has(callee, OP_WRITES | OP_IS_VIEW)) {
            refuse_operator(f, "the operator that it calls writes or aliases an operand. Give it "
                               "one that returns new tensors.");
        }
    }
}

void functionalize_higher_order(struct functionalizer *f, struct node *node) {
    require_callee_functional(f, node);
    bool shares = false;
    FOR_EACH_BODY (graph, node) {
        struct functionalizer *body = functionalize_body(f, graph);
        FOR_EACH_LEAF (input, graph->inputs.items, graph->inputs.count) {
            if (written_input(body, input)) {
                refuse_body_write(f, written_input(body, input), "");
            }
        }
        shares |= body_outputs_share(body);
        functionalize_finish(body);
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
