/* A graph in XNNPACK's own terms: dense tensors, and the few operators that its blob can name.
 *
 * The functions here fold what they can. Rearranging a constant gives a constant, a tensor is
 * transposed or converted in one way only once, and what no output needs is left out in the end. */
#ifndef DEALIAS_PASSES_BACKENDS_XNNPACK_SUBGRAPH_H
#define DEALIAS_PASSES_BACKENDS_XNNPACK_SUBGRAPH_H

#include "passes/constants/convert.h"
#include "passes/device/backend.h"
#include "passes/ops/dispatch.h"
#include "proto/base/map.h"
#include "proto/ir/quantization.h"

enum {
    XNN_MAX_RANK = 6,
    XNN_MAX_INPUTS = 5,
    XNN_MAX_PARAMETERS = 15,
    XNN_MAX_EXTERNALS = 4096,

    XNN_TRANSPOSE_B = 0x1,
    XNN_ALIGN_CORNERS = 0x8,
    XNN_KEEP_DIMS = 0x40,
};

/* The numbers are the tags of the schema's `XNodeUnion`. */
enum xnn_operator {
    XNN_ADD = 1,
    XNN_FULLY_CONNECTED = 2,
    XNN_SOFTMAX = 3,
    XNN_SIGMOID = 4,
    XNN_TRANSPOSE = 5,
    XNN_CLAMP = 6,
    XNN_CONVOLUTION = 7,
    XNN_DIVIDE = 8,
    XNN_RESIZE_BILINEAR = 9,
    XNN_PAD = 10,
    XNN_AVERAGE_POOL = 11,
    XNN_MAX_POOL = 14,
    XNN_MULTIPLY = 15,
    XNN_SUBTRACT = 16,
    XNN_FLOOR = 17,
    XNN_CONVERT = 18,
    XNN_GLOBAL_AVERAGE_POOL = 19,
    XNN_RESHAPE = 20,
    XNN_CEILING = 23,
    XNN_HARDSWISH = 24,
    XNN_LEAKY_RELU = 25,
    XNN_NEGATE = 27,
    XNN_SQUARE = 28,
    XNN_ELU = 29,
    XNN_ABS = 30,
    XNN_PRELU = 31,
    XNN_CONCATENATE_2 = 32,
    XNN_CONCATENATE_3 = 33,
    XNN_CONCATENATE_4 = 34,
    XNN_SLICE = 35,
    XNN_BATCH_MATMUL = 37,
    XNN_CONCATENATE_5 = 38,
    XNN_DECONVOLUTION = 39,
    XNN_RSQRT = 40,
    XNN_GELU = 42,
    XNN_TANH = 43,
    XNN_COPY = 46,
};

struct xnn_tensor {
    enum dtype dtype;
    uint32_t rank;
    sym sizes[XNN_MAX_RANK];
    const struct quantization *quantization;
    const struct constant *constant; /* its elements in order, perhaps under other sizes */
    value_id external;               /* the argument of the delegate call that holds it */
    bool is_shared;                  /* a filter that other blobs may hold too */
    struct xnn_node *producer;
    struct xnn_node *conversions; /* the first node that transposes, reshapes or converts it */

    /* For the blob. */
    uint32_t uses;
    uint32_t id; /* one more than its number, once it has one */
    uint32_t position;
};

struct xnn_node {
    enum xnn_operator kind;
    struct xnn_tensor *inputs[XNN_MAX_INPUTS]; /* NULL for no bias */
    uint32_t parameters[XNN_MAX_PARAMETERS];   /* in the schema's order; a float as its bits */
    uint32_t flags;
    bool clamps;
    float least;
    float most;
    struct xnn_tensor *output;
    const struct node *origin;
    struct xnn_node *next_conversion;
};

/* Dimension `i` of one tensor is dimension `dims[i]` of another. */
struct order {
    uint8_t dims[XNN_MAX_RANK];
};

#define ORDER_PLAIN ((struct order){{0, 1, 2, 3, 4, 5}})

