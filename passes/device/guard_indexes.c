/* Kernels that take an index on trust. Out of range, they read or write other memory, or abort. */
#include "passes/constants/constant.h"
#include "passes/device/guards.h"
#include "passes/rewrite/formula.h"

/* ---- Tensors of indexes ---- */

enum {
    LONGEST_CHAIN = 16
};

static bool has_elements_in(struct builder *b, const struct constant *constant, sym least,
                            sym end) {
    if (constant->layout->dtype != DTYPE_INT64) {
        return false;
    }
    const int64_t *elements = constant_elements(constant);
    struct sym_interval seen = {INT32_MAX, INT32_MIN};
    for (uint64_t i = 0; i < constant_bytes(constant) / sizeof *elements; i++) {
        seen.least = elements[i] < seen.least ? elements[i] : seen.least;
        seen.most = elements[i] > seen.most ? elements[i] : seen.most;
    }
    return sym_proves_at_most(b->program->syms, least, sym_clamped(seen.least)) &&
           relation_is_proven(b->program->syms, seen.most, RELATION_LESS, end);
}

/* Whether all elements are known to lie in [least, end), where `least` is at most 0. */
static bool is_in_range(struct builder *b, value_id index, sym least, sym end) {
    const struct value *value = program_value(b->program, index);
    for (int i = 0; i < LONGEST_CHAIN && node_is_step(value->producer) &&
                    value->producer->step->kind <= STEP_UNFOLD;
         i++) {
        value = program_value(b->program, node_operand(value->producer, 0));
    }
    const struct node *node = value->producer;
    if (value->constant) {
        return has_elements_in(b, value->constant, least, end);
    }
    if (node && node->op == builder_op(b, "arange.start_step")) {
        return argument_is_number(&node->arguments[0], 0) &&
               argument_is_number(&node->arguments[2], 1) &&
               sym_proves_at_most(b->program->syms, value->type->sizes[0], end);
    }
    if (node && (node->op == builder_op(b, "argmax") || node->op == builder_op(b, "argmin"))) {
        value_id x = node_operand(node, 0);
        sym dim = unbox_optional_sym(b->program, node, 1);
        return sym_proves_at_most(b->program->syms,
                                  dim == SYM_NONE ? numel_of(b, x) : size_of(b, x, dim), end);
    }
    return false;
}

/* An `index` may count from the end, and the other operators' may not. */
static void require_indexes(struct builder *b, value_id index, sym size, bool may_be_negative) {
    sym least = may_be_negative ? size_sub(b, 0, size) : 0;
    if (dtype_category(dtype_of(b, index)) != CATEGORY_INTEGER ||
        dtype_of(b, index) == DTYPE_UINT8 || is_in_range(b, index, least, size)) {
        return;
    }
    value_id is_outside = emit_or(b, emit_lt(b, index, least), emit_ge(b, index, size));
    struct sym_table *syms = b->program->syms;
    emit_assertion(b, argument_tensor(emit_not(b, emit(b, "any", is_outside))),
                   context_format(b->program->context, "%.*s <= index < %.*s",
                                  SPAN_ARGS(sym_pretty(syms, least)),
                                  SPAN_ARGS(sym_pretty(syms, size))));
}

