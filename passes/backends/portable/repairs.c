#include "passes/backends/portable/repairs.h"

#include "passes/rewrite/rewriter.h"

bool may_be_empty(struct builder *b, value_id x) {
    return sym_may_be_zero(b->program->syms, numel_of(b, x));
}

bool may_be_one_element(const struct program *program, const struct argument *operand) {
    if (operand->kind != ARGUMENT_TENSOR) {
        return true;
    }
    const struct tensor_type *type = program_type(program, operand->value);
    for (uint32_t d = 0; d < type->rank; d++) {
        if (sym_is_constant(type->sizes[d]) && type->sizes[d] != 1) {
            return false;
        }
    }
    return true;
}

bool may_exceed(const struct program *program, sym size, int64_t limit) {
    int64_t most;
    return !sym_upper_bound(program->syms, size, &most) || most > limit;
}

struct sym_list reduced_dims(struct builder *b, const struct node *node, uint32_t index) {
    value_id x = node_operand(node, 0);
    if (!rank_of(b, x) || index >= node->argument_count ||
        node->arguments[index].kind == ARGUMENT_NONE) {
        return syms_range(b, 0, rank_of(b, x));
    }
    struct sym_list given = unbox_syms(b->program, node, index);
    sym *dims = syms_new(b, given.count);
    for (uint32_t i = 0; i < given.count; i++) {
        dims[i] = dim_of(b, x, given.items[i]);
    }
    return given.count ? (struct sym_list){dims, given.count} : syms_range(b, 0, rank_of(b, x));
}

struct tensor_list emit_again_on(struct builder *b, const struct node *node, value_id x) {
    struct argument *arguments =
        COPY_ARRAY(b->program->scratch, struct argument, node->arguments, node->argument_count);
    arguments[0] = argument_tensor(x);
    return emit_boxed(b, node->op, arguments, node->argument_count);
}

/* A call that the runtime cannot run at all is left for `schedule` to refuse. */
static bool repair_node(struct rewriter *rewriter, struct node *node) {
    const struct rule *rule = rule_of(rewriter->program, node);
    if (!rule || !rule->repair ||
        portable_objection(rewriter->run->lowering, rewriter->program, node)) {
        return false;
    }
    struct builder *b = &rewriter->builder;
    b->opset = rewriter->run->opset;
    struct tensor_list repaired = rule->repair(b, node);
    if (!repaired.count) {
        return false;
    }
    emit_check_results(b, node, repaired, rewriter->first_new);
    struct tensor_list old = node_result_values(b, node);
    for (uint32_t i = 0; i < old.count; i++) {
        if (old.items[i]) {
            rewriter_forward(rewriter, old.items[i], repaired.items[i]);
        }
    }
    pass_count(rewriter->run, "repaired");
    return true;
}

void repair_kernels(struct pass_run *run) {
    rewrite_program(run, (struct rewrite_rules){.visit = repair_node});
}
