/* The operators that autograd calls, which a program holds if it computes gradients itself. */
#include "passes/decompose/decomposition.h"

static value_id one_minus(struct builder *b, value_id x) {
    return emit(b, "rsub.Scalar", x, 1);
}

/* The formulas below leave out the conjugates that complex numbers need. */
static value_id real_only(struct builder *b, value_id x) {
    decline_unless(b, dtype_category(dtype_of(b, x)) != CATEGORY_COMPLEX, "It is complex.");
    return x;
}

/* ---- Activations. `x` is the operand of the forward operator, and `y` its result. ---- */

static value_id sigmoid_backward(struct builder *b, value_id grad, value_id y) {
    return emit_mul(b, emit_mul(b, grad, one_minus(b, real_only(b, y))), y);
}
DECOMPOSITION_IN_FLOAT(sigmoid_backward, TENSOR, TENSOR);

static value_id tanh_backward(struct builder *b, value_id grad, value_id y) {
    return emit_mul(b, grad, one_minus(b, emit_mul(b, real_only(b, y), y)));
}
DECOMPOSITION_IN_FLOAT(tanh_backward, TENSOR, TENSOR);

static value_id threshold_backward(struct builder *b, value_id grad, value_id x,
                                   const struct argument *threshold) {
    return emit_where(b, emit_le(b, x, threshold), 0, grad);
}
DECOMPOSITION(threshold_backward, TENSOR, TENSOR, ANY);

static value_id hardtanh_backward(struct builder *b, value_id grad, value_id x, double low,
                                  double high) {
    return emit_where(b, emit_or(b, emit_le(b, x, low), emit_ge(b, x, high)), 0, grad);
}
DECOMPOSITION_IN_FLOAT(hardtanh_backward, TENSOR, TENSOR, FLOAT, FLOAT);

static value_id leaky_relu_backward(struct builder *b, value_id grad, value_id x, double slope) {
    return emit_where(b, emit_gt(b, x, 0), grad, emit_mul(b, grad, slope));
}
DECOMPOSITION_IN_FLOAT(leaky_relu_backward, TENSOR, TENSOR, FLOAT);

static value_id elu_backward(struct builder *b, value_id grad, double alpha, double scale,
                             double input_scale, bool is_result, value_id x_or_y) {
    value_id above_limit =
        is_result ? emit_add(b, x_or_y, alpha * scale)
                  : emit_mul(b, emit(b, "exp", emit_scale(b, x_or_y, input_scale)), alpha * scale);
    value_id slope =
        emit_where(b, emit_le(b, x_or_y, 0), emit_scale(b, above_limit, input_scale), scale);
    return emit_mul(b, grad, slope);
}
DECOMPOSITION_IN_FLOAT(elu_backward, TENSOR, FLOAT, FLOAT, FLOAT, BOOL, TENSOR);

static value_id softplus_backward(struct builder *b, value_id grad, value_id x, double beta,
                                  double threshold) {
    value_id scaled = emit_scale(b, x, beta);
    return emit_where(b, emit_gt(b, scaled, threshold), grad,
                      emit_mul(b, grad, emit(b, "sigmoid", scaled)));
}
DECOMPOSITION_IN_FLOAT(softplus_backward, TENSOR, TENSOR, FLOAT, FLOAT);

/* The gradient through `x * gate(x)`. */
static value_id through_gate(struct builder *b, value_id grad, value_id x, value_id gate,
                             value_id gate_slope) {
    return emit_mul(b, grad, emit_add(b, gate, emit_mul(b, x, gate_slope)));
}

static value_id silu_backward(struct builder *b, value_id grad, value_id x) {
    value_id gate = emit(b, "sigmoid", real_only(b, x));
    return through_gate(b, grad, x, gate, emit_mul(b, gate, one_minus(b, gate)));
}
DECOMPOSITION_IN_FLOAT(silu_backward, TENSOR, TENSOR);

static value_id mish_backward(struct builder *b, value_id grad, value_id x) {
    value_id gate = emit(b, "tanh", emit(b, "softplus", x));
    return through_gate(b, grad, x, gate, tanh_backward(b, emit(b, "sigmoid", x), gate));
}
DECOMPOSITION_IN_FLOAT(mish_backward, TENSOR, TENSOR);

