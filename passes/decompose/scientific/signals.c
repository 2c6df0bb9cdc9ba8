/* Window functions, and the short-time Fourier transform of real signals. */
#include "passes/decompose/decomposition.h"

/* ---- Windows. The overloads take a prefix of (length, periodic, coefficients...). ---- */

enum {
    FACTORY_OPTIONS = 4 /* dtype, layout, device and pin_memory, which come last */
};

static double parameter_or(struct builder *b, const struct node *node, uint32_t index,
                           double otherwise) {
    return index + FACTORY_OPTIONS < node->argument_count ? unbox_float(b->program, node, index)
                                                          : otherwise;
}

static enum dtype window_dtype(struct builder *b, const struct node *node) {
    enum dtype dtype = unbox_dtype(b->program, node, node->argument_count - FACTORY_OPTIONS);
    return dtype ? dtype : DTYPE_FLOAT32;
}

/* Where each sample lies, if the window spans from 0 to `span`. A periodic one omits the end. */
static value_id positions(struct builder *b, const struct node *node, double span) {
    int64_t length = unbox_int(b->program, node, 0);
    double intervals = (double)length - (parameter_or(b, node, 1, true) == 0);
    value_id samples = emit_arange(b, length, dtype_to_opmath(window_dtype(b, node)));
    return length > 1 ? emit_mul(b, samples, span / intervals) : samples;
}

/* A window of one sample is 1, whatever its shape. */
static struct tensor_list as_window(struct builder *b, const struct node *node, value_id shape) {
    enum dtype dtype = window_dtype(b, node);
    return RESULTS(b, numel_of(b, shape) == 1 ? emit_filled(b, SYMS(1), 1, dtype)
                                              : emit_cast(b, shape, dtype));
}

static value_id cosine(struct builder *b, const struct node *node, int periods, double amplitude) {
    return emit_mul(b, emit(b, "cos", positions(b, node, 2 * M_PI * periods)), amplitude);
}

static struct tensor_list hann_window(struct builder *b, const struct node *node) {
    return as_window(b, node, emit_add(b, cosine(b, node, 1, -0.5), 0.5));
}
BOXED_DECOMPOSITION(hann_window);

static struct tensor_list hamming_window(struct builder *b, const struct node *node) {
    value_id wave = cosine(b, node, 1, -parameter_or(b, node, 3, 0.46));
    return as_window(b, node, emit_add(b, wave, parameter_or(b, node, 2, 0.54)));
}
BOXED_DECOMPOSITION(hamming_window);

static struct tensor_list blackman_window(struct builder *b, const struct node *node) {
    value_id waves = emit_add(b, cosine(b, node, 1, -0.5), cosine(b, node, 2, 0.08));
    return as_window(b, node, emit_add(b, waves, 0.42));
}
BOXED_DECOMPOSITION(blackman_window);

static struct tensor_list bartlett_window(struct builder *b, const struct node *node) {
    value_id rising = positions(b, node, 2);
    return as_window(b, node, emit_min(b, rising, emit(b, "rsub.Scalar", rising, 2)));
}
BOXED_DECOMPOSITION(bartlett_window);

/* ---- Short-time transforms. A spectrogram is [..., frequencies, frames]. ---- */

static sym hop_or_default(struct builder *b, sym hop, sym frame) {
    return hop == SYM_NONE ? size_div(b, frame, 4) : hop;
}

/* The window, or else ones, in the middle of a frame. */
static value_id framed_window(struct builder *b, value_id window, sym length, sym frame,
                              enum dtype dtype) {
    length = length == SYM_NONE ? frame : length;
    window = window ? window : emit_filled(b, SYMS(length), 1, dtype);
    sym spare = size_sub(b, frame, length);
    sym before = size_div(b, spare, 2);
    return spare == 0
               ? window
               : emit(b, "constant_pad_nd", window, SYMS(before, size_sub(b, spare, before)));
}

static value_id stft(struct builder *b, value_id x, sym frame, sym hop, sym window_length,
                     value_id window, bool normalized, const struct argument *onesided,
                     const struct argument *as_complex, const struct argument *align_to_window) {
    decline_unless(b, !argument_is_number(align_to_window, true), "It aligns to the window.");
    value_id frames = emit(b, "unfold", x, -1, frame, hop_or_default(b, hop, frame));
    frames = emit_mul(b, frames, framed_window(b, window, window_length, frame, dtype_of(b, x)));
    value_id spectra = emit(b, argument_is_number(onesided, false) ? "fft_fft" : "fft_rfft", frames,
                            SYM_NONE, -1, normalized ? "ortho" : "backward");
    value_id spectrogram = emit_transpose(b, spectra, -1, -2);
    return argument_is_number(as_complex, true) ? spectrogram
                                                : emit(b, "view_as_real", spectrogram);
}
DECOMPOSITION(stft, TENSOR, SYM, OPTIONAL_SYM, OPTIONAL_SYM, OPTIONAL_TENSOR, BOOL, ANY, ANY, ANY);

