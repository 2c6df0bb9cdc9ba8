#include "passes/decompose/scan.h"

#include "passes/decompose/decomposition.h"

struct scan scan_start(struct builder *outer) {
    struct graph *graph = NEW(outer->program->context, struct graph);
    struct scan scan = {outer,
                        builder_start(outer->program, outer->registry, graph, (node_list){0}),
                        .graph = graph};
    scan.body.origin = outer->origin;
    scan.body.opset = outer->opset;
    scan.body.depth = outer->depth;
    return scan;
}

static value_id new_tensor_like(struct builder *b, value_id like, struct sym_list sizes) {
    return builder_new_tensor(
        b, layout_contiguous(b->program, type_of(b, like), sizes.items, sizes.count));
}

/* PyTorch wants what is carried to have the same strides in each step, so all is contiguous. */
static value_id add_operand(struct scan *scan, argument_list *list, value_id operand,
                            int64_t dropped_dims) {
    if (!operand) {
        return NO_VALUE;
    }
    struct context *context = scan->outer->program->context;
    value_id input = new_tensor_like(
        scan->outer, operand, syms_slice(sizes_of(scan->outer, operand), dropped_dims, TO_END));
    VECTOR_PUSH(context, list, contiguous(operand));
    VECTOR_PUSH(context, &scan->graph->inputs, argument_tensor(input));
    builder_note_value(&scan->body, input);
    return input;
}

value_id scan_carry(struct scan *scan, value_id initial) {
    return add_operand(scan, &scan->carried, initial, 0);
}

value_id scan_over(struct scan *scan, value_id rows) {
    return add_operand(scan, &scan->scanned, rows, 1);
}

value_id scan_capture(struct scan *scan, value_id fixed) {
    return add_operand(scan, &scan->captured, fixed, 0);
}

static struct argument as_list(argument_list list) {
    return (struct argument){
        .kind = ARGUMENT_LIST, .list = LIST_TENSORS, .count = list.count, .items = list.items};
}

struct tensor_list scan_finish(struct scan *scan, struct tensor_list outputs) {
    struct builder *b = scan->outer;
    struct context *context = b->program->context;
    struct graph *graph = scan->graph;
    graph->nodes = scan->body.nodes;
    graph->output_origins = NEW_ARRAY(context, struct output_origin, outputs.count);
    sym steps = size_of(b, scan->scanned.items[0].value, 0);
    value_id *results = tensors_new(b, outputs.count);
    argument_list defined = {0};
    for (uint32_t i = 0; i < outputs.count; i++) {
        value_id output = outputs.items[i];
        if (!output) {
            continue;
        }
        bool is_stacked = defined.count >= scan->carried.count;
        decline_unless(b,
                       is_stacked ||
                           layout_fits_record(b->program->syms, type_of(b, output),
                                              type_of(b, scan->carried.items[defined.count].value)),
                       "The state of its loop changes its type.");
        results[i] = new_tensor_like(
            b, output, syms_join(b, is_stacked ? SYMS(steps) : NO_SYMS, sizes_of(b, output)));
        /* No two outputs of a body may share storage, so each claims its own. */
        graph->output_origins[defined.count] = (struct output_origin){results[i], b->origin};
        VECTOR_PUSH(context, &graph->outputs, contiguous(output));
        VECTOR_PUSH(context, &defined, argument_tensor(results[i]));
    }
    const struct op *op = registry_find(context, b->registry, SPAN("torch.ops.higher_order.scan"));
    struct node *call =
        builder_node(b, op,
                     ARGUMENTS({.kind = ARGUMENT_GRAPH, .graph = graph}, as_list(scan->carried),
                               as_list(scan->scanned), as_list(scan->captured)));
    call->single_return = SINGLE_RETURN_NO;
    call->results = defined.items;
    call->result_count = defined.count;
    emit_node(b, call);
    return (struct tensor_list){results, outputs.count};
}
