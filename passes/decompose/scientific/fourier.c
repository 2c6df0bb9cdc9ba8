/* torch.fft, in terms of the two transforms that Core ATen has: forward from a real signal
 * (`_fft_r2c`), and inverse to a real signal (`_fft_c2r`).
 *
 * The other direction conjugates the spectrum. Core ATen has no conjugate, but it is the same to
 * mirror the real signal: x[-k mod n]. A transform from complex to complex needs
 * `_fft_c2c`, which only a device can expand. */
#include "passes/decompose/decomposition.h"

enum direction {
    FORWARD,
    INVERSE,
};

/* The `normalization` of the Core ATen operators. */
enum scaling {
    SCALE_NOT,
    SCALE_BY_ROOT,
    SCALE_BY_LENGTH,
};

struct transform {
    value_id x;
    struct sym_list dims;
    struct sym_list lengths; /* of the signal along `dims`; -1 where the operand's size tells */
    enum scaling scaling;
};

/* A list, a single integer or None. */
static struct sym_list read_list(struct builder *b, const struct node *node, uint32_t index) {
    if (node->op->schema.parameters[index].is_list) {
        return unbox_optional_syms(b->program, node, index);
    }
    sym item = unbox_optional_sym(b->program, node, index);
    return item == SYM_NONE ? (struct sym_list){0} : syms_repeat(b, item, 1);
}

/* All the operators take (self, lengths, dims, norm), whether for one dimension or for many. */
static struct transform read_transform(struct builder *b, const struct node *node,
                                       enum direction direction) {
    value_id x = unbox_tensor(b->program, node, 0);
    int64_t rank = rank_of(b, x);
    struct sym_list lengths = read_list(b, node, 1);
    struct sym_list given = read_list(b, node, 2);
    given = given.items ? given : syms_range(b, lengths.items ? rank - lengths.count : 0, rank);
    lengths = lengths.items ? lengths : syms_repeat(b, -1, given.count);
    decline_unless(b, rank > 0 && given.count > 0 && lengths.count == given.count,
                   "It has no dimension to transform, or not a length for each.");
    sym *dims = syms_new(b, given.count);
    for (uint32_t i = 0; i < given.count; i++) {
        dims[i] = dim_of(b, x, given.items[i]);
    }
    struct span norm = unbox_string(b->program, node, 3);
    enum direction scaled = span_equal(norm, SPAN("forward")) ? FORWARD : INVERSE;
    enum scaling scaling = span_equal(norm, SPAN("ortho")) ? SCALE_BY_ROOT
                           : direction == scaled           ? SCALE_BY_LENGTH
                                                           : SCALE_NOT;
    x = emit_cast(b, x, dtype_to_inexact(dtype_of(b, x)));
    return (struct transform){x, {dims, given.count}, lengths, scaling};
}

/* Cuts each dimension to its length, or fills it up with zeros. */
static value_id resized(struct builder *b, value_id x, struct sym_list dims,
                        struct sym_list lengths) {
    for (uint32_t i = 0; i < dims.count; i++) {
        sym dim = dims.items[i];
        sym length = lengths.items[i] == -1 ? size_of(b, x, dim) : lengths.items[i];
        if (sym_proves_at_most(b->program->syms, length, size_of(b, x, dim))) {
            x = emit_narrow(b, x, dim, 0, length);
        } else {
            struct sym_list later = syms_repeat(b, 0, 2 * (rank_of(b, x) - 1 - dim));
            sym missing = size_sub(b, length, size_of(b, x, dim));
            x = emit(b, "constant_pad_nd", x, syms_join(b, later, SYMS(0, missing)));
        }
    }
    return x;
}

static value_id mirrored(struct builder *b, value_id x, struct sym_list dims) {
    for (uint32_t i = 0; i < dims.count; i++) {
        sym length = size_of(b, x, dims.items[i]);
        value_id backwards = emit(b, "neg", emit_arange(b, length, DTYPE_INT64));
        x = emit(b, "index_select", x, dims.items[i],
                 emit(b, "remainder.Scalar", backwards, length));
    }
    return x;
}

static struct tensor_list from_real(struct builder *b, const struct node *node,
                                    enum direction direction, bool onesided) {
    struct transform t = read_transform(b, node, direction);
    value_id signal = resized(b, t.x, t.dims, t.lengths);
    if (dtype_category(dtype_of(b, signal)) == CATEGORY_COMPLEX) {
        return RESULTS(b,
                       emit(b, "_fft_c2c", signal, t.dims, (sym)t.scaling, direction == FORWARD));
    }
    signal = direction == FORWARD ? signal : mirrored(b, signal, t.dims);
    return RESULTS(b, emit(b, "_fft_r2c", signal, t.dims, (sym)t.scaling, onesided));
}

