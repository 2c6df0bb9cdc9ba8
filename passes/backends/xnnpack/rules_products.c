/* Matrix products and convolutions, on floats and on quantized tensors. Their float16 kernels sum
 * in float16 on Arm, so we use those for float32, which take float16 filters too. */
#include "passes/backends/xnnpack/translate.h"
#include "passes/constants/halves.h"

enum {
    GROUP_MULTIPLE = 32,
    MOST_DEPTHWISE_TAPS = 25, /* with more, XNNPACK falls back on a general kernel */
    MOST_DEPTHWISE_PARTS = 64,
    LARGE_FILTER = 4096, /* elements */
};

static const struct quantization per_token = {QUANTIZED_AT_RUN_TIME, .span = 1};
static const struct quantization per_image = {QUANTIZED_AT_RUN_TIME, .span = 3};

/* ---- Nodes with a constant filter ---- */

/* A tensor of its own for one node, whose blob may hold it in another form. */
static struct xnn_tensor *packed(struct subgraph *g, const struct xnn_tensor *weights) {
    struct xnn_tensor *copy = xnn_new_like(g, weights, xnn_sizes(weights));
    copy->constant = weights->constant;
    copy->is_shared = weights->is_shared;
    return copy;
}

/* XNNPACK has no filters of bfloat16, so they take two bytes a weight as float16, which it widens
 * as it loads them. The input makes up for their unit. */
static void halve_filter(struct subgraph *g, struct xnn_node *node) {
    struct xnn_tensor *filter = node->inputs[1];
    if (filter->dtype != DTYPE_FLOAT32 || constant_count(filter->constant) < LARGE_FILTER) {
        return;
    }
    struct halves halves = constant_as_halves(filter->constant);
    if (halves.constant) {
        filter->dtype = DTYPE_FLOAT16;
        filter->constant = halves.constant;
        node->inputs[0] = xnn_times(g, node->inputs[0], halves.unit);
    }
}

/* The most that an integer kernel can sum up for one element of its result. */
static double most_sum(struct subgraph *g, const struct xnn_tensor *filter) {
    sym terms = sym_product(g->program->syms, filter->sizes + 1, filter->rank - 1);
    return (double)terms * UINT8_MAX * -INT8_MIN;
}

/* The integer kernels rescale their sums by a factor below 256, after adding an int32 bias. */
static void require_rescalable(struct subgraph *g, const struct xnn_node *node,
                               const struct xnn_tensor *output) {
    const struct quantization *filter = node->inputs[1]->quantization;
    require(g, filter && output->quantization && filter->kind != QUANTIZED_PER_GROUP,
            "XNNPACK has no such operator for int8");
    struct number_range scales = filter->scales
                                     ? constant_range(filter->scales)
                                     : (struct number_range){filter->scale, filter->scale};
    double unit = node->inputs[0]->quantization->scale;
    require(g,
            unit * scales.most / output->quantization->scale < 255 &&
                unit * scales.least / output->quantization->scale > 0x1p-31 &&
                isnormal((float)(unit * scales.least)),
            "its scales are too far apart");
    struct number_range bias =
        node->inputs[2] ? constant_range(node->inputs[2]->constant) : (struct number_range){0, 0};
    double room = (INT32_MAX - most_sum(g, node->inputs[1])) * unit * scales.least;
    require(g, -bias.least < room && bias.most < room, "its sums or its bias may exceed int32");
}

/* Completes a node that has its input, its filter with the output channels first, and perhaps a
 * bias. A bias that XNNPACK cannot pack is added afterwards. */
