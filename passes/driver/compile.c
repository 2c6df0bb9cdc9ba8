/* A program goes one way: bytes, graph, passes, checks, bytes. */
#include "passes/driver/compile.h"

#include "passes/decompose/decompose.h"
#include "passes/driver/pipeline.h"
#include "passes/functionalize/functionalize.h"
#include "passes/ops/bind.h"
#include "passes/ops/core.h"
#include "passes/ops/view.h"
#include "passes/verify/equivalence.h"
#include "passes/verify/structure.h"
#include "proto/export/reader.h"
#include "proto/export/writer.h"
#include "proto/ir/listing.h"

struct compiler {
    struct arena *arena;
    const struct registry *registry;
};

/* ---- The compiler ---- */

struct setup {
    struct context context;
    struct compiler *compiler;
};

static void set_up(void *data) {
    struct setup *setup = data;
    struct context *context = &setup->context;
    struct registry *registry = registry_create(context);
    view_register_kernels(context, registry);
    functionalize_register_kernels(context, registry);
    decompose_register_kernels(context, registry);
    equivalence_register_kernels(context, registry);
    setup->compiler = NEW(context, struct compiler);
    *setup->compiler = (struct compiler){context->arena, registry};
}

struct compiler *compiler_create(struct error *error) {
    struct setup setup = {.context = {.arena = arena_create(SIZE_MAX), .error = error}};
    if (!setup.context.arena) {
        error_set(error, ERROR_MEMORY_LIMIT, "There is no memory for the table of operators.");
        return NULL;
    }
    if (!context_run(&setup.context, set_up, &setup)) {
        arena_destroy(setup.context.arena);
        return NULL;
    }
    return setup.compiler;
}

void compiler_destroy(struct compiler *compiler) {
    if (compiler) {
        arena_destroy(compiler->arena);
    }
}

/* ---- One compilation ---- */

struct program_run {
    const struct compiler *compiler;
    struct context *context;
    const struct compile_job *job;
    struct compile_result *result;
    struct pipeline pipeline;
    bool shared_state_unknown;
    const struct program *reference; /* what the checker compares with next; NULL if it is off */
};

/* Adds the time since `start` to a stage, and drops what the stage left in the scratch. */
static void end_stage(struct program_run *run, const char *name, uint64_t start) {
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

static void read_input(struct program_run *run) {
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
    };
    pipeline_start(&run->pipeline);
    run->shared_state_unknown = job->shared_state_unknown || request.shared_state_unknown;
    if (options->verify && (!only_reads || compile_options_demand_check(options))) {
        run->reference = program_copy(request.program);
    }
    end_stage(run, "read", start);
}

/* Compares `program` with the reference, and keeps the weakest verdict so far. */
static void compare_with_reference(struct program_run *run, const struct program *program) {
    struct verification *overall = &run->pipeline.diagnostics.verification;
    struct verification found =
        equivalence_compare(run->pipeline.run.registry, run->reference, program);
    if (found.verdict > overall->verdict) {
        *overall = found;
    }
}

/* Ends a stretch of passes, in which the computations stayed the same, before the graph is done. */
static void check_stretch(struct program_run *run) {
    if (run->reference) {
        uint64_t start = context_clock();
        compare_with_reference(run, pipeline_checkpoint(&run->pipeline));
        end_stage(run, "verify", start);
    }
}

/* The checker runs no arithmetic, so it covers the stretches on either side of this stage. */
static void run_decomposition(struct program_run *run) {
    check_stretch(run);
    pipeline_run_pass(&run->pipeline, PASS_DECOMPOSE);
    pipeline_run_pass(&run->pipeline, PASS_PROPAGATE_RESHAPES);
    run->pipeline.diagnostics.decomposed = true;
    if (run->reference) {
        uint64_t start = context_clock();
        run->reference = pipeline_checkpoint(&run->pipeline);
        end_stage(run, "verify", start);
    }
}

static void warn_of_unknown_ties(struct program_run *run) {
    struct pass_run *passes = &run->pipeline.run;
    passes->report = run->pipeline.diagnostics.passes;
    passes->repeating = false;
    for (uint32_t i = 0; run->shared_state_unknown && i < passes->program->output_specs.count;
         i++) {
        const struct output_spec *spec = &passes->program->output_specs.items[i];
        if (spec->kind == OUTPUT_BUFFER_MUTATION || spec->kind == OUTPUT_PARAMETER_MUTATION) {
            pass_remark(
                passes, REMARK_WARNING, "shared_state_unknown", NULL,
                "the archive does not say which weights share storage, and this program writes `%.*s`; if that is tied to another, the result is wrong. Save with PyTorch 2.9 or later",
                SPAN_ARGS(spec->target));
        }
    }
}

static void finish_passes(struct program_run *run) {
    struct compile_result *result = run->result;
    const struct diagnostics *diagnostics = &run->pipeline.diagnostics;
    warn_of_unknown_ties(run);
    pipeline_finish(&run->pipeline);
    for (uint32_t i = 0; i < diagnostics->pass_count; i++) {
        const struct pass_report *report = &diagnostics->passes[i];
        result->stages[result->stage_count++] =
            (struct stage_time){report->name, report->nanoseconds};
    }
}

/* ---- To a graph ---- */

static void write_graph_output(struct program_run *run) {
    struct context *context = run->context;
    const struct program *program = run->pipeline.run.program;
    struct compile_result *result = run->result;
    struct rope *answer = &result->answer;
    bool strip = result->options.strip_metadata;
    result->program = program;
    result->report = COPY_ARRAY(context, struct diagnostics, &run->pipeline.diagnostics, 1);
    result->diagnostics = diagnostics_print(program, &run->pipeline.diagnostics, !strip);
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
    read_input(run);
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
        finish_passes(run);
        uint64_t start = context_clock();
        structure_check(pipeline->run.program, pipeline->run.registry, pipeline_promise(options));
        end_stage(run, "check", start);
    }
    if (run->reference) {
        uint64_t start = context_clock();
        compare_with_reference(run, pipeline->run.program);
        end_stage(run, "verify", start);
    }
    uint64_t start = context_clock();
    write_graph_output(run);
    end_stage(run, "write", start);
}

bool compile(const struct compiler *compiler, struct context *context,
             const struct compile_job *job, struct compile_result *result) {
    *result = (struct compile_result){.options = job->options};
    struct program_run run = {compiler, context, job, .result = result};
    return context_run(context, compile_graph, &run);
}

struct executable *compile_executable(const struct compiler *compiler, struct context *context,
                                      const struct executable_job *job,
                                      struct compile_result *results) {
    (void)compiler, (void)job, (void)results;
    error_set(context->error, ERROR_INVALID_OPTION, "This build cannot write .pte files.");
    return NULL;
}

uint64_t executable_size(const struct executable *executable) {
    (void)executable;
    return 0;
}

void executable_write(const struct executable *executable, struct sink sink) {
    (void)executable, (void)sink;
}
