/* remove-scalar-reads: ExecuTorch's Vulkan backend holds a one-element integer tensor as a symbolic
 * integer, so reading it with `item` would be a needless trip to the host. The read goes, and its
 * users name the tensor. PyTorch cannot run that, which is why only `vulkan` does it. */
#include "passes/export/export.h"
#include "passes/rewrite/rewriter.h"
#include "proto/ir/symbol_renames.h"

struct reads {
    value_table pinned; /* scalars that leave the top graph, or enter a body or a region */
    struct symbol_renames *renames;
    bool merged; /* several reads of one tensor */
};

static void pin_all(value_table *pinned, const struct argument *arguments, uint32_t count) {
    FOR_EACH_LEAF (leaf, arguments, count) {
        pinned->items[leaf->value] = true;
    }
}

static void find_pinned(struct rewriter *rewriter) {
    struct reads *reads = rewriter->state;
    const struct graph *graph = rewriter->graph;
    pin_all(&reads->pinned, graph->outputs.items, graph->outputs.count);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        bool calls_body = false;
        FOR_EACH_BODY (body, node) {
            calls_body = true;
        }
        if (node->autocast || calls_body) {
            pin_all(&reads->pinned, node->arguments, node->argument_count);
        }
    }
}

static bool has_one_element(const struct rewriter *rewriter, value_id tensor) {
    return tensor_type_count(rewriter->program->syms, rewriter_type(rewriter, tensor)) == 1;
}

/* The tensor that `value` picks its one element from, or `value` itself. */
static value_id picked_from(const struct rewriter *rewriter, value_id value) {
    const struct node *node = rewriter_producer(rewriter, value);
    if (!node || node->argument_count == 0 || node->arguments[0].kind != ARGUMENT_TENSOR) {
        return value;
    }
    bool picks = node_is_step(node)
                     ? node->step->kind <= STEP_EXPAND || node->step->kind == STEP_DETACH
                     : node->op->id == OP_INDEX_SELECT || node->op->id == OP_UNBIND_COPY ||
                           node->op->id == OP_SPLIT_WITH_SIZES_COPY;
    return picks ? node_operand(node, 0) : value;
}

static bool is_data_dependent_symbol(struct sym_table *syms, sym s) {
    int64_t example;
    return sym_name(syms, s).size && !sym_hint(syms, s, &example);
}

static bool keep(struct rewriter *rewriter, const struct node *read, const char *code,
                 const char *reason) {
    report_count(rewriter->run->report, "kept", 1);
    pass_remark(rewriter->run, REMARK_MISSED, code, read, "this read stays: %s", reason);
    return false;
}

static bool remove_read(struct rewriter *rewriter, struct node *read) {
    struct program *program = rewriter->program;
    struct reads *reads = rewriter->state;
    if ((read->op->id != OP_ITEM && read->op->id != OP_LOCAL_SCALAR_DENSE) ||
        read->arguments[0].kind != ARGUMENT_TENSOR || !node_only_result(read)) {
        return false;
    }
    value_id scalar = node_only_result(read);
    value_id tensor = node_operand(read, 0);
    if (read->results[0].kind != ARGUMENT_SYM_INT ||
        dtype_category(rewriter_type(rewriter, tensor)->dtype) != CATEGORY_INTEGER) {
        return keep(rewriter, read, "not_an_integer", "the backend holds only integers as scalars");
    }
    while (has_one_element(rewriter, tensor) && picked_from(rewriter, tensor) != tensor) {
        context_poll(program->context);
        tensor = picked_from(rewriter, tensor);
    }
    if (!has_one_element(rewriter, tensor)) {
        return keep(
            rewriter, read, "longer_tensor",
            "its tensor has more than one element; pass that element as a tensor of its own");
    }
    const struct node *producer = rewriter_producer(rewriter, tensor);
    if (rewriter->graph != program->graph || read->autocast || reads->pinned.items[scalar] ||
        (producer && (producer->autocast || !node_only_result(producer)))) {
        return keep(
            rewriter, read, "crosses_graphs",
            "the scalar or its tensor crosses the border of a graph, or is one of several results");
    }
    struct value *held = program_value(program, tensor);
    sym bound = program_value(program, scalar)->scalar;
    if (held->held_as_scalar && held->scalar != bound &&
        !(is_data_dependent_symbol(program->syms, bound) &&
          is_data_dependent_symbol(program->syms, held->scalar) &&
          symbol_renames_unify(reads->renames, bound, held->scalar))) {
        return keep(rewriter, read, "other_symbol",
                    "another read of its tensor is recorded differently");
    }
    reads->merged |= held->held_as_scalar;
    if (!held->held_as_scalar) {
        held->held_as_scalar = true;
        held->scalar = bound;
    }
    return rewriter_replace(rewriter, read, tensor, "removed",
                            "its users now take the tensor itself");
}

void remove_scalar_reads(struct pass_run *run) {
    struct reads reads = {.renames = symbol_renames_create(run->program)};
    value_table_clear(run->program, &reads.pinned);
    rewrite_program(
        run, (struct rewrite_rules){.begin = find_pinned, .visit = remove_read, .state = &reads});
    if (run->changed) {
        /* An `index_select` that only fed a read is dead now, and so is what made its index. */
        remove_unused(run, node_can_be_skipped);
        for (value_id id = 1; reads.merged && id < run->program->values.count; id++) {
            symbol_renames_in_value(reads.renames, id);
        }
        /* Expressions over what were two scalars may now be equal, or provably apart. */
        run->start_over = reads.merged;
    }
}
