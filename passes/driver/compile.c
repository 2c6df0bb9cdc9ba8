/* To a graph: read, run the passes, write. */
#include "passes/driver/pipeline.h"
#include "passes/ops/core.h"
#include "proto/export/writer.h"
#include "proto/ir/listing.h"

static void write_graph_output(struct pipeline *pipeline) {
    struct context *context = pipeline->context;
    const struct program *program = pipeline->run.program;
    struct compile_result *result = pipeline->result;
    struct rope *answer = &result->answer;
    bool strip = result->options.strip_metadata;
    pipeline_finish(pipeline);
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
    struct pipeline *pipeline = data;
    pipeline_start(pipeline);
    const struct compile_options *options = pipeline->options;
    if (options->executable) {
        context_fail(
            pipeline->context, ERROR_WEIGHTS_NEEDED,
            "A .pte file holds weights, and bare JSON has none. Send the .pt2 archive that torch.export.save wrote.");
    }
    if (options->core_opset) {
        pipeline->run.opset =
            opset_core(pipeline->context, pipeline->run.registry, span_of(options->keep.text));
    }
    if (pipeline->diagnostics.pass_count) {
        pipeline_run(pipeline, graph_pipeline);
    } else {
        check_final_equivalence(pipeline);
    }
    uint64_t start = context_clock();
    write_graph_output(pipeline);
    pipeline_end_stage(pipeline, "write", start);
}

bool compile(const struct compiler *compiler, struct context *context,
             const struct compile_job *job, struct compile_result *result) {
    *result = (struct compile_result){.options = job->options};
    struct pipeline pipeline = {compiler, context, job, .result = result};
    return context_run(context, compile_graph, &pipeline);
}
