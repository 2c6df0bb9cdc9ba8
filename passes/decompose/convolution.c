/* Every convolution is `convolution` on a batch, with a number for each spatial dimension. */
#include "passes/decompose/decomposition.h"

static struct sym_list per_dimension(struct builder *b, struct sym_list list, value_id weight) {
    return list.count == 1 ? syms_repeat(b, list.items[0], rank_of(b, weight) - 2) : list;
}

static value_id convolve(struct builder *b, value_id x, value_id weight, value_id bias,
                         struct sym_list stride, struct sym_list padding, struct sym_list dilation,
                         bool transposed, struct sym_list output_padding, sym groups) {
    decline_unless(b, dtype_category(dtype_of(b, x)) != CATEGORY_COMPLEX,
                   "Its operands are complex.");
    bool batched = rank_of(b, x) == rank_of(b, weight);
    value_id result = emit(b, "convolution", batched ? x : emit_unsqueeze(b, x, 0), weight, bias,
                           per_dimension(b, stride, weight), per_dimension(b, padding, weight),
                           per_dimension(b, dilation, weight), transposed,
                           per_dimension(b, output_padding, weight), groups);
    return batched ? result : emit_squeeze(b, result, 0);
}
DECOMPOSITION(convolve, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, BOOL, SYMS, SYM);

static value_id conv(struct builder *b, value_id x, value_id weight, value_id bias,
                     struct sym_list stride, struct sym_list padding, struct sym_list dilation,
                     sym groups) {
    return convolve(b, x, weight, bias, stride, padding, dilation, false, SYMS(0), groups);
}
DECOMPOSITION(conv, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, SYM);

/* "same" pads by the reach of the kernel. Where that is odd, the far side gets the larger half. */
static value_id conv_with_named_padding(struct builder *b, value_id x, value_id weight,
                                        value_id bias, struct sym_list stride, struct span mode,
                                        struct sym_list dilation, sym groups) {
    if (span_equal(mode, SPAN("valid"))) {
        return conv(b, x, weight, bias, stride, SYMS(0), dilation, groups);
    }
    struct sym_list padding = NO_SYMS;
    struct sym_list surplus = NO_SYMS;
    bool is_even = true;
    for (int64_t i = 0; i < rank_of(b, weight) - 2; i++) {
        sym reach = size_mul(b, syms_at(b, dilation, i), size_sub(b, size_of(b, weight, i + 2), 1));
        sym half = size_div(b, reach, 2);
        padding = syms_join(b, padding, SYMS(half));
        surplus = syms_join(b, SYMS(0, size_sub(b, reach, size_mul(b, 2, half))), surplus);
        is_even &= surplus.items[1] == 0;
    }
    value_id padded = is_even ? x : emit(b, "constant_pad_nd", x, surplus);
    return conv(b, padded, weight, bias, stride, padding, dilation, groups);
}
DECOMPOSITION(conv_with_named_padding, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, STRING, SYMS, SYM);

static value_id conv_transpose(struct builder *b, value_id x, value_id weight, value_id bias,
                               struct sym_list stride, struct sym_list padding,
                               struct sym_list output_padding, sym groups,
                               struct sym_list dilation) {
    return convolve(b, x, weight, bias, stride, padding, dilation, true, output_padding, groups);
}
DECOMPOSITION(conv_transpose, TENSOR, TENSOR, OPTIONAL_TENSOR, SYMS, SYMS, SYMS, SYM, SYMS);

/* The input is [time, batch, channels], and the weight [time, in, out]. */
static value_id conv_time_first(struct builder *b, value_id x, value_id weight, value_id bias,
                                sym padding) {
    value_id input = emit_move_dim(b, x, 0, 2);
    value_id result =
        conv(b, input, emit_transpose(b, weight, 0, 2), bias, SYMS(1), SYMS(padding), SYMS(1), 1);
    return emit_move_dim(b, result, 2, 0);
}
DECOMPOSITION(conv_time_first, TENSOR, TENSOR, TENSOR, SYM);

const struct kernel_entry convolution_decompositions[] = {
    {&convolve_kernel, "_convolution _convolution.deprecated"},
    {&conv_kernel, "conv1d conv2d conv3d"},
    {&conv_with_named_padding_kernel,
     "conv1d.padding conv2d.padding conv3d.padding _convolution_mode"},
    {&conv_transpose_kernel, "conv_transpose1d conv_transpose2d.input conv_transpose3d.input"},
    {&conv_time_first_kernel, "conv_tbc"},
    {0},
};
