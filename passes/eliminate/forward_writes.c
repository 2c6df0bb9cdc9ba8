/* forward-writes: a read after a scatter takes the written value, or looks past the scatter; then
 * runs of scatters are merged (merge_scatters.c).
 *
 * A *run* is a chain of scatters along one dimension, each into the result of the one before. */
#include "passes/eliminate/forward_writes.h"
#include "passes/eliminate/eliminate.h"

/* How many scatters a read looks past, one by one. */
enum {
    SCATTERS_COMPARED = 16
};

/* For the result of a scatter with a constant stretch: its run so far changed only this range of
 * `root`. A loop over rows thereby reads each from the root, however long the run grows. */
struct run_hull {
    value_id root;
    int64_t first;
    int64_t end;
};

struct forwarder {
    SIDE_ARRAY(struct run_hull) hulls; /* by value */
    uint32_t scatters;
};

bool scatters_along(const struct node *node, uint32_t dim) {
    return node_is_scatter(node) && step_is_stretch(node->step) && node->step->dim == dim;
}

static struct run_hull hull_of(const struct forwarder *forwarder, value_id value) {
    return value < forwarder->hulls.covered ? forwarder->hulls.items[value] : (struct run_hull){0};
}

static bool is_constant(struct stretch stretch) {
    return sym_is_constant(stretch.first) && sym_is_constant(stretch.end);
}

/* ---- Reads ---- */

static value_id read_within(struct rewriter *rewriter, const struct node *read,
                            struct stretch wanted, const struct node *scatter,
                            struct stretch written) {
    struct builder *builder = &rewriter->builder;
    value_id part = node_operand(scatter, 1);
    const struct tensor_type *type = read->step->type;
    if (written.length == wanted.length) {
        return emit_reshape(builder, part, type->sizes, type->rank);
    }
    wanted.first = sym_sub(rewriter->program->syms, wanted.first, written.first);
    return scatter->step->kind == STEP_SLICE ? emit_stretch(builder, part, read->step, wanted)
                                             : NO_VALUE;
}

static bool forward_read(struct rewriter *rewriter, const struct node *read) {
    struct sym_table *syms = rewriter->program->syms;
    const struct step *step = read->step;
    value_id source = node_operand(read, 0);
    for (uint32_t compared = 0; compared < SCATTERS_COMPARED; compared++) {
        const struct node *scatter = rewriter_producer(rewriter, source);
        /* A strided region may hold an element twice, and then reads back other values. */
        if (node_is_scatter(scatter) && step_equal(step, scatter->step) &&
            step->kind != STEP_STRIDED) {
            return rewriter_replace(rewriter, read, node_operand(scatter, 1), "reads_forwarded",
                                    "takes the value that was written there");
        }
        if (!step_is_stretch(step) || !scatters_along(scatter, step->dim)) {
            break;
        }
        struct stretch wanted = stretch_of(rewriter->program, read);
        struct stretch written = stretch_of(rewriter->program, scatter);
        struct run_hull hull = hull_of(rewriter->state, source);
        if (hull.root && is_constant(wanted) &&
            (wanted.end <= hull.first || hull.end <= wanted.first)) {
            source = hull.root;
        } else if (stretch_disjoint(syms, wanted, written)) {
            source = node_operand(scatter, 0);
        } else {
            value_id value = stretch_contains(syms, written, wanted)
                                 ? read_within(rewriter, read, wanted, scatter, written)
                                 : NO_VALUE;
            if (value) {
                return rewriter_replace(rewriter, read, value, "reads_forwarded",
                                        "takes a part of the value that was written there");
            }
            break;
        }
    }
    return source != node_operand(read, 0) &&
           rewriter_replace(rewriter, read, emit_step(&rewriter->builder, source, step),
                            "reads_hoisted", "reads from before writes that do not touch it");
}

/* ---- Single scatters ---- */

static void note_hull(struct rewriter *rewriter, const struct node *scatter) {
    struct forwarder *forwarder = rewriter->state;
    struct stretch stretch = stretch_of(rewriter->program, scatter);
    if (!is_constant(stretch)) {
        return;
    }
    value_id whole = node_operand(scatter, 0);
    struct run_hull hull = hull_of(forwarder, whole);
    if (hull.root && scatters_along(rewriter_producer(rewriter, whole), scatter->step->dim)) {
        hull.first = stretch.first < hull.first ? stretch.first : hull.first;
        hull.end = stretch.end > hull.end ? stretch.end : hull.end;
    } else {
        hull = (struct run_hull){whole, stretch.first, stretch.end};
    }
    *SIDE_ARRAY_AT(rewriter->program->scratch, &forwarder->hulls, scatter->results[0].value) = hull;
}

static bool simplify_scatter(struct rewriter *rewriter, struct node *scatter) {
    const struct step *step = scatter->step;
    value_id whole = node_operand(scatter, 0);
    value_id part = node_operand(scatter, 1);
    const struct tensor_type *type = rewriter_type(rewriter, whole);
    const struct node *read = rewriter_producer(rewriter, part);
    if (node_is_step(read) && node_operand(read, 0) == whole && step_equal(step, read->step)) {
        return rewriter_replace(rewriter, scatter, whole, "scatters_dropped",
                                "writes what is there already");
    }
    if (step_is_stretch(step) && step_length(step) == type->sizes[step->dim]) {
        return rewriter_replace(rewriter, scatter,
                                emit_reshape(&rewriter->builder, part, type->sizes, type->rank),
                                "scatters_dropped", "replaces the whole tensor");
    }
    const struct node *before = rewriter_producer(rewriter, whole);
    if (node_is_scatter(before) && step_equal(step, before->step)) {
        rewriter_set_operand(rewriter, &scatter->arguments[0], node_operand(before, 0));
        pass_applied(rewriter->run, "scatters_covered", before, "overwritten by the next scatter");
    }
    if (step_is_stretch(step)) {
        ((struct forwarder *)rewriter->state)->scatters++;
        note_hull(rewriter, scatter);
    }
    return false;
}

static bool forward(struct rewriter *rewriter, struct node *node) {
    if (!node->step) {
        return false;
    }
    return node_is_scatter(node) ? simplify_scatter(rewriter, node) : forward_read(rewriter, node);
}

void forward_writes(struct pass_run *run) {
    if (!graph_has_node(run->program->graph, node_is_scatter)) {
        return;
    }
    struct forwarder forwarder = {0};
    rewrite_program(run, (struct rewrite_rules){.visit = forward, .state = &forwarder});
    if (forwarder.scatters > 1) {
        merge_scatters(run);
    }
}
