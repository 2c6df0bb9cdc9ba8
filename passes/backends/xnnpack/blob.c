/* Writes a subgraph as the delegate's blob: a header, a FlatBuffer, and the weights.
 *
 * The runtime frees the blob once the method is loaded. By then XNNPACK has packed the filters, but
 * it would go on reading any other constant where it lay. So those become arguments of the call. */
#include "proto/pte/blob.h"
#include "passes/backends/xnnpack/subgraph.h"

#define NO_ID UINT32_MAX

enum {
    IS_INPUT = 1,
    IS_OUTPUT = 2,

    /* The tags of `XValueUnion` and of `XNNQuantParams`. */
    TAG_PLAIN = 1,
    TAG_QUANTIZED = 2,
    TAG_PER_CHANNEL = 1,
    TAG_PER_TENSOR = 2,
    TAG_PER_TOKEN = 3,
    TAG_PER_GROUP = 4,
};

enum datatype {
    DATA_FLOAT32 = 1,
    DATA_FLOAT16 = 2,
    DATA_INT8 = 3,
    DATA_INT32 = 5,
    DATA_CHANNEL_INT8 = 6,
    DATA_CHANNEL_INT32 = 7,
    DATA_CHANNEL_INT4 = 8,
    DATA_DYNAMIC_INT8 = 9,
    DATA_GROUP_INT4 = 10,
};

struct blob_writer {
    struct subgraph *g;
    struct program *program;
    struct store *store;
    struct translation *translation;
    struct blob blob;
    bool names_filters;
    VECTOR(flat_ref) values;
    VECTOR(flat_ref) nodes;
};

/* ---- What is left to write ---- */

static bool takes_clamp(const struct xnn_node *node) {
    return !node->clamps && (xnn_packs_weights(node) || node->kind == XNN_MAX_POOL);
}

/* Counts uses from the outputs back, and moves each clamp that it can into the node before it. */
static void find_live_nodes(struct subgraph *g) {
    for (uint32_t i = g->nodes.count; i-- > 0;) {
        struct xnn_node *node = g->nodes.items[i];
        for (uint32_t j = 0; node->output->uses && j < XNN_MAX_INPUTS && node->inputs[j]; j++) {
            node->inputs[j]->uses++;
        }
    }
    for (uint32_t i = 0; i < g->nodes.count; i++) {
        struct xnn_node *clamp = g->nodes.items[i];
        struct xnn_tensor *between = clamp->inputs[0];
        struct xnn_node *before = between->producer;
        if (clamp->kind == XNN_CLAMP && clamp->output->uses && between->uses == 1 && before &&
            takes_clamp(before)) {
            before->clamps = true;
            before->least = clamp->least;
            before->most = clamp->most;
            before->output = clamp->output;
            clamp->output = between;
            between->uses = 0;
        }
    }
}

static bool is_external(const struct xnn_tensor *weights) {
    return weights && constant_origin(weights->constant).is_external;
}

/* A shared or external filter must be named. The runtime then packs the whole blob into its weight
 * cache, which frees only what has a name. So a blob names all of its filters, or none. */
static bool needs_names(const struct subgraph *g) {
    for (uint32_t i = 0; i < g->nodes.count; i++) {
        const struct xnn_node *node = g->nodes.items[i];
        if (node->output->uses && xnn_packs_weights(node) &&
            (node->inputs[1]->is_shared || is_external(node->inputs[1]) ||
             is_external(node->inputs[2]))) {
            return true;
        }
    }
    return false;
}

static value_id value_of_constant(struct blob_writer *writer, const struct xnn_tensor *tensor) {
    const struct subgraph *g = writer->g;
    const struct constant *constant = tensor->constant;
    struct step reshape =
        step_to_sizes(g->program, STEP_RESHAPE, constant->layout, tensor->sizes, tensor->rank);
    constant = constant_view(constant, &reshape);
    if (!constant) {
        node_fail(g->program, g->node, ERROR_NOT_LOWERABLE,
                  "A constant takes too many steps to compute. Use delegate=none.");
    }
    return program_add_value(writer->program,
                             (struct value){.type = reshape.type, .constant = constant});
}

