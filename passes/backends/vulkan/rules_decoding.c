/* What keeps a step of decoding in one partition: positions, sizes, and attention over a cache. */
#include "passes/backends/vulkan/rules.h"
#include "passes/rewrite/builder.h"

/* ---- Symbolic integers ---- */

static sym result_size(struct vk_builder *b) {
    const struct value *result = program_value(b->program, b->node->results->value);
    vk_require(b, result->kind == VALUE_SYM_INT && !sym_is_constant(result->scalar),
               "the only scalars that vary on the device are integers");
    return result->scalar;
}

static void size_rule(struct vk_builder *b, const struct node *node) {
    vk_bind(b, node->results->value, vk_size(b, result_size(b)));
}
BOXED_KERNEL(vk_builder, size_rule);

static vk_id scalar_operand(struct vk_builder *b, const struct argument *argument) {
    vk_require(b, argument->kind == ARGUMENT_INT || argument->kind == ARGUMENT_SYM_INT,
               "the only scalars that vary on the device are integers");
    return argument->kind == ARGUMENT_INT ? vk_int(b, argument->integer)
                                          : vk_operand(b, argument->value);
}

static void call_arithmetic(struct vk_builder *b, const struct node *node, const char *name) {
    vk_require(b, node->argument_count == 2, "it does not have two operands");
    const struct argument *divisor = &node->arguments[1];
    vk_require(b,
               node->op->id != OP_SYM_FLOOR_DIV ||
                   (divisor->kind == ARGUMENT_INT && divisor->integer > 0),
               "its divisor is not a positive constant");
    vk_id result = vk_new_sym_int(b, result_size(b));
    vk_id x = scalar_operand(b, &node->arguments[0]);
    vk_id y = scalar_operand(b, &node->arguments[1]);
    vk_bind(b, node->results->value, VK_CALL(b, name, 0, x, y, result));
}

#define ARITHMETIC(name)                                                                           \
    static void name##_rule(struct vk_builder *b, const struct node *node) {                       \
        call_arithmetic(b, node, #name);                                                           \
    }                                                                                              \
    BOXED_KERNEL(vk_builder, name##_rule)

ARITHMETIC(add);
ARITHMETIC(sub);
ARITHMETIC(mul);
ARITHMETIC(floordiv);

/* Whether a view starts at the first element of its operand. */
static bool keeps_first_element(struct vk_builder *b, const struct node *view) {
    const struct step *step = view->step;
    bool is_part = step->kind == STEP_SELECT || step->kind == STEP_SLICE;
    return is_part ? step_first(b->program, step, vk_type(b, node_operand(view, 0))) == 0
                   : step->kind == STEP_RESHAPE;
}

/* Given a tensor for a symbolic integer, the runtime reads its first element. So the position in an
 * input of the method needs no call at all. */
static void item_rule(struct vk_builder *b, value_id self) {
    for (const struct node *view; node_is_step(view = program_value(b->program, self)->producer) &&
                                  keeps_first_element(b, view);) {
        self = node_operand(view, 0);
    }
    enum dtype dtype = vk_type(b, self)->dtype;
    vk_require(b, dtype == DTYPE_INT32 || dtype == DTYPE_INT64,
               "the only scalars that vary on the device are integers");
    vk_require(b, vk_is_input(b, self),
               "only the first element of an input can be read without a trip to the host");
    vk_bind(b, b->node->results->value, vk_input(b, self, vk_new_sym_int(b, result_size(b))));
}
VK_RULE(item_rule, TENSOR);

/* ---- The operators of ExecuTorch's own Llama. Tensors are [batch, position, head, feature]. ----
 */

enum {
    BATCH,
    POSITIONS,
    HEADS,
    FEATURES
};

static vk_id heads_operand(struct vk_builder *b, const struct argument *argument) {
    vk_require(b, argument && argument->kind == ARGUMENT_TENSOR, "a tensor is missing");
    vk_id x = vk_operand(b, argument->value);
    struct vk_shape shape = vk_shape(b, x);
    vk_require(b,
               vk_tensor(b, x)->dtype == VK_FLOAT && shape.rank == 4 && shape.sizes[BATCH] == 1 &&
                   shape.sizes[HEADS] > 0 && shape.sizes[FEATURES] > 0 &&
                   shape.sizes[FEATURES] % VK_TEXEL == 0,
               "its shaders need one sequence of float32 heads, whose size is a multiple of four");
    vk_require(b, !vk_is_large(vk_tensor(b, x)),
               "a tensor has more elements than one dispatch is sure to cover");
    return x;
}

/* No axis of these shaders has more groups than a tensor has positions, heads or features. */
static uint64_t heads_groups(struct vk_builder *b, vk_id x) {
    struct vk_shape shape = vk_shape(b, x);
    return vk_larger(
        vk_bound(b, shape.sizes[POSITIONS]),
        vk_larger(vk_bound(b, shape.sizes[HEADS]), vk_bound(b, shape.sizes[FEATURES])));
}

static const struct argument *named_argument(const struct node *node, const char *name) {
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (span_equal(node->argument_names[i], span_of(name))) {
            return &node->arguments[i];
        }
    }
    return NULL;
}

static bool is_update(const struct node *node) {
    return node && node->op->id == OP_AUTO_FUNCTIONALIZED && node->argument_count == 4 &&
           node->result_count == 2 && node->arguments->kind == ARGUMENT_OPERATOR &&
           span_equal(argument_text(node->arguments), SPAN("torch.ops.llama.update_cache.default"));
}

/* The shader writes zeros from the threads that its last group has beyond the new rows. A group may
 * span up to 64 rows. It spans one only for a single row with no more heads than texels in a head.
 */
