/* To an ExecuTorch program: each method is read, functionalized, decomposed, cleaned up, folded,
 * partitioned, scheduled and planned; then all go into one file. */
#include "passes/backends/portable/portable.h"
#include "passes/backends/vulkan/vulkan.h"
#include "passes/backends/xnnpack/xnnpack.h"
#include "passes/driver/compile_run.h"
#include "passes/verify/plan.h"
#include "proto/pte/constant_methods.h"
#include "proto/pte/file.h"
#include "proto/pte/report.h"

struct executable {
    const struct payload *file;
};

struct executable_run {
    struct context *context;
    const struct executable_job *job;
    struct program_run *methods;
    const struct program_run *current;
    struct executable *executable;
};

static const struct backend *const delegates[] = {
    [DELEGATE_XNNPACK] = &xnnpack_backend, [DELEGATE_VULKAN] = &vulkan_backend};

static void start_method(struct program_run *method, struct shared_memory *shared) {
    struct context *context = method->context;
    struct pass_run *run = &method->pipeline.run;
    const struct compile_options *options = &method->result->options;
    run_read(method);
    run->lowering = NEW(context, struct lowering);
    *run->lowering =
        (struct lowering){.shared = shared,
                          .weights = method->job->weights,
                          .method_name = method->job->method_name,
                          .bounds = span_of(options->bounds.text),
                          .delegate = delegates[options->delegate],
                          .decomposition = method->pipeline.tallies[PASS_DECOMPOSE].report,
                          .kernels = kernel_table_create(context, run->registry)};
    run->opset = portable_opset(context, run->lowering, run->lowering->delegate);
    pipeline_functionalize(&method->pipeline);
    shared->shared_arenas |= options->shared_arenas;
    states_add(run);
}

static void report_method(struct program_run *method) {
    struct compile_result *result = method->result;
    const struct pass_run *run = &method->pipeline.run;
    struct plan_report report = {run->program, run->schedule,
                                 .with_sources = !result->options.strip_metadata,
                                 .with_buffers = result->options.print_after.has[PASS_PLAN_MEMORY]};
    method->pipeline.diagnostics.plan = plan_describe(&report);
    run_finish_passes(method);
    run_report(method);
    if (result->options.output == OUTPUT_FORM_TEXT) {
        plan_list(&report, &result->answer);
    } else {
        rope_splice(method->context, &result->answer, result->diagnostics);
    }
    rope_finish(method->context, &result->answer);
}

static struct schedule *lower_method(struct program_run *method) {
    struct pipeline *pipeline = &method->pipeline;
    run_decomposition(method);
    pipeline_eliminate(pipeline);
    run_check(method, false);
    for (enum pass_id id = PASS_BIND_WEIGHTS; id <= PASS_PLAN_MEMORY; id++) {
        pipeline_run_pass(pipeline, id);
        if (id == PASS_GUARDS) {
            pipeline_run_pass(pipeline, PASS_CSE);
        }
    }
    uint64_t start = context_clock();
    plan_check(pipeline->run.program, pipeline->run.schedule);
    plan_check_exchanges(pipeline->run.program, &pipeline->run.schedule, 1);
    run_end_stage(method, "check", start);
    report_method(method);
    return pipeline->run.schedule;
}

/* What one method writes is state in all, so none is lowered before all are functional. */
static void compile_methods(void *data) {
    struct executable_run *run = data;
    struct context *context = run->context;
    struct shared_memory *shared = NEW(context, struct shared_memory);
    schedule_list schedules = {0};
    shared->constants = constant_pool_create(context);
    shared->method_count = run->job->method_count;
    for (size_t i = 0; i < run->job->method_count; i++) {
        run->current = &run->methods[i];
        start_method(&run->methods[i], shared);
    }
    for (size_t i = 0; i < run->job->method_count; i++) {
        run->current = &run->methods[i];
        struct schedule *schedule = lower_method(&run->methods[i]);
        VECTOR_PUSH(context, &schedules, schedule);
        shared->last_planned = schedule;
    }
    run->current = NULL;
    if (shared->shared_arenas) {
        plan_check_exchanges(run->methods->pipeline.run.program, schedules.items, schedules.count);
    }
    constant_methods_read(context, run->job->constant_methods, &schedules);
    run->executable = NEW(context, struct executable);
    run->executable->file = pte_file(context, &schedules);
}

static void allocate_methods(void *data) {
    struct executable_run *run = data;
    run->methods = NEW_ARRAY(run->context, struct program_run, run->job->method_count);
}

struct executable *compile_executable(const struct compiler *compiler, struct context *context,
                                      const struct executable_job *job,
                                      struct compile_result *results) {
    struct executable_run run = {.context = context, .job = job};
    for (size_t i = 0; i < job->method_count; i++) {
        results[i] = (struct compile_result){.options = job->methods[i].options};
    }
    if (!context_run(context, allocate_methods, &run)) {
        return NULL;
    }
    for (size_t i = 0; i < job->method_count; i++) {
        run.methods[i] =
            (struct program_run){compiler, context, &job->methods[i], .result = &results[i]};
    }
    if (!context_run(context, compile_methods, &run) && run.current && job->method_count > 1) {
        const struct error cause = *context->error;
        error_set(context->error, cause.code, "In the method %.*s: %s",
                  SPAN_ARGS(run.current->job->method_name), cause.detail);
    }
    return run.executable;
}

uint64_t executable_size(const struct executable *executable) {
    return executable->file->size;
}

void executable_write(const struct executable *executable, struct sink sink) {
    executable->file->write(executable->file, sink);
}
