/* Compiles each program of a job, and puts their results together. */
#include <stdio.h>
#include <unistd.h>

#include "passes/driver/library/job.h"
#include "proto/base/json_writer.h"
#include "proto/base/text.h"

static void add_time(dealias_job *job, const char *name, uint64_t nanoseconds) {
    for (size_t i = 0; i < job->stage_count; i++) {
        if (strcmp(job->stages[i].name, name) == 0) {
            job->stages[i].nanoseconds += nanoseconds;
            return;
        }
    }
    if (job->stage_count < MAX_STAGES) {
        job->stages[job->stage_count++] = (struct dealias_stage){name, nanoseconds};
    }
}

const struct dealias_stage *dealias_stage_at(const dealias_job *job, size_t index) {
    return index < job->stage_count ? &job->stages[index] : NULL;
}

static void take_result(dealias_job *job, const struct compile_result *result) {
    for (size_t i = 0; i < result->stage_count; i++) {
        add_time(job, result->stages[i].name, result->stages[i].nanoseconds);
    }
    if (result->options.target) {
        job->options = result->options;
    }
}

static bool is_archive(const dealias_job *job) {
    return job->archive.programs.count > 0;
}

static bool wants_program(const struct compile_options *options) {
    return options->output == OUTPUT_FORM_FULL || options->output == OUTPUT_FORM_PROGRAM;
}

static struct span method_name(dealias_job *job, const struct named_program *program) {
    if (is_archive(job) && job->programs.count == 1) {
        return job->method.size ? job->method : SPAN("forward");
    }
    if (job->method.size && job->options.executable) {
        context_fail(&job->context, ERROR_INVALID_OPTION,
                     "method is for an archive of one program. Others keep their own names.");
    }
    return program->name;
}

static struct compile_job *describe_programs(dealias_job *job) {
    struct compile_options options = job->options;
    if (is_archive(job) && wants_program(&options)) {
        compile_options_set(&options, SPAN("output"), SPAN("program"), &job->error);
    }
    struct compile_job *jobs = NEW_ARRAY(&job->context, struct compile_job, job->programs.count);
    for (uint32_t i = 0; i < job->programs.count; i++) {
        struct named_program *program = job->programs.items[i];
        jobs[i] = (struct compile_job){
            .body = program->text,
            .options = options,
            .op_schemas = job->op_schemas,
            .shared_state = catalog_shared_state(&program->catalog),
            .tied_weights = program->hides_tied_weights ? TIED_WEIGHTS_HIDDEN
                                                        : catalog_tied_weights(&program->catalog),
            .method_name = method_name(job, program),
            .weights = &program->catalog.weights,
        };
    }
    return jobs;
}

static void compile_graphs(dealias_job *job, const struct compile_job *jobs) {
    struct context *context = &job->context;
    if (job->method.size || job->constant_methods.size) {
        context_fail(context, ERROR_INVALID_OPTION, "method and constant_methods need format=pte.");
    }
    for (uint32_t i = 0; i < job->programs.count; i++) {
        struct named_program *program = job->programs.items[i];
        bool compiled = compile(job->compiler, context, &jobs[i], &job->results[i]);
        take_result(job, &job->results[i]);
        program->compiled = job->results[i].answer;
        if (!compiled && job->programs.count == 1) {
            context_unwind(context);
        } else if (!compiled) {
            char file[256];
            (void)snprintf(file, sizeof file, is_archive(job) ? "models/%s.json" : "%s",
                           program->name.data);
            context_fail_within(context, file, ERROR_NONE);
        }
    }
}

static void compile_methods(dealias_job *job, const struct compile_job *jobs) {
    struct executable_job whole = {
        jobs, job->programs.count, job->constant_methods, job->calibration,
        job->threads ? job->threads : (uint32_t)sysconf(_SC_NPROCESSORS_ONLN)};
    job->executable = compile_executable(job->compiler, &job->context, &whole, job->results);
    for (uint32_t i = 0; i < job->programs.count; i++) {
        take_result(job, &job->results[i]);
    }
    if (!job->executable) {
        context_unwind(&job->context);
    }
}