static struct xnn_tensor *apply_filter(struct subgraph *g, struct xnn_node node,
                                       struct sym_list sizes) {
    struct xnn_tensor *filter = node.inputs[1] = packed(g, node.inputs[1]);
    struct xnn_tensor *bias = node.inputs[2];
    const struct quantization *quantization = filter->quantization;
    bool is_matrix = node.kind == XNN_FULLY_CONNECTED;
    bool is_static = node.inputs[0]->quantization;
    const struct argument *quantize_input = node_argument(g->node, SPAN("quantize_input"));
    bool is_dynamic = quantize_input && quantize_input->integer;
    bool is_grouped = quantization && quantization->kind == QUANTIZED_PER_GROUP;
    enum dtype dtype = quantization ? DTYPE_FLOAT32 : node.inputs[0]->dtype; /* of float weights */
    node.inputs[0] = xnn_widen(g, node.inputs[0]);
    struct xnn_tensor *output = xnn_new_like(g, node.inputs[0], sizes);
    /* The kernels for floats with quantized weights would scale the bias too. */
    bool scales_bias = quantization && is_matrix && !is_static && !is_dynamic;
    bool packs_bias = bias && !scales_bias && bias->constant && bias->rank == 1 &&
                      bias->sizes[0] == filter->sizes[0] && bias->dtype == dtype;
    node.inputs[2] = packs_bias ? packed(g, bias) : NULL;
    if (is_static) {
        output->quantization = new_result(g, ORDER_PLAIN)->quantization;
        require(g, packs_bias || !bias, "its bias is no constant");
        require_rescalable(g, &node, output);
    } else if (is_dynamic) {
        require(g, is_grouped || most_sum(g, filter) < INT32_MAX, "its sums may exceed int32");
        node.inputs[0] =
            xnn_convert(g, node.inputs[0], DTYPE_INT8, is_matrix ? &per_token : &per_image);
    } else if (quantization && !is_matrix) {
        filter->dtype = DTYPE_FLOAT32; /* XNNPACK has no convolution of floats with int8 */
    } else {
        require(g, quantization || filter->dtype == dtype, "its operands have different dtypes");
    }
    if (is_grouped) {
        require(g,
                is_dynamic && is_matrix && quantization->is_4bit &&
                    quantization->span % GROUP_MULTIPLE == 0,
                "XNNPACK has groups only of 32n 4-bit weights, with activations in 8 bits");
    } else if (quantization && quantization->is_4bit &&
               (is_static || !is_matrix || filter->sizes[1] % 2)) {
        struct quantization *wider =
            COPY_ARRAY(g->program->scratch, struct quantization, quantization, 1);
        wider->is_4bit = false;
        filter->quantization = wider;
    }
    bool is_written = g->is_shared; /* a mere question about the node must not read its weights */
    if (is_written && !quantization && (is_matrix || filter->sizes[3] > 1)) {
        halve_filter(g, &node);
    }
    xnn_append(g, node, output);
    if (!bias || packs_bias) {
        return output;
    }
    return xnn_binary(g, XNN_ADD, output, xnn_widen(g, bias));
}

static void require_channels_at(struct subgraph *g, const struct xnn_tensor *filter, int64_t axis) {
    const struct quantization *quantization = filter->quantization;
    require(g, !quantization || !quantization->scales || quantization->axis == axis,
            "its weights are not quantized along the output channels");
}

/* ---- Matrix products ---- */

static struct order with_last_swapped(uint32_t rank) {
    return order_with_last(ORDER_PLAIN, rank, rank - 2);
}

static bool is_held_transposed(struct subgraph *g, value_id matrix) {
    uint32_t rank = value_rank(g, matrix);
    return order_of(g, matrix).dims[rank - 1] == rank - 2;
}