static bool fills_its_groups(struct vk_shape rows) {
    sym count = rows.sizes[POSITIONS];
    return count == 1 ? rows.sizes[HEADS] <= rows.sizes[FEATURES] / VK_TEXEL
                      : sym_is_constant(count) && count % VK_GROUP_THREADS == 0;
}

/* Appends the rows that follow in the cache, up to a whole number of groups. The last row stands in
 * for any past the end, which the shader does not write. */
static vk_id with_following_rows(struct vk_builder *b, vk_id rows, vk_id cache, sym start) {
    struct sym_table *syms = b->program->syms;
    sym count = vk_shape(b, rows).sizes[POSITIONS];
    sym capacity = vk_shape(b, cache).sizes[POSITIONS];
    vk_id positions = vk_arange(b, capacity + vk_bound(b, count) + VK_GROUP_THREADS, VK_INT32);
    positions = vk_slice(b, positions, 0, sym_add(syms, start, count), VK_GROUP_THREADS, 1);
    positions = vk_binary(b, "aten.minimum.default", positions,
                          vk_number(b, (double)capacity - 1, VK_INT32));
    rows = vk_cat(b, (vk_id[]){rows, vk_take(b, cache, POSITIONS, positions)}, 2, POSITIONS);
    sym groups = sym_floor_div(syms, sym_add(syms, count, VK_GROUP_THREADS - 1), VK_GROUP_THREADS);
    return vk_slice(b, rows, POSITIONS, 0, sym_mul(syms, groups, VK_GROUP_THREADS), 1);
}

static void update_cache_rule(struct vk_builder *b, const struct node *node) {
    vk_require(b, is_update(node), "the Vulkan runtime has no operator for it");
    const struct argument *old = named_argument(node, "cache");
    const struct argument *position = named_argument(node, "start_pos");
    vk_id rows = heads_operand(b, named_argument(node, "value"));
    vk_id cache = heads_operand(b, old);
    struct vk_shape shape = vk_shape(b, rows);
    vk_require(b, position && node->results[1].kind == ARGUMENT_TENSOR, "a tensor is missing");
    vk_require(b, !argument_is_value(node->results) || !vk_facts(b, node->results->value).uses,
               "its own result is used");
    shape.sizes[POSITIONS] = vk_static(b, vk_shape(b, cache).sizes[POSITIONS]);
    vk_require(b, vk_same_shape(shape, vk_shape(b, cache)), "its sizes do not agree");

    vk_id start = scalar_operand(b, position);
    if (!fills_its_groups(vk_shape(b, rows))) {
        rows = with_following_rows(b, rows, cache,
                                   position->kind == ARGUMENT_INT
                                       ? position->integer
                                       : program_value(b->program, position->value)->scalar);
    }
    bool may_overwrite = vk_facts(b, old->value).uses == 1 && vk_is_input(b, old->value);
    cache = may_overwrite ? cache : vk_copy(b, cache);
    VK_DISPATCH(b, heads_groups(b, rows), "update_cache.default", VK_BUFFER, rows, cache, start,
                VK_NONE);
    b->graph.calls.items[b->graph.calls.count - 1].result = cache;
    vk_bind(b, node->results[1].value, cache);
}
BOXED_KERNEL(vk_builder, update_cache_rule);

static void attention_rule(struct vk_builder *b, const struct argument *query,
                           const struct argument *key, const struct argument *value,
                           const struct argument *position, value_id mask, double dropout,
                           bool is_causal, const struct argument *scale) {
    vk_require(b, !mask && dropout == 0 && is_causal && scale->kind == ARGUMENT_NONE,
               "its shaders are causal, with no mask, dropout or scale");
    vk_id q = heads_operand(b, query);
    vk_id k = heads_operand(b, key);
    vk_id v = heads_operand(b, value);
    struct vk_shape queries = vk_shape(b, q);
    struct vk_shape keys = vk_shape(b, k);
    vk_require(b,
               vk_same_shape(keys, vk_shape(b, v)) &&
                   queries.sizes[HEADS] % keys.sizes[HEADS] == 0 &&
                   queries.sizes[FEATURES] == keys.sizes[FEATURES],
               "its sizes do not agree");
    /* The runtime keeps the scores in a buffer of its own, which must be within the limit too. */
    vk_new_tensor(b, VK_FLOAT,
                  VK_SHAPE(queries.sizes[HEADS], vk_bound(b, queries.sizes[POSITIONS]) + VK_TEXEL,
                           vk_static(b, keys.sizes[POSITIONS]) + VK_TEXEL));
    vk_id start = scalar_operand(b, position);
    uint64_t groups = vk_larger(heads_groups(b, q), heads_groups(b, k));
    vk_return(b,
              VK_DISPATCH(b, groups, "llama.custom_sdpa.default", VK_BUFFER, q, k, v, start,
                          VK_NONE, VK_NONE, VK_NONE, VK_NONE, vk_new_tensor(b, VK_FLOAT, queries)));
}
VK_RULE(attention_rule, ANY, ANY, ANY, ANY, OPTIONAL_TENSOR, FLOAT, BOOL, ANY);

const struct kernel_entry vk_decoding_rules[] = {
    {&size_rule_kernel, "sym_size.int sym_numel"},
    {&add_rule_kernel, "_operator.add"},
    {&sub_rule_kernel, "_operator.sub"},
    {&mul_rule_kernel, "_operator.mul"},
    {&floordiv_rule_kernel, "_operator.floordiv"},
    {&item_rule_kernel, "item _local_scalar_dense"},
    {&update_cache_rule_kernel, "torch.ops.higher_order.auto_functionalized"},
    {&attention_rule_kernel, "torch.ops.llama.custom_sdpa.default"},
    {0},
};