/* It lives in the scratch. */
struct subgraph {
    const struct program *program;
    const bool *is_shared; /* by value: a constant that other blobs may hold too; may be NULL */
    VECTOR(struct xnn_node *) nodes;
    const struct node *node; /* of the graph, that is being translated */
    struct map values;       /* where each value of the graph is held */
};

/* Declines the node being translated. `reason` is a phrase for a remark. */
static inline void require(struct subgraph *g, bool condition, const char *reason) {
    context_decline_unless(g->program->context, condition, reason);
}

/* A size or a parameter that must be a constant, and at least `least`. */
uint32_t xnn_fixed(struct subgraph *g, sym size, int64_t least);
uint32_t xnn_float_bits(double real);

static inline struct sym_list xnn_sizes(const struct xnn_tensor *x) {
    return (struct sym_list){x->sizes, x->rank};
}

/* A tensor with the dtype and quantization of `like`, that nothing defines yet. */
struct xnn_tensor *xnn_new_like(struct subgraph *g, const struct xnn_tensor *like,
                                struct sym_list sizes);
struct xnn_tensor *xnn_number(struct subgraph *g, double number);

/* Appends a node, and returns `output`. */
struct xnn_tensor *xnn_append(struct subgraph *g, struct xnn_node node, struct xnn_tensor *output);

struct xnn_tensor *xnn_unary(struct subgraph *g, enum xnn_operator kind, struct xnn_tensor *x);
struct xnn_tensor *xnn_binary(struct subgraph *g, enum xnn_operator kind, struct xnn_tensor *x,
                              struct xnn_tensor *y);
struct xnn_tensor *xnn_times(struct subgraph *g, struct xnn_tensor *x, double factor);
struct xnn_tensor *xnn_clamp(struct subgraph *g, struct xnn_tensor *x, double least, double most);
struct xnn_tensor *xnn_narrow(struct subgraph *g, struct xnn_tensor *x, uint32_t axis, sym first,
                              sym length);

/* Each returns `x` if there is nothing to do. A reshape may have only one dynamic size. */
struct xnn_tensor *xnn_reshape(struct subgraph *g, struct xnn_tensor *x, struct sym_list sizes);
struct xnn_tensor *xnn_transpose(struct subgraph *g, struct xnn_tensor *x, struct order order);
struct xnn_tensor *xnn_convert(struct subgraph *g, struct xnn_tensor *x, enum dtype dtype,
                               const struct quantization *quantization);

/* To float32 if it is float16, as PyTorch's kernels compute. */
struct xnn_tensor *xnn_widen(struct subgraph *g, struct xnn_tensor *x);

/* Whether a node takes a filter and a bias after its first input, which XNNPACK packs into memory
 * of its own when the method is loaded. */
static inline bool xnn_packs_weights(const struct xnn_node *node) {
    return node->kind == XNN_FULLY_CONNECTED || node->kind == XNN_CONVOLUTION ||
           node->kind == XNN_DECONVOLUTION;
}

/* ---- blob.c ---- */

/* Sets the delegate and the inputs of a translation. `outputs` is parallel to its own. */
void xnn_write_blob(struct subgraph *g, const struct pass_run *run, struct translation *translation,
                    struct xnn_tensor **outputs);

/* ---- weights.c ---- */

/* What the blob holds of a node's filter and bias. */
struct xnn_weights {
    const struct constant *filter;
    const struct constant *scales; /* NULL unless it is quantized per channel or per group */
    const struct constant *bias;   /* NULL for none */

    /* Of an int32 bias, whose unit is the scale of the input times that of the filter. */
    const struct constant *bias_scales;
};

struct xnn_weights xnn_convert_weights(const struct program *program, const struct xnn_node *node);

/* The runtime may cache a packed filter for all files of a process, under this key and that of the
 * bias. So it differs whenever anything else does that XNNPACK packs with the filter. */
struct digest xnn_filter_key(struct store *store, const struct xnn_node *node,
                             const struct xnn_weights *weights);

#endif
