/* To a graph: read, functionalize, decompose if asked, eliminate, lower, check, write. */
#include "passes/driver/compile_run.h"
#include "passes/ops/core.h"
#include "passes/verify/structure.h"
#include "proto/export/writer.h"
#include "proto/ir/listing.h"

static void write_graph_output(struct program_run *run) {
    struct context *context = run->context;
    const struct program *program = run->pipeline.run.program;
    struct compile_result *result = run->result;
    struct rope *answer = &result->answer;
    bool strip = result->options.strip_metadata;
    run_report(run);
    switch (result->options.output) {
    case OUTPUT_FORM_FULL:
        rope_append(context, answer, SPAN("{\"program\": "));
        program_write(program, strip, answer);
        rope_append(context, answer, SPAN(", \"diagnostics\": "));
        rope_splice(context, answer, result->diagnostics);
        rope_append(context, answer, SPAN("}"));
        break;
    case OUTPUT_FORM_PROGRAM:
        program_write(program, strip, answer);
        break;
    case OUTPUT_FORM_DIAGNOSTICS:
        rope_splice(context, answer, result->diagnostics);
        break;
    case OUTPUT_FORM_TEXT:
        program_list(program, !strip, answer);
        break;
    }
    rope_finish(context, answer);
}

static void compile_graph(void *data) {
    struct program_run *run = data;
    struct pipeline *pipeline = &run->pipeline;
    const struct compile_options *options = &run->result->options;
    run_read(run);
    if (options->executable) {
        context_fail(
            run->context, ERROR_WEIGHTS_NEEDED,
            "A .pte file holds weights, and bare JSON has none. Send the .pt2 archive that torch.export.save wrote.");
    }
    if (options->core_opset) {
        pipeline->run.opset =
            opset_core(run->context, pipeline->run.registry, span_of(options->keep.text));
    }
    if (pipeline->diagnostics.pass_count) {
        pipeline_functionalize(pipeline);
        if (options->core_opset) {
            run_decomposition(run);
        }
        pipeline_eliminate(pipeline);
        pipeline_lower(pipeline);
        run_finish_passes(run);
        uint64_t start = context_clock();
        structure_check(pipeline->run.program, pipeline->run.registry, pipeline_promise(options));
        run_end_stage(run, "check", start);
    }
    run_check(run, true);
    uint64_t start = context_clock();
    write_graph_output(run);
    run_end_stage(run, "write", start);
}

bool compile(const struct compiler *compiler, struct context *context,
             const struct compile_job *job, struct compile_result *result) {
    *result = (struct compile_result){.options = job->options};
    struct program_run run = {compiler, context, job, .result = result};
    return context_run(context, compile_graph, &run);
}
