/* Whatever the graph, compiling it with `verify=true` gives an answer or an error that is not ours.
 *
 * An input that starts with `{` is a request. Any other is a recipe: its first bytes choose a
 * fixture or a random program, and the rest damage it. What a recipe makes nearly always gets past
 * the reader, which mutations of JSON seldom do. */
#include <glob.h>
#include <stdio.h>

#include "passes/driver/compile.h"
#include "passes/driver/pipeline.h"
#include "proto/export/reader.h"
#include "tests/fuzz/harness.h"
#include "tests/property/generator.h"
#include "tests/support/checker.h"
#include "tests/support/executable.h"
#include "tests/support/reprint.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

enum {
    MOST_DAMAGES = 6,
    TARGET_COUNT = 4,
};

/* Made once, and kept for all inputs. */
static struct {
    struct compiler *compiler;
    struct arena *arena;
    const struct registry *registry;
    VECTOR(const struct op *) movers;
    VECTOR(struct span) fixtures;
} lasting;

static void prepare(struct context *context) {
    lasting.compiler = compiler_create(context->error);
    lasting.arena = arena_create(SIZE_MAX);
    struct context keeper = {lasting.arena, context->error, .escape = context->escape};
    struct registry *registry = checker_registry(&keeper);
    lasting.registry = registry;
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        const struct op *op = registry_edit(&keeper, registry, registry->sources.items[i].name);
        if (op->kernels[KEY_ELEMENT] ||
            (op->functional_variant && op->functional_variant->kernels[KEY_ELEMENT])) {
            VECTOR_PUSH(&keeper, &lasting.movers, op);
        }
    }
    glob_t paths;
    FUZZ_REQUIRE(lasting.compiler && glob("tests/fixtures/*.json", 0, NULL, &paths) == 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct span fixture = sandbox_read_file(&keeper, paths.gl_pathv[i]);
        VECTOR_PUSH(&keeper, &lasting.fixtures, fixture);
    }
    globfree(&paths);
}

/* ---- Recipes ---- */

struct recipe {
    struct context *context;
    struct span bytes;
    struct program *program;
};

static uint32_t take(struct recipe *recipe, uint32_t limit) {
    uint32_t number = 0;
    for (uint64_t reach = 1; reach < limit && recipe->bytes.size; reach <<= 8) {
        number = number << 8 | (unsigned char)*recipe->bytes.data++;
        recipe->bytes.size--;
    }
    return limit ? number % limit : 0;
}

static int64_t take_number(struct recipe *recipe) {
    static const int64_t extremes[] = {INT64_MIN,           INT64_MAX,        INT64_MAX - 1,
                                       -(INT64_C(1) << 62), INT64_C(1) << 62, INT64_C(1) << 31};
    int64_t choice = take(recipe, 32);
    return choice < 6 ? extremes[choice] : choice - 14;
}

/* A node of the graph, or of a body in it. */
static struct node *take_node(struct recipe *recipe, const struct graph *graph) {
    struct node *node =
        graph->nodes.count ? graph->nodes.items[take(recipe, graph->nodes.count)] : NULL;
    for (uint32_t i = 0; node && i < node->argument_count; i++) {
        if (node->arguments[i].kind == ARGUMENT_GRAPH && take(recipe, 2)) {
            return take_node(recipe, node->arguments[i].graph);
        }
    }
    return node;
}

static void damage_argument(struct recipe *recipe, struct argument *argument) {
    const struct program *program = recipe->program;
    if (argument->kind == ARGUMENT_LIST && argument->count > 0) {
        uint32_t item = take(recipe, argument->count + 1);
        if (item < argument->count) {
            damage_argument(recipe, &argument->items[item]);
        } else {
            argument->count--;
        }
    } else if (argument_is_value(argument)) {
        value_id other = 1 + take(recipe, argument->value);
        bool alike =
            program_value(program, other)->kind == program_value(program, argument->value)->kind;
        argument->value = alike ? other : argument->value;
    } else if (argument->kind == ARGUMENT_BOOL) {
        argument->integer ^= 1;
    } else if (argument->kind >= ARGUMENT_INT && argument->kind <= ARGUMENT_LAYOUT) {
        argument->integer = take_number(recipe);
    }
}

