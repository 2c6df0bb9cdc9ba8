/* Making constants. */
#include "passes/constants/evaluation.h"
#include "passes/constants/source.h"

enum {
    MAX_RECIPE_STEPS = 32,

    /* For all that one method computes at once: the bytes that it keeps, and its work at about
     * the same rate. */
    EAGER_BUDGET = 16 << 20,
    OPERAND_BYTES_PER_UNIT = 128,
    PRODUCTS_PER_UNIT = 16,
};

static const struct constant *make(const struct program *program, struct constant_source source,
                                   const struct tensor_type *layout) {
    struct constant *constant = NEW(program->context, struct constant);
    *constant = (struct constant){COPY_ARRAY(program->context, struct constant_source, &source, 1),
                                  layout, program};
    return constant;
}

static const struct tensor_type *dense(const struct program *program,
                                       const struct tensor_type *type) {
    return layout_contiguous(program, type, type->sizes, type->rank);
}

const struct constant *constant_of_weight(const struct program *program, struct weights *weights,
                                          struct weight weight) {
    struct stored_range *range = NEW(program->context, struct stored_range);
    if (!layout_is_empty(weight.type)) {
        int64_t width = dtype_width(weight.type->dtype);
        range->start = (uint64_t)(weight.type->offset * width);
        range->size = (uint64_t)(layout_extent(weight.type) * width) - range->start;
    }
    struct constant_source source = {.weights = weights, .storage = weight.storage, .range = range};
    return make(program, source, weight.type);
}

const struct constant *constant_of_bytes(const struct program *program,
                                         const struct tensor_type *type, const void *bytes) {
    return make(program, (struct constant_source){.bytes = bytes}, dense(program, type));
}

static const struct device host = {SPAN_INITIALIZER("cpu"), -1};

const struct constant *constant_of_vector(const struct program *program, enum dtype dtype,
                                          const void *bytes, int64_t count) {
    struct tensor_type type = {dtype, LAYOUT_STRIDED, .rank = 1, .sizes = &count, .device = &host};
    return constant_of_bytes(program, &type, bytes);
}

const struct constant *constant_of_number(const struct program *program,
                                          const struct argument *number, enum dtype dtype) {
    char *element = context_alloc(program->context, 1, sizeof(double));
    if (number->kind == ARGUMENT_FLOAT) {
        store_reals(element, 0, dtype, &number->real, 1);
    } else {
        store_integers(element, 0, dtype, &number->integer, 1);
    }
    return constant_of_bytes(program, &(struct tensor_type){dtype, LAYOUT_STRIDED, .device = &host},
                             element);
}

int64_t constant_count(const struct constant *constant) {
    return tensor_type_count(constant->program->syms, constant->layout);
}

uint64_t constant_bytes(const struct constant *constant) {
    return (uint64_t)(constant_count(constant) * dtype_width(constant->layout->dtype));
}

/* ---- Origins ---- */

struct origin constant_origin(const struct constant *constant) {
    return constant->source->origin;
}

const struct constant *constant_with_origin(const struct constant *constant, struct origin origin) {
    struct constant_source source = *constant->source;
    source.origin = origin;
    return make(constant->program, source, constant->layout);
}

static struct origin joined_origin(struct origin a, struct origin b) {
    struct origin joined = !a.name.size || b.count > a.count ? b : a;
    if (a.name.size && b.name.size) {
        joined.keeps_float = a.keeps_float || b.keeps_float;
        joined.is_external = a.is_external && b.is_external;
    }
    return joined;
}

/* ---- Recipes ---- */

static const struct tensor_type *retyped(const struct constant *constant, enum dtype dtype,
                                         const sym *sizes, uint32_t rank) {
    struct tensor_type like = *constant->layout;
    like.dtype = dtype;
    return layout_contiguous(constant->program, &like, sizes, rank);
}

const struct constant *constant_converted(const struct constant *constant, conversion *convert,
                                          enum dtype dtype, const struct constant *scales) {
    struct constant_source recipe = {
        .converted = constant,
        .convert = convert,
        .scales = scales,
        .origin = constant->source->origin,
        .type = retyped(constant, dtype, constant->layout->sizes, constant->layout->rank),
        .steps = constant->source->steps + 1};
    return make(constant->program, recipe, recipe.type);
}

const struct constant *constant_reinterpret(const struct constant *constant, enum dtype dtype,
                                            const sym *sizes, uint32_t rank) {
    const struct tensor_type *layout = constant->layout;
    if (layout->offset ||
        !layout_proves_format(constant->program->syms, layout, MEMORY_CONTIGUOUS)) {
        constant = constant_converted(constant, NULL, layout->dtype, NULL);
    }
    return make(constant->program, *constant->source, retyped(constant, dtype, sizes, rank));
}

struct attempt {
    const struct constant *recipe;
    const void *elements;
};

static void evaluate(void *data) {
    struct attempt *attempt = data;
    attempt->elements = constant_elements(attempt->recipe);
}

/* Where PyTorch would fail, or a kernel of ours does not cover the case, the node just stays. */
static const struct constant *evaluated_now(const struct constant *recipe) {
    struct attempt attempt = {recipe, NULL};
    return context_attempt(recipe->program->scratch, evaluate, &attempt)
               ? NULL
               : make(recipe->program,
                      (struct constant_source){.bytes = attempt.elements,
                                               .origin = recipe->source->origin},
                      recipe->layout);
}