static value_id gelu_backward(struct builder *b, value_id grad, value_id x, struct span form) {
    value_id square = emit_mul(b, x, x);
    if (!span_equal(form, SPAN("tanh"))) {
        value_id density = emit_div(b, emit(b, "exp", emit_mul(b, square, -0.5)), sqrt(2 * M_PI));
        return through_gate(b, grad, x, emit(b, "special_ndtr", x), density);
    }
    /* (1 + tanh(u)) / 2 is sigmoid(2u). */
    const double linear = 2 * sqrt(2 / M_PI);
    const double cubic = 0.044715 * linear;
    value_id gate =
        emit(b, "sigmoid", emit_mul(b, x, emit_add(b, emit_mul(b, square, cubic), linear)));
    value_id inner_slope = emit_add(b, emit_mul(b, square, 3 * cubic), linear);
    return through_gate(b, grad, x, gate, sigmoid_backward(b, inner_slope, gate));
}
DECOMPOSITION_IN_FLOAT(gelu_backward, TENSOR, TENSOR, STRING);

static value_id softmax_backward(struct builder *b, value_id grad, value_id y, int64_t dim,
                                 enum dtype dtype) {
    value_id wide = emit_widen(b, grad);
    value_id expected = emit_sum(b, emit_mul(b, wide, y), SYMS(dim), true);
    return emit_cast(b, emit_mul(b, emit_sub(b, wide, expected), y), dtype);
}
DECOMPOSITION(softmax_backward, TENSOR, TENSOR, INT, DTYPE);

static value_id log_softmax_backward(struct builder *b, value_id grad, value_id y, int64_t dim,
                                     enum dtype dtype) {
    value_id wide = emit_widen(b, grad);
    value_id spread =
        emit_mul(b, emit(b, "exp", emit_widen(b, y)), emit_sum(b, wide, SYMS(dim), true));
    return emit_cast(b, emit_sub(b, wide, spread), dtype);
}
DECOMPOSITION(log_softmax_backward, TENSOR, TENSOR, INT, DTYPE);

static value_id dropout_backward(struct builder *b, value_id grad, value_id mask, double scale) {
    return emit_mul(b, emit_mul(b, grad, mask), scale);
}
DECOMPOSITION(dropout_backward, TENSOR, TENSOR, FLOAT);

/* ---- Views. The gradient is scattered into zeros, by the arguments that made the view. ---- */

static value_id select_backward(struct builder *b, value_id grad, struct sym_list sizes,
                                int64_t dim, sym index) {
    return emit(b, "select_scatter", emit(b, "new_zeros", grad, sizes), grad, dim, index);
}
DECOMPOSITION(select_backward, TENSOR, SYMS, INT, SYM);

static value_id slice_backward(struct builder *b, value_id grad, struct sym_list sizes, int64_t dim,
                               const struct argument *start, const struct argument *end, sym step) {
    return emit(b, "slice_scatter", emit(b, "new_zeros", grad, sizes), grad, dim, start, end, step);
}
DECOMPOSITION(slice_backward, TENSOR, SYMS, INT, ANY, ANY, SYM);

static value_id diagonal_backward(struct builder *b, value_id grad, struct sym_list sizes,
                                  int64_t offset, int64_t dim, int64_t other_dim) {
    return emit(b, "diagonal_scatter", emit(b, "new_zeros", grad, sizes), grad, offset, dim,
                other_dim);
}
DECOMPOSITION(diagonal_backward, TENSOR, SYMS, INT, INT, INT);

const struct kernel_entry backward_decompositions[] = {
    {&sigmoid_backward_kernel, "sigmoid_backward"},
    {&tanh_backward_kernel, "tanh_backward"},
    {&threshold_backward_kernel, "threshold_backward"},
    {&hardtanh_backward_kernel, "hardtanh_backward"},
    {&leaky_relu_backward_kernel, "leaky_relu_backward"},
    {&elu_backward_kernel, "elu_backward"},
    {&softplus_backward_kernel, "softplus_backward"},
    {&silu_backward_kernel, "silu_backward"},
    {&mish_backward_kernel, "mish_backward"},
    {&gelu_backward_kernel, "gelu_backward"},
    {&softmax_backward_kernel, "_softmax_backward_data"},
    {&log_softmax_backward_kernel, "_log_softmax_backward_data"},
    {&dropout_backward_kernel, "native_dropout_backward"},
    {&select_backward_kernel, "select_backward"},
    {&slice_backward_kernel, "slice_backward"},
    {&diagonal_backward_kernel, "diagonal_backward"},
    {0},
};
