/* Recurrent networks. A layer multiplies all its inputs by their weights at once, and then runs its
 * cell over time: written out if the sequence is short and static, and otherwise as a `scan`. */
#include "passes/decompose/decomposition.h"
#include "passes/decompose/scan.h"

enum {
    MAX_UNROLLED_STEPS = 128
};

/* Of one layer in one direction. */
struct recurrent_weights {
    value_id input;
    value_id hidden;
    value_id input_bias; /* may be NO_VALUE, as may the next two */
    value_id hidden_bias;
    value_id projection;
};

/* The hidden state, and an LSTM's cell state or NO_VALUE. */
struct recurrent_state {
    value_id hidden;
    value_id cell;
};

/* `input` has been through its weights and bias, and so has `hidden`. */
typedef struct recurrent_state cell(struct builder *b, value_id input, value_id hidden,
                                    struct recurrent_state old);

/* ---- Cells ---- */

static value_id gate(struct builder *b, value_id gates, int64_t index, int64_t count) {
    sym width = size_div(b, size_of(b, gates, -1), count);
    return emit_narrow(b, gates, -1, size_mul(b, index, width), width);
}

static struct recurrent_state tanh_step(struct builder *b, value_id input, value_id hidden,
                                        struct recurrent_state old) {
    return (struct recurrent_state){emit(b, "tanh", emit_add(b, input, hidden)), old.cell};
}

static struct recurrent_state relu_step(struct builder *b, value_id input, value_id hidden,
                                        struct recurrent_state old) {
    return (struct recurrent_state){emit(b, "relu", emit_add(b, input, hidden)), old.cell};
}

static struct recurrent_state lstm_step(struct builder *b, value_id input, value_id hidden,
                                        struct recurrent_state old) {
    value_id gates = emit_add(b, input, hidden);
    value_id admit = emit(b, "sigmoid", gate(b, gates, 0, 4));
    value_id retain = emit(b, "sigmoid", gate(b, gates, 1, 4));
    value_id candidate = emit(b, "tanh", gate(b, gates, 2, 4));
    value_id reveal = emit(b, "sigmoid", gate(b, gates, 3, 4));
    value_id memory = emit_add(b, emit_mul(b, retain, old.cell), emit_mul(b, admit, candidate));
    return (struct recurrent_state){emit_mul(b, reveal, emit(b, "tanh", memory)), memory};
}

static struct recurrent_state gru_step(struct builder *b, value_id input, value_id hidden,
                                       struct recurrent_state old) {
    value_id reset = emit(b, "sigmoid", emit_add(b, gate(b, input, 0, 3), gate(b, hidden, 0, 3)));
    value_id update = emit(b, "sigmoid", emit_add(b, gate(b, input, 1, 3), gate(b, hidden, 1, 3)));
    value_id candidate = emit(
        b, "tanh", emit_add(b, gate(b, input, 2, 3), emit_mul(b, reset, gate(b, hidden, 2, 3))));
    return (struct recurrent_state){
        emit_add(b, candidate, emit_mul(b, update, emit_sub(b, old.hidden, candidate))), old.cell};
}

static struct recurrent_state advance(struct builder *b, cell *step,
                                      struct recurrent_weights weights, value_id input,
                                      struct recurrent_state old) {
    struct recurrent_state new =
        step(b, input, emit_linear(b, old.hidden, weights.hidden, weights.hidden_bias), old);
    new.hidden =
        weights.projection ? emit_linear(b, new.hidden, weights.projection, NO_VALUE) : new.hidden;
    return new;
}

/* ---- One layer in one direction. Sequences are [time, batch, features]. ---- */

static value_id unroll(struct builder *b, cell *step, struct recurrent_weights weights,
                       value_id inputs, struct recurrent_state *state, bool backwards) {
    int64_t count = size_of(b, inputs, 0);
    value_id *outputs = tensors_new(b, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t time = backwards ? count - 1 - i : i;
        *state = advance(b, step, weights, emit_at(b, inputs, 0, time), *state);
        outputs[time] = state->hidden;
    }
    return emit_stack(b, (struct tensor_list){outputs, (uint32_t)count}, 0);
}

static value_id loop(struct builder *b, cell *step, struct recurrent_weights weights,
                     value_id inputs, struct recurrent_state *state, bool backwards) {
    struct scan scan = scan_start(b);
    struct recurrent_state old = {scan_carry(&scan, state->hidden), scan_carry(&scan, state->cell)};
    value_id input = scan_over(&scan, backwards ? emit(b, "flip", inputs, SYMS(0)) : inputs);
    struct recurrent_weights inner = {.hidden = scan_capture(&scan, weights.hidden),
                                      .hidden_bias = scan_capture(&scan, weights.hidden_bias),
                                      .projection = scan_capture(&scan, weights.projection)};
    struct recurrent_state new = advance(&scan.body, step, inner, input, old);
    const value_id *results = scan_finish(&scan, TENSORS(new.hidden, new.cell, new.hidden)).items;
    *state = (struct recurrent_state){results[0], results[1]};
    return backwards ? emit(b, "flip", results[2], SYMS(0)) : results[2];
}

static value_id run_layer(struct builder *b, cell *step, struct recurrent_weights weights,
                          value_id x, struct recurrent_state *state, bool backwards) {
    value_id inputs = emit_linear(b, x, weights.input, weights.input_bias);
    sym count = size_of(b, inputs, 0);
    bool is_short = sym_is_constant(count) && count <= MAX_UNROLLED_STEPS;
    return (is_short ? unroll : loop)(b, step, weights, inputs, state, backwards);
}