static void damage_type(struct recipe *recipe, struct value *value) {
    struct context *context = recipe->context;
    struct tensor_type *type = COPY_ARRAY(context, struct tensor_type, value->type, 1);
    sym *sizes = COPY_ARRAY(context, sym, type->sizes, type->rank);
    sym *strides = COPY_ARRAY(context, sym, type->strides, type->rank);
    type->sizes = sizes;
    type->strides = strides;
    value->type = type;
    uint32_t choice = take(recipe, type->rank ? 5 : 2);
    if (choice == 0) {
        type->dtype = take(recipe, DTYPE_COUNT);
    } else if (choice == 1) {
        type->offset = sym_clamped(take_number(recipe));
    } else if (choice == 2) {
        type->rank--;
    } else {
        uint32_t dim = take(recipe, type->rank);
        (choice == 3 ? sizes : strides)[dim] = sym_clamped(take_number(recipe));
    }
}

/* Mostly one that moves elements, since the passes treat all the others much alike. */
static const struct op *take_operator(struct recipe *recipe) {
    const struct registry *registry = lasting.registry;
    if (take(recipe, 4) == 0) {
        return registry->own->ops.items[1 + take(recipe, registry->own->ops.count - 1)];
    }
    return lasting.movers.items[take(recipe, lasting.movers.count)];
}

/* The arguments keep their places, and take the names that the new operator has for them. */
static void replace_operator(struct recipe *recipe, struct node *node) {
    const struct op *op = take_operator(recipe);
    node->target = op->target;
    if (op_has_schema(op)) {
        uint32_t count = op->schema.parameter_count;
        node->argument_count = node->argument_count < count ? node->argument_count : count;
        node->argument_names = op->schema.parameter_names;
    }
}

static void damage(struct recipe *recipe) {
    struct program *program = recipe->program;
    uint32_t choice = take(recipe, 5);
    if (choice == 0) {
        struct value *value = program_value(program, take(recipe, program->values.count));
        if (value->type) {
            damage_type(recipe, value);
        }
        return;
    }
    struct node *node = take_node(recipe, program->graph);
    if (node && choice == 1) {
        replace_operator(recipe, node);
    } else if (node && node->argument_count > 0) {
        damage_argument(recipe, &node->arguments[take(recipe, node->argument_count)]);
    }
}

static void follow_recipe(struct recipe *recipe, struct compile_job *job) {
    struct context *context = recipe->context;
    uint32_t choice = take(recipe, 4 * lasting.fixtures.count);
    if (choice < lasting.fixtures.count) {
        job->body = lasting.fixtures.items[choice];
    } else {
        struct generated generated = generate_program(context, take(recipe, 1 << 16));
        job->body = text_to_json(context, generated_text(context, &generated));
    }
    struct request request = request_read(context, job->body);
    recipe->program = request.program;
    for (int i = 0; i < MOST_DAMAGES && recipe->bytes.size; i++) {
        damage(recipe);
    }
    job->body = reprint_program(recipe->program, REPRINT_WHOLE);
    job->op_schemas = request.op_schemas;
}

/* ---- The target ---- */

void fuzz_one(struct context *context, struct span input) {
    if (!lasting.compiler) {
        prepare(context);
    }
    struct compile_job job = {input, .options = compile_options_default()};
    job.options.verify = true;
    job.options.target = pipeline_targets[input.size % TARGET_COUNT];
    if (!span_starts_with(input, SPAN("{"))) {
        struct recipe recipe = {context, .bytes = input};
        job.options.target = pipeline_targets[take(&recipe, TARGET_COUNT)];
        follow_recipe(&recipe, &job);
    }
    /* Half stay graphs as exported; the others are decomposed, or lowered with each delegate. */
    uint64_t way = span_hash(input) % 8;
    job.options.core_opset = way == 4;
    job.options.executable = way > 4;
    if (job.options.executable) {
        job.options.delegate = DELEGATE_NONE + (way - 5);
    }
    struct compile_result result;
    struct span file;
    if (job.options.executable ? lower_with_made_up_weights(lasting.compiler, context, job,
                                                            ARBITRARY_BYTES, &result, &file)
                               : compile(lasting.compiler, context, &job, &result)) {
        return;
    }
    if (error_cause(context->error->code) == CAUSE_INTERNAL) {
        fprintf(stderr, "# at `%s`\n# target: %s\n# way: %d\n%s", context->error->node,
                job.options.target->name, (int)way, text_from_json(context, job.body).data);
    }
    context_unwind(context);
}
