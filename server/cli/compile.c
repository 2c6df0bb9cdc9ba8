/* `dealias compile`: the library from file to file. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/descriptor.h"
#include "server/cli/kernels.h"
#include "server/cli/output.h"
#include "server/cli/report.h"
#include "server/clock.h"
#include "server/commands.h"
#include "server/files.h"

struct invocation {
    const struct settings *settings;
    struct problem *problem;
    dealias_job *job;
    struct output output;
    struct progress progress;
};

static bool check_job(const struct invocation *invocation) {
    return !dealias_error(invocation->job) ||
           problem_from_job(invocation->problem, invocation->job);
}

static bool set_options(const struct invocation *invocation) {
    const struct settings *settings = invocation->settings;
    const char *extension = strrchr(settings->output, '.');
    dealias_set_option(invocation->job, "output", "program");
    if (extension && strcmp(extension, ".pte") == 0) {
        dealias_set_option(invocation->job, "format", "pte");
    }
    for (size_t i = 0; i < settings->option_names.count; i++) {
        dealias_set_option(invocation->job, settings->option_names.items[i],
                           settings->option_values.items[i]);
    }
    return check_job(invocation);
}

static bool add_schemas(const struct invocation *invocation) {
    const struct settings *settings = invocation->settings;
    for (size_t i = 0; i < settings->op_schemas.count; i++) {
        dealias_add_op_schema(invocation->job, settings->op_schemas.items[i]);
    }
    for (size_t i = 0; i < settings->op_schema_files.count; i++) {
        const char *path = settings->op_schema_files.items[i];
        size_t size;
        char *bytes = file_read(path, &size, invocation->problem);
        if (!bytes) {
            return false;
        }
        dealias_add_op_schemas(invocation->job, path, bytes, size);
        free(bytes);
    }
    return check_job(invocation);
}

static bool compile_input(struct invocation *invocation, const struct input *input) {
    dealias_job *job = invocation->job;
    if (isatty(STDERR_FILENO) && !invocation->settings->quiet) {
        invocation->progress.last_shown = context_clock();
        dealias_set_progress(job, progress_show, &invocation->progress);
    }
    if (input->bytes) {
        dealias_set_input(job, input->bytes, input->size);
    } else {
        dealias_set_input_file(job, input->descriptor);
    }
    dealias_set_timeout(job, clock_seconds(invocation->settings->timeout));
    dealias_compile(job);
    dealias_set_timeout(job, 0);
    return check_job(invocation);
}

static bool write_bytes(void *data, const void *bytes, size_t size) {
    struct invocation *invocation = data;
    return descriptor_write(invocation->output.descriptor, (struct span){bytes, size}) ||
           file_fail(invocation->problem, "write", invocation->output.path);
}

static bool write_result(struct invocation *invocation) {
    struct problem *problem = invocation->problem;
    enum dealias_result kind = dealias_result_kind(invocation->job);
    if (!output_open(&invocation->output, invocation->settings->output, problem)) {
        return false;
    }
    if ((kind == DEALIAS_ARCHIVE || kind == DEALIAS_EXECUTABLE) &&
        isatty(invocation->output.descriptor)) {
        problem_set(problem, PROBLEM_USAGE,
                    "The result is not text. Name a file with -o, or ask for --output text.");
    } else if (!dealias_write(invocation->job, write_bytes, invocation) && !problem->code) {
        problem_from_job(problem, invocation->job);
    }
    /* An archive may replace the only copy of its weights. */
    enum output_ending commit = kind == DEALIAS_ARCHIVE ? OUTPUT_COMMIT_DURABLY : OUTPUT_COMMIT;
    return output_close(&invocation->output, problem->code ? OUTPUT_DISCARD : commit, problem);
}

/* NAME.pte goes with NAME.ptd. */
static bool write_external_weights(struct invocation *invocation) {
    const struct settings *settings = invocation->settings;
    struct problem *problem = invocation->problem;
    const char *extension = strrchr(settings->output, '.');
    char path[PATH_MAX];
    if (!dealias_external_size(invocation->job)) {
        return true;
    }
    if (!extension || strcmp(extension, ".pte") != 0 || strlen(settings->output) >= sizeof path) {
        return problem_set(problem, PROBLEM_USAGE,
                           "--external-weights writes NAME.ptd, and so needs -o NAME.pte.");
    }
    (void)snprintf(path, sizeof path, "%.*s.ptd", (int)(extension - settings->output),
                   settings->output);
    const char *others[] = {settings->input, settings->output, settings->diagnostics,
                            settings->kernels};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (others[i] && output_is_same_file(path, others[i], STDIN_FILENO)) {
            return problem_set(problem, PROBLEM_USAGE, "The external weights would replace %s.",
                               others[i]);
        }
    }
    if (!output_open(&invocation->output, path, problem)) {
        return false;
    }
    if (!dealias_write_external(invocation->job, write_bytes, invocation) && !problem->code) {
        problem_from_job(problem, invocation->job);
    }
    return output_close(&invocation->output, problem->code ? OUTPUT_DISCARD : OUTPUT_COMMIT,
                        problem);
}

