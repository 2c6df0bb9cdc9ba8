/* The lines of a listing: symbols, graphs and nodes. */
#include "proto/ir/listing_internal.h"

enum {
    /* A graph with more inputs lists them one to a line. */
    MOST_INPUTS_ON_A_LINE = 6
};

static void put_indent(struct lister *lister, uint32_t depth) {
    for (uint32_t i = 0; i < depth; i++) {
        PUT(lister, "  ");
    }
}

/* ---- Nodes and graphs ---- */

static void put_graph(struct lister *lister, const struct graph *graph, uint32_t depth);

static void put_call(struct lister *lister, const struct node *node) {
    listing_put_target(lister, node->target);
    PUT(lister, "(");
    uint32_t written = 0;
    for (uint32_t i = 0; i < node->argument_count; i++) {
        const struct argument *argument = &node->arguments[i];
        if (argument->passing == PASSED_NOT) {
            continue;
        }
        put_comma(lister, written);
        bool in_place = argument->passing == PASSED_BY_POSITION && written == i;
        if (!in_place && node->argument_names && node->argument_names[i].size) {
            listing_put_word(lister, node->argument_names[i]);
            PUT(lister, "=");
        }
        listing_put_argument(lister, argument, false);
        written++;
    }
    PUT(lister, ")");
}

static void put_node(struct lister *lister, const struct node *node, uint32_t depth) {
    put_indent(lister, depth);
    for (uint32_t i = 0; i < node->result_count; i++) {
        put_comma(lister, i);
        listing_put_argument(lister, &node->results[i], true);
    }
    if (node->result_count == 1 && argument_is_value(node->results) && !node_only_result(node)) {
        PUT(lister, ",");
    }
    put(lister, node->result_count ? SPAN(" = ") : SPAN(""));
    put_call(lister, node);
    struct span source = lister->sources ? node_source(lister->context, node) : SPAN("");
    if (source.size) {
        PUT(lister, "  # ");
        (text_has_controls(source) ? put_string : put)(lister, source);
    }
    PUT(lister, "\n");
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (node->arguments[i].kind == ARGUMENT_GRAPH) {
            put_graph(lister, node->arguments[i].graph, depth + 1);
        }
    }
}

static void put_input(struct lister *lister, const struct argument *input,
                      const struct input_spec *spec) {
    static const char *const prefixes[INPUT_CONSTANT + 1] = {
        [INPUT_PARAMETER] = "parameter ",
        [INPUT_BUFFER] = "buffer ",
        [INPUT_TENSOR_CONSTANT] = "constant ",
        [INPUT_CUSTOM_OBJECT] = "constant ",
        [INPUT_TOKEN] = "token ",
    };
    const char *prefix = spec ? prefixes[spec->kind] : NULL;
    put(lister, span_of(prefix ? prefix : ""));
    listing_put_argument(lister, input, true);
    if (prefix && !span_equal(spec->target, program_value(lister->program, input->value)->name)) {
        PUT(lister, " as ");
        put_string(lister, spec->target);
    }
}

static void put_output(struct lister *lister, const struct argument *output,
                       const struct output_spec *spec) {
    static const char *const prefixes[OUTPUT_TOKEN + 1] = {
        [OUTPUT_LOSS] = "loss ",
        [OUTPUT_GRADIENT_TO_PARAMETER] = "parameter_gradient ",
        [OUTPUT_GRADIENT_TO_USER_INPUT] = "input_gradient ",
        [OUTPUT_TOKEN] = "token ",
    };
    const char *prefix = spec ? prefixes[spec->kind] : NULL;
    put(lister, span_of(prefix ? prefix : ""));
    listing_put_argument(lister, output, false);
    if (prefix && spec->target.size) {
        PUT(lister, " as ");
        put_string(lister, spec->target);
    }
}