/* `x @ y + bias`, or the same with `y` transposed. */
static void product(struct subgraph *g, value_id x, value_id y, bool transposes, value_id bias) {
    uint32_t rank = value_rank(g, y);
    require(g, rank >= 2 && value_rank(g, x) >= 1, "XNNPACK has no product with a vector");
    bool is_filter = rank == 2 && program_value(g->program, y)->constant;
    bool swaps = is_filter ? !transposes : is_held_transposed(g, y);
    struct xnn_node node = {
        .inputs = {operand_in(g, x, ORDER_PLAIN),
                   operand_in(g, y, swaps ? with_last_swapped(rank) : ORDER_PLAIN),
                   bias ? operand_in(g, bias, ORDER_PLAIN) : NULL}};
    struct xnn_tensor *result = new_result(g, ORDER_PLAIN);
    const struct xnn_tensor *left = node.inputs[0];
    const struct xnn_tensor *right = node.inputs[1];
    require(g,
            !sizes_clash(g->program->syms, left->sizes[left->rank - 1],
                         right->sizes[rank - (swaps != transposes ? 1 : 2)]),
            "the sizes of its operands do not fit");
    if (is_filter) {
        node.kind = XNN_FULLY_CONNECTED;
        require_channels_at(g, right, !transposes);
        set_result(g, apply_filter(g, node, xnn_sizes(result)), ORDER_PLAIN);
        return;
    }
    require(g, left->rank >= 2, "XNNPACK has no product with a vector");
    require(g, !node_is_quantized(g->node), "XNNPACK has no such operator for int8");
    require(g, left->dtype == result->dtype && right->dtype == result->dtype,
            "its operands have different dtypes");
    struct xnn_tensor *addend = node.inputs[2];
    node.kind = XNN_BATCH_MATMUL;
    node.inputs[0] = xnn_widen(g, node.inputs[0]);
    node.inputs[1] = xnn_widen(g, node.inputs[1]);
    node.inputs[2] = NULL;
    node.flags = swaps != transposes ? XNN_TRANSPOSE_B : 0;
    result = xnn_append(g, node, xnn_new_like(g, node.inputs[0], xnn_sizes(result)));
    set_result(g, addend ? xnn_binary(g, XNN_ADD, result, xnn_widen(g, addend)) : result,
               ORDER_PLAIN);
}

static void linear(struct subgraph *g, value_id x, value_id weight, value_id bias) {
    product(g, x, weight, true, bias);
}
XNN_RULE(linear, TENSOR, TENSOR, OPTIONAL_TENSOR);

static void matmul(struct subgraph *g, value_id x, value_id y) {
    product(g, x, y, false, NO_VALUE);
}
XNN_RULE(matmul, TENSOR, TENSOR);

static void addmm(struct subgraph *g, value_id bias, value_id x, value_id y, double beta,
                  double alpha) {
    require(g, alpha == 1 && beta == 1, "XNNPACK does not scale a product or its bias");
    product(g, x, y, false, bias);
}
XNN_RULE(addmm, TENSOR, TENSOR, TENSOR, FLOAT, FLOAT);

/* ---- Convolutions. One dimension is convolved as two, of which the first has size 1. ---- */

static struct xnn_tensor *as_image(struct subgraph *g, struct xnn_tensor *x) {
    return x->rank == 4 ? x : xnn_reshape(g, x, SYMS(x->sizes[0], 1, x->sizes[1], x->sizes[2]));
}

/* From [input, output / groups, height, width] to [output, height, width, input / groups]. */
static struct xnn_tensor *transposed_filter(struct subgraph *g, value_id weight, sym groups) {
    struct xnn_tensor *filter = operand_in(g, weight, ORDER_PLAIN);
    sym inputs = filter->sizes[0] / groups;
    sym outputs = filter->sizes[1];
    sym height = filter->rank == 4 ? filter->sizes[2] : 1;
    sym width = filter->sizes[filter->rank - 1];
    require(g, inputs * groups == filter->sizes[0], "the sizes of its operands do not fit");
    require_channels_at(g, filter, groups == 1 ? 1 : -1);
    filter = xnn_reshape(g, filter, SYMS(groups, inputs, outputs, height, width));
    filter = xnn_transpose(g, filter, (struct order){{0, 2, 3, 4, 1}});
    return xnn_reshape(g, filter, SYMS(groups * outputs, height, width, inputs));
}

/* How a filter moves along the rows or the columns of an image. */
struct sweep {
    int64_t before; /* padding */
    int64_t after;
    uint32_t stride;
    int64_t dilation;
    uint32_t surplus;
};

