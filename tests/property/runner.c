/* runner FIRST_SEED COUNT all|one: compiles random programs and holds each output program to these
 * properties.
 *
 * - The checker follows it, and finds that it means what its input program does.
 * - That is so at other sizes too, if its sizes are symbolic: at each small one in their range.
 * - Compiling it again changes nothing, if it went through a whole target.
 *
 * A failure is made as small as it can be, and printed as a pass test. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "passes/driver/compile.h"
#include "passes/driver/pipeline.h"
#include "tests/property/generator.h"
#include "tests/support/checker.h"
#include "tests/support/text.h"

enum {
    ARENA_LIMIT = 1 << 30,
    MOST_FAILURES = 5,
    /* Of a hundred. Refusing everything would pass all the properties. */
    MOST_REFUSED = 3,
};

#define UNSETTLED "A second compilation changes the output program."

struct attempt {
    struct context *context;
    const struct compiler *compiler;
    const struct registry *registry;
    struct generated program;
    struct span original; /* `program` as JSON, once it is needed */
    const struct target *target;
    struct span passes;    /* empty for the whole target */
    bool rejects_size_one; /* the compiler added an assertion, which the checker passes over */
};

struct tally {
    uint64_t compiled;
    uint64_t refused;
    uint64_t unsettled; /* changed by a second compilation, which does not stop the run */
    uint64_t failed;
};

/* ---- The properties ---- */

static void set_option(struct context *context, struct compile_job *job, const char *name,
                       struct span value) {
    if (!compile_options_set(&job->options, span_of(name), value, context->error)) {
        context_unwind(context);
    }
}

static struct span compile_body(struct attempt *attempt, struct span body) {
    struct context *context = attempt->context;
    struct compile_job job = {body, .options = compile_options_default()};
    set_option(context, &job, "target", span_of(attempt->target->name));
    set_option(context, &job, "output", SPAN("program"));
    if (attempt->passes.size) {
        set_option(context, &job, "passes", attempt->passes);
    }
    struct compile_result result;
    if (!compile(attempt->compiler, context, &job, &result)) {
        context_unwind(context);
    }
    struct span answer = rope_flatten(context, &result.answer);
    attempt->rejects_size_one |= strstr(answer.data, "as dealias assumed") != NULL;
    return answer;
}

/* The checker works out every other size from the examples of the symbols. */
static struct span with_other_examples(struct context *context, struct span json, int set) {
    struct span before = json;
    for (int i = 0; i < GENERATED_SYMBOLS; i++) {
        const struct generated_symbol *symbol = &generated_symbols[i];
        struct span key = context_format(context, "\"%s\", \"hint\": {\"as_int\": ", symbol->srepr);
        struct rope changed = {0};
        for (const char *found; (found = strstr(json.data, key.data));) {
            const char *number = found + key.size;
            rope_splice(context, &changed, (struct span){json.data, number - json.data});
            rope_append_integer(context, &changed, symbol->sizes[set]);
            json.data = strchr(number, '}');
        }
        rope_splice(context, &changed, span_of(json.data));
        json = rope_flatten(context, &changed);
    }
    if (span_equal(json, before)) {
        context_fail(context, ERROR_INTERNAL, "The program gives no example for a symbol.");
    }
    return json;
}

/* The output program is read from its JSON, so that the writer is checked too. */
static void require_equivalent(const struct attempt *attempt, struct span original,
                               struct span compiled) {
    struct context *context = attempt->context;
    const struct registry *registry = attempt->registry;
    struct verification found =
        equivalence_compare(registry, checker_read(context, registry, original),
                            checker_read(context, registry, compiled));
    if (found.verdict == VERDICT_UNKNOWN) {
        context_fail(context, ERROR_INTERNAL, "The verdict is unknown. %s", found.reason);
    }
}

static void compile_again(void *data) {
    struct attempt *attempt = data;
    attempt->original = compile_body(attempt, attempt->original);
}

static void require_fixed_point(struct attempt attempt, struct span compiled) {
    struct context *context = attempt.context;
    attempt.original = compiled;
    if (!context_run(context, compile_again, &attempt)) {
        context_fail(context, ERROR_INTERNAL, "Compiling again fails. %s",
                     context_format(context, "%s", context->error->detail).data);
    }
    if (!span_equal(compiled, attempt.original)) {
        context_fail(context, ERROR_INTERNAL, UNSETTLED);
    }
}

static void check_properties(void *data) {
    struct attempt *attempt = data;
    struct context *context = attempt->context;
    if (!attempt->original.size) {
        attempt->original = text_to_json(context, generated_text(context, &attempt->program));
    }
    struct span compiled = compile_body(attempt, attempt->original);
    require_equivalent(attempt, attempt->original, compiled);
    int sets = attempt->rejects_size_one ? LARGE_SIZE_SETS : attempt->program.size_sets;
    for (int set = 1; attempt->program.is_symbolic && set < sets; set++) {
        require_equivalent(attempt, with_other_examples(context, attempt->original, set),
                           with_other_examples(context, compiled, set));
    }
    if (!attempt->passes.size) {
        require_fixed_point(*attempt, compiled);
    }
}

static struct error try_attempt(struct attempt *attempt) {
    *attempt->context->error = (struct error){0};
    context_run(attempt->context, check_properties, attempt);
    return *attempt->context->error;
}

/* ---- Reporting a failure ---- */

