#include "passes/ops/core.h"

#include "passes/ops/step.h"

struct core_opset {
    struct opset opset;
    VECTOR(const struct op *) kept;
    struct table kept_index;
};

static bool is_assertion(const struct op *op) {
    return span_starts_with(op->name, SPAN("_assert")) ||
           span_starts_with(op->name, SPAN("sym_constrain"));
}

bool node_is_core(const struct node *node) {
    if (node->step && !op_is_scatter(node->op)) {
        return node->step->kind != STEP_UNFOLD && node->step->kind != STEP_DETACH;
    }
    return op_has(node->op, OP_IS_CORE | OP_IS_VIEW_COPY | OP_IS_SCALAR | OP_IS_HIGHER_ORDER |
                                OP_IS_CUSTOM) ||
           is_assertion(node->op);
}

static uint64_t op_hash(const struct op *op) {
    return hash_mix(0, (uintptr_t)op);
}

static bool is_kept(const struct core_opset *core, const struct op *op) {
    struct table_probe probe = table_probe(&core->kept_index, op_hash(op));
    for (uint32_t index; (index = table_next(&probe));) {
        if (core->kept.items[index - 1] == op) {
            return true;
        }
    }
    return false;
}

static bool core_admits(const struct opset *opset, const struct program *program,
                        const struct node *node) {
    (void)program;
    return node_is_core(node) || is_kept((const struct core_opset *)opset, node->op);
}

static bool keep_target(struct context *context, const struct registry *registry,
                        struct core_opset *core, struct span target) {
    const struct op *op = registry_find(context, registry, target);
    if (op && !is_kept(core, op)) {
        VECTOR_PUSH(context, &core->kept, op);
        table_insert(context, &core->kept_index, op_hash(op), core->kept.count);
    }
    return op != NULL;
}

/* `stem` is an ATen name with no overload, such as "linear". */
static bool keep_overloads(struct context *context, const struct registry *registry,
                           struct core_opset *core, struct span stem) {
    bool found = false;
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        struct span name = registry->sources.items[i].name;
        if (span_starts_with(name, stem) &&
            (name.size == stem.size || name.data[stem.size] == '.')) {
            const char *overload = name.size == stem.size ? ".default" : "";
            found |= keep_target(
                context, registry, core,
                context_format(context, "torch.ops.aten.%.*s%s", SPAN_ARGS(name), overload));
        }
    }
    return found;
}

static struct span without_prefix(struct span text, struct span prefix) {
    size_t size = span_starts_with(text, prefix) ? prefix.size : 0;
    return (struct span){text.data + size, text.size - size};
}

static void keep_name(struct context *context, const struct registry *registry,
                      struct core_opset *core, struct span given) {
    struct span name = without_prefix(given, SPAN("torch.ops."));
    struct span stem = without_prefix(name, SPAN("aten."));
    bool found = stem.size < name.size && !memchr(stem.data, '.', stem.size)
                     ? keep_overloads(context, registry, core, stem)
                     : keep_target(context, registry, core,
                                   context_format(context, "torch.ops.%.*s", SPAN_ARGS(name)));
    if (!found) {
        context_fail(context, ERROR_INVALID_OPTION,
                     "`keep` names `%.*s`, which is no operator that we know. Write "
                     "aten.linear.default, or aten.linear for all its overloads.",
                     SPAN_ARGS(given));
    }
}

const struct opset *opset_core(struct context *context, const struct registry *registry,
                               struct span keep) {
    struct core_opset *core = NEW(context, struct core_opset);
    core->opset.admits = core_admits;
    for (size_t start = 0, end = 0; start < keep.size; start = end + 1) {
        context_check_deadline(context);
        for (end = start; end < keep.size && keep.data[end] != ',' && keep.data[end] != ' ';) {
            end++;
        }
        if (end > start) {
            keep_name(context, registry, core, (struct span){keep.data + start, end - start});
        }
    }
    return &core->opset;
}