static void put_return(struct lister *lister, const struct graph *graph,
                       const struct output_spec *specs) {
    put(lister, graph->single_tensor_return ? SPAN("return only") : SPAN("return"));
    for (uint32_t i = 0, written = 0; i < graph->outputs.count; i++) {
        if (!specs || !output_is_mutation(specs[i].kind)) {
            put(lister, written++ ? SPAN(", ") : SPAN(" "));
            put_output(lister, &graph->outputs.items[i], specs ? &specs[i] : NULL);
        }
    }
    for (uint32_t i = 0, written = 0; specs && i < graph->outputs.count; i++) {
        if (output_is_mutation(specs[i].kind)) {
            put(lister, written++ ? SPAN(", ") : SPAN(" mutates "));
            listing_put_argument(lister, &graph->inputs.items[specs[i].input], false);
            PUT(lister, " = ");
            listing_put_argument(lister, &graph->outputs.items[i], false);
        }
    }
    PUT(lister, "\n");
}

static void put_graph(struct lister *lister, const struct graph *graph, uint32_t depth) {
    const struct program *program = lister->program;
    bool top = depth == 0;
    put_indent(lister, depth);
    PUT(lister, "graph");
    if (!top) {
        PUT(lister, " ");
        listing_put_word(lister, graph->name);
    }
    PUT(lister, "(");
    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        if (graph->inputs.count > MOST_INPUTS_ON_A_LINE) {
            put(lister, i ? SPAN(",\n") : SPAN("\n"));
            put_indent(lister, depth + 2);
        } else {
            put_comma(lister, i);
        }
        put_input(lister, &graph->inputs.items[i], top ? &program->input_specs.items[i] : NULL);
    }
    PUT(lister, "):\n");
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        context_poll(lister->context);
        put_node(lister, graph->nodes.items[n], depth + 1);
    }
    put_indent(lister, depth + 1);
    put_return(lister, graph, top ? program->output_specs.items : NULL);
}

/* ---- The header: `size s0 = 5 in 2..64` for each symbol, with its example and its range ---- */

static void put_range(struct lister *lister, const struct size_range *range) {
    if (range->least == INT64_MIN && range->most == INT64_MAX) {
        return;
    }
    PUT(lister, " in ");
    if (range->least != INT64_MIN) {
        put_integer(lister, range->least);
    }
    PUT(lister, "..");
    if (range->most != INT64_MAX) {
        put_integer(lister, range->most);
    }
}

static void put_symbol(struct lister *lister, sym symbol, const struct table *ranges) {
    struct span name = sym_pretty(lister->program->syms, symbol);
    PUT(lister, "size ");
    listing_put_word(lister, name);
    int64_t hint;
    if (sym_hint(lister->program->syms, symbol, &hint)) {
        PUT(lister, " = ");
        put_integer(lister, hint);
    }
    struct table_probe probe = table_probe(ranges, span_hash(name));
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(lister->program->ranges.items[index - 1].name, name)) {
            put_range(lister, &lister->program->ranges.items[index - 1]);
        }
    }
    PUT(lister, "\n");
}

static void put_symbols(struct lister *lister) {
    const struct program *program = lister->program;
    struct table ranges = {0};
    for (uint32_t i = 0; i < program->ranges.count; i++) {
        table_insert(lister->context, &ranges, span_hash(program->ranges.items[i].name), i + 1);
    }
    for (uint32_t i = 0; i < lister->seen.entries.count; i++) {
        sym seen = (sym)lister->seen.entries.items[i].key;
        sym operands[2];
        if (sym_split(program->syms, seen, operands) == SYM_SYMBOL) {
            put_symbol(lister, seen, &ranges);
        }
    }
}

void program_list(const struct program *program, bool sources, struct rope *out) {
    struct rope body = {0};
    struct lister lister = {program->context, program, &body, .sources = sources};
    put_graph(&lister, program->graph, 0);
    rope_finish(program->context, &body);
    lister.out = out;
    put_symbols(&lister);
    for (uint32_t i = 0; i < body.pieces.count; i++) {
        rope_splice(program->context, out, body.pieces.items[i]);
    }
}

void list_operators(struct context *context, const node_list *nodes, struct rope *out) {
    struct lister lister = {context, .out = out};
    for (uint32_t i = 0; i < nodes->count; i++) {
        put_comma(&lister, i);
        listing_put_target(&lister, nodes->items[i]->target);
    }
}
