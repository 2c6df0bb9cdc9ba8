/* fold-bitcasts: fuses chains of `view.dtype`, and keeps a bitcast on its device.
 *
 * Code for a backend that once could not reinterpret a tensor moves it to the host, bitcasts it
 * there and moves it back. A move changes no bit, so the bitcast alone gives the same. */
#include "passes/eliminate/eliminate.h"
#include "passes/rewrite/rewriter.h"

/* Views that may stand between the two moves. */
enum {
    LONGEST_TRIP = 4
};

static bool fuse(struct rewriter *rewriter, const struct node *node) {
    value_id middle = node_operand(node, 0);
    if (!value_step(rewriter->program, middle, STEP_BITCAST)) {
        return false;
    }
    value_id source = node_operand(rewriter_producer(rewriter, middle), 0);
    if (rewriter_type(rewriter, source)->dtype == node->step->type->dtype) {
        return rewriter_replace(rewriter, node, source, "cancelled",
                                "undoes the bitcast before it");
    }
    return rewriter_replace(rewriter, node, emit_step(&rewriter->builder, source, node->step),
                            "fused", "fused with the bitcast before it");
}

/* A `_to_copy` that changes the device and nothing else. */
static bool is_move(const struct rewriter *rewriter, const struct node *node) {
    if (!node || node->op->id != OP_TO_COPY || node->arguments[0].kind != ARGUMENT_TENSOR) {
        return false;
    }
    const struct tensor_type *from = rewriter_type(rewriter, node_operand(node, 0));
    const struct tensor_type *to = rewriter_type(rewriter, node->results[0].value);
    return from->dtype == to->dtype && from->layout == to->layout &&
           tensor_type_same_sizes(from, to) && !device_equal(from->device, to->device);
}

static bool stay_on_device(struct rewriter *rewriter, const struct node *back) {
    const struct step *steps[LONGEST_TRIP];
    uint32_t count = 0;
    bool bitcasts = false;
    const struct node *there = rewriter_producer(rewriter, node_operand(back, 0));
    for (; node_is_step(there) && count < LONGEST_TRIP; count++) {
        steps[count] = there->step;
        bitcasts |= there->step->kind == STEP_BITCAST;
        there = rewriter_producer(rewriter, node_operand(there, 0));
    }
    if (!bitcasts || !is_move(rewriter, there)) {
        return false;
    }
    value_id value = node_operand(there, 0);
    const struct device *device = rewriter_type(rewriter, value)->device;
    if (!device_equal(device, rewriter_type(rewriter, back->results[0].value)->device)) {
        pass_remark(rewriter->run, REMARK_MISSED, "other_device", back,
                    "the trip around this bitcast stays: it ends on another device than it began");
        return false;
    }
    while (count-- > 0) {
        struct step step = *steps[count];
        struct tensor_type *type = layout_draft(rewriter->program, step.type).type;
        type->device = device;
        step.type = type;
        value = emit_step(&rewriter->builder, value, &step);
    }
    return rewriter_replace(rewriter, back, value, "trips_removed",
                            "the bitcast now happens on the device, with no trip to the host");
}

static bool is_bitcast(const struct node *node) {
    return node->step && node->step->kind == STEP_BITCAST;
}

static bool fold(struct rewriter *rewriter, struct node *node) {
    if (is_bitcast(node)) {
        return fuse(rewriter, node);
    }
    return is_move(rewriter, node) && stay_on_device(rewriter, node);
}

void fold_bitcasts(struct pass_run *run) {
    if (graph_has_node(run->program->graph, is_bitcast)) {
        rewrite_program(run, (struct rewrite_rules){.visit = fold});
    }
}