/* The arguments of the call are its inputs, and then its outputs. */
static void place_arguments(struct blob_writer *writer, struct xnn_tensor **outputs) {
    struct subgraph *g = writer->g;
    struct translation *translation = writer->translation;
    for (uint32_t i = 0; i < g->nodes.count; i++) {
        const struct xnn_node *node = g->nodes.items[i];
        uint32_t count = !node->output->uses ? 0 : xnn_packs_weights(node) ? 1 : XNN_MAX_INPUTS;
        for (uint32_t j = 0; j < count && node->inputs[j]; j++) {
            struct xnn_tensor *input = node->inputs[j];
            if (!input->producer && !input->position) {
                input->external =
                    input->external ? input->external : value_of_constant(writer, input);
                VECTOR_PUSH(g->program->context, &translation->inputs, input->external);
                input->position = translation->inputs.count;
            }
        }
    }
    for (uint32_t i = 0; i < translation->outputs.count; i++) {
        outputs[i]->position = translation->inputs.count + i + 1;
    }
}

/* ---- Values ---- */

/* Returns the index of the entry. If it is named, its key is `key`, or else its own digest. */
static uint32_t write_data(struct blob_writer *writer, const struct constant *constant,
                           const struct digest *key) {
    struct stored *stored = store_add(writer->store, constant);
    const char *name = writer->names_filters ? digest_text(writer->g->program->context,
                                                           key ? *key : stored_digest(stored))
                                             : NULL;
    return blob_add_weight(&writer->blob, &stored->payload, name);
}

static enum datatype datatype_of(const struct xnn_tensor *tensor, bool has_scales) {
    const struct quantization *quantization = tensor->quantization;
    if (tensor->dtype != DTYPE_INT8) {
        return tensor->dtype == DTYPE_FLOAT32   ? DATA_FLOAT32
               : tensor->dtype == DTYPE_FLOAT16 ? DATA_FLOAT16
               : has_scales                     ? DATA_CHANNEL_INT32
                                                : DATA_INT32;
    }
    return quantization->kind == QUANTIZED_AT_RUN_TIME ? DATA_DYNAMIC_INT8
           : quantization->kind == QUANTIZED_PER_GROUP ? DATA_GROUP_INT4
           : !has_scales                               ? DATA_INT8
           : quantization->is_4bit                     ? DATA_CHANNEL_INT4
                                                       : DATA_CHANNEL_INT8;
}

static flat_ref write_quantized(struct blob_writer *writer, flat_ref plain,
                                const struct quantization *quantization,
                                const struct constant *scales) {
    struct flat *flat = &writer->blob.flat;
    flat_ref none = scales ? flat_vector(flat, NULL, 0, sizeof(float)) : 0;
    struct flat_field entry = flat_int(4, scales ? write_data(writer, scales, NULL) : 0);
    int64_t tag = TAG_PER_TENSOR;
    flat_ref details;
    if (quantization->kind == QUANTIZED_PER_GROUP && scales) {
        tag = TAG_PER_GROUP;
        details = FLAT_TABLE(flat, flat_object(none), FLAT_ABSENT, flat_int(4, quantization->span),
                             FLAT_ABSENT, entry, flat_int(4, constant_count(scales)));
    } else if (scales) {
        tag = TAG_PER_CHANNEL;
        details = FLAT_TABLE(flat, flat_object(none), FLAT_ABSENT, entry,
                             flat_int(4, constant_count(scales)));
    } else if (quantization->kind == QUANTIZED_AT_RUN_TIME) {
        tag = TAG_PER_TOKEN;
        details = FLAT_TABLE(flat, flat_int(4, quantization->span));
    } else {
        details = FLAT_TABLE(flat, flat_float(quantization->scale),
                             flat_int(4, quantization->zero_point));
    }
    return FLAT_TABLE(flat, flat_object(plain), flat_int(1, tag), flat_object(details));
}

