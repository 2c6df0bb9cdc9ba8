/* Storages that may be one, and the writes that make it matter whether they are. */
#include "passes/functionalize/alias_set.h"

static struct doubt *doubt_of(struct alias_set *set) {
    while (set->doubt && set->doubt->merged_into) {
        set->doubt = set->doubt->merged_into;
    }
    return set->doubt;
}

bool alias_sets_may_coincide(struct alias_set *a, struct alias_set *b) {
    return a == b || (a->doubt && doubt_of(a) == doubt_of(b));
}

void alias_set_doubt(struct builder *builder, struct alias_set *a, struct alias_set *b,
                     const struct node *cause) {
    struct context *scratch = builder->program->scratch;
    struct alias_set *sets[] = {a, b};
    for (size_t i = 0; i < 2; i++) {
        if (!sets[i]->doubt) {
            sets[i]->doubt = NEW(scratch, struct doubt);
            VECTOR_PUSH(scratch, &sets[i]->doubt->members, sets[i]);
        }
    }
    bool a_is_larger = doubt_of(a)->members.count >= doubt_of(b)->members.count;
    struct doubt *larger = doubt_of(a_is_larger ? a : b);
    struct doubt *smaller = doubt_of(a_is_larger ? b : a);
    larger->cause = cause;
    for (uint32_t i = 0; smaller != larger && i < smaller->members.count; i++) {
        VECTOR_PUSH(scratch, &larger->members, smaller->members.items[i]);
    }
    smaller->merged_into = smaller == larger ? NULL : larger;
}

void alias_set_require_certain(const struct builder *builder, const struct alias_set *set) {
    if (set->near_alias && set->near_alias->source->writes.count > set->near_alias->generation) {
        set->near_alias->matters = true;
    }
    if (set->written_near_alias) {
        set->written_near_alias->matters = true;
    }
    if (!set->doubtful_write) {
        return;
    }
    const struct program *program = builder->program;
    const struct doubt *doubt = set->doubt;
    while (doubt->merged_into) {
        doubt = doubt->merged_into;
    }
    if (op_has(doubt->cause->op, OP_IS_VMAP)) {
        node_fail(program, set->doubtful_write, ERROR_UNDECIDED_ALIAS,
                  "This write reaches across the border of torch.vmap, to a tensor that is used "
                  "later. Write to a clone instead.");
    }
    node_fail(program, set->doubtful_write, ERROR_UNDECIDED_ALIAS,
              "This write may or may not reach a tensor that is used later: we cannot tell whether "
              "%.*s (%.*s) shares its operand's storage. Clone its result or its operand.",
              SPAN_ARGS(node_label(program, doubt->cause)), SPAN_ARGS(doubt->cause->op->name));
}

void alias_set_mark_maybe_written(struct alias_set *set, const struct node *writer) {
    if (set->near_alias) {
        set->near_alias->source->written_near_alias = set->near_alias;
    }
    struct doubt *doubt = doubt_of(set);
    if (!doubt) {
        return;
    }
    for (uint32_t i = 0; i < doubt->members.count; i++) {
        struct alias_set *member = doubt->members.items[i];
        member->doubtful_write = member == set ? member->doubtful_write : writer;
    }
    /* The others are lost for good, so no later write needs to visit them. */
    doubt->members.items[0] = set;
    doubt->members.count = 1;
}