static bool fails_alike(struct attempt attempt, const struct error *failure) {
    enum {
        TELLING_BYTES = 8
    };
    attempt.original = SPAN("");
    struct error error = try_attempt(&attempt);
    return error.code == failure->code &&
           (error.code == ERROR_REFUTED || !strncmp(error.detail, failure->detail, TELLING_BYTES));
}

/* Removing a line whose result is used gives another error, so such lines stay. */
static void remove_needless(struct attempt *attempt, span_list *list, const struct error *failure) {
    for (uint32_t i = list->count; i-- > 0;) {
        span_list before = *list;
        list->items = COPY_ARRAY(attempt->context, struct span, before.items, before.count);
        memmove(list->items + i, list->items + i + 1, (--list->count - i) * sizeof *list->items);
        if (!fails_alike(*attempt, failure)) {
            *list = before;
        }
    }
}

static void report(struct attempt attempt, uint64_t seed, struct error error) {
    if (error_cause(error.code) != CAUSE_MALFORMED) {
        remove_needless(&attempt, &attempt.program.outputs, &error);
        remove_needless(&attempt, &attempt.program.lines, &error);
        attempt.original = SPAN("");
        error = try_attempt(&attempt);
    }
    printf("=== seed %" PRIu64 "\n# %s at `%s`: %s\n# target: %s\n", seed, error_name(error.code),
           error.node, error.detail, attempt.target->name);
    if (attempt.passes.size) {
        printf("# passes: %.*s\n", SPAN_ARGS(attempt.passes));
    }
    printf("%s---\n\n", generated_text(attempt.context, &attempt.program).data);
    fflush(stdout);
}

/* ---- Seeds ---- */

/* The first pass, which all others need, and about half of the rest. */
static struct span choose_passes(struct context *context, const struct target *target,
                                 uint64_t *random) {
    struct span names = span_of(pipeline_passes[0]->name);
    for (const struct pass *const *pass = pipeline_passes + 1; *pass; pass++) {
        if (pass_serves(*pass, target) && random_below(random, 2)) {
            names = context_format(context, "%.*s,%s", SPAN_ARGS(names), (*pass)->name);
        }
    }
    return names;
}

struct run {
    struct attempt attempt;
    bool one_way; /* of the ways to compile a program, in turn; else all */
    uint64_t seed;
    struct tally tally;
};

static bool passes_with(struct run *run, const struct target *target, struct span passes) {
    run->attempt.target = target;
    run->attempt.passes = passes;
    struct error error = try_attempt(&run->attempt);
    run->tally.compiled++;
    if (!error.code || error_cause(error.code) == CAUSE_REFUSED) {
        run->tally.refused += error.code != ERROR_NONE;
        return true;
    }
    bool is_unsettled = strcmp(error.detail, UNSETTLED) == 0;
    uint64_t *count = is_unsettled ? &run->tally.unsettled : &run->tally.failed;
    if (++*count <= MOST_FAILURES) {
        report(run->attempt, run->seed, error);
    }
    return is_unsettled;
}

/* The ways are the targets, and last some passes of one of them. */
static void run_seed(void *data) {
    struct run *run = data;
    struct context *context = run->attempt.context;
    run->attempt.program = generate_program(context, run->seed);
    run->attempt.original = SPAN("");
    uint64_t targets = 1;
    while (pipeline_targets[targets]) {
        targets++;
    }
    bool passing = true;
    for (uint64_t way = 0; passing && way <= targets; way++) {
        if (run->one_way && way != run->seed % (targets + 1)) {
            continue;
        }
        uint64_t random = run->seed;
        const struct target *target =
            pipeline_targets[way < targets ? way
                                           : (uint64_t)random_below(&random, (int64_t)targets)];
        passing = passes_with(run, target,
                              way < targets ? SPAN("") : choose_passes(context, target, &random));
    }
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s FIRST_SEED COUNT all|one\n", argv[0]);
        return 2;
    }
    uint64_t first = strtoull(argv[1], NULL, 10);
    uint64_t count = strtoull(argv[2], NULL, 10);
    struct error error = {0};
    struct context lasting = {.arena = arena_create(ARENA_LIMIT), .error = &error};
    struct context context = {.arena = arena_create(ARENA_LIMIT), .error = &error};
    struct compiler *compiler = compiler_create(&error);
    struct run run = {{&context, compiler, .registry = checker_registry(&lasting)}, .seed = first};
    run.one_way = strcmp(argv[3], "one") == 0;
    bool working = compiler && context.arena;
    for (; working && run.seed - first < count && run.tally.failed < MOST_FAILURES; run.seed++) {
        working = context_run(&context, run_seed, &run);
        arena_reset(context.arena, ARENA_LIMIT);
    }
    printf("%" PRIu64 " random programs from seed %" PRIu64 ", compiled in %" PRIu64
           " ways: %" PRIu64 " refused, %" PRIu64 " unsettled, %" PRIu64 " failed. %s\n",
           run.seed - first, first, run.tally.compiled, run.tally.refused, run.tally.unsettled,
           run.tally.failed, working ? "" : error.detail);
    compiler_destroy(compiler);
    arena_destroy(context.arena);
    arena_destroy(lasting.arena);
    bool refuses_too_many = run.tally.refused * 100 > run.tally.compiled * MOST_REFUSED + 500;
    return !working || run.tally.failed || run.tally.unsettled || refuses_too_many;
}
