/* Before the first pass, and after the last. */
#include "passes/device/subclasses.h"
#include "passes/driver/pipeline.h"
#include "passes/driver/summary.h"
#include "passes/export/names.h"
#include "passes/ops/bind.h"
#include "proto/export/reader.h"

static void take_options(struct pipeline *pipeline, const struct request *request) {
    struct context *context = pipeline->context;
    struct compile_options *options = &pipeline->result->options;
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

static void start_reports(struct pipeline *pipeline) {
    struct program *program = pipeline->run.program;
    struct diagnostics *diagnostics = &pipeline->diagnostics;
    diagnostics->target = pipeline->options->target->name;
    diagnostics->after = diagnostics->before = program_summarize(program);
    if (pipeline->options->print_input) {
        diagnostics->listing_before = list_unfinished(program, !pipeline->options->strip_metadata);
    }
    diagnostics->passes = NEW_ARRAY(program->context, struct pass_report, PASS_COUNT);
    for (enum pass_id id = 0; id < PASS_COUNT; id++) {
        if (compile_options_choose(pipeline->options, id)) {
            struct pass_report *report = &diagnostics->passes[diagnostics->pass_count++];
            report->context = program->context;
            report->name = pipeline_passes[id]->name;
            pipeline->tallies[id].report = report;
        }
    }
}

void pipeline_start(struct pipeline *pipeline) {
    uint64_t start = context_clock();
    struct context *context = pipeline->context;
    const struct compile_job *job = pipeline->job;
    struct request request = request_read(context, job->body);
    take_options(pipeline, &request);
    for (uint32_t i = 0; i < job->op_schemas.count; i++) {
        VECTOR_PUSH(context, &request.op_schemas, job->op_schemas.items[i]);
    }
    for (uint32_t i = 0; i < job->shared_state.count; i++) {
        VECTOR_PUSH(context, &request.shared_state, job->shared_state.items[i]);
    }
    struct registry *registry = registry_extend(context, pipeline->compiler->registry);
    for (uint32_t i = 0; i < request.op_schemas.count; i++) {
        context_poll(context);
        registry_add_custom(context, registry, request.op_schemas.items[i]);
    }
    const struct compile_options *options = &pipeline->result->options;
    bool only_reads = !options->executable && !compile_options_choose(options, PASS_LEGALIZE);
    if (options->executable) {
        take_subclasses_apart(request.program);
    }
    program_bind(request.program, registry, only_reads && !compile_options_demand_check(options));
    pipeline->options = options;
    pipeline->run = (struct pass_run){
        .program = request.program,
        .registry = registry,
        .target = options->target,
        .shared_state = request.shared_state.items,
        .shared_state_count = request.shared_state.count,
        .tied_weights = request.tied_weights == TIED_WEIGHTS_UNRECORDED ? job->tied_weights
                                                                        : request.tied_weights,
    };
    start_reports(pipeline);
    if (options->verify && (!only_reads || compile_options_demand_check(options))) {
        pipeline->reference = program_copy(request.program);
    }
    pipeline_end_stage(pipeline, "read", start);
}

void pipeline_finish(struct pipeline *pipeline) {
    struct compile_result *result = pipeline->result;
    struct graph_summary sum = pipeline->diagnostics.before;
    for (enum pass_id id = 0; id < PASS_COUNT; id++) {
        const struct pass_tally *tally = &pipeline->tallies[id];
        if (tally->report) {
            tally->report->nodes_before = sum.nodes;
            tally->report->nodes_after = sum.nodes += (uint64_t)tally->nodes_added;
            tally->report->copied_bytes_after = sum.copied_bytes += tally->bytes_added;
        }
    }
    result->program = pipeline->run.program;
    result->report = COPY_ARRAY(pipeline->context, struct diagnostics, &pipeline->diagnostics, 1);
    result->diagnostics =
        diagnostics_print(result->program, result->report, !result->options.strip_metadata);
}
