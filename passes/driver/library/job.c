/* The life of a job, its errors and its settings. */
#include "passes/driver/library/job.h"

#include <stdlib.h>

#include "proto/base/text.h"

const char *dealias_version(void) {
    return DEALIAS_VERSION;
}

dealias_compiler *dealias_compiler_create(void) {
    return (dealias_compiler *)compiler_create(&(struct error){0});
}

void dealias_compiler_destroy(dealias_compiler *compiler) {
    compiler_destroy((struct compiler *)compiler);
}

static void start(dealias_job *job, const struct compiler *compiler, struct arena *arena) {
    *job = (dealias_job){
        .compiler = compiler,
        .context = {.arena = arena, .error = &job->error, .abandoned = &job->cancelled},
        .options = compile_options_default(),
        .max_inflated = SIZE_MAX,
        .max_unpacked = UINT64_MAX,
    };
}

dealias_job *dealias_job_create(const dealias_compiler *compiler, size_t memory_limit) {
    dealias_job *job = compiler ? malloc(sizeof *job) : NULL;
    struct arena *arena = job ? arena_create(memory_limit) : NULL;
    if (!arena) {
        free(job);
        return NULL;
    }
    start(job, (const struct compiler *)compiler, arena);
    return job;
}

size_t dealias_job_reset(dealias_job *job, size_t keep) {
    archive_close(&job->archive);
    start(job, job->compiler, job->context.arena);
    return arena_reset(job->context.arena, keep);
}

void dealias_job_destroy(dealias_job *job) {
    if (job) {
        archive_close(&job->archive);
        arena_destroy(job->context.arena);
        free(job);
    }
}

size_t dealias_job_memory(const dealias_job *job) {
    return arena_peak(job->context.arena);
}

/* ---- Steps and their errors ---- */

static const char *printable(char *text) {
    text_make_printable(text);
    return text;
}

static const enum dealias_cause causes[] = {
    [CAUSE_MALFORMED] = DEALIAS_MALFORMED, [CAUSE_REFUSED] = DEALIAS_REFUSED,
    [CAUSE_LIMIT] = DEALIAS_LIMIT,         [CAUSE_TIMEOUT] = DEALIAS_TIMEOUT,
    [CAUSE_INTERNAL] = DEALIAS_INTERNAL,   [CAUSE_IO] = DEALIAS_IO,
};

struct step_call {
    dealias_job *job;
    void (*step)(dealias_job *job, const void *argument);
    const void *argument;
};

static void call_step(void *data) {
    const struct step_call *call = data;
    call->step(call->job, call->argument);
}

bool job_run(dealias_job *job, void (*step)(dealias_job *job, const void *argument),
             const void *argument) {
    struct error *error = &job->error;
    if (!job->failure.code &&
        !context_run(&job->context, call_step, &(struct step_call){job, step, argument})) {
        job->failure = (struct dealias_failure){
            .cause = causes[error_cause(error->code)],
            .code = error_name(error->code),
            .title = error_title(error->code),
            .detail = printable(error->detail),
            .node = printable(error->node),
            .source = printable(error->source),
            .pointer = printable(error->pointer),
            .offset = error->has_offset ? (int64_t)error->offset : -1,
        };
    }
    return !job->failure.code;
}

const struct dealias_failure *dealias_error(const dealias_job *job) {
    return job->failure.code ? &job->failure : NULL;
}

struct span job_keep(dealias_job *job, struct span text) {
    char *copy = context_alloc(&job->context, text.size + 1, 1);
    bytes_copy(copy, text.data, text.size);
    return (struct span){copy, text.size};
}

/* ---- Options ---- */

/* These concern the file as a whole, and not the passes. */
enum {
    OPTION_METHOD,
    OPTION_CONSTANT_METHODS,
    OPTION_CALIBRATION,
    FILE_OPTION_COUNT,
};

static const struct dealias_option file_options[FILE_OPTION_COUNT] = {
    {"method", "NAME", "With format=pte, the name of an archive's only method (default: forward)."},
    {"constant_methods", "JSON",
     "With format=pte, methods that return constants: {\"get_max_seq_len\": 128}."},
    {"calibration", "JSON",
     "With quantize=int4, the mean squares of each weight's inputs (default: from the archive)."},
};

bool dealias_describe_option(size_t index, struct dealias_option *option) {
    size_t count = 0;
    while (compile_options_describe(count)) {
        count++;
    }
    if (index < count) {
        const struct option_description *known = compile_options_describe(index);
        *option = (struct dealias_option){known->name, known->values, known->help};
    } else if (index - count < FILE_OPTION_COUNT) {
        *option = file_options[index - count];
    }
    return index < count + FILE_OPTION_COUNT;
}

static void set_option(dealias_job *job, const void *argument) {
    const struct span *pair = argument;
    if (span_equal(pair[0], span_of(file_options[OPTION_METHOD].name))) {
        job->method = job_keep(job, pair[1]);
    } else if (span_equal(pair[0], span_of(file_options[OPTION_CONSTANT_METHODS].name))) {
        job->constant_methods = job_keep(job, pair[1]);
    } else if (span_equal(pair[0], span_of(file_options[OPTION_CALIBRATION].name))) {
        job->calibration = job_keep(job, pair[1]);
    } else if (!compile_options_set(&job->options, pair[0], pair[1], &job->error)) {
        context_unwind(&job->context);
    }
}

bool dealias_set_option(dealias_job *job, const char *name, const char *value) {
    return job_run(job, set_option, (struct span[]){span_of(name), span_of(value)});
}

const char *dealias_target(const dealias_job *job) {
    return job->options.target->name;
}

/* ---- Limits and progress ---- */

void dealias_set_timeout(dealias_job *job, double seconds) {
    const double century = 3e9;
    bool limited = seconds > 0 && seconds < century;
    job->context.deadline = limited ? context_clock() + (uint64_t)(seconds * 1e9) : 0;
}

void dealias_set_threads(dealias_job *job, uint32_t threads) {
    job->threads = threads;
}

void dealias_cancel(dealias_job *job) {
    job->cancelled = true;
}

void dealias_set_size_limits(dealias_job *job, uint64_t inflated, uint64_t unpacked) {
    job->max_inflated = inflated < SIZE_MAX ? inflated : SIZE_MAX;
    job->max_unpacked = unpacked;
}

void dealias_set_scratch_folder(dealias_job *job, const char *folder) {
    job->scratch_folder = folder;
    job->has_scratch_folder = true;
}

void dealias_set_progress(dealias_job *job, dealias_progress *progress, void *data) {
    job->progress = progress;
    job->progress_data = data;
}

void job_report_progress(const dealias_job *job, const char *step, uint64_t done, uint64_t total) {
    if (job->progress) {
        job->progress(job->progress_data, step, done < total ? done : total, total);
    }
}
