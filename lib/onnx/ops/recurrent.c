/* RNN, GRU and LSTM. Each direction is one matmul over all the time steps, and then a loop
 * whose counter stays on the host. */
#include "onnx/ops/compose.h"
#include "onnx/ops/families.h"
#include "onnx/ops/integer_matmul.h"
#include "onnx/ops/named_activation.h"

#include <math.h>

enum {
    INPUT,
    WEIGHTS,
    RECURRENCE,
    BIASES,
    LENGTHS,
    INITIAL_STATES,
    PEEPHOLES = INITIAL_STATES + 2,
    WEIGHTS_SCALE, /* each scale is followed by its zero point */
    RECURRENCE_SCALE = WEIGHTS_SCALE + 2
};
enum { MOST_ACTIVATIONS = 3 };

/* The node's activation number `place`. Each alpha and beta goes to the next that takes one. */
static NamedActivation get_activation(Import *import, int place, Curve fallback) {
    StringList names = get_strings(import, "activations");
    RealList alphas = get_reals(import, "activation_alpha");
    RealList betas = get_reals(import, "activation_beta");
    NamedActivation activation = {.curve = fallback};
    if (names.count && place >= names.count)
        invalid(import, "%d activations are too few", names.count);
    for (int i = 0, alpha = 0, beta = 0; i <= place && i < names.count; i++) {
        activation = find_activation(import, names.at[i]);
        if (activation.curve >= CURVE_LEAKY_RELU && alpha < alphas.count)
            activation.alpha = alphas.at[alpha++];
        if (activation.curve >= CURVE_AFFINE && beta < betas.count)
            activation.beta = betas.at[beta++];
    }
    return activation;
}

/* One direction of a layer. The parts of a weight or a bias are by gate. */
typedef struct {
    Import *import;
    int64_t size; /* of the state */
    NamedActivation activations[MOST_ACTIVATIONS];
    double clip;
    const Value *recurrence;
    Quantized integer_recurrence; /* in its place, in a quantised LSTM */
    const Value *late_bias;       /* what a GRU adds before it resets; may be NULL */
    const Value *peepholes;       /* may be NULL */
} RecurrentCell;

/* The gates from `first` up to `end`. */
static const Value *emit_gates(const RecurrentCell *cell, const Value *value, int axis, int first,
                               int end) {
    return emit(cell->import, "strided_slice", OF(value),
                "begin=[%" PRId64 "], end=[%" PRId64 "], axes=[%d]", first * cell->size,
                end * cell->size, axis);
}

static const Value *emit_gate(const RecurrentCell *cell, const Value *value, int gate) {
    return emit_gates(cell, value, -1, gate, gate + 1);
}

static const Value *emit_activated(const RecurrentCell *cell, int activation, const Value *x) {
    if (isfinite(cell->clip))
        x = emit_with(cell->import, "maximum", emit_with(cell->import, "minimum", x, cell->clip),
                      -cell->clip);
    return emit_named_activation(cell->import, cell->activations[activation], x);
}

static const Value *emit_dense(Import *import, const Value *x, const Value *weight) {
    return emit(import, "nn.dense", OF(x, weight), "out_dtype=\"%s\", factor_dtype=\"%s\"",
                dp_dtype_name(computing_dtype(weight->dtype)), dp_dtype_name(weight->dtype));
}

/* The weight is (features, gates): the transpose of a float one. */
static const Value *emit_integer_dense(Import *import, const Value *x, Quantized weight) {
    return emit_quantized_matmul(import, emit_dynamically_quantized(import, x), weight);
}

static const Value *emit_complement(Import *import, const Value *x) {
    return EMIT(import, "subtract", make_like(import, x, 1), x);
}

static const Value *emit_sum_of_products(Import *import, const Value *a, const Value *b,
                                         const Value *c, const Value *d) {
    return EMIT(import, "add", EMIT(import, "multiply", a, b), EMIT(import, "multiply", c, d));
}

/* A step updates `state`, given what the input and the biases contribute to each gate. */

static void step_rnn(const RecurrentCell *cell, const Value *drive, Values state) {
    Import *import = cell->import;
    state.at[0] = emit_activated(
        cell, 0, EMIT(import, "add", drive, emit_dense(import, state.at[0], cell->recurrence)));
}

