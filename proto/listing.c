#include "proto/listing.h"

#include "proto/json.h"

enum {
    /* A graph with more inputs lists them one to a line. */
    MOST_INPUTS_ON_A_LINE = 6
};

struct lister {
    struct context *context;
    const struct program *program;
    struct rope *out;
    bool sources;
    VECTOR(sym) seen; /* every expression printed so far, and its parts */
    struct table seen_index;
};

static void put(struct lister *lister, struct span text) {
    rope_append(lister->context, lister->out, text);
}

#define PUT(lister, literal) put(lister, SPAN(literal))

static void put_integer(struct lister *lister, int64_t number) {
    rope_append_integer(lister->context, lister->out, number);
}

static void put_string(struct lister *lister, struct span text) {
    json_quote(lister->context, lister->out, text);
}

static void put_comma(struct lister *lister, uint32_t index) {
    put(lister, index ? SPAN(", ") : SPAN(""));
}

static void put_indent(struct lister *lister, uint32_t depth) {
    for (uint32_t i = 0; i < depth; i++) {
        PUT(lister, "  ");
    }
}

/* ---- Words ---- */

static bool is_word(struct span text, bool dotted) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool letter = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_';
        if (!letter && !(i > 0 && ((c >= '0' && c <= '9') || (dotted && c == '.')))) {
            return false;
        }
    }
    return text.size > 0;
}

/* Quoting keeps a name from the request from forging lines or steering a terminal. */
static void put_word(struct lister *lister, struct span word) {
    if (is_word(word, false)) {
        put(lister, word);
    } else {
        PUT(lister, "%");
        put_string(lister, word);
    }
}

static void put_name(struct lister *lister, value_id value) {
    put_word(lister, program_value(lister->program, value)->name);
}

const char *listing_enumerator(enum argument_kind kind, int64_t number) {
    static const char *const formats[] = {NULL, "contiguous_format", "channels_last",
                                          "channels_last_3d", "preserve_format"};
    static const char *const layouts[] = {NULL,         "sparse_coo", "sparse_csr", "sparse_csc",
                                          "sparse_bsr", "sparse_bsc", "mkldnn",     "strided"};
    uint64_t index = (uint64_t)number;
    if (kind == ARGUMENT_DTYPE) {
        return index < DTYPE_COUNT ? dtype_name((enum dtype)index) : NULL;
    }
    if (kind == ARGUMENT_MEMORY_FORMAT) {
        return index < sizeof formats / sizeof *formats ? formats[index] : NULL;
    }
    return index < sizeof layouts / sizeof *layouts ? layouts[index] : NULL;
}

static void put_enumerator(struct lister *lister, enum argument_kind kind, int64_t number) {
    const char *word = listing_enumerator(kind, number);
    if (word) {
        put(lister, span_of(word));
        return;
    }
    put(lister, kind == ARGUMENT_DTYPE    ? SPAN("dtype(")
                : kind == ARGUMENT_LAYOUT ? SPAN("layout(")
                                          : SPAN("memory_format("));
    put_integer(lister, number);
    PUT(lister, ")");
}

bool listing_is_function(struct span target) {
    return span_starts_with(target, SPAN("_operator.")) ||
           span_starts_with(target, SPAN("math.")) || span_starts_with(target, SPAN("builtins.")) ||
           (span_starts_with(target, SPAN("torch.")) &&
            !span_starts_with(target, SPAN("torch.ops.")));
}

/* `add.Tensor`, `mylib::update`, `higher_order::cond`, `_operator.mul`. */
static void put_target(struct lister *lister, struct span target) {
    const struct span prefix = SPAN("torch.ops.");
    const struct span suffix = SPAN(".default");
    const char *end = target.data + target.size;
    const char *dot = span_starts_with(target, prefix)
                          ? memchr(target.data + prefix.size, '.', target.size - prefix.size)
                          : NULL;
    if (!is_word(target, true) || (!dot && !listing_is_function(target))) {
        put_string(lister, target);
        return;
    }
    if (!dot) {
        put(lister, target);
        return;
    }
    struct span library = {target.data + prefix.size, (size_t)(dot - target.data) - prefix.size};
    struct span name = {dot + 1, (size_t)(end - dot) - 1};
    if (name.size > suffix.size && memcmp(end - suffix.size, suffix.data, suffix.size) == 0) {
        name.size -= suffix.size;
    }
    if (!span_equal(library, SPAN("aten"))) {
        put(lister, library);
        PUT(lister, "::");
    }
    put(lister, name);
}

/* ---- Types ---- */

