/* runner [--refresh] FILE...: runs the pass tests in the files, or rewrites their expectations. */
#include <stdio.h>

#include "passes/driver/compile.h"
#include "tests/passes/cases.h"
#include "tests/support/executable.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

enum {
    ARENA_LIMIT = 1 << 30
};

struct trial {
    const struct compiler *compiler;
    struct context *context;
    struct pass_case *subject;
    bool refresh;
    struct compile_job job;
    bool all_remarks;
    bool whole_target; /* neither `passes` nor `skip` was given */
    struct rope outcome;
    struct error refusal;
};

/* ---- The header ---- */

static bool take_setting(struct span line, const char *name, struct span *value) {
    size_t start = strlen("# ") + strlen(name) + strlen(":");
    if (line.size < start || !span_starts_with(line, SPAN("# ")) ||
        memcmp(line.data + 2, name, strlen(name)) != 0 || line.data[start - 1] != ':') {
        return false;
    }
    start += start < line.size && line.data[start] == ' ';
    *value = (struct span){line.data + start, line.size - start};
    value->size -= value->size && value->data[value->size - 1] == '\n';
    return true;
}

static void set_option(struct trial *trial, const char *name, struct span value) {
    VECTOR(char) compact = {0};
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] != ' ') {
            VECTOR_PUSH(trial->context, &compact, value.data[i]);
        }
    }
    value = compact.count ? (struct span){compact.items, compact.count} : SPAN("");
    if (!compile_options_offer(&trial->job.options, span_of(name), value, trial->context->error)) {
        context_unwind(trial->context);
    }
}

/* An option keeps the first value that it is given. */
static void read_settings(struct trial *trial, struct span text) {
    while (text.size) {
        struct span line = take_line(&text);
        struct span value;
        const struct option_description *option;
        for (size_t i = 0; (option = compile_options_describe(i)); i++) {
            if (take_setting(line, option->name, &value)) {
                set_option(trial, option->name, value);
            }
        }
        if (take_setting(line, "passes", &value) || take_setting(line, "skip", &value)) {
            trial->whole_target = false;
        } else if (take_setting(line, "schema", &value)) {
            VECTOR_PUSH(trial->context, &trial->job.op_schemas, value);
        } else if (take_setting(line, "shared", &value)) {
            VECTOR_PUSH(trial->context, &trial->job.shared_state, value);
        } else if (take_setting(line, "remarks", &value)) {
            trial->all_remarks = span_equal(value, SPAN("all"));
        }
    }
}

static void prepare_job(struct trial *trial) {
    trial->job.options = compile_options_default();
    trial->whole_target = true;
    set_option(trial, "verify", SPAN("true"));
    read_settings(trial, trial->subject->input);
    read_settings(trial, trial->subject->shared);
    /* A case's line numbers would only clutter the listings of a .pte. */
    set_option(trial, "metadata", trial->job.options.executable ? SPAN("strip") : SPAN("keep"));
    set_option(trial, "output", trial->job.options.executable ? SPAN("text") : SPAN("program"));
    trial->job.body = text_to_json(trial->context, trial->subject->input);
}

/* ---- The outcome ---- */

static void add_line(struct trial *trial, struct span kind, struct span code, struct span node) {
    struct span line = context_format(trial->context, "%.*s %.*s%s%.*s\n", SPAN_ARGS(kind),
                                      SPAN_ARGS(code), node.size ? " at " : "", SPAN_ARGS(node));
    rope_append(trial->context, &trial->outcome, line);
}

static void add_remarks(struct trial *trial, const struct compile_result *result) {
    for (uint32_t i = 0; i < result->report->pass_count; i++) {
        const struct pass_report *pass = &result->report->passes[i];
        for (uint32_t j = 0; j < pass->remarks.count; j++) {
            const struct remark *remark = &pass->remarks.items[j];
            if (trial->all_remarks || remark->kind != REMARK_APPLIED) {
                add_line(trial, span_of(remark_kind_name(remark->kind)), span_of(remark->code),
                         remark->node ? node_label(result->program, remark->node) : SPAN(""));
            }
        }
    }
}

/* Returns whether `print_after` asked for any. */
static bool add_listings(struct trial *trial, const struct diagnostics *report) {
    bool any = false;
    for (uint32_t i = 0; i < report->pass_count; i++) {
        if (report->passes[i].listing.size) {
            add_line(trial, SPAN("after"), span_of(report->passes[i].name), SPAN(""));
            rope_append(trial->context, &trial->outcome, report->passes[i].listing);
            any = true;
        }
    }
    return any;
}