static void step_gru(const RecurrentCell *cell, const Value *drive, Values state) {
    enum { UPDATE, RESET, HIDDEN, END };
    Import *import = cell->import;
    bool resets_late = get_flag(import, "linear_before_reset", false);
    const Value *old = state.at[0];
    const Value *echo = emit_dense(
        import, old,
        resets_late ? cell->recurrence : emit_gates(cell, cell->recurrence, 0, UPDATE, HIDDEN));
    const Value *gates[HIDDEN];
    for (int gate = UPDATE; gate < HIDDEN; gate++)
        gates[gate] = emit_activated(
            cell, 0,
            EMIT(import, "add", emit_gate(cell, drive, gate), emit_gate(cell, echo, gate)));
    echo = resets_late ? emit_gate(cell, echo, HIDDEN)
                       : emit_dense(import, EMIT(import, "multiply", gates[RESET], old),
                                    emit_gates(cell, cell->recurrence, 0, HIDDEN, END));
    echo = cell->late_bias ? EMIT(import, "add", echo, cell->late_bias) : echo;
    echo = resets_late ? EMIT(import, "multiply", gates[RESET], echo) : echo;
    const Value *fresh =
        emit_activated(cell, 1, EMIT(import, "add", emit_gate(cell, drive, HIDDEN), echo));
    state.at[0] = emit_sum_of_products(import, emit_complement(import, gates[UPDATE]), fresh,
                                       gates[UPDATE], old);
}

static const Value *emit_lstm_gate(const RecurrentCell *cell, const Value *sums, int gate,
                                   const Value *memory) {
    const Value *x = emit_gate(cell, sums, gate);
    if (cell->peepholes)
        x = EMIT(cell->import, "add", x,
                 EMIT(cell->import, "multiply", emit_gate(cell, cell->peepholes, gate), memory));
    return emit_activated(cell, 0, x);
}

static void step_lstm(const RecurrentCell *cell, const Value *drive, Values state) {
    enum { ADMIT, OUTPUT, FORGET, CANDIDATE };
    Import *import = cell->import;
    const Value *echo = cell->recurrence
                            ? emit_dense(import, state.at[0], cell->recurrence)
                            : emit_integer_dense(import, state.at[0], cell->integer_recurrence);
    const Value *sums = EMIT(import, "add", drive, echo);
    const Value *admit = emit_lstm_gate(cell, sums, ADMIT, state.at[1]);
    const Value *forget = get_flag(import, "input_forget", false)
                              ? emit_complement(import, admit)
                              : emit_lstm_gate(cell, sums, FORGET, state.at[1]);
    state.at[1] = emit_sum_of_products(import, forget, state.at[1], admit,
                                       emit_activated(cell, 1, emit_gate(cell, sums, CANDIDATE)));
    state.at[0] = EMIT(import, "multiply", emit_lstm_gate(cell, sums, OUTPUT, state.at[1]),
                       emit_named_activation(import, cell->activations[2], state.at[1]));
}

enum { RNN, GRU, LSTM, QUANTIZED_LSTM };

static const struct {
    void (*step)(const RecurrentCell *cell, const Value *drive, Values state);
    int gates, states, activations;
} KINDS[] = {
    [RNN] = {step_rnn, 1, 1, 1}, [GRU] = {step_gru, 3, 1, 2}, [LSTM] = {step_lstm, 4, 2, 3}};

/* What both directions share. */
typedef struct {
    Import *import;
    int kind;
    bool quantized;
    bool batch_first;
    const Value *input;   /* (time, batch, features) */
    const Value *lengths; /* (batch, 1); may be NULL */
    int64_t size;
    const Value *shape; /* of a state: (batch, size) */
} Layer;

static const Value *emit_time_first(const Layer *layer, const Value *value) {
    return layer->batch_first ? emit(layer->import, "transpose", OF(value), "axes=[1, 0, 2]")
                              : value;
}

/* A direction's part of an input, or NULL if that is left out. Only the matrices stay 16-bit. */
static const Value *get_part(const Layer *layer, int input, int direction) {
    const Value *whole = optional_input(layer->import, input);
    if (whole && input >= INITIAL_STATES && input < PEEPHOLES)
        whole = emit_time_first(layer, whole);
    const Value *part = whole ? emit_entry(layer->import, whole, direction) : NULL;
    return input == WEIGHTS || input == RECURRENCE ? part : emit_widened(layer->import, part);
}

static Quantized get_quantized_part(const Layer *layer, int input, int scale, int direction) {
    Import *import = layer->import;
    needs_rank(import, get_input(import, scale), "a scale", 1, 2);
    needs_rank(import, get_input(import, scale + 1), "a zero point", 1, 2);
    return (Quantized){emit_entry(import, get_steps(import, input), direction),
                       emit_entry(import, get_input(import, scale), direction),
                       emit_entry(import, get_input(import, scale + 1), direction)};
}

