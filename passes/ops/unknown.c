#include "passes/ops/unknown.h"

#include "proto/base/map.h"

enum {
    /* Of the names in a message, which leaves room for the way out. */
    MOST_LISTED_BYTES = sizeof((struct error){0}.detail) - 256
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

static void collect(const struct program *program, const struct registry *registry,
                    const struct graph *graph, struct name_set *unknown) {
    struct context *context = program->context;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        context_poll(context);
        const struct node *node = graph->nodes.items[i];
        if (!registry_find(context, registry, node->target)) {
            refuse_jvp(program, node);
            name_set_add(context, unknown, node->target);
        }
        FOR_EACH_BODY (body, node) {
            collect(program, registry, body, unknown);
        }
    }
}

static bool has_schema(struct span target) {
    return span_starts_with(target, SPAN("torch.ops.")) &&
           !span_starts_with(target, SPAN("torch.ops.higher_order."));
}

void refuse_unknown_operators(const struct program *program, const struct registry *registry,
                              const struct node *first) {
    struct name_set unknown = {0};
    name_set_add(program->context, &unknown, first->target);
    collect(program, registry, program->graph, &unknown);
    struct span list = first->target;
    uint32_t listed = 1;
    for (; listed < unknown.names.count &&
           list.size + unknown.names.items[listed].size < MOST_LISTED_BYTES;
         listed++) {
        list = context_format(program->context, "%.*s, %.*s", SPAN_ARGS(list),
                              SPAN_ARGS(unknown.names.items[listed]));
    }
    if (listed < unknown.names.count) {
        list = context_format(program->context, "%.*s and %u more", SPAN_ARGS(list),
                              unknown.names.count - listed);
    }
    uint32_t with_schema = 0;
    for (uint32_t i = 0; i < unknown.names.count; i++) {
        with_schema += has_schema(unknown.names.items[i]);
    }
    node_fail(program, first, ERROR_UNKNOWN_OPERATOR,
              "We do not know what these operators write or alias: %.*s.%s%s", SPAN_ARGS(list),
              with_schema ? " Send each schema, str(operator._schema), in `op_schemas`." : "",
              with_schema < unknown.names.count
                  ? " Export the program without those that have no schema, or decompose it first."
                  : "");
}
