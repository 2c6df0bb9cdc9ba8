#include "passes/driver/pipeline.h"

#include "passes/backends/opsets.h"
#include "passes/driver/summary.h"
#include "passes/export/names.h"

void pipeline_end_stage(struct pipeline *pipeline, const char *name, uint64_t start) {
    struct compile_result *result = pipeline->result;
    context_drop_scratch(pipeline->context);
    size_t i = 0;
    while (i < result->stage_count && strcmp(result->stages[i].name, name) != 0) {
        i++;
    }
    result->stage_count += i == result->stage_count;
    result->stages[i].name = name;
    result->stages[i].nanoseconds += context_clock() - start;
}

/* ---- One pass ---- */

static void run_counted(struct pipeline *pipeline, void (*pass)(struct pass_run *run),
                        struct pass_tally *tally) {
    struct pass_run *run = &pipeline->run;
    struct graph_summary *summary = &pipeline->diagnostics.after;
    uint64_t start = context_clock();
    run->report = tally->report;
    run->changed = false;
    pass(run);
    if (run->changed) {
        struct graph_summary after = program_summarize(run->program);
        tally->nodes_added += (int64_t)after.nodes - (int64_t)summary->nodes;
        tally->bytes_added += after.copied_bytes - summary->copied_bytes;
        *summary = after;
    }
    run->uses = run->replacements = (value_table){0};
    pipeline_end_stage(pipeline, tally->report->name, start);
}

/* Runs the pass if it was chosen, and returns whether it changed the program. A listing shows the
 * program after the first turn of the pass's own function. */
static bool run_pass(struct pipeline *pipeline, const struct stage *stage) {
    struct pass_tally *tally = &pipeline->tallies[stage->pass];
    struct pass_run *run = &pipeline->run;
    if (!tally->report || (stage->needs_delegate && !run->lowering->delegate)) {
        return false;
    }
    /* Only the turn that tries the delegate's own formulas can say why they do not apply. */
    run->repeating = tally->turns > 0 && stage->legal_calls != CALLS_ONLY_DELEGATE_TAKES;
    tally->turns += !stage->run;
    run_counted(pipeline, stage->run ? stage->run : pipeline_passes[stage->pass]->run, tally);
    if (stage->phase) {
        name_set_add(pipeline->context, &pipeline->unchecked, span_of(stage->phase));
    }
    if (tally->turns == 1 && !stage->run && pipeline->options->print_after.has[stage->pass]) {
        tally->report->listing = list_unfinished(run->program, !pipeline->options->strip_metadata);
    }
    return run->changed;
}

/* ---- Lists ---- */

void pipeline_warn_unsettled(struct pipeline *pipeline) {
    pass_remark(&pipeline->run, REMARK_WARNING, "not_settled", NULL,
                "the passes still found work after %d rounds; the result is right, and compiling "
                "it again may improve it",
                MAX_ROUNDS);
}

static void run_to_fixed_point(struct pipeline *pipeline, const struct stage *stages) {
    uint32_t count = 0;
    while (!stages[count].is_end) {
        count++;
    }
    uint32_t clean_at = count; /* the turn by which each has run since the last rewrite */
    for (uint32_t turn = 0, idle = 0; idle < count; turn++) {
        if (turn == count * MAX_ROUNDS) {
            pipeline_warn_unsettled(pipeline);
            return;
        }
        const struct stage *stage = &stages[turn % count];
        bool changed = (!stage->finds_all_at_once || turn < clean_at) && run_pass(pipeline, stage);
        clean_at = changed && !stage->finds_all_at_once ? turn + count : clean_at;
        idle = changed ? 0 : idle + 1;
    }
}

void pipeline_run(struct pipeline *pipeline, const struct stage *stages) {
    for (const struct stage *stage = stages; !stage->is_end; stage++) {
        if (stage->legal_calls) {
            pipeline->run.opset = lowering_opset(&pipeline->run, stage->legal_calls);
        }
        if (stage->action) {
            stage->action(pipeline);
        } else if (stage->fixed_point) {
            run_to_fixed_point(pipeline, stage->fixed_point);
        } else {
            run_pass(pipeline, stage);
        }
    }
}

/* ---- Without `functionalize` ---- */

static void refuse_writes(const struct program *program, const struct graph *graph) {
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node_writes(node)) {
            node_fail(program, node, ERROR_NOT_FUNCTIONAL,
                      "%.*s writes, and the chosen passes need a graph that does not. Run "
                      "`functionalize` too.",
                      SPAN_ARGS(node->op->name));
        }
        FOR_EACH_BODY (body, node) {
            refuse_writes(program, body);
        }
    }
}

/* Leaving `functionalize` out asserts that the graph has no write. The stage then only reduces
 * views, and has no report of its own: it counts towards the first pass that was chosen. */
void pipeline_functionalize(struct pipeline *pipeline) {
    if (run_pass(pipeline, &(struct stage){"functionalization", .pass = PASS_FUNCTIONALIZE})) {
        return;
    }
    refuse_writes(pipeline->run.program, pipeline->run.program->graph);
    struct pass_tally *first = pipeline->tallies;
    while (!first->report) {
        first++;
    }
    run_counted(pipeline, pipeline_passes[PASS_FUNCTIONALIZE]->run, first);
}