/* Returns its id. `entry` is 0 for a tensor that is not in the blob. */
static uint32_t write_value(struct blob_writer *writer, const struct xnn_tensor *tensor,
                            uint32_t entry, const struct constant *scales) {
    struct flat *flat = &writer->blob.flat;
    uint32_t sizes[XNN_MAX_RANK];
    for (uint32_t d = 0; d < tensor->rank; d++) {
        sizes[d] = (uint32_t)size_bound(writer->g->program, writer->g->node, tensor->sizes[d]);
    }
    bool is_argument = tensor->position && !entry;
    uint32_t role = tensor->position > writer->translation->inputs.count ? IS_OUTPUT : IS_INPUT;
    flat_ref dims = flat_vector(flat, sizes, tensor->rank, sizeof *sizes);
    flat_ref value =
        FLAT_TABLE(flat, flat_int(2, datatype_of(tensor, scales)), flat_int(4, tensor->rank),
                   flat_object(dims), flat_int(4, entry),
                   flat_int(4, is_argument ? tensor->position - 1 : NO_ID),
                   flat_int(4, is_argument ? role : 0), flat_int(4, writer->values.count));
    if (tensor->quantization) {
        value = write_quantized(writer, value, tensor->quantization, scales);
    }
    value = FLAT_TABLE(flat, flat_int(1, tensor->quantization ? TAG_QUANTIZED : TAG_PLAIN),
                       flat_object(value));
    VECTOR_PUSH(flat->context, &writer->values, value);
    return writer->values.count - 1;
}

static uint32_t id_of(struct blob_writer *writer, struct xnn_tensor *tensor) {
    if (tensor && !tensor->id) {
        tensor->id = write_value(writer, tensor, 0, NULL) + 1;
    }
    return tensor ? tensor->id - 1 : NO_ID;
}

static void write_weights(struct blob_writer *writer, const struct xnn_node *node, uint32_t *ids) {
    struct xnn_weights weights = xnn_convert_weights(writer->g->program, node);
    struct digest key =
        writer->names_filters ? xnn_filter_key(writer->store, node, &weights) : (struct digest){0};
    ids[1] = write_value(writer, node->inputs[1], write_data(writer, weights.filter, &key),
                         weights.scales);
    ids[2] = weights.bias ? write_value(writer, node->inputs[2],
                                        write_data(writer, weights.bias, NULL), weights.bias_scales)
                          : NO_ID;
}

/* ---- Nodes ---- */

/* How many fields of each sort the table of a node has, in this order. The output and the flags
 * come after `inputs`. */
struct node_table {
    bool has_rank;       /* of the output */
    uint32_t lists;      /* each of that many parameters */
    uint32_t parameters; /* single ones */
    uint32_t inputs;
    bool has_last_input;
};

static struct node_table table_of(const struct xnn_node *node) {
    switch (node->kind) {
    case XNN_FULLY_CONNECTED:
        return (struct node_table){.inputs = 3};
    case XNN_CONVOLUTION:
    case XNN_DECONVOLUTION:
        return (struct node_table){.parameters = 15, .inputs = 3};
    case XNN_MAX_POOL:
    case XNN_AVERAGE_POOL:
        return (struct node_table){.parameters = 10, .inputs = 1};
    case XNN_RESIZE_BILINEAR:
        return (struct node_table){.parameters = 2, .inputs = 1};
    case XNN_LEAKY_RELU:
    case XNN_ELU:
        return (struct node_table){.parameters = 1, .inputs = 1};
    case XNN_TRANSPOSE:
    case XNN_RESHAPE:
        return (struct node_table){.has_rank = true, .lists = 1, .inputs = 1};
    case XNN_SLICE:
        return (struct node_table){.has_rank = true, .lists = 2, .inputs = 1};
    case XNN_PAD:
        return (struct node_table){.lists = 2, .parameters = 1, .inputs = 1};
    case XNN_CONCATENATE_2:
    case XNN_CONCATENATE_3:
    case XNN_CONCATENATE_4:
    case XNN_CONCATENATE_5:
        return (struct node_table){.parameters = 1, .inputs = 4, .has_last_input = true};
    default:
        return (struct node_table){.inputs = node->inputs[1] ? 2 : 1};
    }
}

