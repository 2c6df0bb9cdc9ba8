#include "passes/driver/pipeline.h"

#include "passes/driver/summary.h"
#include "passes/eliminate/eliminate.h"
#include "passes/functionalize/functionalize.h"
#include "passes/lower/lower.h"
#include "passes/lower/names.h"

/* ---- The passes and the targets ---- */

static bool lacks_views(const struct target *target) {
    return target->views != VIEWS_ALLOWED;
}

static bool has_free_reshapes(const struct target *target) {
    return target->views == VIEWS_FREE_RESHAPES;
}

static bool takes_tensors_as_scalars(const struct target *target) {
    return target->tensors_as_scalars;
}

static const struct pass functionalize_pass = {
    "functionalize", "Removes every write, and reduces views to a few primitive ones.",
    functionalize, RUNS_ONCE, NULL};
static const struct pass forward_writes_pass = {
    "forward-writes",
    "Gives a read the value that was written there; merges scatters, or turns them into cat.",
    forward_writes, REPEATS, NULL};
static const struct pass simplify_views_pass = {
    "simplify-views",
    "Drops views, copies and conversions that change nothing; fuses chains of views.",
    simplify_views, REPEATS, NULL};
static const struct pass fold_bitcasts_pass = {
    "fold-bitcasts", "Fuses chains of view.dtype, and removes a trip to the host around one.",
    fold_bitcasts, REPEATS, NULL};
static const struct pass cse_pass = {"cse", "Computes equal pure expressions once.",
                                     eliminate_common_subexpressions, CLEANS_UP, NULL};
static const struct pass dce_pass = {"dce", "Removes dead values and assertions that are proven.",
                                     eliminate_dead_code, CLEANS_UP, NULL};
static const struct pass views_to_copies_pass = {"views-to-copies",
                                                 "Turns every view into its _copy twin.",
                                                 views_to_copies, RUNS_ONCE, lacks_views};
static const struct pass elide_view_copies_pass = {
    "elide-view-copies", "Turns each view_copy that is no graph output into a free view.",
    elide_view_copies, RUNS_ONCE, has_free_reshapes};
static const struct pass remove_scalar_reads_pass = {
    "remove-scalar-reads",
    "Passes a one-element integer tensor in place of the scalar read from it.", remove_scalar_reads,
    RUNS_ONCE, takes_tensors_as_scalars};
static const struct pass legalize_pass = {
    "legalize", "Adds the copies that memory layout and the rules for outputs require.", legalize,
    RUNS_ONCE, NULL};

const struct pass *const pipeline_passes[] = {&functionalize_pass,
                                              &forward_writes_pass,
                                              &simplify_views_pass,
                                              &fold_bitcasts_pass,
                                              &cse_pass,
                                              &dce_pass,
                                              &views_to_copies_pass,
                                              &elide_view_copies_pass,
                                              &remove_scalar_reads_pass,
                                              &legalize_pass,
                                              NULL};

const struct target *const pipeline_targets[] = {
    &(const struct target){"functional", "No operator writes. Views stay views.",
                           .views = VIEWS_ALLOWED},
    &(const struct target){"opaque",
                           "No operator writes or aliases: every view is its _copy variant.",
                           .views = VIEWS_NONE, .prefers_splits = true},
    &(const struct target){"executorch",
                           "As opaque, but a reshape that is no graph output is a free view.",
                           .views = VIEWS_FREE_RESHAPES},
    &(const struct target){"vulkan",
                           "As opaque, but a one-element integer tensor stands in for its scalar.",
                           .views = VIEWS_NONE, .prefers_splits = true, .tensors_as_scalars = true},
    NULL,
};

/* ---- Choosing ---- */

static pass_set bit_of(const struct pass *pass) {
    uint32_t index = 0;
    while (pipeline_passes[index] != pass) {
        index++;
    }
    return 1U << index;
}

pass_set target_passes(const struct target *target) {
    pass_set passes = 0;
    for (const struct pass *const *pass = pipeline_passes; *pass; pass++) {
        passes |= pass_serves(*pass, target) ? bit_of(*pass) : 0;
    }
    return passes;
}

pass_set pipeline_choose(const struct compile_options *options) {
    pass_set passes = options->passes_chosen ? options->passes : target_passes(options->target);
    passes &= ~options->skip;
    /* Whatever ran leaves logical contents, and only `legalize` makes a program of them again. */
    return passes ? passes | bit_of(&legalize_pass) : 0;
}

enum view_policy pipeline_promise(const struct compile_options *options) {
    pass_set lowering = target_passes(options->target) &
                        (bit_of(&views_to_copies_pass) | bit_of(&elide_view_copies_pass));
    return (pipeline_choose(options) & lowering) == lowering ? options->target->views
                                                             : VIEWS_ALLOWED;
}

/* ---- Running ---- */

/* Real programs are done after two or three; the limit keeps the work linear on any. */
enum {
    MAX_ROUNDS = 16
};

