/* Normalizations and observers that update their running statistics, and have no functional variant
 * by name. */
#include "passes/functionalize/functionalizer.h"

/* The parameters that batch_norm, native_batch_norm and instance_norm begin with. */
enum {
    INPUT,
    WEIGHT,
    BIAS,
    MEAN,
    VARIANCE,
    TRAINING,
    MOMENTUM,
    EPSILON,
    NORM_PARAMETER_COUNT
};

/* The results of `_native_batch_norm_legit_functional`. */
enum {
    OUTPUT,
    BATCH_MEAN,
    BATCH_INVERSE_DEVIATION,
    NEW_MEAN,
    NEW_VARIANCE,
    NORM_RESULT_COUNT
};

static struct argument new_dense(struct functionalizer *f, const struct tensor_type *type) {
    return argument_tensor(
        builder_new_tensor(&f->builder, layout_in_format(f->program, type, MEMORY_CONTIGUOUS)));
}

static bool updates_statistics(struct functionalizer *f) {
    const struct argument *arguments = f->node->arguments;
    if (!node_writes(f->node)) {
        functionalize_computation(f, f->node);
        return false;
    }
    if (arguments[MEAN].kind != ARGUMENT_TENSOR || arguments[VARIANCE].kind != ARGUMENT_TENSOR ||
        arguments[INPUT].kind != ARGUMENT_TENSOR || argument_is_value(&arguments[TRAINING])) {
        refuse_operator(f, "it needs both running statistics or neither, and a fixed mode.");
    }
    require_writable(f, tensor_of(f, arguments[MEAN].value)->view);
    require_writable(f, tensor_of(f, arguments[VARIANCE].value)->view);
    return true;
}

/* The first `given` results are the caller's; the others are made here. */
static const struct argument *normalize(struct functionalizer *f, const struct argument *arguments,
                                        const struct argument *results, uint32_t given) {
    const struct program *program = f->program;
    struct node *node = builder_node(&f->builder, f->run->registry->named[OP_BATCH_NORM_FUNCTIONAL],
                                     arguments, NORM_PARAMETER_COUNT);
    struct argument *all = builder_results(&f->builder, node, NORM_RESULT_COUNT);
    const struct tensor_type *running = program_type(program, arguments[MEAN].value);
    /* Accelerators keep the statistics of a batch in float32 at least. */
    struct tensor_type *of_batch = layout_draft(program, running).type;
    if (!span_equal(running->device->type, SPAN("cpu")) && dtype_width(running->dtype) < 4) {
        of_batch->dtype = DTYPE_FLOAT32;
    }
    for (uint32_t i = 0; i < NORM_RESULT_COUNT; i++) {
        bool is_given = i < given && results[i].kind == ARGUMENT_TENSOR;
        all[i] = is_given ? results[i] : new_dense(f, i < NEW_MEAN ? of_batch : running);
    }
    functionalize_computation(f, node);
    return all;
}

static void write_statistic(struct functionalizer *f, uint32_t parameter, value_id contents) {
    functionalizer_write(f, tensor_of(f, node_operand(f->node, parameter))->view, contents);
}

static void batch_norm(struct functionalizer *f, const struct argument *input) {
    (void)input;
    if (updates_statistics(f)) {
        const struct node *node = f->node;
        const struct argument *results =
            normalize(f, node->arguments, node->results, node->result_count);
        write_statistic(f, MEAN, results[NEW_MEAN].value);
        write_statistic(f, VARIANCE, results[NEW_VARIANCE].value);
    }
}
KERNEL(functionalizer, batch_norm, ANY);

/* Instance norm is batch norm with each channel of each instance as a channel of its own; its
 * statistics are then averaged over the instances. */
static void instance_norm(struct functionalizer *f, value_id input) {
    if (!updates_statistics(f)) {
        return;
    }
    struct program *program = f->program;
    struct builder *builder = &f->builder;
    const struct node *node = f->node;
    const struct tensor_type *type = program_type(program, input);
    if (type->rank < 2) {
        node_fail(program, node, ERROR_INVALID_PROGRAM, "Its input needs two dimensions or more.");
    }
    struct layout_draft merged = layout_draft(program, type);
    merged.sizes[0] = 1;
    merged.sizes[1] = sym_mul(program->syms, type->sizes[0], type->sizes[1]);
    value_id channels =
        emit_reshape(builder, functionalizer_read(f, input), merged.sizes, type->rank);

    struct argument arguments[NORM_PARAMETER_COUNT];
    memcpy(arguments, node->arguments, sizeof arguments);
    arguments[INPUT] = argument_tensor(channels);
    for (uint32_t i = WEIGHT; i <= VARIANCE; i++) {
        if (arguments[i].kind == ARGUMENT_TENSOR) {
            value_id once = functionalizer_read(f, arguments[i].value);
            struct argument times = emit_sizes(builder, type->sizes, 1);
            arguments[i] = argument_tensor(emit_call(
                builder, OP_REPEAT, ARGUMENTS(argument_tensor(once), times),
                layout_contiguous(program, program_type(program, once), &merged.sizes[1], 1)));
        }
    }
    struct argument output = new_dense(f, program_type(program, channels));
    const struct argument *results = normalize(f, arguments, &output, 1);
    for (uint32_t i = 0; i < 2; i++) {
        value_id each = emit_reshape(builder, results[NEW_MEAN + i].value, type->sizes, 2);
        struct argument over_instances = emit_sizes(builder, (sym[]){0}, 1);
        write_statistic(
            f, MEAN + i,
            emit_call(builder, OP_MEAN, ARGUMENTS(argument_tensor(each), over_instances),
                      layout_contiguous(program, program_type(program, each), &type->sizes[1], 1)));
    }
    bind_contents(f, node->results[0].value,
                  emit_reshape(builder, output.value, type->sizes, type->rank));
}
KERNEL(functionalizer, instance_norm, TENSOR);

/* The observer of quantization-aware training is a wrapper that drops its helper's mask. */
static void fake_quantize(struct functionalizer *f, value_id self) {
    enum {
        RUNNING_MINIMUM = 3,
        PER_CHANNEL = 11
    };
    const struct node *node = f->node;
    const struct argument *minimum = &node->arguments[RUNNING_MINIMUM];
    if (node->arguments[PER_CHANNEL].integer &&
        layout_is_empty(program_type(f->program, minimum->value))) {
        refuse_operator(f, "its first call resizes the statistics. Run the model once before "
                           "exporting it.");
    }
    struct node *helper = builder_node(&f->builder, f->run->registry->named[OP_FAKE_QUANT_HELPER],
                                       node->arguments, node->argument_count);
    struct tensor_type *mask = layout_draft(f->program, program_type(f->program, self)).type;
    mask->dtype = DTYPE_BOOL;
    mask->requires_grad = false;
    struct argument *results = builder_results(&f->builder, helper, 2);
    results[0] = node->results[0];
    results[1] = new_dense(f, mask);
    functionalize_through_variant(f, helper);
}
KERNEL(functionalizer, fake_quantize, TENSOR);

const struct kernel_entry statistics_kernels[] = {
    {&batch_norm_kernel, "batch_norm native_batch_norm"},
    {&instance_norm_kernel, "instance_norm"},
    {&fake_quantize_kernel, "fused_moving_avg_obs_fake_quant"},
    {0},
};