static void write_node(struct blob_writer *writer, const struct xnn_node *node) {
    struct flat *flat = &writer->blob.flat;
    uint32_t ids[XNN_MAX_INPUTS];
    for (uint32_t i = 0; i < XNN_MAX_INPUTS; i++) {
        ids[i] = i && xnn_packs_weights(node) ? NO_ID : id_of(writer, node->inputs[i]);
    }
    if (xnn_packs_weights(node)) {
        write_weights(writer, node, ids);
    }
    struct flat_field fields[XNN_MAX_PARAMETERS + XNN_MAX_INPUTS];
    struct node_table table = table_of(node);
    const uint32_t *parameter = node->parameters;
    uint32_t rank = node->output->rank;
    uint32_t count = 0;
    if (table.has_rank) {
        fields[count++] = flat_int(4, rank);
    }
    for (uint32_t i = 0; i < table.lists; i++, parameter += rank) {
        fields[count++] = flat_object(flat_vector(flat, parameter, rank, sizeof *parameter));
    }
    for (uint32_t i = 0; i < table.parameters; i++) {
        fields[count++] = flat_int(4, parameter[i]);
    }
    for (uint32_t i = 0; i < table.inputs; i++) {
        fields[count++] = flat_int(4, ids[i]);
    }
    fields[count++] = flat_int(4, id_of(writer, node->output));
    fields[count++] = flat_int(4, node->flags);
    if (table.has_last_input) {
        fields[count++] = flat_int(4, ids[table.inputs]);
    }
    flat_ref details = flat_table(flat, fields, count);
    flat_ref range =
        node->clamps ? FLAT_TABLE(flat, flat_float(node->least), flat_float(node->most)) : 0;
    flat_ref written = FLAT_TABLE(flat, flat_int(1, node->kind), flat_object(details), FLAT_ABSENT,
                                  flat_object(range));
    VECTOR_PUSH(flat->context, &writer->nodes, written);
    VECTOR_PUSH(flat->context, &writer->translation->delegate.origins, (struct node *)node->origin);
}

static struct span write_graph(struct blob_writer *writer) {
    struct flat *flat = &writer->blob.flat;
    flat_ref dummy = FLAT_TABLE(flat, FLAT_ABSENT);
    VECTOR_PUSH(flat->context, &writer->blob.entries, dummy);
    for (uint32_t i = 0; i < writer->g->nodes.count; i++) {
        context_poll(flat->context);
        if (writer->g->nodes.items[i]->output->uses) {
            write_node(writer, writer->g->nodes.items[i]);
        }
    }
    flat_ref nodes = flat_objects(flat, writer->nodes.items, writer->nodes.count);
    flat_ref values = flat_objects(flat, writer->values.items, writer->values.count);
    flat_ref entries = flat_objects(flat, writer->blob.entries.items, writer->blob.entries.count);
    uint32_t arguments = writer->translation->inputs.count + writer->translation->outputs.count;
    flat_ref root = FLAT_TABLE(flat, FLAT_ABSENT, flat_object(nodes), flat_object(values),
                               flat_int(4, arguments), FLAT_ABSENT, FLAT_ABSENT, FLAT_ABSENT,
                               FLAT_ABSENT, flat_object(entries));
    return flat_finish(flat, root, SPAN("XN01"));
}

void xnn_write_blob(struct subgraph *g, const struct pass_run *run, struct translation *translation,
                    struct xnn_tensor **outputs) {
    struct context *context = g->program->context;
    struct blob_writer writer = {
        g, run->program, run->lowering->shared->store, translation,
        .blob = {&translation->delegate, bundle_create(context), .flat = {.context = context}}};
    for (uint32_t i = 0; i < translation->outputs.count; i++) {
        outputs[i]->uses++;
    }
    find_live_nodes(g);
    writer.names_filters = needs_names(g);
    place_arguments(&writer, outputs);
    blob_finish(&writer.blob, "XH00", write_graph(&writer));
    translation->delegate.backend = "XnnpackBackend";
}
