/* The runtime plans memory ahead, so every dynamic size needs a maximum. That comes from the option
 * `bounds`, else from the export's ranges, else from the example. */
#include <inttypes.h>
#include <stdlib.h>

#include "passes/device/backend.h"
#include "passes/rewrite/emit.h"
#include "passes/rewrite/rewriter.h"

bool type_is_static(const struct tensor_type *type) {
    for (uint32_t d = 0; d < type->rank; d++) {
        if (!sym_is_constant(type->sizes[d])) {
            return false;
        }
    }
    return true;
}

int32_t size_bound(const struct program *program, const struct node *node, sym size) {
    int64_t most = size;
    if (!sym_is_constant(size) && !sym_upper_bound(program->syms, size, &most)) {
        struct span text = sym_pretty(program->syms, size);
        node_fail(
            program, node, ERROR_NOT_LOWERABLE,
            "The size %.*s has no maximum, and the runtime plans its memory ahead. State one with torch._check(size <= N), or with the option `bounds`.",
            SPAN_ARGS(text));
    }
    if (most > INT32_MAX) {
        node_fail(
            program, node, ERROR_NOT_LOWERABLE,
            "A size can reach %" PRId64
            ", and the runtime holds sizes in 32 bits. Give the tensor more dimensions, or its dynamic sizes lower maxima.",
            most);
    }
    return most < 0 ? 0 : (int32_t)most;
}

/* ---- The option ---- */

/* "tokens.1", or the name of a symbol. */
static bool find_size(const struct program *program, struct span name, sym *size) {
    FOR_EACH_LEAF (input, program->graph->inputs.items, program->graph->inputs.count) {
        const struct value *value = program_value(program, input->value);
        for (uint32_t d = 0;
             value->type && span_starts_with(name, value->name) && d < value->type->rank; d++) {
            if (span_equal(
                    name, context_format(program->scratch, "%.*s.%u", SPAN_ARGS(value->name), d))) {
                *size = value->type->sizes[d];
                return true;
            }
        }
    }
    for (uint32_t cursor = 0; sym_next_symbol(program->syms, &cursor, size);) {
        if (span_equal(name, sym_name(program->syms, *size))) {
            return true;
        }
    }
    return false;
}

static void apply_bound(struct pass_run *run, struct span entry) {
    const struct program *program = run->program;
    const char *text = context_format(program->scratch, "%.*s", SPAN_ARGS(entry)).data;
    struct span name = {text, strcspn(text, ":")};
    char *end = NULL;
    int64_t most = text[name.size] ? strtoll(text + name.size + 1, &end, 10) : 0;
    if (most <= 0 || *end) {
        context_fail(program->context, ERROR_INVALID_OPTION,
                     "`bounds` has the entry \"%s\". Write INPUT.DIM:MAX, as in tokens.1:128.",
                     text);
    }
    sym size;
    if (!find_size(program, name, &size)) {
        pass_remark(run, REMARK_WARNING, "bound_unused", NULL,
                    "`bounds` names %.*s, which this method does not have", SPAN_ARGS(name));
    } else if (!sym_limit(program->syms, size, most)) {
        context_fail(program->context, ERROR_INVALID_OPTION,
                     "`bounds` cannot limit %.*s to %" PRId64
                     ": that size is %.*s, which is no symbol, or has a higher minimum.",
                     SPAN_ARGS(name), most, SPAN_ARGS(sym_pretty(program->syms, size)));
    }
}

/* ---- Sizes with no maximum ---- */

static void bound_by_example(struct pass_run *run, sym symbol, struct span name) {
    struct sym_table *syms = run->program->syms;
    int64_t example;
    if (sym_name(syms, symbol).size && sym_range(syms, symbol).most > INT32_MAX &&
        sym_hint(syms, symbol, &example) && sym_limit(syms, symbol, example)) {
        pass_remark(run, REMARK_WARNING, "bounded_by_example", NULL,
                    "the size %.*s has no maximum, so memory is planned for its example, %" PRId64
                    ", and a larger input fails; export with Dim(max=N), or set bounds=%.*s:N",
                    SPAN_ARGS(name), example, SPAN_ARGS(name));
    }
}

/* The symbols of a size that is an expression, such as `2*s0`. */
static void bound_symbols_by_example(struct pass_run *run, sym size) {
    sym parts[2];
    context_poll(run->program->context);
    if (sym_split(run->program->syms, size, parts) >= SYM_ADD) {
        bound_symbols_by_example(run, parts[0]);
        bound_symbols_by_example(run, parts[1]);
    } else if (!sym_is_constant(size)) {
        bound_by_example(run, size, sym_name(run->program->syms, size));
    }
}

