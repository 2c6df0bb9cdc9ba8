/* `dealias compile`: the engine from file to file. */
#include <stdlib.h>
#include <unistd.h>

#include "proto/archive/encoding.h"
#include "server/cli/report.h"
#include "server/commands.h"
#include "server/compilation.h"
#include "server/files.h"
#include "server/problem.h"

struct invocation {
    const struct settings *settings;
    struct context context;
    struct compilation compilation;
    int input;
    struct output output;
    struct progress progress;
    struct span report; /* what --diagnostics gets */
};

/* One schema a line, with blank lines and # comments; or a JSON array, as in an archive. */
static void read_schema_file(struct context *context, const char *path, span_vector *schemas) {
    struct span text = encoding_to_utf8(context, file_read(context, path));
    const char *end = text.data + text.size;
    for (const char *line = text.data, *stop; line < end; line = stop + 1) {
        stop = memchr(line, '\n', (size_t)(end - line));
        stop = stop ? stop : end;
        struct span schema = encoding_trim((struct span){line, (size_t)(stop - line)});
        if (span_starts_with(schema, SPAN("["))) {
            archive_read_op_schemas(context, text, path, schemas);
            return;
        }
        if (schema.size && schema.data[0] != '#') {
            VECTOR_PUSH(context, schemas, schema);
        }
    }
}

static void read_schemas(struct invocation *invocation) {
    const struct settings *settings = invocation->settings;
    span_vector *schemas = &invocation->compilation.op_schemas;
    for (size_t i = 0; i < settings->op_schemas.count; i++) {
        VECTOR_PUSH(&invocation->context, schemas, span_of(settings->op_schemas.items[i]));
    }
    for (size_t i = 0; i < settings->op_schema_files.count; i++) {
        read_schema_file(&invocation->context, settings->op_schema_files.items[i], schemas);
    }
}

static void compile_input(struct invocation *invocation) {
    struct context *context = &invocation->context;
    const char *path = invocation->settings->input;
    file_open(context, path, &invocation->input);
    if (invocation->settings->timeout) {
        context->deadline = context_clock() + invocation->settings->timeout;
    }
    if (archive_recognize(file_read_start(context, invocation->input, path, 4))) {
        compilation_run_archive_file(&invocation->compilation, invocation->input);
    } else {
        compilation_run_bytes(&invocation->compilation,
                              file_read_start(context, invocation->input, path, SIZE_MAX));
    }
    context->deadline = 0;
}

static void write_archive_bytes(void *data, struct span bytes) {
    struct invocation *invocation = data;
    output_write(&invocation->output, bytes);
    progress_advance(&invocation->progress, bytes.size);
}

static void write_archive(struct invocation *invocation) {
    struct compilation *compilation = &invocation->compilation;
    if (isatty(fileno(invocation->output.stream))) {
        context_fail(&invocation->context, ERROR_USAGE,
                     "The result is an archive. Name a file with -o, or ask for --output text.");
    }
    if (isatty(STDERR_FILENO) && !invocation->settings->quiet) {
        invocation->progress = (struct progress){.total = compilation->archive.unpacked_size,
                                                 .last_shown = context_clock()};
    }
    archive_write(&compilation->archive, compilation->diagnostics,
                  (struct sink){write_archive_bytes, invocation});
}

static void write_answer(struct invocation *invocation) {
    const struct compilation *compilation = &invocation->compilation;
    output_open(&invocation->context, &invocation->output, invocation->settings->output);
    if (compilation->answer_is_archive) {
        write_archive(invocation);
    }
    for (uint32_t i = 0; i < compilation->answer.pieces.count; i++) {
        output_write(&invocation->output, compilation->answer.pieces.items[i]);
    }
    /* An archive may replace the only copy of its weights. */
    output_commit(&invocation->output, compilation->answer_is_archive);
}

static void write_report(void *data) {
    struct invocation *invocation = data;
    if (invocation->settings->diagnostics) {
        output_open(&invocation->context, &invocation->output, invocation->settings->diagnostics);
        output_write(&invocation->output, invocation->report);
        output_commit(&invocation->output, false);
    }
}

/* The program is written last, so that it exists only if all else went well. */
static void run(void *data) {
    struct invocation *invocation = data;
    read_schemas(invocation);
    compile_input(invocation);
    invocation->report = invocation->compilation.diagnostics;
    write_report(invocation);
    write_answer(invocation);
}

/* The reason takes the place of the diagnostics, so that those of an earlier run do not remain. */
static void write_refusal(struct invocation *invocation) {
    char *problem = problem_print(invocation->context.error);
    if (problem) {
        struct error ignored = {0};
        invocation->context.error = &ignored;
        invocation->report = span_of(problem);
        context_run(&invocation->context, write_report, invocation);
        output_close(&invocation->output);
        invocation->context.error = NULL;
    }
    free(problem);
}

static bool invoke(const struct settings *settings, const struct compiler *compiler,
                   struct arena *arena, struct error *error) {
    struct invocation invocation = {
        .settings = settings,
        .context = {.arena = arena, .error = error},
        .compilation = {.compiler = compiler,
                        .context = &invocation.context,
                        .options = settings->options,
                        .max_size = SIZE_MAX},
        .input = -1,
    };
    compile_options_offer(&invocation.compilation.options, SPAN("output"), SPAN("program"), error);
    bool done = context_run(&invocation.context, run, &invocation);
    progress_erase(&invocation.progress);
    output_close(&invocation.output);
    archive_close(&invocation.compilation.archive);
    if (invocation.input >= 0) {
        close(invocation.input);
    }
    if (done) {
        report_diagnostics(invocation.report, settings->input, !settings->quiet);
    } else {
        write_refusal(&invocation);
    }
    return done;
}

/* Only the program may replace the input. */
static bool check_paths(const struct settings *settings, struct error *error) {
    if (!settings->input) {
        return error_set(error, ERROR_USAGE, "Name an input: dealias compile IN -o OUT.");
    }
    const char *report = settings->diagnostics;
    if (report &&
        (file_is_same(report, settings->input) || strcmp(report, settings->output) == 0)) {
        return error_set(error, ERROR_USAGE, "--diagnostics needs a file of its own.");
    }
    bool is_program = settings->options.output == OUTPUT_FORM_PROGRAM ||
                      settings->options.output == OUTPUT_FORM_FULL;
    if (!is_program && file_is_same(settings->output, settings->input)) {
        return error_set(error, ERROR_USAGE, "This --output would replace the program in %s.",
                         settings->input);
    }
    return true;
}

bool command_compile(const struct settings *settings, struct error *error) {
    struct compiler *compiler = check_paths(settings, error) ? compiler_create(error) : NULL;
    if (!compiler) {
        return false;
    }
    struct arena *arena = arena_create(settings->max_request_memory);
    bool done = arena ? invoke(settings, compiler, arena, error)
                      : error_set(error, ERROR_INTERNAL, "There is no memory left.");
    arena_destroy(arena);
    compiler_destroy(compiler);
    return done;
}