struct convolution {
    enum xnn_operator kind;
    struct xnn_tensor *input;
    struct xnn_tensor *filter;
    struct xnn_tensor *bias;
    sym groups;
    struct sweep along[2];
    struct sym_list sizes; /* of the result */
};

static struct xnn_tensor *convolve(struct subgraph *g, struct convolution c) {
    const struct sweep *rows = &c.along[0];
    const struct sweep *columns = &c.along[1];
    const sym *filter = c.filter->sizes;
    struct xnn_node node = {
        c.kind,
        {c.input, c.filter, c.bias},
        .parameters = {xnn_fixed(g, rows->before, 0), xnn_fixed(g, columns->after, 0),
                       xnn_fixed(g, rows->after, 0), xnn_fixed(g, columns->before, 0),
                       xnn_fixed(g, filter[1], 1), xnn_fixed(g, filter[2], 1), rows->stride,
                       columns->stride, xnn_fixed(g, rows->dilation, 1),
                       xnn_fixed(g, columns->dilation, 1), xnn_fixed(g, filter[3], 1),
                       xnn_fixed(g, filter[0] / c.groups, 1), (uint32_t)c.groups, rows->surplus,
                       columns->surplus}};
    return apply_filter(g, node, c.sizes);
}

/* ---- A large depthwise convolution is a sum of small ones. Each takes every nth tap, so it
 * reaches nearly as far as the whole, and differs from it in little but its padding. ---- */

static sym divide_up(sym x, sym y) {
    return (x + y - 1) / y;
}

/* With too little padding a part must leave out the edge of the image, which takes a static size.
 */
static bool can_split(const struct convolution *c, uint32_t d, sym parts) {
    sym size = c->input->sizes[d + 1];
    sym edge = (parts - 1) * c->along[d].dilation - c->along[d].before;
    return edge <= 0 || (sym_is_constant(size) && size > 2 * edge);
}

/* Sets into how many parts the rows and the columns of the filter go: the fewest in all that are
 * small enough, or else one. */
static void choose_parts(const struct convolution *c, sym parts[2]) {
    const sym *taps = c->filter->sizes + 1;
    sym fewest = INT64_MAX;
    parts[0] = parts[1] = 1;
    for (sym height = 1; height <= taps[0] && height <= MOST_DEPTHWISE_TAPS; height++) {
        sym rows = divide_up(taps[0], height);
        sym columns = divide_up(taps[1], MOST_DEPTHWISE_TAPS / height);
        if (rows * columns < fewest && rows * columns <= MOST_DEPTHWISE_PARTS &&
            can_split(c, 0, rows) && can_split(c, 1, columns)) {
            fewest = rows * columns;
            parts[0] = rows;
            parts[1] = columns;
        }
    }
}

/* Keeps every nth tap along the rows or the columns, from `first` on. */
static void thin_out(struct subgraph *g, struct convolution *c, uint32_t d, sym first, sym n) {
    struct sweep *along = &c->along[d];
    const struct constant *whole = c->filter->constant;
    sym taps = c->filter->sizes[d + 1];
    struct step step = step_to_sizes(g->program, STEP_RESHAPE, whole->layout, c->filter->sizes, 4);
    const struct constant *part = constant_view(whole, &step);
    if (part) {
        step = step_slice(g->program, part->layout, d + 1, first, taps, n);
        part = constant_view(part, &step);
    }
    require(g, part, "a constant operand cannot be rearranged");
    c->filter = packed(g, c->filter);
    c->filter->constant = part;
    c->filter->sizes[d + 1] = divide_up(taps - first, n);
    along->before -= first * along->dilation;
    along->after -= (taps - 1 - first) % n * along->dilation;
    along->dilation *= n;
    sym front = along->before < 0 ? -along->before : 0;
    sym back = along->after < 0 ? -along->after : 0;
    if (front || back) {
        c->input = xnn_narrow(g, c->input, d + 1, front, c->input->sizes[d + 1] - front - back);
        along->before += front;
        along->after += back;
    }
}

