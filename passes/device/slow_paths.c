/* Warns of heavy work that the partitioner left outside the delegate. Work is counted at the
 * example sizes: the multiplications of a product, and the elements of any other result. */
#include "passes/device/slow_paths.h"

#include "passes/rewrite/emit.h"

/* The runtime's kernels take at least ten times as long, so a small share is much of the time. */
#define LEAST_SHARE 0.02
#define LEAST_WORK 1e6

struct cause {
    const char *reason;
    const char *remedy;
    double work;
    const struct node *heaviest;
    double heaviest_work;
};

struct survey {
    struct pass_run *run;
    struct builder names; /* only to look up operators */
    double work;
    VECTOR(struct cause) causes;
    value_table is_fixed; /* whether it depends on constants alone */
};

static double example_of(const struct program *program, sym size) {
    int64_t example = 0;
    return sym_hint(program->syms, size, &example) ? (double)example
                                                   : (double)sym_range(program->syms, size).most;
}

/* The product of the sizes from `first` on, which counts from the end if it is negative. */
static double count_from(const struct program *program, const struct argument *tensor,
                         int64_t first) {
    const struct tensor_type *type =
        tensor->kind == ARGUMENT_TENSOR ? program_type(program, tensor->value) : NULL;
    double count = type != NULL;
    for (int64_t d = 0; type && d < type->rank; d++) {
        count *=
            d >= (first < 0 ? first + type->rank : first) ? example_of(program, type->sizes[d]) : 1;
    }
    return count;
}

/* How many products make an element of the result; 0 if the node is no product. */
static double terms_of(struct survey *survey, const struct node *node) {
    static const struct {
        const char *op;
        uint32_t operand;
        int64_t first_dim;
    } products[] = {
        {"linear", 0, -1},     {"dealias::quantized_linear", 0, -1},
        {"matmul", 0, -1},     {"mm", 0, -1},
        {"bmm", 0, -1},        {"addmm", 1, -1},
        {"convolution", 1, 1}, {"dealias::quantized_convolution", 1, 1},
    };
    for (size_t i = 0; i < sizeof products / sizeof *products; i++) {
        if (node->op == builder_op(&survey->names, products[i].op)) {
            return count_from(survey->run->program, &node->arguments[products[i].operand],
                              products[i].first_dim);
        }
    }
    return 0;
}

static void blame(struct survey *survey, const struct node *node, double work, const char *reason,
                  const char *remedy) {
    uint32_t i = 0;
    while (i < survey->causes.count && strcmp(survey->causes.items[i].reason, reason) != 0) {
        i++;
    }
    if (i == survey->causes.count) {
        VECTOR_PUSH(survey->run->program->scratch, &survey->causes,
                    (struct cause){.reason = reason});
    }
    struct cause *cause = &survey->causes.items[i];
    cause->work += work;
    if (work > cause->heaviest_work) {
        *cause = (struct cause){reason, remedy, cause->work, node, work};
    }
}

static bool is_fixed(struct survey *survey, const struct node *node) {
    bool has_operand = false;
    FOR_EACH_OPERAND (operand, node) {
        has_operand = true;
        if (!survey->is_fixed.items[operand->value] &&
            !program_value(survey->run->program, operand->value)->constant) {
            return false;
        }
    }
    FOR_EACH_RESULT (result, node) {
        survey->is_fixed.items[result->value] = true;
    }
    return has_operand;
}

static void survey_graph(struct survey *survey, const struct graph *graph, const void *analysis) {
    const struct program *program = survey->run->program;
    const struct backend *delegate = survey->run->lowering->delegate;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        FOR_EACH_BODY (body, node) {
            survey_graph(survey, body, analysis);
        }
        bool repeats_itself = is_fixed(survey, node);
        if (!node->result_count || node_is_step(node)) {
            continue;
        }
        double terms = terms_of(survey, node);
        double work = count_from(program, node->results, 0) * (terms ? terms : 1);
        survey->work += work;
        const char *reason = NULL;
        if (repeats_itself) {
            blame(survey, node, work,
                  "weights are computed on each call, as storing them would "
                  "make the file larger",
                  "If they are quantized, use 8 bits for each channel, or 4 bits in groups of 32");
        } else if (terms && graph != program->graph) {
            blame(survey, node, work, "the bodies of control flow are not delegated",
                  "Move the layer out of the body, or give each branch a method of its own");
        } else if (terms && (reason = delegate->why_unsupported(program, analysis, node))) {
            blame(survey, node, work, reason,
                  program_type(program, node->results->value)->dtype == DTYPE_FLOAT32
                      ? "Rewrite the layer within that limit, or choose another delegate"
                      : "Export the layer in float32");
        }
    }
}

void warn_of_slow_paths(struct pass_run *run, const void *analysis) {
    struct survey survey = {run, .names = {run->program, .registry = run->registry}};
    value_table_clear(run->program, &survey.is_fixed);
    survey_graph(&survey, run->program->graph, analysis);
    for (uint32_t i = 0; i < survey.causes.count; i++) {
        const struct cause *cause = &survey.causes.items[i];
        if (cause->work >= LEAST_WORK && cause->work >= LEAST_SHARE * survey.work) {
            pass_remark(run, REMARK_WARNING, "slow_path", cause->heaviest,
                        "%.0f%% of the arithmetic runs on slow kernels, most of all %.*s: %s. %s.",
                        100 * cause->work / survey.work, SPAN_ARGS(cause->heaviest->op->name),
                        cause->reason, cause->remedy);
        }
    }
}