/* {"programs": {NAME: ...}} of the diagnostics or the results, and the plans of all methods. */
static struct rope join_json(dealias_job *job, bool diagnostics) {
    struct json_writer out = {.context = &job->context};
    json_begin_object(&out, NULL);
    json_begin_object(&out, "programs");
    for (uint32_t i = 0; i < job->programs.count; i++) {
        struct compile_result *result = &job->results[i];
        json_put_key(&out, job->programs.items[i]->name);
        json_put_raw(&out, NULL,
                     diagnostics ? result->diagnostics
                                 : rope_flatten(out.context, &result->answer));
    }
    json_end_object(&out);
    if (job->executable) {
        json_begin_object(&out, "plan");
        for (uint32_t i = 0; i < job->programs.count; i++) {
            json_put_key(&out, job->results[i].report->plan.method);
            json_put_raw(&out, NULL, job->results[i].report->plan.json);
        }
        json_end_object(&out);
    }
    if (job->executable && job->executable->quantization.size) {
        json_put_raw(&out, "quantization", job->executable->quantization);
    }
    json_end_object(&out);
    return out.text;
}

static struct rope join_listings(dealias_job *job) {
    struct context *context = &job->context;
    struct rope joined = {0};
    for (uint32_t i = 0; i < job->programs.count; i++) {
        struct span heading = job_keep(job, job->programs.items[i]->name);
        text_make_printable((char *)heading.data);
        rope_append(context, &joined, context_format(context, "# program %s\n", heading.data));
        rope_splice(context, &joined, rope_flatten(context, &job->results[i].answer));
    }
    return joined;
}

static enum dealias_result kind_of_result(const dealias_job *job) {
    if (!wants_program(&job->options)) {
        return job->options.output == OUTPUT_FORM_TEXT ? DEALIAS_LISTING : DEALIAS_DIAGNOSTICS;
    }
    return job->executable   ? DEALIAS_EXECUTABLE
           : is_archive(job) ? DEALIAS_ARCHIVE
                             : DEALIAS_PROGRAM;
}

static void gather_results(dealias_job *job) {
    job->kind = kind_of_result(job);
    if (job->programs.count == 1) {
        job->diagnostics = job_keep(job, job->results->diagnostics);
        job->text = job->kind < DEALIAS_ARCHIVE ? job->results->answer : job->text;
        return;
    }
    struct rope diagnostics = join_json(job, true);
    job->diagnostics = rope_flatten(&job->context, &diagnostics);
    if (job->kind < DEALIAS_ARCHIVE) {
        job->text = job->kind == DEALIAS_LISTING ? join_listings(job) : join_json(job, false);
        rope_finish(&job->context, &job->text);
    }
}

static void compile_all(dealias_job *job, const void *unused) {
    (void)unused;
    struct context *context = &job->context;
    if (job->results || job->has_input == (job->programs.count > 0)) {
        context_fail(context, ERROR_INVALID_OPTION,
                     "A job is compiled once, and has either an input or added programs.");
    }
    if (job->calibration.size && !job->options.quantize) {
        context_fail(context, ERROR_INVALID_OPTION, "calibration needs quantize=int4.");
    }
    context_check_deadline(context);
    uint64_t start = context_clock();
    if (job->has_input) {
        job_decode_input(job);
    }
    struct compile_job *jobs = describe_programs(job);
    job->results = NEW_ARRAY(context, struct compile_result, job->programs.count);
    add_time(job, "decode", context_clock() - start);
    (job->options.executable ? compile_methods : compile_graphs)(job, jobs);
    archive_check_unchanged(&job->archive);
    gather_results(job);
    job->compiled = true;
    job->error = (struct error){0}; /* of a check that gave up */
}

bool dealias_compile(dealias_job *job) {
    return job_run(job, compile_all, NULL);
}