/* What it takes to compute a small result that is no formula over elements. */
static uint64_t work_of(const struct program *program, const struct node *node, uint64_t count) {
    uint64_t work = 0;
    FOR_EACH_OPERAND (operand, node) {
        work += constant_bytes(program_value(program, operand->value)->constant) /
                OPERAND_BYTES_PER_UNIT;
    }
    if (work < EAGER_BUDGET && evaluation_is_product(node)) {
        const struct tensor_type *left = program_type(program, node->arguments->value);
        work += left->rank ? count * (uint64_t)left->sizes[left->rank - 1] / PRODUCTS_PER_UNIT : 0;
    }
    return work;
}

static bool is_plain_argument(const struct argument *argument, bool has_narrow_integers) {
    switch (argument->kind) {
    case ARGUMENT_INT: /* a larger one may wrap around first, or not, by operator */
        return !has_narrow_integers || (argument->integer >= 0 && argument->integer <= INT8_MAX);
    case ARGUMENT_LARGE_INT:
    case ARGUMENT_COMPLEX:
        return false;
    default:
        return true;
    }
}

const struct constant *constant_of_node(const struct program *program, const struct node *node,
                                        uint64_t *spent) {
    if (!node->op->kernels[KEY_EVALUATE] || !node_only_result(node)) {
        return NULL;
    }
    const struct tensor_type *type = program_type(program, node_only_result(node));
    struct constant_source recipe = {.node = node, .type = dense(program, type), .steps = 1};
    bool has_narrow_integers = false;
    bool is_uniform = true;
    FOR_EACH_OPERAND (operand, node) {
        const struct constant *constant = program_value(program, operand->value)->constant;
        enum dtype dtype = constant->layout->dtype;
        if (!dtype_is_evaluated(dtype)) {
            return NULL;
        }
        has_narrow_integers |= dtype_category(dtype) == CATEGORY_INTEGER && dtype != DTYPE_INT64;
        is_uniform &= dtype == type->dtype;
        recipe.steps += constant->source->steps;
        recipe.origin = joined_origin(recipe.origin, constant->source->origin);
    }
    for (uint32_t i = 0; i < node->argument_count; i++) {
        if (!is_plain_argument(&node->arguments[i], has_narrow_integers)) {
            return NULL;
        }
    }
    if (!dtype_is_evaluated(type->dtype) || recipe.steps > MAX_RECIPE_STEPS) {
        return NULL;
    }
    const struct constant *constant = make(program, recipe, recipe.type);
    /* A recipe runs in pieces, and when it is too late to leave the node, so its kernel must cover
     * it. */
    bool always_works = op_has(node->op, OP_IS_POINTWISE) || node->op->id == OP_TO_COPY ||
                        node->op->id == OP_FULL ||
                        ((node->op->id == OP_CAT || node->step) && is_uniform);
    uint64_t cost = constant_bytes(constant);
    if (cost <= SMALL_CONSTANT_BYTES) {
        cost += always_works ? 0 : work_of(program, node, (uint64_t)constant_count(constant));
        if (cost <= EAGER_BUDGET - *spent) {
            *spent += cost;
            return evaluated_now(constant);
        }
    }
    return always_works ? constant : NULL;
}

/* ---- Views ---- */

int64_t layout_extent(const struct tensor_type *layout) {
    int64_t end = layout->offset + 1;
    for (uint32_t d = 0; d < layout->rank; d++) {
        if (layout->sizes[d] < 0 || layout->strides[d] < 0 || layout->offset < 0) {
            return -1;
        }
        end += (layout->sizes[d] - 1) * layout->strides[d];
    }
    return end;
}

bool layout_equal(const struct tensor_type *a, const struct tensor_type *b) {
    bool same = a->dtype == b->dtype && a->offset == b->offset && tensor_type_same_sizes(a, b);
    for (uint32_t d = 0; same && d < a->rank; d++) {
        same = a->sizes[d] == 1 || a->strides[d] == b->strides[d];
    }
    return same;
}

static const struct constant *view_in_place(const struct constant *operand,
                                            const struct step *step) {
    const struct tensor_type *layout;
    if (step_layout(operand->program, step, operand->layout, &layout) != ANSWER_YES ||
        !tensor_type_is_countable(layout)) {
        return NULL;
    }
    if (layout_is_empty(layout)) {
        return constant_of_bytes(operand->program, layout, "");
    }
    int64_t end = layout_extent(layout);
    if (end < 0 || layout_is_empty(operand->layout) ||
        end * dtype_width(layout->dtype) >
            layout_extent(operand->layout) * dtype_width(operand->layout->dtype)) {
        return NULL;
    }
    struct constant *view = COPY_ARRAY(operand->program->context, struct constant, operand, 1);
    view->layout = layout;
    return view;
}

const struct constant *constant_view(const struct constant *operand, const struct step *step) {
    bool needs_dense =
        step->kind == STEP_STRIDED || step->kind == STEP_BITCAST || step->kind == STEP_AS_COMPLEX;
    const struct constant *view = needs_dense ? NULL : view_in_place(operand, step);
    if (view || !(needs_dense || step->kind == STEP_RESHAPE)) {
        return view;
    }
    return operand->source->steps < MAX_RECIPE_STEPS
               ? view_in_place(constant_converted(operand, NULL, operand->layout->dtype, NULL),
                               step)
               : NULL;
}