/* Notes `s` and its parts, so that the header can declare the symbols. */
static void note_sym(struct lister *lister, sym s) {
    if (sym_is_constant(s)) {
        return;
    }
    uint64_t hash = hash_mix(0, (uint64_t)s);
    struct table_probe probe = table_probe(&lister->seen_index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        if (lister->seen.items[index - 1] == s) {
            return;
        }
    }
    VECTOR_PUSH(lister->context, &lister->seen, s);
    table_insert(lister->context, &lister->seen_index, hash, lister->seen.count);
    sym operands[2];
    if (sym_split(lister->program->syms, s, operands) >= SYM_ADD) {
        note_sym(lister, operands[0]);
        note_sym(lister, operands[1]);
    }
}

static void put_sym(struct lister *lister, sym s) {
    if (sym_is_constant(s)) {
        put_integer(lister, s);
    } else {
        note_sym(lister, s);
        put(lister, sym_pretty(lister->program->syms, s));
    }
}

static void put_syms(struct lister *lister, const sym *syms, uint32_t count, const char *brackets) {
    put(lister, (struct span){brackets, 1});
    for (uint32_t d = 0; d < count; d++) {
        put_comma(lister, d);
        put_sym(lister, syms[d]);
    }
    put(lister, (struct span){brackets + 1, 1});
}

static void put_device(struct lister *lister, const struct device *device) {
    PUT(lister, "@");
    put_word(lister, device->type);
    if (device->index >= 0) {
        PUT(lister, ":");
        put_integer(lister, device->index);
    }
}

void listing_plain_strides(struct sym_table *syms, const struct tensor_type *type, sym *strides) {
    sym stride = 1;
    for (uint32_t d = type->rank; d-- > 0;) {
        strides[d] = stride;
        stride = type->sizes[d] == 0 ? stride : sym_mul(syms, stride, type->sizes[d]);
    }
}

static bool has_plain_strides(struct sym_table *syms, const struct tensor_type *type) {
    sym plain[MAX_RANK];
    listing_plain_strides(syms, type, plain);
    return type->rank == 0 || memcmp(plain, type->strides, type->rank * sizeof *plain) == 0;
}

static void put_tensor_type(struct lister *lister, const struct tensor_type *type) {
    put_enumerator(lister, ARGUMENT_DTYPE, type->dtype);
    put_syms(lister, type->sizes, type->rank, "[]");
    if (!has_plain_strides(lister->program->syms, type)) {
        put_syms(lister, type->strides, type->rank, "{}");
    }
    if (type->offset != 0) {
        PUT(lister, "+");
        if (sym_is_constant(type->offset)) {
            put_sym(lister, type->offset);
        } else {
            put_syms(lister, &type->offset, 1, "()");
        }
    }
    if (type->device->index >= 0 || !span_equal(type->device->type, SPAN("cpu"))) {
        put_device(lister, type->device);
    }
    if (type->layout != LAYOUT_STRIDED) {
        PUT(lister, " ");
        put_enumerator(lister, ARGUMENT_LAYOUT, type->layout);
    }
    put(lister, type->requires_grad ? SPAN(" grad") : SPAN(""));
}

static void put_definition(struct lister *lister, value_id id) {
    const struct value *value = program_value(lister->program, id);
    put_name(lister, id);
    PUT(lister, ": ");
    if (value->kind == VALUE_TENSOR) {
        put_tensor_type(lister, value->type);
        put(lister, value->held_as_scalar ? SPAN(" ") : SPAN(""));
    }
    if (value->kind == VALUE_SYM_INT || value->held_as_scalar) {
        PUT(lister, "int");
        put_syms(lister, &value->scalar, 1, "()");
    } else if (value->kind != VALUE_TENSOR) {
        put(lister, value->kind == VALUE_SYM_FLOAT  ? SPAN("float")
                    : value->kind == VALUE_SYM_BOOL ? SPAN("bool")
                                                    : SPAN("object"));
    }
}

/* ---- Arguments ---- */

static void put_float(struct lister *lister, struct span text) {
    if (text.data[0] == '"') {
        put(lister, text.data[1] == 'N'   ? SPAN("nan")
                    : text.data[1] == '-' ? SPAN("-inf")
                                          : SPAN("inf"));
        return;
    }
    put(lister, text);
    if (!memchr(text.data, '.', text.size) && !memchr(text.data, 'e', text.size) &&
        !memchr(text.data, 'E', text.size)) {
        PUT(lister, ".0");
    }
}

