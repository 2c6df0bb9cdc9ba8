#include "passes/driver/summary.h"

#include "passes/ops/op.h"

/* 0 if the size depends on data. */
static uint64_t example_bytes(const struct program *program, const struct tensor_type *type) {
    uint64_t bytes = (uint64_t)dtype_width(type->dtype);
    for (uint32_t d = 0; d < type->rank; d++) {
        int64_t size = type->sizes[d];
        if ((!sym_is_constant(size) && !sym_hint(program->syms, size, &size)) || size < 0 ||
            __builtin_mul_overflow(bytes, (uint64_t)size, &bytes)) {
            return 0;
        }
    }
    return bytes;
}

static void add_graph(const struct program *program, const struct graph *graph,
                      struct graph_summary *summary) {
    summary->nodes += graph->nodes.count;
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node->op &&
            !op_has(node->op, OP_IS_HIGHER_ORDER | OP_WRITES | OP_IS_VIEW | OP_ONLY_MOVES)) {
            continue;
        }
        FOR_EACH_BODY (body, node) {
            add_graph(program, body, summary);
        }
        if (!node->op) {
            continue;
        }
        summary->writes += op_has(node->op, OP_WRITES) && node_writes(node);
        summary->views += op_has(node->op, OP_IS_VIEW);
        FOR_EACH_LEAF (result, node->results, node_only_moves(node) ? node->result_count : 0) {
            if (result->kind == ARGUMENT_TENSOR) {
                uint64_t sum = summary->copied_bytes +
                               example_bytes(program, program_type(program, result->value));
                summary->copied_bytes = sum < summary->copied_bytes ? UINT64_MAX : sum;
            }
        }
    }
}

struct graph_summary program_summarize(const struct program *program) {
    struct graph_summary summary = {0};
    add_graph(program, program->graph, &summary);
    return summary;
}
