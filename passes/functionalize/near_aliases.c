/* `reshape` or `contiguous` of a transposed batch copies, unless the batch has size 1: then it
 * gives a view. We copy, as the trace did. If a later write would show the difference, an assertion
 * rules out the sizes at which PyTorch gives a view. */
#include "passes/functionalize/functionalizer.h"
#include "passes/rewrite/assertions.h"

enum {
    /* Each set of the sizes that may be 1 is tried. With more of them, none may be 1. */
    MOST_SIZES_TRIED = 6
};

struct small_sizes {
    sym items[MAX_RANK];
    uint32_t count;
};

static struct small_sizes sizes_that_may_be_one(struct sym_table *syms,
                                                const struct tensor_type *layout) {
    struct small_sizes found = {.count = 0};
    for (uint32_t d = 0; d < layout->rank; d++) {
        if (!sym_is_constant(layout->sizes[d]) && !sym_proves_less(syms, 1, layout->sizes[d])) {
            found.items[found.count++] = layout->sizes[d];
        }
    }
    return found;
}

void near_alias_note(struct functionalizer *f, const struct view *operand, struct alias_set *copy,
                     const struct view_call *call) {
    struct context *scratch = f->program->scratch;
    if (!sizes_that_may_be_one(f->program->syms, operand->layout).count) {
        return;
    }
    copy->near_alias = NEW(scratch, struct near_alias);
    *copy->near_alias =
        (struct near_alias){f->node,
                            operand->set,
                            operand->layout,
                            COPY_ARRAY(scratch, struct step, call->steps, call->step_count),
                            call->step_count,
                            call->format,
                            .generation = operand->set->writes.count};
    VECTOR_PUSH(scratch, &f->near_aliases, copy->near_alias);
}

/* `type`, where the symbols that `chosen` has a bit for are 1. */
static const struct tensor_type *with_ones(const struct program *program,
                                           const struct tensor_type *type,
                                           const struct small_sizes *sizes, uint32_t chosen) {
    struct layout_draft draft = layout_draft(program, type);
    for (uint32_t i = 0; i < sizes->count; i++) {
        for (uint32_t d = 0; chosen >> i & 1 && d < type->rank; d++) {
            draft.sizes[d] = sym_substitute(program->syms, draft.sizes[d], sizes->items[i], 1);
            draft.strides[d] = sym_substitute(program->syms, draft.strides[d], sizes->items[i], 1);
        }
    }
    return draft.type;
}

static bool may_alias_at(const struct program *program, const struct near_alias *near,
                         const struct small_sizes *sizes, uint32_t chosen) {
    const struct tensor_type *layout = with_ones(program, near->layout, sizes, chosen);
    if (!near->step_count) {
        return !near->format || layout_has_format(program->syms, layout, near->format) != ANSWER_NO;
    }
    struct step reshape = near->steps[0];
    reshape.type = with_ones(program, reshape.type, sizes, chosen);
    return step_layout(program, &reshape, layout, &layout) != ANSWER_NO;
}

static void assert_not_one(struct functionalizer *f, sym size) {
    emit_size_assertion(&f->builder, size, RELATION_UNEQUAL, 1,
                        ASSUMED_BY_US ": otherwise this gives a view in place of a copy, and a "
                                      "later write shows that. Clone its result");
}

static void rule_out(struct functionalizer *f, const struct near_alias *near) {
    struct sym_table *syms = f->program->syms;
    struct small_sizes sizes = sizes_that_may_be_one(syms, near->layout);
    bool can_try =
        sizes.count <= MOST_SIZES_TRIED &&
        (!near->step_count || (near->step_count == 1 && near->steps[0].kind == STEP_RESHAPE));
    for (uint32_t i = 0; i < sizes.count; i++) {
        can_try &= sym_name(syms, sizes.items[i]).size > 0;
    }
    for (uint32_t i = 0; !can_try && i < sizes.count; i++) {
        assert_not_one(f, sizes.items[i]);
    }
    /* The sizes of a set are all 1 where their product is. A set that holds a smaller one which is
     * ruled out needs no assertion of its own. */
    uint64_t ruled_out = 0;
    for (uint32_t chosen = 1; can_try && chosen < 1U << sizes.count; chosen++) {
        sym product = 1;
        bool is_implied = false;
        for (uint32_t i = 0; i < sizes.count; i++) {
            product = chosen >> i & 1 ? sym_mul(syms, product, sizes.items[i]) : product;
            is_implied |= ruled_out >> (chosen & ~(1U << i)) & 1;
        }
        if (is_implied || may_alias_at(f->program, near, &sizes, chosen)) {
            ruled_out |= UINT64_C(1) << chosen;
        }
        if (!is_implied && ruled_out >> chosen & 1) {
            assert_not_one(f, product);
        }
    }
}

void near_aliases_rule_out(struct functionalizer *f) {
    for (uint32_t i = 0; i < f->near_aliases.count; i++) {
        if (f->near_aliases.items[i]->matters) {
            f->builder.origin = f->near_aliases.items[i]->cause;
            rule_out(f, f->near_aliases.items[i]);
        }
    }
}
