#include "passes/backends/vulkan/border.h"

#include "passes/ops/layout.h"
#include "passes/rewrite/assertions.h"
#include "passes/rewrite/emit.h"

static struct vk_split split_of_value(struct vk_builder *b, value_id value) {
    return vk_type(b, value) ? vk_split(b, vk_shape_of_value(b, value))
                             : (struct vk_split){.count = 1};
}

static sym piece_length(struct vk_split split, uint32_t index) {
    return index + 1 < split.count ? split.length : split.size - index * split.length;
}

/* ---- On the device ---- */

/* Outputs are read after state is written back, so none may be state; nor may one be a constant. */
static vk_id whole_output(struct vk_builder *b, value_id value) {
    vk_id id = vk_indexes(b, value);
    const struct vk_tensor *tensor = vk_tensor(b, id);
    if (tensor && !vk_type(b, value)->rank) {
        return vk_view_into(b, id, vk_new_tensor(b, tensor->dtype, vk_ones(0)));
    }
    return tensor && tensor->weight ? vk_copy(b, id) : id;
}

void vk_output(struct vk_builder *b, value_id value) {
    struct vk_split split = split_of_value(b, value);
    for (uint32_t i = 0; i < split.count; i++) {
        vk_id piece = split.count == 1 ? whole_output(b, value)
                                       : vk_slice(b, vk_indexes(b, value), split.dim,
                                                  i * split.length, piece_length(split, i), 1);
        VECTOR_PUSH(b->graph.context, &b->graph.outputs, piece);
    }
}

/* ---- On the host ---- */

static bool is_boolean(const struct program *program, value_id value) {
    const struct tensor_type *type = program_type(program, value);
    return type && type->dtype == DTYPE_BOOL;
}

/* The type in which the device takes or gives a tensor. */
static const struct tensor_type *device_type(const struct program *program, value_id value,
                                             const sym *sizes) {
    struct tensor_type type = *program_type(program, value);
    type.dtype = type.dtype == DTYPE_BOOL ? DTYPE_FLOAT32 : type.dtype;
    return layout_contiguous(program, &type, sizes ? sizes : type.sizes, type.rank);
}

/* The values that the delegate gives for an output: that itself, if it can. */
static struct tensor_list new_pieces(struct vk_builder *b, struct builder *host, value_id output) {
    struct vk_split split = split_of_value(b, output);
    value_id *pieces = NEW_ARRAY(b->program->scratch, value_id, split.count);
    if (split.count == 1) {
        *pieces = is_boolean(b->program, output)
                      ? builder_new_tensor(host, device_type(b->program, output, NULL))
                      : output;
        return (struct tensor_list){pieces, 1};
    }
    struct vk_shape shape = vk_shape_of_value(b, output);
    for (uint32_t i = 0; i < split.count; i++) {
        shape.sizes[split.dim] = piece_length(split, i);
        pieces[i] = builder_new_tensor(host, device_type(b->program, output, shape.sizes));
    }
    return (struct tensor_list){pieces, split.count};
}

/* The last of its nodes defines the output itself. */
static void assemble(struct vk_builder *b, struct builder *host, value_id output,
                     struct tensor_list pieces) {
    value_id whole = pieces.items[0];
    if (pieces.count > 1) {
        whole = emit_join(host, OP_CAT, pieces.items, pieces.count, split_of_value(b, output).dim,
                          device_type(b->program, output, NULL));
    }
    whole = emit_convert(host, whole, vk_type(b, output), 0);
    struct node *last = program_value(b->program, whole)->producer;
    builder_rewind(host, host->nodes.count - 1);
    last->results->value = output;
    builder_append(host, last);
}

void vk_emit_call(struct builder *host, struct translation translation) {
    const struct program *program = host->program;
    struct vk_builder b = vk_builder_start(program, NULL);
    for (uint32_t i = 0; i < translation.nonzero_sizes.count; i++) {
        emit_size_assertion(host, 1, RELATION_AT_MOST, translation.nonzero_sizes.items[i],
                            "since the Vulkan delegate takes no empty tensor");
    }
    for (uint32_t i = 0; i < translation.inputs.count; i++) {
        value_id *input = &translation.inputs.items[i];
        if (is_boolean(program, *input)) {
            *input = emit_convert(host, *input, device_type(program, *input, NULL), 0);
        }
    }
    value_vector outputs = translation.outputs;
    struct tensor_list *pieces = NEW_ARRAY(program->scratch, struct tensor_list, outputs.count);
    translation.outputs = (value_vector){0};
    for (uint32_t i = 0; i < outputs.count; i++) {
        pieces[i] = new_pieces(&b, host, outputs.items[i]);
        for (uint32_t j = 0; j < pieces[i].count; j++) {
            VECTOR_PUSH(program->scratch, &translation.outputs, pieces[i].items[j]);
        }
    }
    translation_emit_call(host, &translation);
    for (uint32_t i = 0; i < outputs.count; i++) {
        if (pieces[i].items[0] != outputs.items[i]) {
            assemble(&b, host, outputs.items[i], pieces[i]);
        }
    }
}