/* The operand of `nonzero`, or the first mask among the indexes of `index`; else NULL. */
static const struct tensor_type *mask_of(struct builder *b, const struct node *node) {
    if (node->op == builder_op(b, "nonzero")) {
        return program_type(b->program, node_operand(node, 0));
    }
    FOR_EACH_LEAF (index, node->arguments + 1, node->op == builder_op(b, "index.Tensor")) {
        const struct tensor_type *type = program_type(b->program, index->value);
        if (type && (type->dtype == DTYPE_BOOL || type->dtype == DTYPE_UINT8)) {
            return type;
        }
    }
    return NULL;
}

/* A selection has no more rows than its mask has elements. That count is the one size of its result
 * which nothing before it gives. */
static void bound_selection(struct rewriter *rewriter, const struct node *node) {
    struct sym_table *syms = rewriter->program->syms;
    const struct tensor_type *mask = mask_of(&rewriter->builder, node);
    const struct tensor_type *result = rewriter_type(rewriter, node_only_result(node));
    int64_t most;
    if (mask && result && sym_upper_bound(syms, tensor_type_count(syms, mask), &most)) {
        for (uint32_t d = 0; d < result->rank; d++) {
            if (!builder_can_compute(&rewriter->builder, result->sizes[d])) {
                sym_limit(syms, result->sizes[d], most);
            }
        }
    }
}

/* A slice, as a split by counts gives, is no longer than its operand. One in a branch says nothing
 * of the calls that take the other. */
static void bound_slice(struct rewriter *rewriter, const struct node *node) {
    struct sym_table *syms = rewriter->program->syms;
    const struct tensor_type *whole = rewriter_type(rewriter, node_operand(node, 0));
    const struct tensor_type *part = rewriter_type(rewriter, node_only_result(node));
    bool always_runs = rewriter->graph == rewriter->program->graph;
    for (uint32_t d = 0; always_runs && part && part->rank == whole->rank && d < part->rank; d++) {
        int64_t most;
        if (sym_range(syms, part->sizes[d]).most > INT32_MAX &&
            sym_upper_bound(syms, whole->sizes[d], &most)) {
            sym_limit(syms, part->sizes[d], most);
        }
    }
}

static bool bound_result(struct rewriter *rewriter, struct node *node) {
    if (node->op->id == OP_SLICE) {
        bound_slice(rewriter, node);
    } else {
        bound_selection(rewriter, node);
    }
    return false;
}

void bound_sizes(struct pass_run *run) {
    const struct program *program = run->program;
    for (struct span rest = run->lowering->bounds; rest.size;) {
        const char *comma = memchr(rest.data, ',', rest.size);
        size_t size = comma ? (size_t)(comma - rest.data) : rest.size;
        apply_bound(run, (struct span){rest.data, size});
        size += comma != NULL;
        rest = (struct span){rest.data + size, rest.size - size};
    }
    if (!sym_table_in_use(program->syms)) {
        return;
    }
    FOR_EACH_LEAF (input, program->graph->inputs.items, program->graph->inputs.count) {
        const struct value *value = program_value(program, input->value);
        for (uint32_t d = 0; value->type && d < value->type->rank; d++) {
            if (!sym_is_constant(value->type->sizes[d])) {
                bound_by_example(
                    run, value->type->sizes[d],
                    context_format(program->scratch, "%.*s.%u", SPAN_ARGS(value->name), d));
            }
        }
    }
    FOR_EACH_LEAF (input, program->graph->inputs.items, program->graph->inputs.count) {
        const struct tensor_type *type = program_type(program, input->value);
        for (uint32_t d = 0; type && d < type->rank; d++) {
            bound_symbols_by_example(run, type->sizes[d]);
        }
    }
    /* A mask may cover a scaled image, and a selection may be scaled. */
    sym_bound_rounded(program->syms);
    rewrite_program(run, (struct rewrite_rules){.visit = bound_result});
    sym_bound_rounded(program->syms);
}

sym node_size_from_data(const struct program *program, const struct node *node) {
    const struct tensor_type *type = node->result_count && node->results->kind == ARGUMENT_TENSOR
                                         ? program_type(program, node->results->value)
                                         : NULL;
    for (uint32_t d = 0; type && d < type->rank; d++) {
        int64_t example = 0;
        if (!sym_hint(program->syms, type->sizes[d], &example) &&
            sym_range(program->syms, type->sizes[d]).least <= 0) {
            return type->sizes[d];
        }
    }
    return SYM_NONE;
}
