#include "passes/driver/pipeline.h"

#include "passes/driver/summary.h"
#include "passes/lower/names.h"

/* Real programs are done after two or three; the limit keeps the work linear on any. */
enum {
    MAX_ROUNDS = 16
};

/* ---- Choosing ---- */

static bool is_asked_for(const struct compile_options *options, enum pass_id id) {
    return compile_options_allow(options, id) && !options->skip.has[id] &&
           (!options->passes_chosen || options->passes.has[id]);
}

bool pipeline_chooses(const struct compile_options *options, enum pass_id id) {
    switch (id) {
    case PASS_DECOMPOSE:
    case PASS_BIND_WEIGHTS:
    case PASS_GUARDS:
    case PASS_PARTITION:
    case PASS_SCHEDULE:
    case PASS_PLAN_MEMORY:
        /* `opset`, `format` and `delegate` decide on these. */
        return compile_options_allow(options, id);
    case PASS_LEGALIZE:
        /* Whatever ran leaves logical contents, and only this makes a program of them again. */
        for (enum pass_id other = 0; other < PASS_LEGALIZE; other++) {
            if (pipeline_chooses(options, other)) {
                return compile_options_allow(options, id);
            }
        }
        return is_asked_for(options, id);
    default:
        return is_asked_for(options, id);
    }
}

enum view_policy pipeline_promise(const struct compile_options *options) {
    for (enum pass_id id = PASS_VIEWS_TO_COPIES; id <= PASS_ELIDE_VIEW_COPIES; id++) {
        if (compile_options_allow(options, id) && !pipeline_chooses(options, id)) {
            return VIEWS_ALLOWED;
        }
    }
    return options->target->views;
}

/* ---- One pass ---- */

void pipeline_start(struct pipeline *pipeline) {
    struct program *program = pipeline->run.program;
    struct diagnostics *diagnostics = &pipeline->diagnostics;
    diagnostics->target = pipeline->options->target->name;
    diagnostics->after = diagnostics->before = program_summarize(program);
    if (pipeline->options->print_input) {
        diagnostics->listing_before = list_unfinished(program, !pipeline->options->strip_metadata);
    }
    diagnostics->passes = NEW_ARRAY(program->context, struct pass_report, PASS_COUNT);
    for (enum pass_id id = 0; id < PASS_COUNT; id++) {
        if (pipeline_chooses(pipeline->options, id)) {
            struct pass_report *report = &diagnostics->passes[diagnostics->pass_count++];
            report->context = program->context;
            report->name = pipeline_passes[id]->name;
            pipeline->tallies[id].report = report;
        }
    }
}

static void run_counted(struct pipeline *pipeline, void (*pass)(struct pass_run *run),
                        struct pass_tally *tally, bool always_changes) {
    struct pass_run *run = &pipeline->run;
    struct graph_summary *summary = &pipeline->diagnostics.after;
    uint64_t start = context_clock();
    run->report = tally->report;
    run->changed = always_changes;
    pass(run);
    if (run->changed) {
        struct graph_summary after = program_summarize(run->program);
        tally->nodes_added += (int64_t)after.nodes - (int64_t)summary->nodes;
        tally->bytes_added += after.copied_bytes - summary->copied_bytes;
        *summary = after;
    }
    run->uses = run->replacements = (value_table){0};
    context_drop_scratch(run->program->context);
    run->report->nanoseconds += context_clock() - start;
}

bool pipeline_run_pass(struct pipeline *pipeline, enum pass_id id) {
    struct pass_tally *tally = &pipeline->tallies[id];
    struct pass_run *run = &pipeline->run;
    if (!tally->report) {
        return false;
    }
    bool is_first_turn = tally->turns++ == 0;
    run->repeating = !is_first_turn;
    run_counted(pipeline, pipeline_passes[id]->run, tally, id == PASS_FUNCTIONALIZE);
    if (is_first_turn && pipeline->options->print_after.has[id]) {
        tally->report->listing = list_unfinished(run->program, !pipeline->options->strip_metadata);
    }
    return run->changed;
}

void pipeline_finish(struct pipeline *pipeline) {
    struct graph_summary sum = pipeline->diagnostics.before;
    for (enum pass_id id = 0; id < PASS_COUNT; id++) {
        const struct pass_tally *tally = &pipeline->tallies[id];
        if (tally->report) {
            tally->report->nodes_before = sum.nodes;
            tally->report->nodes_after = sum.nodes += (uint64_t)tally->nodes_added;
            tally->report->copied_bytes_after = sum.copied_bytes += tally->bytes_added;
        }
    }
}

/* ---- Stages ---- */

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
    if (pipeline_run_pass(pipeline, PASS_FUNCTIONALIZE)) {
        return;
    }
    refuse_writes(pipeline->run.program, pipeline->run.program->graph);
    struct pass_tally *first = pipeline->tallies;
    while (!first->report) {
        first++;
    }
    pipeline->run.repeating = first->turns > 0;
    run_counted(pipeline, pipeline_passes[PASS_FUNCTIONALIZE]->run, first, true);
}

static void warn_unsettled(struct pipeline *pipeline) {
    pipeline->run.repeating = false;
    pass_remark(&pipeline->run, REMARK_WARNING, "not_settled", NULL,
                "the passes still found work after %d rounds; the result is right, and compiling "
                "it again may improve it",
                MAX_ROUNDS);
}

/* One rewrite uncovers another, which is why compiling an output again changes nothing. `cse` and
 * `dce` find everything in one run, so only a rewrite can give them more to do. */
void pipeline_eliminate(struct pipeline *pipeline) {
    const uint32_t count = PASS_DCE + 1 - PASS_FORWARD_WRITES;
    uint32_t clean_at = count; /* the turn by which each has run since the last rewrite */
    for (uint32_t turn = 0, idle = 0; idle < count; turn++) {
        if (turn == count * MAX_ROUNDS) {
            warn_unsettled(pipeline);
            return;
        }
        enum pass_id id = PASS_FORWARD_WRITES + turn % count;
        bool rewrites = id != PASS_CSE && id != PASS_DCE;
        bool changed = (rewrites || turn < clean_at) && pipeline_run_pass(pipeline, id);
        clean_at = changed && rewrites ? turn + count : clean_at;
        idle = changed ? 0 : idle + 1;
    }
}

/* Merging scalar reads makes expressions equal, so the earlier stages then run again. */
void pipeline_lower(struct pipeline *pipeline) {
    for (uint32_t round = 1;; round++) {
        pipeline->run.start_over = false;
        pipeline_run_pass(pipeline, PASS_VIEWS_TO_COPIES);
        pipeline_run_pass(pipeline, PASS_ELIDE_VIEW_COPIES);
        pipeline_run_pass(pipeline, PASS_REMOVE_SCALAR_READS);
        pipeline_run_pass(pipeline, PASS_LEGALIZE);
        if (!pipeline->run.start_over) {
            return;
        }
        if (round == MAX_ROUNDS) {
            warn_unsettled(pipeline);
            return;
        }
        pipeline_functionalize(pipeline);
        pipeline_eliminate(pipeline);
    }
}

struct program *pipeline_checkpoint(const struct pipeline *pipeline) {
    static const struct target checker = {.views = VIEWS_ALLOWED};
    struct pass_run run = {.program = program_copy(pipeline->run.program),
                           .registry = pipeline->run.registry,
                           .target = &checker,
                           .report =
                               &(struct pass_report){.context = pipeline->run.program->context}};
    pipeline_passes[PASS_LEGALIZE]->run(&run);
    context_drop_scratch(run.program->context);
    return run.program;
}
