#include "passes/ops/infer.h"

#include <math.h>

#include "passes/ops/result_dtype.h"

const struct kernel_entry *const infer_tables[] = {infer_pointwise_kernels, infer_reduction_kernels,
                                                   infer_shape_kernels, infer_layer_kernels, NULL};

void infer_register_kernels(struct context *context, struct registry *registry) {
    for (const struct kernel_entry *const *table = infer_tables; *table; table++) {
        dispatch_register_lazily(context, registry, KEY_INFER, *table);
    }
}

/* The device that the call names, else that of its operands. A CPU tensor with no dimension may
 * join tensors on any device. */
static const struct device *result_device(const struct inference *call) {
    static const struct device cpu = {SPAN_INITIALIZER("cpu"), -1};
    const struct device *device = &cpu;
    bool settled = false;
    for (uint32_t i = 0; i < call->node->argument_count; i++) {
        const struct argument *argument = &call->node->arguments[i];
        if (argument->kind == ARGUMENT_DEVICE) {
            return argument->device;
        }
        FOR_EACH_LEAF (operand, argument, !settled) {
            if (operand->kind == ARGUMENT_TENSOR && !settled) {
                const struct tensor_type *type = infer_type(call, operand->value);
                device = type->device;
                settled = type->rank || !span_equal(device->type, cpu.type);
            }
        }
    }
    return device;
}

void infer_node(struct inference *call, const struct program *program, const struct node *node) {
    call->program = program;
    call->node = node;
    call->count = 0;
    call->device = result_device(call);
    node->op->kernels[KEY_INFER]->boxed(call, program, node);
}

/* ---- Sizes ---- */

bool size_broadcast(struct sym_table *syms, sym a, sym b, sym *result) {
    if (a == b || a == 1 || b == 1) {
        *result = a == 1 ? b : a;
        return true;
    }
    /* The export's guards keep a symbolic size on the side of 1 that its example was on. */
    bool a_is_one = equal_as_traced(syms, a, 1) == ANSWER_YES;
    bool b_is_one = equal_as_traced(syms, b, 1) == ANSWER_YES;
    *result = a_is_one != b_is_one ? (a_is_one ? b : a) : sym_is_constant(b) ? b : a;
    return a_is_one || b_is_one || !sizes_clash(syms, a, b);
}

sym size_of_windows(struct sym_table *syms, sym size, sym kernel, sym stride, sym padding,
                    sym dilation, bool ceil_mode) {
    sym reach = sym_mul(syms, dilation, sym_sub(syms, kernel, 1));
    sym room =
        sym_sub(syms, sym_add(syms, size, sym_mul(syms, 2, padding)), sym_add(syms, reach, 1));
    if (!ceil_mode) {
        return sym_add(syms, sym_floor_div(syms, room, stride), 1);
    }
    /* A last window may stick out, but must start before the padding on the far side. */
    sym last_start = sym_min(syms, sym_add(syms, room, sym_sub(syms, stride, 1)),
                             sym_add(syms, size, sym_sub(syms, padding, 1)));
    return sym_add(syms, sym_floor_div(syms, last_start, stride), 1);
}

sym size_scaled(struct sym_table *syms, sym size, double factor) {
    if (!(factor > 0 && factor < 0x1p31)) {
        return SYM_NONE;
    }
    if (sym_is_constant(size)) {
        return (double)size * factor < 0x1p62 ? (sym)((double)size * factor) : SYM_NONE;
    }
    /* Only a short binary fraction multiplies every size without rounding. */
    sym denominator = 1;
    for (; denominator < 1024 && factor != floor(factor); denominator *= 2) {
        factor *= 2;
    }
    return factor == floor(factor)
               ? sym_floor_div(syms, sym_mul(syms, size, (sym)factor), denominator)
               : SYM_NONE;
}

/* ---- For rules ---- */

void infer_require(const struct inference *call, bool condition, const char *what_is_wrong) {
    if (!condition) {
        node_fail(call->program, call->node, ERROR_INVALID_PROGRAM,
                  "The arguments of %.*s do not fit: %s.", SPAN_ARGS(call->node->op->name),
                  what_is_wrong);
    }
}

uint32_t infer_dim(const struct inference *call, sym dim, uint32_t rank) {
    int64_t count = rank ? rank : 1;
    infer_require(call, dim >= -count && dim < count, "a dimension is out of range");
    return (uint32_t)(dim < 0 ? dim + count : dim);
}

sym infer_size(const struct inference *call, value_id tensor, int64_t dim) {
    const struct tensor_type *type = infer_type(call, tensor);
    infer_require(call, type->rank > 0, "an operand has no dimension");
    return type->sizes[infer_dim(call, dim, type->rank)];
}

sym infer_item(const struct inference *call, struct sym_list list, uint32_t index) {
    infer_require(call, list.count == 1 || index < list.count, "a list is too short");
    return list.items[list.count == 1 ? 0 : index];
}

enum dtype infer_next_dtype(const struct inference *call) {
    enum dtype operand = node_operand_dtype(call->program, call->node, ALL_ITEMS);
    enum dtype result = op_result_dtype(call->node->op, call->count, operand);
    return result ? result : operand;
}

struct inferred *infer_add(struct inference *call, enum dtype dtype) {
    struct inferred *result = &call->results[call->count++];
    result->dtype = dtype;
    result->rank = 0;
    return result;
}

struct inferred *infer_add_sized(struct inference *call, enum dtype dtype, const sym *sizes,
                                 uint32_t rank) {
    struct inferred *result = infer_add(call, dtype);
    for (uint32_t d = 0; d < rank; d++) {
        infer_push(call, result, sizes[d]);
    }
    return result;
}

struct inferred *infer_add_like(struct inference *call, value_id tensor) {
    const struct tensor_type *type = infer_type(call, tensor);
    return infer_add_sized(call, type->dtype, type->sizes, type->rank);
}

void infer_add_again(struct inference *call, enum dtype dtype) {
    const struct inferred *last = &call->results[call->count - 1];
    infer_add_sized(call, dtype, last->sizes, last->rank);
}

void infer_push(const struct inference *call, struct inferred *result, sym size) {
    infer_require(call, result->rank < MAX_RANK, "the result has too many dimensions");
    infer_require(call, !sym_is_constant(size) || size >= 0, "a size is negative");
    result->sizes[result->rank++] = size;
}

void infer_broadcast(const struct inference *call, struct inferred *result, const sym *sizes,
                     uint32_t rank) {
    if (rank > result->rank) {
        uint32_t added = rank - result->rank;
        memmove(result->sizes + added, result->sizes, result->rank * sizeof(sym));
        memcpy(result->sizes, sizes, added * sizeof(sym));
        result->rank = rank;
    }
    sym *aligned = result->sizes + (result->rank - rank);
    for (uint32_t d = 0; d < rank; d++) {
        if (aligned[d] == SIZE_FROM_DATA || sizes[d] == SIZE_FROM_DATA) {
            aligned[d] = SIZE_FROM_DATA;
        } else {
            infer_require(call,
                          size_broadcast(call->program->syms, aligned[d], sizes[d], &aligned[d]),
                          "their sizes do not broadcast");
        }
    }
}
