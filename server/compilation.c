#include "server/compilation.h"

#include "proto/archive/encoding.h"
#include "proto/base/json.h"

void compilation_add_time(struct compilation *compilation, const char *name, uint64_t nanoseconds) {
    for (size_t i = 0; i < compilation->stage_count; i++) {
        if (strcmp(compilation->stages[i].name, name) == 0) {
            compilation->stages[i].nanoseconds += nanoseconds;
            return;
        }
    }
    if (compilation->stage_count < MAX_STAGES) {
        compilation->stages[compilation->stage_count++] = (struct stage_time){name, nanoseconds};
    }
}

/* Leaves the answer and the diagnostics in `compilation`. */
static bool compile_program(struct compilation *compilation, struct compile_job job) {
    job.op_schemas = compilation->op_schemas.items;
    job.op_schema_count = compilation->op_schemas.count;
    struct compile_result result = {.options = job.options};
    bool compiled = compile(compilation->compiler, compilation->context, &job, &result);
    for (size_t i = 0; i < result.stage_count; i++) {
        compilation_add_time(compilation, result.stages[i].name, result.stages[i].nanoseconds);
    }
    compilation->options = result.options;
    compilation->answer = result.answer;
    compilation->diagnostics = result.diagnostics;
    return compiled;
}

static void compile_entry(struct compilation *compilation, struct archive_program *program,
                          struct compile_options options) {
    struct compile_job job = {.body = program->text,
                              .options = options,
                              .shared_state = program->shared_state.items,
                              .shared_state_count = program->shared_state.count};
    if (!compile_program(compilation, job)) {
        const struct error cause = *compilation->context->error;
        if (compilation->archive.programs.count == 1) {
            context_unwind(compilation->context);
        }
        context_fail(compilation->context, cause.code, "In models/%s.json: %s", program->name.data,
                     cause.detail);
    }
    program->compiled = compilation->answer;
}

static void compile_several(struct compilation *compilation, struct compile_options options) {
    struct context *context = compilation->context;
    struct rope reports = {0};
    struct rope listings = {0};
    for (uint32_t i = 0; i < compilation->archive.programs.count; i++) {
        struct archive_program *program = &compilation->archive.programs.items[i];
        compile_entry(compilation, program, options);
        rope_append(context, &reports, i == 0 ? SPAN("{\"programs\":{") : SPAN(","));
        json_quote(context, &reports, program->name);
        rope_append(context, &reports, SPAN(":"));
        rope_splice(context, &reports, compilation->diagnostics);
        if (options.output == OUTPUT_FORM_TEXT) {
            rope_append(context, &listings,
                        context_format(context, "# program %s\n", program->name.data));
            rope_splice(context, &listings, rope_flatten(context, &program->compiled));
        }
    }
    rope_append(context, &reports, SPAN("}}"));
    compilation->diagnostics = rope_flatten(context, &reports);
    rope_finish(context, &listings);
    compilation->answer = options.output == OUTPUT_FORM_TEXT ? listings : reports;
}

static void compile_archive(struct compilation *compilation, uint64_t start) {
    struct archive *archive = &compilation->archive;
    compilation_add_time(compilation, "decode", context_clock() - start);
    for (uint32_t i = 0; i < archive->op_schemas.count; i++) {
        VECTOR_PUSH(compilation->context, &compilation->op_schemas, archive->op_schemas.items[i]);
    }
    struct compile_options options = compilation->options;
    if (options.output == OUTPUT_FORM_FULL || options.output == OUTPUT_FORM_PROGRAM) {
        compilation->answer_is_archive = true;
        compile_options_set(&options, SPAN("output"), SPAN("program"), compilation->context->error);
    }
    if (archive->programs.count == 1) {
        compile_entry(compilation, archive->programs.items, options);
    } else {
        compile_several(compilation, options);
    }
    if (compilation->answer_is_archive) {
        compilation->answer = (struct rope){0};
    }
}

void compilation_run_archive_file(struct compilation *compilation, int descriptor) {
    uint64_t start = context_clock();
    archive_open_file(compilation->context, &compilation->archive, descriptor);
    compile_archive(compilation, start);
}

void compilation_run_bytes(struct compilation *compilation, struct span input) {
    struct context *context = compilation->context;
    uint64_t start = context_clock();
    input = encoding_inflate(context, input, compilation->max_size);
    if (archive_recognize(input)) {
        archive_open_bytes(context, &compilation->archive, input, compilation->max_size);
        compile_archive(compilation, start);
        return;
    }
    encoding_reject_foreign(context, input);
    struct compile_job job = {.body = encoding_to_utf8(context, input),
                              .options = compilation->options};
    compilation_add_time(compilation, "decode", context_clock() - start);
    if (!compile_program(compilation, job)) {
        context_unwind(context);
    }
}
