/* The checks that stand between the passes, and what the verdict says that they covered. */
#include "passes/driver/pipeline.h"
#include "passes/verify/equivalence.h"
#include "passes/verify/plan.h"
#include "passes/verify/structure.h"

static void enter_unchecked(struct pipeline *pipeline, struct name_set *checked) {
    for (uint32_t i = 0; i < pipeline->unchecked.names.count; i++) {
        name_set_add(pipeline->context, checked, pipeline->unchecked.names.items[i]);
    }
    pipeline->unchecked = (struct name_set){0};
}

/* A copy of the program as it stands, legalized so that the equivalence checker can run it. */
static struct program *runnable_copy(const struct pipeline *pipeline) {
    static const struct target checker = {.views = VIEWS_ALLOWED};
    struct pass_run run = {.program = program_copy(pipeline->run.program),
                           .registry = pipeline->run.registry,
                           .target = &checker,
                           .report = &(struct pass_report){.context = pipeline->context}};
    pipeline_passes[PASS_LEGALIZE]->run(&run);
    context_drop_scratch(pipeline->context);
    return run.program;
}

static void compare_with_reference(struct pipeline *pipeline, bool is_legalized) {
    if (!pipeline->reference) {
        return;
    }
    uint64_t start = context_clock();
    struct verification *overall = &pipeline->diagnostics.verification;
    struct verification found =
        equivalence_compare(pipeline->run.registry, pipeline->reference,
                            is_legalized ? pipeline->run.program : runnable_copy(pipeline));
    if (found.verdict > overall->verdict) {
        *overall = found;
    }
    enter_unchecked(pipeline, found.verdict == VERDICT_UNKNOWN ? &pipeline->diagnostics.types_only
                                                               : &pipeline->diagnostics.covers);
    pipeline_end_stage(pipeline, "verify", start);
}

void check_equivalence(struct pipeline *pipeline) {
    compare_with_reference(pipeline, false);
}

void check_final_equivalence(struct pipeline *pipeline) {
    compare_with_reference(pipeline, true);
}

void renew_reference(struct pipeline *pipeline) {
    if (pipeline->reference) {
        uint64_t start = context_clock();
        pipeline->reference = runnable_copy(pipeline);
        enter_unchecked(pipeline, &pipeline->diagnostics.types_only);
        pipeline_end_stage(pipeline, "verify", start);
    }
}

/* Which views a graph may still hold. */
static enum view_policy promised_views(const struct compile_options *options) {
    for (enum pass_id id = PASS_VIEWS_TO_COPIES; id <= PASS_ELIDE_VIEW_COPIES; id++) {
        if (compile_options_allow(options, id) && !compile_options_choose(options, id)) {
            return VIEWS_ALLOWED;
        }
    }
    return options->target->views;
}

void check_structure(struct pipeline *pipeline) {
    const struct pass_run *run = &pipeline->run;
    uint64_t start = context_clock();
    if (run->lowering) {
        structure_check_unfinished(run->program, run->registry);
    } else {
        structure_check(run->program, run->registry, promised_views(pipeline->options));
    }
    enter_unchecked(pipeline, &pipeline->diagnostics.types_only);
    pipeline_end_stage(pipeline, "check", start);
}

void check_plan(struct pipeline *pipeline) {
    uint64_t start = context_clock();
    plan_check(pipeline->run.program, pipeline->run.schedule);
    plan_check_exchanges(pipeline->run.program, &pipeline->run.schedule, 1);
    enter_unchecked(pipeline, &pipeline->diagnostics.covers);
    pipeline_end_stage(pipeline, "check", start);
}
