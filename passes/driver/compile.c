/* A request goes one way: bytes, graph, passes, check, bytes. */
#include "passes/driver/compile.h"

#include "passes/driver/pipeline.h"
#include "passes/driver/summary.h"
#include "passes/functionalize/functionalize.h"
#include "passes/lower/names.h"
#include "passes/ops/bind.h"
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

struct compilation {
    const struct compiler *compiler;
    struct context *context;
    const struct compile_job *job;
    struct compile_result *result;
    struct pass_run run;
    struct diagnostics diagnostics;
    uint64_t stage_start;
};

static void add_stage(struct compilation *compilation, const char *name, uint64_t nanoseconds) {
    struct compile_result *result = compilation->result;
    result->stages[result->stage_count++] = (struct stage_time){name, nanoseconds};
    compilation->stage_start = context_clock();
}

static void end_stage(struct compilation *compilation, const char *name) {
    context_drop_scratch(compilation->context);
    add_stage(compilation, name, context_clock() - compilation->stage_start);
}

static void take_options(struct compilation *compilation, const struct request *request) {
    struct context *context = compilation->context;
    struct compile_options *options = &compilation->result->options;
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

static void read_request(struct compilation *compilation) {
    struct context *context = compilation->context;
    const struct compile_job *job = compilation->job;
    struct request request = request_read(context, job->body);
    take_options(compilation, &request);
    for (size_t i = 0; i < job->op_schema_count; i++) {
        VECTOR_PUSH(context, &request.op_schemas, job->op_schemas[i]);
    }
    for (size_t i = 0; i < job->shared_state_count; i++) {
        VECTOR_PUSH(context, &request.shared_state, job->shared_state[i]);
    }
    struct registry *registry = registry_extend(context, compilation->compiler->registry);
    for (uint32_t i = 0; i < request.op_schemas.count; i++) {
        context_poll(context);
        registry_add_custom(context, registry, request.op_schemas.items[i]);
    }
    const struct compile_options *options = &compilation->result->options;
    program_bind(request.program, registry, pipeline_choose(options) == 0 && !options->verify);
    compilation->run = (struct pass_run){
        .program = request.program,
        .registry = registry,
        .target = options->target,
        .shared_state = request.shared_state.items,
        .shared_state_count = request.shared_state.count,
    };
    compilation->diagnostics.target = options->target->name;
    compilation->diagnostics.before = program_summarize(request.program);
    if (options->print_input) {
        compilation->diagnostics.listing_before =
            list_unfinished(request.program, !options->strip_metadata);
    }
}

/* The passes changed the program in place, so the request is read once more. */
static void verify(struct compilation *compilation) {
    const struct pass_run *run = &compilation->run;
    struct program *request = request_read(compilation->context, compilation->job->body).program;
    program_bind(request, run->registry, false);
    compilation->diagnostics.verification =
        equivalence_compare(run->registry, request, run->program);
}

static void write_answer(struct compilation *compilation) {
    struct context *context = compilation->context;
    const struct program *program = compilation->run.program;
    struct compile_result *result = compilation->result;
    struct rope *answer = &result->answer;
    bool strip = result->options.strip_metadata;
    result->diagnostics = diagnostics_print(program, &compilation->diagnostics, !strip);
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

static void run_stages(void *data) {
    struct compilation *compilation = data;
    struct diagnostics *diagnostics = &compilation->diagnostics;
    const struct compile_options *options = &compilation->result->options;
    read_request(compilation);
    end_stage(compilation, "read");
    pipeline_run(&compilation->run, options, diagnostics);
    for (uint32_t i = 0; i < diagnostics->pass_count; i++) {
        add_stage(compilation, diagnostics->passes[i].name, diagnostics->passes[i].nanoseconds);
    }
    if (diagnostics->pass_count) {
        structure_check(compilation->run.program, compilation->run.registry,
                        pipeline_promise(options));
        end_stage(compilation, "check");
    }
    if (options->verify) {
        verify(compilation);
        end_stage(compilation, "verify");
    }
    write_answer(compilation);
    end_stage(compilation, "write");
}

bool compile(const struct compiler *compiler, struct context *context,
             const struct compile_job *job, struct compile_result *result) {
    *result = (struct compile_result){.options = job->options};
    struct compilation compilation = {.compiler = compiler,
                                      .context = context,
                                      .job = job,
                                      .result = result,
                                      .stage_start = context_clock()};
    return context_run(context, run_stages, &compilation);
}