static struct xnn_tensor *convolve_in_parts(struct subgraph *g, struct convolution whole) {
    sym parts[2];
    struct xnn_tensor *sum = NULL;
    choose_parts(&whole, parts);
    for (sym i = 0; i < parts[0] * parts[1]; i++) {
        struct convolution part = whole;
        thin_out(g, &part, 0, i / parts[1], parts[0]);
        thin_out(g, &part, 1, i % parts[1], parts[1]);
        part.bias = sum ? NULL : whole.bias;
        sum = sum ? xnn_binary(g, XNN_ADD, sum, convolve(g, part)) : convolve(g, part);
    }
    return sum;
}

static bool is_large_and_depthwise(const struct convolution *c) {
    const sym *sizes = c->filter->sizes;
    return c->kind == XNN_CONVOLUTION && !c->filter->quantization && c->groups > 1 &&
           sizes[0] == c->groups && sizes[3] == 1 && sizes[1] * sizes[2] > MOST_DEPTHWISE_TAPS;
}

/* ---- The rule ---- */

static void convolution(struct subgraph *g, value_id x, value_id weight, value_id bias,
                        struct sym_list stride, struct sym_list padding, struct sym_list dilation,
                        bool transposed, struct sym_list surplus, sym groups) {
    uint32_t rank = value_rank(g, x);
    require(g, rank == 3 || rank == 4, "XNNPACK convolves only one or two dimensions");
    require(g, value_rank(g, weight) == rank && value_rank(g, g->node->results->value) == rank,
            "its operands differ in rank");
    require(g, program_value(g->program, weight)->constant, "its weights are no constant");
    struct order order = order_with_last(ORDER_PLAIN, rank, 1);
    groups = xnn_fixed(g, groups, 1);
    struct xnn_tensor *filter = transposed ? transposed_filter(g, weight, groups)
                                           : as_image(g, operand_in(g, weight, order));
    struct xnn_tensor *input = as_image(g, operand_in(g, x, order));
    require_channels_at(g, filter, transposed);
    require(g, input->sizes[3] == filter->sizes[3] * groups && filter->sizes[0] % groups == 0,
            "the sizes of its operands do not fit");

    struct sym_list sizes = xnn_sizes(new_result(g, order));
    struct convolution c = {transposed ? XNN_DECONVOLUTION : XNN_CONVOLUTION,
                            input,
                            filter,
                            bias ? operand_in(g, bias, ORDER_PLAIN) : NULL,
                            groups,
                            .along = {{.stride = 1, .dilation = 1}},
                            .sizes = SYMS(sizes.items[0], rank == 4 ? sizes.items[1] : 1,
                                          sizes.items[rank - 2], sizes.items[rank - 1])};
    for (uint32_t d = 0; d + 2 < rank; d++) {
        struct sweep *along = &c.along[d + 4 - rank];
        along->before = along->after = xnn_pair_item(g, padding, d, 0);
        along->stride = xnn_pair_item(g, stride, d, 1);
        along->dilation = xnn_pair_item(g, dilation, d, 1);
        along->surplus = transposed ? xnn_pair_item(g, surplus, d, 0) : 0;
        require(g, along->surplus < along->stride, "an argument is out of XNNPACK's range");
    }
    struct xnn_tensor *image =
        is_large_and_depthwise(&c) ? convolve_in_parts(g, c) : convolve(g, c);
    set_result(g, xnn_reshape(g, image, sizes), order);
}
XNN_RULE(convolution, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, BOOL, SYMS, SYM);

const struct kernel_entry xnnpack_product_rules[] = {
    {&linear_kernel, "linear dealias::quantized_linear"},
    {&matmul_kernel, "matmul mm bmm"},
    {&addmm_kernel, "addmm"},
    {&convolution_kernel, "convolution dealias::quantized_convolution"},
    {0},
};
