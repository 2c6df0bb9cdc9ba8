/* To an ExecuTorch program: each method goes through the passes, and then all go into one file. */
#include "passes/backends/portable/portable.h"
#include "passes/driver/pipeline.h"
#include "passes/quantize/quantizer.h"
#include "passes/verify/plan.h"
#include "proto/pte/constant_methods.h"
#include "proto/pte/file.h"
#include "proto/pte/report.h"

struct executable_run {
    struct context *context;
    const struct executable_job *job;
    struct pipeline *methods;
    const struct pipeline *current;
    struct executable *executable;
};

static void start_method(struct pipeline *method, struct shared_memory *shared) {
    struct context *context = method->context;
    struct pass_run *run = &method->run;
    pipeline_start(method);
    run->lowering = NEW(context, struct lowering);
    *run->lowering = (struct lowering){.shared = shared,
                                       .weights = method->job->weights,
                                       .method_name = method->job->method_name,
                                       .bounds = span_of(method->options->bounds.text),
                                       .delegate = delegate_backends[method->options->delegate],
                                       .kernels = kernel_table_create(context, run->registry)};
    shared->shared_arenas |= method->options->shared_arenas;
    pipeline_run(method, method_start_pipeline);
}

static const char *why_outside(const void *data, const struct node *node) {
    const struct pass_run *run = data;
    if (node_delegate(run->lowering, node)) {
        return "it prepares a call of the delegate";
    }
    const char *reason = run->lowering->delegate->why_unsupported(run->program, NULL, node);
    return reason ? reason
                  : "it is a copy, lies in control flow, or is too little work for a partition";
}

static void report_method(struct pipeline *method) {
    struct compile_result *result = method->result;
    struct plan_report report = {method->run.program,
                                 method->run.schedule,
                                 .with_sources = !result->options.strip_metadata,
                                 .with_details = result->options.print_after.has[PASS_PLAN_MEMORY],
                                 .why_outside = method->run.lowering->delegate ? why_outside : NULL,
                                 .data = &method->run};
    method->diagnostics.plan = plan_describe(&report);
    pipeline_finish(method);
    if (result->options.output == OUTPUT_FORM_TEXT) {
        plan_list(&report, &result->answer);
    } else {
        rope_splice(method->context, &result->answer, result->diagnostics);
    }
    rope_finish(method->context, &result->answer);
}

/* All methods have the same options. */
static struct shared_memory *create_shared(struct context *context,
                                           const struct executable_job *job) {
    const struct compile_options *options = &job->methods->options;
    struct shared_memory *shared = NEW(context, struct shared_memory);
    shared->store = store_create(context);
    shared->method_count = job->method_count;
    shared->keep_float = selection_create(context, "keep_float", span_of(options->keep_float.text));
    shared->external_weights =
        selection_create(context, "external_weights", span_of(options->external_weights.text));
    shared->quantizer = NEW(context, struct quantizer);
    *shared->quantizer =
        (struct quantizer){context, shared->store, options->quantize, job->threads,
                           .calibration = calibration_read(context, job->calibration)};
    return shared;
}

static void compile_methods(void *data) {
    struct executable_run *run = data;
    struct context *context = run->context;
    struct shared_memory *shared = create_shared(context, run->job);
    const struct compile_options *options = &run->job->methods->options;
    schedule_list schedules = {0};
    for (size_t i = 0; i < run->job->method_count; i++) {
        run->current = &run->methods[i];
        start_method(&run->methods[i], shared);
    }
    run->current = NULL;
    selection_check(&shared->keep_float);
    selection_check(&shared->external_weights);
    for (size_t i = 0; i < run->job->method_count; i++) {
        run->current = &run->methods[i];
        uint32_t first_weight = shared->quantizer->weights.count;
        pipeline_run(&run->methods[i], method_pipeline);
        run->methods[i].diagnostics.quantization =
            quantizer_describe(shared->quantizer, first_weight);
        report_method(&run->methods[i]);
        struct schedule *schedule = run->methods[i].run.schedule;
        VECTOR_PUSH(context, &schedules, schedule);
        shared->last_planned = schedule;
    }
    run->current = NULL;
    if (shared->shared_arenas) {
        plan_check_exchanges(run->methods->run.program, schedules.items, schedules.count);
    }
    constant_methods_read(context, run->job->constant_methods, &schedules);
    struct pte_files files = pte_files(context, &schedules);
    struct executable executable = {files.program,
                                    options->external_weights.text[0] ? files.external : NULL,
                                    quantizer_describe(shared->quantizer, 0)};
    run->executable = COPY_ARRAY(context, struct executable, &executable, 1);
}

static void allocate_methods(void *data) {
    struct executable_run *run = data;
    run->methods = NEW_ARRAY(run->context, struct pipeline, run->job->method_count);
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
            (struct pipeline){compiler, context, &job->methods[i], .result = &results[i]};
    }
    if (!context_run(context, compile_methods, &run) && run.current && job->method_count > 1) {
        const struct error cause = *context->error;
        error_set(context->error, cause.code, "In the method %.*s: %s",
                  SPAN_ARGS(run.current->job->method_name), cause.detail);
    }
    return run.executable;
}