static bool write_report(const char *path, const char *text, struct problem *problem) {
    struct output output;
    if (!path || !output_open(&output, path, problem)) {
        return !path;
    }
    bool written =
        descriptor_write(output.descriptor, span_of(text)) || file_fail(problem, "write", path);
    return output_close(&output, written ? OUTPUT_COMMIT : OUTPUT_DISCARD, problem);
}

static bool write_kernels(const struct invocation *invocation) {
    const char *path = invocation->settings->kernels;
    if (!path) {
        return true;
    }
    char *line = kernels_line(dealias_diagnostics(invocation->job), invocation->problem);
    bool written = line && write_report(path, line, invocation->problem);
    free(line);
    return written;
}

/* Only the same program in the same form may replace the input. */
static bool check_output(const struct invocation *invocation) {
    const struct settings *settings = invocation->settings;
    enum dealias_result kind = dealias_result_kind(invocation->job);
    return kind == DEALIAS_PROGRAM || kind == DEALIAS_ARCHIVE ||
           !output_is_same_file(settings->output, settings->input, STDIN_FILENO) ||
           problem_set(invocation->problem, PROBLEM_USAGE,
                       "This result would replace the program in %s.", settings->input);
}

/* The result is written last, so that it exists only if all else went well. */
static bool run(struct invocation *invocation) {
    const struct settings *settings = invocation->settings;
    struct input input;
    if (!add_schemas(invocation) ||
        !input_open(&input, settings->input, settings->max_request_memory, invocation->problem)) {
        return false;
    }
    bool done = compile_input(invocation, &input) && check_output(invocation) &&
                write_report(settings->diagnostics, dealias_diagnostics(invocation->job),
                             invocation->problem) &&
                write_kernels(invocation) && write_external_weights(invocation) &&
                write_result(invocation);
    progress_erase(&invocation->progress);
    input_close(&input);
    return done;
}

/* The reason takes the place of the diagnostics, so that those of an earlier run do not remain. */
static void write_refusal(const struct invocation *invocation) {
    char *text = problem_print(invocation->problem);
    if (text) {
        write_report(invocation->settings->diagnostics, text, &(struct problem){0});
    }
    free(text);
}

/* Standard error is appended to, and may well go where standard output does. */
static bool collides(const char *report, const char *other, int other_standard) {
    return report && other && strcmp(report, "/dev/stderr") != 0 &&
           ((other_standard == STDOUT_FILENO && strcmp(report, other) == 0) ||
            output_is_same_file(report, other, other_standard));
}

static bool check_paths(const struct settings *settings, struct problem *problem) {
    if (!settings->input) {
        return problem_set(problem, PROBLEM_USAGE, "Name an input: dealias compile IN -o OUT.");
    }
    if (collides(settings->diagnostics, settings->output, STDOUT_FILENO) ||
        collides(settings->diagnostics, settings->input, STDIN_FILENO)) {
        return problem_set(problem, PROBLEM_USAGE, "--diagnostics needs a file of its own.");
    }
    if (collides(settings->kernels, settings->output, STDOUT_FILENO) ||
        collides(settings->kernels, settings->input, STDIN_FILENO) ||
        collides(settings->kernels, settings->diagnostics, STDOUT_FILENO)) {
        return problem_set(problem, PROBLEM_USAGE, "--kernels needs a file of its own.");
    }
    return true;
}

bool command_compile(const struct settings *settings, struct problem *problem) {
    if (!check_paths(settings, problem)) {
        return false;
    }
    dealias_compiler *compiler = dealias_compiler_create();
    struct invocation invocation = {
        .settings = settings,
        .problem = problem,
        .job = dealias_job_create(compiler, settings->max_request_memory),
    };
    if (!invocation.job) {
        problem_set(problem, PROBLEM_INTERNAL, "There is no memory left.");
    } else if (set_options(&invocation) && run(&invocation)) {
        report_messages(invocation.job, settings->input, !settings->quiet);
    } else {
        write_refusal(&invocation);
    }
    dealias_job_destroy(invocation.job);
    dealias_compiler_destroy(compiler);
    return !problem->code;
}