/* The last dimension holds only half of the spectrum. */
static struct tensor_list to_real(struct builder *b, const struct node *node,
                                  enum direction direction) {
    struct transform t = read_transform(b, node, direction);
    sym length = syms_at(b, t.lengths, -1);
    if (length == -1) {
        length = size_mul(b, 2, size_sub(b, size_of(b, t.x, syms_at(b, t.dims, -1)), 1));
    }
    sym half = size_add(b, size_div(b, length, 2), 1);
    value_id spectrum = resized(b, t.x, t.dims, syms_replace(b, t.lengths, -1, SYMS(half)));
    spectrum = emit_cast(b, spectrum, dtype_to_complex(dtype_of(b, spectrum)));
    value_id signal = emit(b, "_fft_c2r", spectrum, t.dims, (sym)t.scaling, length);
    return RESULTS(b, direction == INVERSE ? signal : mirrored(b, signal, t.dims));
}

static struct tensor_list fft(struct builder *b, const struct node *node) {
    return from_real(b, node, FORWARD, false);
}
BOXED_DECOMPOSITION(fft);

static struct tensor_list ifft(struct builder *b, const struct node *node) {
    return from_real(b, node, INVERSE, false);
}
BOXED_DECOMPOSITION(ifft);

static struct tensor_list rfft(struct builder *b, const struct node *node) {
    return from_real(b, node, FORWARD, true);
}
BOXED_DECOMPOSITION(rfft);

static struct tensor_list ihfft(struct builder *b, const struct node *node) {
    return from_real(b, node, INVERSE, true);
}
BOXED_DECOMPOSITION(ihfft);

static struct tensor_list hfft(struct builder *b, const struct node *node) {
    return to_real(b, node, FORWARD);
}
BOXED_DECOMPOSITION(hfft);

static struct tensor_list irfft(struct builder *b, const struct node *node) {
    return to_real(b, node, INVERSE);
}
BOXED_DECOMPOSITION(irfft);

/* ---- Frequencies ---- */

/* Swaps the halves of each dimension. The first half has `(size + rounding) / 2` elements. */
static value_id swap_halves(struct builder *b, value_id x, struct sym_list dims, sym rounding) {
    dims = dims.items ? dims : syms_range(b, 0, rank_of(b, x));
    for (uint32_t i = 0; i < dims.count; i++) {
        sym dim = dims.items[i];
        sym cut = size_div(b, size_add(b, size_of(b, x, dim), rounding), 2);
        x = emit(b, "roll", x, SYMS(size_sub(b, size_of(b, x, dim), cut)), SYMS(dim));
    }
    return x;
}

static value_id fftshift(struct builder *b, value_id x, struct sym_list dims) {
    return swap_halves(b, x, dims, 1);
}
DECOMPOSITION(fftshift, TENSOR, OPTIONAL_SYMS);

static value_id ifftshift(struct builder *b, value_id x, struct sym_list dims) {
    return swap_halves(b, x, dims, 0);
}
DECOMPOSITION(ifftshift, TENSOR, OPTIONAL_SYMS);

static value_id frequencies(struct builder *b, value_id bins, double duration, enum dtype dtype) {
    return emit_mul(b, emit_cast(b, bins, dtype ? dtype : DTYPE_FLOAT32), 1 / duration);
}

static value_id fftfreq(struct builder *b, int64_t length, double spacing, enum dtype dtype) {
    value_id bins = emit_sub(b, emit_arange(b, length, DTYPE_INT64), length / 2);
    return frequencies(b, ifftshift(b, bins, SYMS(0)), (double)length * spacing, dtype);
}
DECOMPOSITION(fftfreq, INT, FLOAT, DTYPE);

static value_id rfftfreq(struct builder *b, int64_t length, double spacing, enum dtype dtype) {
    value_id bins = emit_arange(b, length / 2 + 1, DTYPE_INT64);
    return frequencies(b, bins, (double)length * spacing, dtype);
}
DECOMPOSITION(rfftfreq, INT, FLOAT, DTYPE);

const struct kernel_entry fourier_decompositions[] = {
    {&fft_kernel, "fft_fft fft_fft2 fft_fftn"},
    {&ifft_kernel, "fft_ifft fft_ifft2 fft_ifftn"},
    {&rfft_kernel, "fft_rfft fft_rfft2 fft_rfftn"},
    {&irfft_kernel, "fft_irfft fft_irfft2 fft_irfftn"},
    {&hfft_kernel, "fft_hfft fft_hfft2 fft_hfftn"},
    {&ihfft_kernel, "fft_ihfft fft_ihfft2 fft_ihfftn"},
    {&fftshift_kernel, "fft_fftshift"},
    {&ifftshift_kernel, "fft_ifftshift"},
    {&fftfreq_kernel, "fft_fftfreq"},
    {&rfftfreq_kernel, "fft_rfftfreq"},
    {0},
};
