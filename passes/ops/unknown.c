#include "passes/ops/unknown.h"

enum {
    /* Of the names in a message, which leaves room for the way out. */
    MOST_LISTED_BYTES = sizeof((struct error){0}.detail) - 256
};

struct unknown_operators {
    const struct program *program;
    const struct registry *registry;
    VECTOR(struct span) targets;
    struct table index; /* to one more than the position in `targets` */
};

/* Forward-mode differentiation leaves calls of PyTorch's own Python functions in the graph. */
static void refuse_jvp(const struct program *program, const struct node *node) {
    static const char *const words[] = {"_jvp_", "_dual"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (!span_starts_with(node->target, SPAN("torch.ops.")) &&
            memmem(node->target.data, node->target.size, words[i], strlen(words[i]))) {
            node_fail(program, node, ERROR_UNSUPPORTED_OPERATOR,
                      "The program calls torch.func.jvp or jacfwd (%.*s), and we do not "
                      "differentiate. Trace the derivative with make_fx() and export that graph, "
                      "or write the derivative out.",
                      SPAN_ARGS(node->target));
        }
    }
}

static void note_target(struct unknown_operators *unknown, struct span target) {
    struct table_probe probe = table_probe(&unknown->index, span_hash(target));
    for (uint32_t position; (position = table_next(&probe));) {
        if (span_equal(unknown->targets.items[position - 1], target)) {
            return;
        }
    }
    struct context *context = unknown->program->context;
    VECTOR_PUSH(context, &unknown->targets, target);
    table_insert(context, &unknown->index, span_hash(target), unknown->targets.count);
}

static void collect(struct unknown_operators *unknown, const struct graph *graph) {
    struct context *context = unknown->program->context;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        context_poll(context);
        const struct node *node = graph->nodes.items[i];
        if (!registry_find(context, unknown->registry, node->target)) {
            refuse_jvp(unknown->program, node);
            note_target(unknown, node->target);
        }
        FOR_EACH_BODY (body, node) {
            collect(unknown, body);
        }
    }
}

static bool has_schema(struct span target) {
    return span_starts_with(target, SPAN("torch.ops.")) &&
           !span_starts_with(target, SPAN("torch.ops.higher_order."));
}

void refuse_unknown_operators(const struct program *program, const struct registry *registry,
                              const struct node *first) {
    struct unknown_operators unknown = {.program = program, .registry = registry};
    note_target(&unknown, first->target);
    collect(&unknown, program->graph);
    struct span list = first->target;
    uint32_t listed = 1;
    for (; listed < unknown.targets.count &&
           list.size + unknown.targets.items[listed].size < MOST_LISTED_BYTES;
         listed++) {
        list = context_format(program->context, "%.*s, %.*s", SPAN_ARGS(list),
                              SPAN_ARGS(unknown.targets.items[listed]));
    }
    if (listed < unknown.targets.count) {
        list = context_format(program->context, "%.*s and %u more", SPAN_ARGS(list),
                              unknown.targets.count - listed);
    }
    uint32_t with_schema = 0;
    for (uint32_t i = 0; i < unknown.targets.count; i++) {
        with_schema += has_schema(unknown.targets.items[i]);
    }
    node_fail(program, first, ERROR_UNKNOWN_OPERATOR,
              "We do not know what these operators write or alias: %.*s.%s%s", SPAN_ARGS(list),
              with_schema ? " Send each schema, str(operator._schema), in `op_schemas`." : "",
              with_schema < unknown.targets.count
                  ? " Export the program without those that have no schema, or decompose it first."
                  : "");
}