static void put_use(struct lister *lister, const struct argument *use) {
    bool as_scalar = use->kind == ARGUMENT_SYM_INT &&
                     program_value(lister->program, use->value)->kind == VALUE_TENSOR;
    put(lister, as_scalar ? SPAN("int(") : SPAN(""));
    put_name(lister, use->value);
    put(lister, as_scalar ? SPAN(")") : SPAN(""));
}

static void put_argument(struct lister *lister, const struct argument *argument, bool defines);

static void put_items(struct lister *lister, const struct argument *list, bool defines) {
    bool dictionary = list->kind == ARGUMENT_LIST && list->list == LIST_DICTIONARY;
    const char *brackets = list->kind == ARGUMENT_COMPLEX ? "()" : dictionary ? "{}" : "[]";
    put(lister, (struct span){brackets, 1});
    for (uint32_t i = 0; i < list->count; i++) {
        put(lister, i == 0 ? SPAN("") : dictionary && i % 2 ? SPAN(": ") : SPAN(", "));
        put_argument(lister, &list->items[i], defines);
    }
    put(lister, (struct span){brackets + 1, 1});
}

static void put_argument(struct lister *lister, const struct argument *argument, bool defines) {
    switch (argument->kind) {
    case ARGUMENT_NONE:
        PUT(lister, "None");
        break;
    case ARGUMENT_INT:
        put_integer(lister, argument->integer);
        break;
    case ARGUMENT_BOOL:
        put(lister, argument->integer ? SPAN("True") : SPAN("False"));
        break;
    case ARGUMENT_DTYPE:
    case ARGUMENT_MEMORY_FORMAT:
    case ARGUMENT_LAYOUT:
        put_enumerator(lister, argument->kind, argument->integer);
        break;
    case ARGUMENT_FLOAT:
        put_float(lister, argument_text(argument));
        break;
    case ARGUMENT_STRING:
        put_string(lister, argument_text(argument));
        break;
    case ARGUMENT_OPERATOR:
        PUT(lister, "operator(");
        put_target(lister, argument_text(argument));
        PUT(lister, ")");
        break;
    case ARGUMENT_UNKNOWN:
        PUT(lister, "unknown(");
        put_string(lister, argument_text(argument));
        PUT(lister, ")");
        break;
    case ARGUMENT_DEVICE:
        put_device(lister, argument->device);
        break;
    case ARGUMENT_GRAPH:
        PUT(lister, "&");
        put_word(lister, argument->graph->name);
        break;
    case ARGUMENT_COMPLEX:
    case ARGUMENT_LIST:
        put(lister, argument->kind == ARGUMENT_COMPLEX ? SPAN("complex") : SPAN(""));
        put_items(lister, argument, defines);
        break;
    default:
        if (defines) {
            put_definition(lister, argument->value);
        } else {
            put_use(lister, argument);
        }
    }
}

/* ---- Nodes and graphs ---- */

static void put_graph(struct lister *lister, const struct graph *graph, uint32_t depth);

static void put_call(struct lister *lister, const struct node *node) {
    put_target(lister, node->target);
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
            put_word(lister, node->argument_names[i]);
            PUT(lister, "=");
        }
        put_argument(lister, argument, false);
        written++;
    }
    PUT(lister, ")");
}

static void put_node(struct lister *lister, const struct node *node, uint32_t depth) {
    put_indent(lister, depth);
    for (uint32_t i = 0; i < node->result_count; i++) {
        put_comma(lister, i);
        put_argument(lister, &node->results[i], true);
    }
    if (node->result_count == 1 && argument_is_value(node->results) && !node_only_result(node)) {
        PUT(lister, ",");
    }
    put(lister, node->result_count ? SPAN(" = ") : SPAN(""));
    put_call(lister, node);
    struct span source = lister->sources ? node_source(lister->context, node) : SPAN("");
    if (source.size) {
        PUT(lister, "  # ");
        const char *end = source.data + source.size;
        (json_plain_end(source.data, end) == end ? put : put_string)(lister, source);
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
    put_argument(lister, input, true);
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
    put_argument(lister, output, false);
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
            put_argument(lister, &graph->inputs.items[specs[i].input], false);
            PUT(lister, " = ");
            put_argument(lister, &graph->outputs.items[i], false);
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
        put_word(lister, graph->name);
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
    put_word(lister, name);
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
    for (uint32_t i = 0; i < lister->seen.count; i++) {
        sym operands[2];
        if (sym_split(program->syms, lister->seen.items[i], operands) == SYM_SYMBOL) {
            put_symbol(lister, lister->seen.items[i], &ranges);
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