struct pipeline {
    struct pass_run *run;
    const struct compile_options *options;
    struct diagnostics *diagnostics;
    const struct pass *passes[MAX_PASSES]; /* parallel to the reports, as are the next three */
    uint32_t turns[MAX_PASSES];
    int64_t nodes_added[MAX_PASSES];
    uint64_t bytes_added[MAX_PASSES];
};

static const struct node *find_write(const struct graph *graph) {
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *found =
            node_writes(graph->nodes.items[i]) ? graph->nodes.items[i] : NULL;
        FOR_EACH_BODY (body, graph->nodes.items[i]) {
            found = found ? found : find_write(body);
        }
        if (found) {
            return found;
        }
    }
    return NULL;
}

/* The other passes need primitive views and logical contents, which on a graph with no write is all
 * that `functionalize` does. That is then counted as part of the first pass. */
static void normalize(struct pass_run *run) {
    const struct node *write = find_write(run->program->graph);
    if (write) {
        node_fail(run->program, write, ERROR_NOT_FUNCTIONAL,
                  "%.*s writes, and the chosen passes need a graph that does not. Run "
                  "`functionalize` too.",
                  SPAN_ARGS(write->op->name));
    }
    functionalize(run);
}

static bool run_pass(struct pipeline *pipeline, uint32_t index) {
    struct pass_run *run = pipeline->run;
    struct diagnostics *diagnostics = pipeline->diagnostics;
    const struct pass *pass = pipeline->passes[index];
    uint64_t start = context_clock();
    run->report = &diagnostics->passes[index];
    run->repeating = pipeline->turns[index]++ > 0;
    run->changed = index == 0 && run->start_over;
    run->start_over &= index != 0;
    if (run->changed && pass != &functionalize_pass) {
        normalize(run);
    }
    pass->run(run);
    if (run->changed) {
        struct graph_summary after = program_summarize(run->program);
        pipeline->nodes_added[index] += (int64_t)after.nodes - (int64_t)diagnostics->after.nodes;
        pipeline->bytes_added[index] += after.copied_bytes - diagnostics->after.copied_bytes;
        diagnostics->after = after;
    }
    if (!run->repeating && (pipeline->options->print_after & bit_of(pass))) {
        run->report->listing = list_unfinished(run->program, !pipeline->options->strip_metadata);
    }
    run->uses = run->replacements = (value_table){0};
    context_drop_scratch(run->program->context);
    run->report->nanoseconds += context_clock() - start;
    return run->changed;
}

/* One rewrite uncovers another, so the passes from `first` up to `end` take turns until none finds
 * anything. That is why compiling an answer again changes nothing. */
static void run_until_settled(struct pipeline *pipeline, uint32_t first, uint32_t end) {
    uint32_t count = end - first;
    uint32_t clean_at = count; /* the turn by which each has run since the last rewrite */
    for (uint32_t turn = 0, idle = 0; idle < count && turn < count * MAX_ROUNDS; turn++) {
        uint32_t index = first + turn % count;
        bool rewrites = pipeline->passes[index]->repetition == REPEATS;
        bool changed = (rewrites || turn < clean_at) && run_pass(pipeline, index);
        clean_at = changed && rewrites ? turn + count : clean_at;
        idle = changed ? 0 : idle + 1;
    }
}

static void run_in_order(struct pipeline *pipeline, uint32_t count) {
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && pipeline->passes[end]->repetition != RUNS_ONCE) {
            end++;
        }
        if (end == first) {
            run_pass(pipeline, end++);
        } else {
            run_until_settled(pipeline, first, end);
        }
    }
}

void pipeline_run(struct pass_run *run, const struct compile_options *options,
                  struct diagnostics *diagnostics) {
    struct pipeline pipeline = {.run = run, .options = options, .diagnostics = diagnostics};
    pass_set chosen = pipeline_choose(options);
    uint32_t count = 0;
    for (uint32_t i = 0; pipeline_passes[i]; i++) {
        if (chosen >> i & 1) {
            pipeline.passes[count] = pipeline_passes[i];
            diagnostics->passes[count++].name = pipeline_passes[i]->name;
        }
    }
    diagnostics->pass_count = count;
    diagnostics->after = diagnostics->before;
    run->start_over = count > 0;
    for (uint32_t round = 0; run->start_over && round < MAX_ROUNDS; round++) {
        run_in_order(&pipeline, count);
    }
    /* A pass that took several turns reports their sum. */
    struct graph_summary sum = diagnostics->before;
    for (uint32_t i = 0; i < count; i++) {
        struct pass_report *report = &diagnostics->passes[i];
        report->nodes_before = sum.nodes;
        report->nodes_after = sum.nodes += (uint64_t)pipeline.nodes_added[i];
        report->copied_bytes_after = sum.copied_bytes += pipeline.bytes_added[i];
    }
}