/* A finished program has nothing left for the passes to do. */
static void check_fixed_point(struct trial *trial, struct span program) {
    struct context *context = trial->context;
    struct compile_result again;
    trial->job.body = program;
    if (!compile(trial->compiler, context, &trial->job, &again)) {
        print_error("Compiling the output again failed.\n");
        context_unwind(context);
    }
    struct span second = rope_flatten(context, &again.answer);
    if (!span_equal(program, second)) {
        size_t same = 0;
        while (program.data[same] == second.data[same]) {
            same++;
        }
        fprintf(stderr, "First:\n%sSecond:\n%s", text_from_json(context, program).data,
                text_from_json(context, second).data);
        same -= same < 100 ? same : 100;
        context_fail(context, ERROR_INTERNAL,
                     "Compiling the output again changes\n%.200s\nto\n%.200s", program.data + same,
                     second.data + same);
    }
}

static void find_outcome(void *data) {
    struct trial *trial = data;
    struct context *context = trial->context;
    prepare_job(trial);
    struct compile_result result;
    struct span file;
    bool is_executable = trial->job.options.executable;
    bool compiled = is_executable ? lower_with_made_up_weights(trial->compiler, context, trial->job,
                                                               PLAUSIBLE_NUMBERS, &result, &file)
                                  : compile(trial->compiler, context, &trial->job, &result);
    if (!compiled) {
        /* Our own fault is never what a test expects. */
        if (error_cause(context->error->code) == CAUSE_INTERNAL) {
            context_unwind(context);
        }
        trial->refusal = *context->error;
        add_line(trial, SPAN("refused"), span_of(error_name(trial->refusal.code)),
                 span_of(trial->refusal.node));
        return;
    }
    struct span answer = rope_flatten(context, &result.answer);
    if (!add_listings(trial, result.report)) {
        rope_append(context, &trial->outcome,
                    is_executable ? answer : text_from_json(context, answer));
    }
    add_remarks(trial, &result);
    add_line(trial, SPAN("verdict"), span_of(verdict_name(result.report->verification.verdict)),
             SPAN(""));
    if (trial->whole_target && !is_executable) {
        check_fixed_point(trial, answer);
    }
}

static void run_case(void **state) {
    struct trial *trial = *state;
    struct context *context = trial->context;
    *context->error = (struct error){0};
    if (!context_run(context, find_outcome, trial)) {
        fail_msg("%s at %s: %s", error_name(context->error->code), context->error->node,
                 context->error->detail);
    }
    struct span outcome = rope_flatten(context, &trial->outcome);
    if (span_equal(outcome, trial->subject->expected)) {
        return;
    }
    fprintf(stderr, "Expected:\n%.*sFound:\n%s%s\n", SPAN_ARGS(trial->subject->expected),
            outcome.data, trial->refusal.detail);
    if (!trial->refresh) {
        fail_msg("The outcome differs. If it is right, `make refresh-tests` records it.");
    }
    trial->subject->expected = outcome;
}

/* ---- Files ---- */

struct file_run {
    struct trial blank;
    const char *path;
    int failures;
};

static void run_file(void *data) {
    struct file_run *run = data;
    struct context *context = run->blank.context;
    case_list cases = cases_read(context, run->path);
    struct CMUnitTest *tests = NEW_ARRAY(context, struct CMUnitTest, cases.count);
    for (uint32_t i = 0; i < cases.count; i++) {
        struct trial *trial = COPY_ARRAY(context, struct trial, &run->blank, 1);
        trial->subject = &cases.items[i];
        tests[i] = (struct CMUnitTest){cases.items[i].name, run_case, .initial_state = trial};
    }
    run->failures += _cmocka_run_group_tests(run->path, tests, cases.count, NULL, NULL);
    if (run->blank.refresh) {
        cases_write(context, run->path, &cases);
    }
}

int main(int argc, char **argv) {
    struct error error = {0};
    struct context context = {.arena = arena_create(ARENA_LIMIT), .error = &error};
    struct compiler *compiler = compiler_create(&error);
    bool refresh = argc > 1 && strcmp(argv[1], "--refresh") == 0;
    struct file_run run = {.blank = {compiler, &context, .refresh = refresh}};
    bool working = compiler && context.arena;
    for (int i = 1 + refresh; working && i < argc; i++) {
        run.path = argv[i];
        working = context_run(&context, run_file, &run);
        arena_reset(context.arena, ARENA_LIMIT);
    }
    if (!working || run.failures) {
        fprintf(stderr, "%d pass tests failed. %s\n", run.failures, working ? "" : error.detail);
    }
    compiler_destroy(compiler);
    arena_destroy(context.arena);
    return !working || run.failures;
}