/* Zeros past the longest sequence, so that what is there does not stretch the quantised range. */
static const Value *emit_trimmed_input(const Layer *layer) {
    Import *import = layer->import;
    if (!layer->lengths)
        return layer->input;
    const Value *is_read = EMIT(import, "less", emit_places(import, layer->input, 0),
                                EMIT(import, "max", layer->lengths));
    return EMIT(import, "where", is_read, layer->input, make_like(import, layer->input, 0));
}

/* Gives `cell` its recurrence, and returns the input times the weights. */
static const Value *apply_weights(const Layer *layer, int direction, RecurrentCell *cell) {
    Import *import = layer->import;
    if (layer->quantized) {
        cell->integer_recurrence =
            get_quantized_part(layer, RECURRENCE, RECURRENCE_SCALE, direction);
        return emit_integer_dense(import, emit_trimmed_input(layer),
                                  get_quantized_part(layer, WEIGHTS, WEIGHTS_SCALE, direction));
    }
    cell->recurrence = get_part(layer, RECURRENCE, direction);
    const char *widens = widened_result_text(layer->input);
    return emit(import, "nn.dense", OF(layer->input, get_part(layer, WEIGHTS, direction)),
                "units=%" PRId64 "%s%s", KINDS[layer->kind].gates * layer->size,
                *widens ? ", " : "", widens);
}

/* Fills in `cell`, and returns what drives its gates: (time, batch, gates). */
static const Value *open_cell(const Layer *layer, int direction, RecurrentCell *cell) {
    Import *import = layer->import;
    *cell = (RecurrentCell){import, layer->size, .clip = get_real(import, "clip", INFINITY),
                            .peepholes =
                                layer->kind == LSTM ? get_part(layer, PEEPHOLES, direction) : NULL};
    int count = KINDS[layer->kind].activations;
    for (int i = 0; i < count; i++)
        cell->activations[i] =
            get_activation(import, direction * count + i,
                           i == 0 && layer->kind != RNN ? CURVE_SIGMOID : CURVE_TANH);
    int gates = KINDS[layer->kind].gates;
    const Value *drive = apply_weights(layer, direction, cell);
    const Value *biases = get_part(layer, BIASES, direction);
    if (!biases)
        return drive;
    const Value *halves = emit(import, "split", OF(biases), "indices_or_sections=2");
    const Value *recurrent = emit_field(import, halves, 1);
    if (layer->kind == GRU) {
        cell->late_bias = emit_gate(cell, recurrent, gates - 1);
        recurrent = emit(import, "concatenate",
                         OF(emit_gates(cell, recurrent, 0, 0, gates - 1),
                            EMIT(import, "zeros_like", cell->late_bias)),
                         NULL);
    }
    return emit(import, "nn.bias_add",
                OF(drive, EMIT(import, "add", emit_field(import, halves, 0), recurrent)),
                "axis=-1");
}

static Values initial_state(const Layer *layer, int direction) {
    Import *import = layer->import;
    Values state = new_values(import, KINDS[layer->kind].states);
    for (int i = 0; i < state.count; i++) {
        const Value *stated = get_part(layer, INITIAL_STATES + i, direction);
        state.at[i] =
            EMIT(import, "dyn.broadcast_to",
                 stated ? stated : make_integer(import, computing_dtype(layer->input->dtype), 0),
                 layer->shape);
    }
    return state;
}

/* Gives the last state, and then the outputs of all the steps if they are wanted. A sequence that
 * has ended, or that going backwards has not begun, keeps its state and puts out zeros. */