void guard_indexes(struct builder *b, const struct node *node) {
    const struct program *program = b->program;
    const struct argument *arguments = node->arguments;
    if (node->op == builder_op(b, "embedding")) {
        require_indexes(b, unbox_tensor(program, node, 1),
                        size_of(b, unbox_tensor(program, node, 0), 0), false);
    } else if (node->op == builder_op(b, "dealias::quantized_embedding")) {
        require_indexes(b, unbox_tensor(program, node, 3),
                        size_of(b, unbox_tensor(program, node, 0), 0), false);
    } else if (node->op == builder_op(b, "gather") || node->op->id == OP_INDEX_SELECT ||
               node->op == builder_op(b, "index_copy")) {
        require_indexes(b, unbox_tensor(program, node, 2),
                        size_of(b, unbox_tensor(program, node, 0), unbox_int(program, node, 1)),
                        false);
    } else if (node->op == builder_op(b, "index.Tensor") && arguments[1].kind == ARGUMENT_LIST) {
        int64_t dim = 0;
        for (uint32_t i = 0; i < arguments[1].count; i++) {
            const struct argument *index = &arguments[1].items[i];
            bool is_mask =
                index->kind == ARGUMENT_TENSOR && (dtype_of(b, index->value) == DTYPE_BOOL ||
                                                   dtype_of(b, index->value) == DTYPE_UINT8);
            if (index->kind == ARGUMENT_TENSOR && !is_mask) {
                require_indexes(b, index->value, size_of(b, unbox_tensor(program, node, 0), dim),
                                true);
            }
            dim += is_mask ? rank_of(b, index->value) : 1;
        }
    } else if (node->step && node->step->kind == STEP_SELECT) {
        sym size = size_of(b, node_operand(node, 0), node->step->dim);
        const char *reason = "since it is an index";
        emit_size_assertion(b, size_sub(b, 0, size), RELATION_AT_MOST, node->step->start, reason);
        emit_size_assertion(b, node->step->start, RELATION_LESS, size, reason);
    }
}

void guard_quantized_embedding(struct builder *b, const struct node *node) {
    if (span_starts_with(node->op->target, SPAN("torch.ops.quantized_decomposed.embedding_"))) {
        require_indexes(b, unbox_tensor(b->program, node, 5),
                        size_of(b, unbox_tensor(b->program, node, 0), 0), false);
    }
}

/* ---- The `llama::` operators, whose tensors are [batch, position, head, feature] ---- */

static const struct cache_operator {
    const char *target;
    const char *rows; /* the names of its parameters */
    const char *cache;
} cache_operators[] = {
    {"torch.ops.llama.update_cache.default", "value", "cache"},
    {"torch.ops.llama.update_cache_with_indices.default", "value", "cache"},
    {"torch.ops.llama.custom_sdpa.default", "query", "key"},
    {"torch.ops.llama.custom_quantized_sdpa.default", "query", "key"},
    {"torch.ops.llama.sdpa_with_kv_cache.default", "query", "key_cache"},
};

static value_id tensor_named(const struct node *node, const char *name) {
    const struct argument *argument = node_argument(node, span_of(name));
    return argument && argument->kind == ARGUMENT_TENSOR ? argument->value : NO_VALUE;
}

static void require_positions(struct builder *b, const struct node *node,
                              const struct cache_operator *called) {
    const struct argument *heads_first = node_argument(node, SPAN("is_seq_at_dim_2"));
    int64_t dim = heads_first && heads_first->integer ? 2 : 1;
    sym capacity = size_of(b, tensor_named(node, called->cache), dim);
    const struct argument *position = node_argument(node, SPAN("start_pos"));
    /* Attention under a mask reads the whole cache, which may be a ring. */
    bool reads_all = op_has(node->op, OP_IS_CUSTOM) && tensor_named(node, "attn_mask");
    if (tensor_named(node, "indices")) {
        require_indexes(b, tensor_named(node, "indices"), capacity, false);
    } else if (position && !reads_all) {
        sym start = unbox_sym(b->program, node, (uint32_t)(position - node->arguments));
        sym end = size_add(b, start, size_of(b, tensor_named(node, called->rows), dim));
        emit_size_assertion(b, 0, RELATION_AT_MOST, start, "since it is a position in a cache");
        emit_size_assertion(b, end, RELATION_AT_MOST, capacity, "since the cache ends there");
    }
}

void guard_cache_positions(struct builder *b, const struct node *node) {
    bool is_wrapped = node->op->id == OP_AUTO_FUNCTIONALIZED && node->argument_count &&
                      node->arguments->kind == ARGUMENT_OPERATOR;
    if (!is_wrapped && !op_has(node->op, OP_IS_CUSTOM)) {
        return;
    }
    struct span target = is_wrapped ? argument_text(node->arguments) : node->op->target;
    for (size_t i = 0; i < sizeof cache_operators / sizeof *cache_operators; i++) {
        if (span_equal(target, span_of(cache_operators[i].target))) {
            require_positions(b, node, &cache_operators[i]);
        }
    }
}
