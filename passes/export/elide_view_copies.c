/* elide-view-copies: a `view_copy` only reshapes, and ExecuTorch can do that for free by pointing
 * at its operand's memory. Nothing writes any more, so the alias cannot be observed. */
#include "passes/export/export.h"
#include "passes/rewrite/rewriter.h"

static void mark_outputs(struct rewriter *rewriter) {
    value_table *is_output = rewriter->state;
    FOR_EACH_LEAF (output, rewriter->graph->outputs.items, rewriter->graph->outputs.count) {
        /* An output in a format of its own gets a copy from `legalize` in any case. */
        is_output->items[output->value] |= output->need < NEED_CHANNELS_LAST;
    }
}

/* `view` fails on strides that do not fit, and those recorded for a computed result may be untrue.
 */
static bool known_contiguous(const struct rewriter *rewriter, value_id value) {
    const struct node *producer = rewriter_producer(rewriter, value);
    if (producer) {
        return op_has(producer->op, OP_IS_VIEW_COPY);
    }
    return rewriter->graph == rewriter->program->graph &&
           layout_proves_format(rewriter->program->syms, rewriter_type(rewriter, value),
                                MEMORY_CONTIGUOUS);
}

static bool elide(struct rewriter *rewriter, struct node *node) {
    if (node->op->id != OP_VIEW_COPY) {
        return false;
    }
    const value_table *is_output = rewriter->state;
    if (is_output->items[node->results[0].value]) {
        report_count(rewriter->run->report, "kept", 1);
        pass_remark(rewriter->run, REMARK_MISSED, "graph_output", node,
                    "kept as a copy: the runtime may point this output at other memory");
        return false;
    }
    value_id ancestor = node_operand(node, 0);
    while (value_step(rewriter->program, ancestor, STEP_RESHAPE)) {
        context_poll(rewriter->program->context);
        ancestor = node_operand(rewriter_producer(rewriter, ancestor), 0);
    }
    enum op_id id = known_contiguous(rewriter, ancestor) ? OP_VIEW : OP_RESHAPE;
    node_retarget(node, rewriter->run->registry->named[id]);
    rewriter_set_operand(rewriter, &node->arguments[0], ancestor);
    pass_applied(rewriter->run, "elided", node, "now a free view");
    return false;
}

void elide_view_copies(struct pass_run *run) {
    value_table is_output = {0};
    value_table_clear(run->program, &is_output);
    rewrite_program(
        run, (struct rewrite_rules){.begin = mark_outputs, .visit = elide, .state = &is_output});
}
