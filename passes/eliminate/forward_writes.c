/* forward-writes: a read after a scatter takes the written value, or looks past the scatter; then
 * runs of scatters are merged (merge_scatters.c).
 *
 * A *run* is a chain of scatters along one dimension, each into the result of the one before. */
#include "passes/eliminate/eliminate.h"
#include "passes/eliminate/merge_scatters.h"
#include "passes/eliminate/slice_bounds.h"
#include "passes/eliminate/write_index.h"
#include "passes/rewrite/rewriter.h"

enum {
    /* How many scatters a read looks past one by one, where no index knows them. */
    SCATTERS_COMPARED = 16,
    /* How far from its first scatter a run is indexed, in a dimension of symbolic size. */
    SYMBOLIC_REACH = 1 << 24,
};

/* The scatters that lead to a value, as far back as they lie at constant distances from each other.
 * A loop over rows thereby finds each row at once, however long the run grows. */
struct indexed_run {
    value_id root; /* what the first of them scatters into */
    sym origin;    /* the index from which the distances count */
    struct write_index writes;
};

struct forwarder {
    SIDE_ARRAY(const struct indexed_run *) runs; /* by the result of a scatter */
    uint32_t scatters;
};

/* ---- Runs ---- */

static const struct indexed_run *run_of(const struct forwarder *forwarder, value_id value) {
    return value < forwarder->runs.covered ? forwarder->runs.items[value] : NULL;
}

static bool locate(struct sym_table *syms, const struct indexed_run *run,
                   struct slice_bounds bounds, struct index_range *range) {
    *range = (struct index_range){sym_sub(syms, bounds.first, run->origin),
                                  sym_sub(syms, bounds.end, run->origin)};
    return sym_is_constant(range->first) && sym_is_constant(range->end) &&
           run->writes.domain.first <= range->first && range->first < range->end &&
           range->end <= run->writes.domain.end;
}

static void index_scatter(struct rewriter *rewriter, const struct node *scatter) {
    struct forwarder *forwarder = rewriter->state;
    const struct program *program = rewriter->program;
    value_id whole = node_operand(scatter, 0);
    /* A lone scatter is the common case, and needs no index. */
    if (!scatters_along(rewriter_producer(rewriter, whole), scatter->step->dim)) {
        return;
    }
    struct slice_bounds bounds = slice_bounds_of(program, scatter);
    const struct indexed_run *before = run_of(forwarder, whole);
    struct indexed_run run = {whole, bounds.first, {.domain = {-SYMBOLIC_REACH, SYMBOLIC_REACH}}};
    sym size = program_type(program, whole)->sizes[scatter->step->dim];
    struct index_range range;
    if (before && locate(program->syms, before, bounds, &range)) {
        run = *before;
    } else if (sym_is_constant(size) && sym_is_constant(bounds.first)) {
        run = (struct indexed_run){whole, 0, {.domain = {0, size}}};
    }
    if (locate(program->syms, &run, bounds, &range)) {
        value_id result = scatter->results[0].value;
        run.writes = write_index_add(program->scratch, run.writes, range, result);
        *SIDE_ARRAY_AT(program->scratch, &forwarder->runs, result) =
            COPY_ARRAY(program->scratch, struct indexed_run, &run, 1);
    }
}

/* The earliest value of the run that is known to hold in `wanted` what `source` does. */
static value_id skip_indexed(const struct rewriter *rewriter, value_id source,
                             struct slice_bounds wanted) {
    const struct indexed_run *run = run_of(rewriter->state, source);
    struct index_range range;
    if (!run || !locate(rewriter->program->syms, run, wanted, &range)) {
        return source;
    }
    value_id last = write_index_find(&run->writes, range);
    return last ? last : run->root;
}

/* ---- Reads ---- */

static value_id read_within(struct rewriter *rewriter, const struct node *read,
                            struct slice_bounds wanted, const struct node *scatter,
                            struct slice_bounds written) {
    struct builder *builder = &rewriter->builder;
    value_id part = node_operand(scatter, 1);
    const struct tensor_type *type = read->step->type;
    if (written.length == wanted.length) {
        return emit_reshape(builder, part, type->sizes, type->rank);
    }
    wanted.first = sym_sub(rewriter->program->syms, wanted.first, written.first);
    return scatter->step->kind == STEP_SLICE ? emit_slice_like(builder, part, read->step, wanted)
                                             : NO_VALUE;
}

static bool hoist_read(struct rewriter *rewriter, const struct node *read, value_id source) {
    return source != node_operand(read, 0) &&
           rewriter_replace(rewriter, read, emit_step(&rewriter->builder, source, read->step),
                            "reads_hoisted", "reads from before writes that do not touch it");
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
        if (!step_is_slice_or_select(step) || !scatters_along(scatter, step->dim)) {
            return hoist_read(rewriter, read, source);
        }
        struct slice_bounds wanted = slice_bounds_of(rewriter->program, read);
        struct slice_bounds written = slice_bounds_of(rewriter->program, scatter);
        value_id earlier = skip_indexed(rewriter, source, wanted);
        if (earlier != source || slice_bounds_disjoint(syms, wanted, written)) {
            source = earlier != source ? earlier : node_operand(scatter, 0);
            continue;
        }
        value_id value = slice_bounds_contains(syms, written, wanted)
                             ? read_within(rewriter, read, wanted, scatter, written)
                             : NO_VALUE;
        return value ? rewriter_replace(rewriter, read, value, "reads_forwarded",
                                        "takes a part of the value that was written there")
                     : hoist_read(rewriter, read, source);
    }
    /* Moving it part of the way would gain nothing, and the next round would move it again. */
    pass_remark(rewriter->run, REMARK_MISSED, "too_many_writes", read,
                "this read stays behind more than %d writes whose places cannot be indexed",
                SCATTERS_COMPARED);
    return false;
}

/* ---- Single scatters ---- */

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
    if (step_is_slice_or_select(step) && step_length(step) == type->sizes[step->dim]) {
        return rewriter_replace(rewriter, scatter,
                                emit_reshape(&rewriter->builder, part, type->sizes, type->rank),
                                "scatters_dropped", "replaces the whole tensor");
    }
    const struct node *before = rewriter_producer(rewriter, whole);
    if (node_is_scatter(before) && step_equal(step, before->step)) {
        rewriter_set_operand(rewriter, &scatter->arguments[0], node_operand(before, 0));
        pass_applied(rewriter->run, "scatters_covered", before, "overwritten by the next scatter");
    }
    if (step_is_slice_or_select(step)) {
        ((struct forwarder *)rewriter->state)->scatters++;
        index_scatter(rewriter, scatter);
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