static Values emit_direction(const Layer *layer, int direction, bool backwards) {
    Import *import = layer->import;
    RecurrentCell cell;
    const Value *drives = open_cell(layer, direction, &cell);
    const Value *steps = emit_dim(import, layer->input, 0);
    const Value *running =
        layer->lengths ? EMIT(import, "less", emit_new_axes(import, emit_iota(import, steps), 1, 2),
                              layer->lengths)
                       : NULL;
    LoopBody *loop = open_loop(import, steps, NULL, initial_state(layer, direction));
    const Value *time =
        backwards ? EMIT(import, "subtract", emit_with(import, "subtract", steps, 1), loop->trip)
                  : loop->trip;
    /* A step fuses only if its operands are known to have one batch. */
    const Value *batch = emit_dim(import, loop->state.at[0], 0);
    Values state = new_values(import, loop->state.count);
    for (int i = 0; i < state.count; i++)
        state.at[i] = emit_reshape(import, loop->state.at[i],
                                   emit_vector(import, OF(batch, make_size(import, layer->size))));
    const Value *gates = make_size(import, KINDS[layer->kind].gates * layer->size);
    KINDS[layer->kind].step(&cell, emit_at_time_as(import, drives, time, OF(batch, gates)), state);
    const Value *output = state.at[0];
    if (running) {
        running = emit_at_time(import, running, time);
        output = EMIT(import, "where", running, output, make_like(import, output, 0));
        for (int i = 0; i < state.count; i++)
            state.at[i] = EMIT(import, "where", running, state.at[i], loop->state.at[i]);
    }
    Values results =
        close_loop(import, loop, NULL, state, wants_output(import, 0) ? OF(output) : NO_VALUES);
    /* Saying the sizes again keeps their symbols, and makes them right after no steps too. */
    for (int i = 0; i < results.count; i++)
        results.at[i] = emit_reshape(
            import, results.at[i],
            i < state.count ? layer->shape : emit_vector(import, OF(steps, layer->shape)));
    if (backwards && results.count > state.count)
        results.at[state.count] = emit(import, "reverse", OF(results.at[state.count]), "axis=0");
    return results;
}

static bool open_layer(Import *import, int directions, Layer *layer) {
    int variant = get_converter(import)->variant;
    bool quantized = variant == QUANTIZED_LSTM;
    int gate_axis = quantized ? 2 : 1;
    *layer = (Layer){import, quantized ? LSTM : variant, quantized,
                     get_flag(import, "layout", false), .input = get_input(import, INPUT)};
    const Value *recurrence = get_input(import, RECURRENCE);
    ignore_attribute(import, "output_sequence");
    if (!needs_rank(import, layer->input, "X", 3, 3) ||
        !needs_rank(import, get_input(import, WEIGHTS), "W", 3, 3) ||
        !needs_rank(import, recurrence, "R", 3, 3))
        return false;
    layer->input = emit_time_first(layer, layer->input);
    layer->size = get_integer(import, "hidden_size", recurrence->dims[quantized ? 1 : 2]);
    if (layer->size < 1 || layer->size > INT32_MAX)
        invalid(import, "it needs a hidden_size from 1 to %d", INT32_MAX);
    else if (recurrence->count != DP_UNKNOWN_SIZE &&
             (recurrence->dims[0] != directions ||
              recurrence->dims[gate_axis] != KINDS[layer->kind].gates * layer->size))
        invalid(import, "the shape of R does not fit its directions and hidden_size");
    layer->shape =
        emit_vector(import, OF(emit_dim(import, layer->input, 1), make_size(import, layer->size)));
    const Value *lengths = optional_input(import, LENGTHS);
    if (lengths) {
        /* Looking each up among the possible lengths fails the run on any other. */
        const Value *possible =
            emit_iota(import, emit_with(import, "add", emit_dim(import, layer->input, 0), 1));
        layer->lengths = emit_new_axes(
            import, emit(import, "take", OF(possible, lengths), "axis=0, mode=\"fast\""), 1, 1);
    }
    return !import_failed(import);
}

static void convert_recurrent(Import *import) {
    enum { FORWARD, REVERSE, BOTH };
    int way = GET_CHOICE(import, "direction", "forward", "reverse", "bidirectional");
    int directions = way == BOTH ? 2 : 1;
    Layer layer;
    if (!open_layer(import, directions, &layer))
        return;
    Values results[2] = {0};
    for (int direction = 0; direction < directions; direction++)
        results[direction] = emit_direction(&layer, direction, way == REVERSE || direction > 0);
    int states = KINDS[layer.kind].states;
    for (int i = 0; i < results[0].count && !import_failed(import); i++) {
        Values parts = new_values(import, directions);
        for (int direction = 0; direction < directions; direction++)
            parts.at[direction] = results[direction].at[i];
        const Value *joined =
            emit(import, "stack", parts, "axis=%d", i == states || layer.batch_first);
        if (i == states && layer.batch_first)
            joined = emit(import, "transpose", OF(joined), "axes=[2, 0, 1, 3]");
        set_rounded_output(import, i == states ? 0 : i + 1, joined);
    }
}

static const Converter CONVERTERS[] = {
    {"GRU", convert_recurrent, .variant = GRU},
    {"LSTM", convert_recurrent, .variant = LSTM},
    {"RNN", convert_recurrent, .variant = RNN},
    {"com.microsoft.DynamicQuantizeLSTM", convert_recurrent, .variant = QUANTIZED_LSTM},
};

const ConverterFamily RECURRENT_CONVERTERS = {CONVERTERS, G_N_ELEMENTS(CONVERTERS)};