/* ---- The operators ---- */

/* The parameters of all four networks. */
enum {
    INPUT,
    STATE,
    WEIGHTS,
    HAS_BIASES,
    LAYERS,
    DROPOUT,
    TRAIN,
    BIDIRECTIONAL,
    BATCH_FIRST,
};

static struct recurrent_state read_state(struct builder *b, const struct node *node) {
    if (node->arguments[STATE].kind != ARGUMENT_LIST) {
        return (struct recurrent_state){unbox_tensor(b->program, node, STATE), NO_VALUE};
    }
    struct tensor_list pair = unbox_tensors(b->program, node, STATE);
    decline_unless(b, pair.count == 2, "Its state is not a pair.");
    return (struct recurrent_state){pair.items[0], pair.items[1]};
}

static struct tensor_list results_with(struct builder *b, value_id output,
                                       struct recurrent_state state) {
    struct tensor_list all = RESULTS(b, output, state.hidden, state.cell);
    return (struct tensor_list){all.items + !output, all.count - !output - !state.cell};
}

static struct tensor_list network(struct builder *b, const struct node *node, cell *step) {
    const struct program *program = b->program;
    struct tensor_list all = unbox_tensors(program, node, WEIGHTS);
    bool batch_first = unbox_bool(program, node, BATCH_FIRST);
    uint32_t biases = unbox_bool(program, node, HAS_BIASES) ? 2 : 0;
    uint32_t directions = 1 + unbox_bool(program, node, BIDIRECTIONAL);
    int64_t layers = unbox_int(program, node, LAYERS);
    decline_unless(b, layers > 0 && layers <= all.count / directions / (2 + biases),
                   "It lacks weights.");
    uint32_t count = (uint32_t)layers * directions;
    uint32_t each = all.count / count;

    struct recurrent_state first = read_state(b, node);
    value_id *hiddens = tensors_new(b, count);
    value_id *cells = tensors_new(b, count);
    value_id x = emit_transpose(b, unbox_tensor(program, node, INPUT), 0, batch_first);
    value_id outputs[2];
    for (uint32_t i = 0; i < count; i++) {
        const value_id *own = all.items + (size_t)i * each;
        struct recurrent_weights weights = {own[0], own[1], biases ? own[2] : NO_VALUE,
                                            biases ? own[3] : NO_VALUE,
                                            each > 2 + biases ? own[2 + biases] : NO_VALUE};
        struct recurrent_state state = {emit_at(b, first.hidden, 0, i),
                                        first.cell ? emit_at(b, first.cell, 0, i) : NO_VALUE};
        outputs[i % directions] = run_layer(b, step, weights, x, &state, i % directions);
        hiddens[i] = state.hidden;
        cells[i] = state.cell;
        if ((i + 1) % directions == 0) {
            x = emit_cat(b, (struct tensor_list){outputs, directions}, 2);
            x = i + 1 < count
                    ? emit(b, "dropout", x, &node->arguments[DROPOUT], &node->arguments[TRAIN])
                    : x;
        }
    }
    struct recurrent_state last = {emit_stack(b, (struct tensor_list){hiddens, count}, 0),
                                   first.cell ? emit_stack(b, (struct tensor_list){cells, count}, 0)
                                              : NO_VALUE};
    return results_with(b, emit_transpose(b, x, 0, batch_first), last);
}

static struct tensor_list single_step(struct builder *b, const struct node *node, cell *step) {
    const struct program *program = b->program;
    struct recurrent_weights weights = {
        unbox_tensor(program, node, WEIGHTS), unbox_tensor(program, node, WEIGHTS + 1),
        unbox_optional_tensor(program, node, WEIGHTS + 2),
        unbox_optional_tensor(program, node, WEIGHTS + 3), NO_VALUE};
    value_id input =
        emit_linear(b, unbox_tensor(program, node, INPUT), weights.input, weights.input_bias);
    return results_with(b, NO_VALUE, advance(b, step, weights, input, read_state(b, node)));
}

#define RECURRENT(function, run, step)                                                             \
    static struct tensor_list function(struct builder *b, const struct node *node) {               \
        return run(b, node, step);                                                                 \
    }                                                                                              \
    BOXED_DECOMPOSITION(function)

RECURRENT(lstm, network, lstm_step);
RECURRENT(gru, network, gru_step);
RECURRENT(rnn_tanh, network, tanh_step);
RECURRENT(rnn_relu, network, relu_step);
RECURRENT(lstm_cell, single_step, lstm_step);
RECURRENT(gru_cell, single_step, gru_step);
RECURRENT(rnn_tanh_cell, single_step, tanh_step);
RECURRENT(rnn_relu_cell, single_step, relu_step);

const struct kernel_entry recurrent_decompositions[] = {
    {&lstm_kernel, "lstm.input"},
    {&gru_kernel, "gru.input"},
    {&rnn_tanh_kernel, "rnn_tanh.input"},
    {&rnn_relu_kernel, "rnn_relu.input"},
    {&lstm_cell_kernel, "lstm_cell"},
    {&gru_cell_kernel, "gru_cell"},
    {&rnn_tanh_cell_kernel, "rnn_tanh_cell"},
    {&rnn_relu_cell_kernel, "rnn_relu_cell"},
    {0},
};
