#include "passes/driver/compile_run.h"

#include "passes/ops/bind.h"

#include "passes/verify/equivalence.h"
#include "proto/export/reader.h"

void run_end_stage(struct program_run *run, const char *name, uint64_t start) {
    struct compile_result *result = run->result;
    context_drop_scratch(run->context);
    size_t i = 0;
    while (i < result->stage_count && strcmp(result->stages[i].name, name) != 0) {
        i++;
    }
    result->stage_count += i == result->stage_count;
    result->stages[i].name = name;
    result->stages[i].nanoseconds += context_clock() - start;
}

static void take_options(struct program_run *run, const struct request *request) {
    struct context *context = run->context;
    struct compile_options *options = &run->result->options;
    for (uint32_t i = 0; i < request->options.count; i++) {
        const struct request_option *option = &request->options.items[i];
        if (!compile_options_offer(options, option->name, option->value, context->error)) {
            context_unwind(context);
        }
    }
    if (!compile_options_check(options, context->error)) {
        context_unwind(context);
    }
}

void run_read(struct program_run *run) {
    uint64_t start = context_clock();
    struct context *context = run->context;
    const struct compile_job *job = run->job;
    struct request request = request_read(context, job->body);
    take_options(run, &request);
    for (size_t i = 0; i < job->op_schema_count; i++) {
        VECTOR_PUSH(context, &request.op_schemas, job->op_schemas[i]);
    }
    for (size_t i = 0; i < job->shared_state_count; i++) {
        VECTOR_PUSH(context, &request.shared_state, job->shared_state[i]);
    }
    struct registry *registry = registry_extend(context, run->compiler->registry);
    for (uint32_t i = 0; i < request.op_schemas.count; i++) {
        context_poll(context);
        registry_add_custom(context, registry, request.op_schemas.items[i]);
    }
    const struct compile_options *options = &run->result->options;
    bool only_reads = !options->executable && !pipeline_chooses(options, PASS_LEGALIZE);
    program_bind(request.program, registry, only_reads && !compile_options_demand_check(options));
    run->pipeline.options = options;
    run->pipeline.run = (struct pass_run){
        .program = request.program,
        .registry = registry,
        .target = options->target,
        .shared_state = request.shared_state.items,
        .shared_state_count = request.shared_state.count,
        .ties = request.ties == TIES_UNRECORDED ? job->ties : request.ties,
    };
    pipeline_start(&run->pipeline);
    if (options->verify && (!only_reads || compile_options_demand_check(options))) {
        run->reference = program_copy(request.program);
    }
    run_end_stage(run, "read", start);
}

void run_check(struct program_run *run, bool is_legalized) {
    if (!run->reference) {
        return;
    }
    uint64_t start = context_clock();
    struct pipeline *pipeline = &run->pipeline;
    struct verification *overall = &pipeline->diagnostics.verification;
    struct verification found =
        equivalence_compare(pipeline->run.registry, run->reference,
                            is_legalized ? pipeline->run.program : pipeline_checkpoint(pipeline));
    if (found.verdict > overall->verdict) {
        *overall = found;
    }
    run_end_stage(run, "verify", start);
}

void run_decomposition(struct program_run *run) {
    run_check(run, false);
    pipeline_run_pass(&run->pipeline, PASS_DECOMPOSE);
    pipeline_run_pass(&run->pipeline, PASS_PROPAGATE_RESHAPES);
    run->pipeline.diagnostics.decomposed = true;
    if (run->reference) {
        uint64_t start = context_clock();
        run->reference = pipeline_checkpoint(&run->pipeline);
        run_end_stage(run, "verify", start);
    }
}

void run_finish_passes(struct program_run *run) {
    struct compile_result *result = run->result;
    const struct diagnostics *diagnostics = &run->pipeline.diagnostics;
    pipeline_finish(&run->pipeline);
    for (uint32_t i = 0; i < diagnostics->pass_count; i++) {
        const struct pass_report *report = &diagnostics->passes[i];
        result->stages[result->stage_count++] =
            (struct stage_time){report->name, report->nanoseconds};
    }
}

void run_report(struct program_run *run) {
    struct compile_result *result = run->result;
    result->program = run->pipeline.run.program;
    result->report = COPY_ARRAY(run->context, struct diagnostics, &run->pipeline.diagnostics, 1);
    result->diagnostics =
        diagnostics_print(result->program, result->report, !result->options.strip_metadata);
}