static value_id centered_stft(struct builder *b, value_id x, sym frame, sym hop, sym window_length,
                              value_id window, bool center, const struct argument *pad_mode,
                              bool normalized, const struct argument *onesided,
                              const struct argument *as_complex,
                              const struct argument *align_to_window) {
    if (center) {
        sym half = size_div(b, frame, 2);
        x = emit_squeeze(b, emit(b, "pad", emit_unsqueeze(b, x, 0), SYMS(half, half), pad_mode), 0);
    }
    return stft(b, x, frame, hop, window_length, window, normalized, onesided, as_complex,
                align_to_window);
}
DECOMPOSITION(centered_stft, TENSOR, SYM, OPTIONAL_SYM, OPTIONAL_SYM, OPTIONAL_TENSOR, BOOL, ANY,
              BOOL, ANY, ANY, ANY);

/* Sums [..., frames, samples] into one signal, with each frame `hop` later than the last. */
static value_id overlap_add(struct builder *b, value_id frames, sym hop) {
    sym count = size_of(b, frames, -2);
    sym frame = size_of(b, frames, -1);
    struct sym_list batch = syms_slice(sizes_of(b, frames), 0, -2);
    value_id starts = emit_unsqueeze(b, emit_mul(b, emit_arange(b, count, DTYPE_INT64), hop), 1);
    value_id times = emit_flatten(b, emit_add(b, starts, emit_arange(b, frame, DTYPE_INT64)));
    value_id samples = emit_view(b, frames, syms_join(b, batch, sizes_of(b, times)));
    sym length = size_add(b, frame, size_mul(b, hop, size_sub(b, count, 1)));
    value_id silence = emit_filled(b, syms_join(b, batch, SYMS(length)), 0, dtype_of(b, frames));
    return emit(b, "index_add", silence, -1, times, samples);
}

static value_id istft(struct builder *b, value_id spectrogram, sym frame, sym hop,
                      sym window_length, value_id window, bool center, bool normalized, sym length,
                      bool as_complex) {
    decline_unless(b, !as_complex, "Core ATen has no Fourier transform from complex to complex.");
    hop = hop_or_default(b, hop, frame);
    value_id frames = emit(b, "fft_irfft", emit_transpose(b, spectrogram, -1, -2), frame, -1,
                           normalized ? "ortho" : "backward");
    window = framed_window(b, window, window_length, frame, dtype_of(b, frames));
    value_id squares =
        emit_broadcast(b, emit_mul(b, window, window), SYMS(size_of(b, frames, -2), frame));
    value_id sum = overlap_add(b, emit_mul(b, frames, window), hop);
    value_id signal = emit_div(b, sum, overlap_add(b, squares, hop));
    sym start = center ? size_div(b, frame, 2) : 0;
    sym rest = size_sub(b, size_of(b, signal, -1), start);
    length = length == SYM_NONE ? size_sub(b, rest, start) : length;
    return sym_proves_at_most(b->program->syms, length, rest)
               ? emit_narrow(b, signal, -1, start, length)
               : emit(b, "constant_pad_nd", emit_narrow(b, signal, -1, start, rest),
                      SYMS(0, size_sub(b, length, rest)));
}
DECOMPOSITION(istft, TENSOR, SYM, OPTIONAL_SYM, OPTIONAL_SYM, OPTIONAL_TENSOR, BOOL, BOOL, SKIP,
              OPTIONAL_SYM, BOOL);

const struct kernel_entry signal_decompositions[] = {
    {&hann_window_kernel, "hann_window hann_window.periodic"},
    {&hamming_window_kernel, "hamming_window hamming_window.periodic hamming_window.periodic_alpha "
                             "hamming_window.periodic_alpha_beta"},
    {&blackman_window_kernel, "blackman_window blackman_window.periodic"},
    {&bartlett_window_kernel, "bartlett_window bartlett_window.periodic"},
    {&stft_kernel, "stft"},
    {&centered_stft_kernel, "stft.center"},
    {&istft_kernel, "istft"},
    {0},
};
