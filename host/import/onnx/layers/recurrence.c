/* RNN, GRU and LSTM. */

#include "host/import/onnx/onnx.h"

#include "common/base/text.h"
#include "host/graph/composite/composite.h"
#include "host/import/onnx/layers/quantization.h"
#include "host/import/operators/shaping.h"

#include <string.h>

enum kind { RNN, GRU, LSTM, QUANTIZED_LSTM };
enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_OUTPUT, IN_MEMORY, IN_PEEPHOLES, IN_W_SCALE };

static const int first_two_swapped[] = {1, 0, 2, 3};

/* One direction of a layer. */
struct stepper {
    enum kind kind;
    struct view weights; /* [units][gates and units] */
    struct view bias;    /* what a GRU adds to the state's product, or absent */
    struct activation activations[3];
    struct lstm lstm;
    double bound;
    bool resets_last, couples_gates;
};

static int gates_of(enum kind kind)
{
    return kind == RNN ? 1 : kind == GRU ? 3 : GATE_COUNT;
}

static struct view multiply(struct graph *graph, enum kind kind, struct view x, struct view w)
{
    return graph_matmul(
        graph, kind == QUANTIZED_LSTM ? graph_expand(graph, graph_quantize_to_fit(graph, x, ~0U, false)) : x, w);
}

static struct view activate(struct graph *graph, const struct stepper *stepper, int which, struct view a, struct view b)
{
    return graph_activate(graph, graph_bounded(graph, graph_binary(graph, OP_ADD, a, b), stepper->bound),
                          stepper->activations[which]);
}

static void rnn_step(struct graph *graph, const void *context, struct view input, struct view state[])
{
    const struct stepper *stepper = context;
    state[0] = activate(graph, stepper, 0, graph_matmul(graph, state[0], stepper->weights), input);
}

static void gru_step(struct graph *graph, const void *context, struct view input, struct view state[])
{
    enum { UPDATE, RESET, NEW, GATES };
    const struct stepper *stepper = context;
    int products = stepper->resets_last ? GATES : NEW;
    struct view weights = view_slice(stepper->weights, 1, 0, products * stepper->weights.shape.sizes[0], 1);
    struct view sums = graph_matmul(graph, state[0], weights), gates[GATES];
    sums = stepper->bias.tensor ? graph_binary(graph, OP_ADD, sums, stepper->bias) : sums;
    for (int gate = UPDATE; gate < NEW; gate++)
        gates[gate] =
            activate(graph, stepper, 0, graph_gate(graph, sums, gate, products), graph_gate(graph, input, gate, GATES));

    struct view kept = graph_binary(graph, OP_MULTIPLY, gates[RESET],
                                    stepper->resets_last ? graph_gate(graph, sums, NEW, GATES) : state[0]);
    kept = stepper->resets_last ? kept : graph_matmul(graph, kept, graph_gate(graph, stepper->weights, NEW, GATES));
    gates[NEW] = activate(graph, stepper, 1, kept, graph_gate(graph, input, NEW, GATES));

    struct view share = graph_binary(graph, OP_SUBTRACT, graph_scalar(graph, DTYPE_F32, 1), gates[UPDATE]);
    struct view added = graph_binary(graph, OP_MULTIPLY, share, gates[NEW]);
    state[0] = graph_binary(graph, OP_ADD, added, graph_binary(graph, OP_MULTIPLY, gates[UPDATE], state[0]));
}

static const enum gate lstm_order[GATE_COUNT] = {GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_MEMORY};

static void lstm_step(struct graph *graph, const void *context, struct view input, struct view state[])
{
    const struct stepper *stepper = context;
    struct view all = graph_binary(graph, OP_ADD, multiply(graph, stepper->kind, state[0], stepper->weights), input),
                sums[GATE_COUNT] = {0};
    for (int i = 0; i < GATE_COUNT; i++)
        if (lstm_order[i] != GATE_FORGET || !stepper->couples_gates)
            sums[lstm_order[i]] = graph_gate(graph, all, i, GATE_COUNT);
    graph_lstm_step(graph, &stepper->lstm, sums, state);
}

/* The parameters are lists of their own, from which only those activations take that have any. */
static void read_activations(struct operation *op, struct activation out[], int count, int each)
{
    static const char *const names[] = {"Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid"};
    static const struct activation known[] = {{ACTIVATION_RELU},
                                              {ACTIVATION_SIGMOID},
                                              {ACTIVATION_TANH},
                                              {ACTIVATION_LEAKY_RELU, 0.01F},
                                              {ACTIVATION_HARD_SIGMOID, 0.2F, 0.5F}};
    const struct attribute *given[] = {find_attribute(op, "activation_alpha"), find_attribute(op, "activation_beta")};
    char *cursor = arena_printf(op->graph->arena, "%s", attribute_text(op, "activations"));
    bool is_listed = *cursor;
    int taken[COUNT_OF(given)] = {0};
    for (int i = 0; i < count; i++) {
        const char *name = is_listed ? text_word(&cursor) : each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
        REQUIRE(op, name, "it needs %d activations", count);
        int found = text_index(names, COUNT_OF(names), name);
        REQUIRE_SUPPORTED(op, found >= 0, "the activation %.100s is not supported", name);
        out[i] = known[found];
        for (int p = 0; p < COUNT_OF(given); p++)
            if (p < activation_parameter_count(out[i].kind) && given[p] && taken[p] < given[p]->reals.count)
                *(p ? &out[i].beta : &out[i].alpha) = given[p]->reals.items[taken[p]++];
    }
}

/* No tensor if the input is left out. */
static struct view of_direction(struct operation *op, int index, int axis, int rank, int direction, int directions)
{
    if (!has_input(op, index))
        return (struct view){0};
    struct view x = op->inputs[index];
    REQUIRE(op, x.shape.rank == rank && x.shape.sizes[axis] == directions,
            "its input '%s' is %s, and needs %d dimensions, of which one is for %d directions",
            op->node->inputs.items[index], shape_label(&x.shape).text, rank, directions);
    graph_require_fixed(op->graph, &x.shape, axis);
    return without_axes(op->graph, view_slice(x, axis, direction, 1, 1), 1U << axis);
}

/* As [inputs][gates and units]. */
static struct view weights_of(struct operation *op, int index, int direction, int directions)
{
    input_of(op, index);
    struct view w = of_direction(op, index, 0, 3, direction, directions);
    if (op->variant != QUANTIZED_LSTM)
        return view_permute(w, first_two_swapped);

    int scale = IN_W_SCALE + 2 * (index - IN_W), rank = MIN(MAX(input_of(op, scale).shape.rank, 1), 2);
    struct quantizer how = {op->node->inputs.items[index], of_direction(op, scale, 0, rank, direction, directions),
                            of_direction(op, scale + 1, 0, rank, direction, directions), .axis = 1};
    return dequantize_by(op->graph, w, &how);
}

/* The input's product, with the biases that can be added before the loop. */
static struct view project(struct operation *op, struct view x, struct stepper *stepper, int direction, int directions)
{
    struct graph *graph = op->graph;
    struct view sums = multiply(graph, stepper->kind, x, weights_of(op, IN_W, direction, directions));
    struct view both = of_direction(op, IN_BIAS, 0, 2, direction, directions);
    if (!both.tensor)
        return sums;

    struct view bias = graph_gate(graph, both, 0, 2), second = graph_gate(graph, both, 1, 2);
    if (stepper->resets_last)
        stepper->bias = second;
    else
        bias = graph_binary(graph, OP_ADD, bias, second);
    return graph_binary(graph, OP_ADD, sums, bias);
}

/* As in ONNX Runtime, whatever the first state was. */
static struct view zeros_for_empty_sequences(struct graph *graph, struct view state, struct view lengths)
{
    if (!lengths.tensor)
        return state;
    struct view is_empty = graph_unsqueeze(graph, graph_with(graph, OP_EQUAL, lengths, 0), 1);
    return graph_select(graph, is_empty, graph_scalar(graph, view_dtype(&state), 0), state);
}

/* Gives each step's result, and then the last state. */
static void run_direction(struct operation *op, struct view x, struct stepper *stepper, struct recurrence r,
                          int direction, int directions, struct view results[3])
{
    struct graph *graph = op->graph;
    stepper->weights = weights_of(op, IN_R, direction, directions);
    int64_t units = stepper->weights.shape.sizes[0];
    REQUIRE(op,
            stepper->weights.shape.sizes[1] == units * gates_of(stepper->kind) &&
                attribute_integer(op, "hidden_size", units) == units,
            "its recurrent weights are %s, which does not fit its gates and hidden_size",
            shape_label(&op->inputs[IN_R].shape).text);

    struct view peepholes = of_direction(op, IN_PEEPHOLES, 0, 2, direction, directions);
    stepper->lstm = (struct lstm){stepper->activations[0], stepper->activations[1], stepper->activations[2],
                                  .gate_bound = stepper->bound};
    for (int i = 0; i < GATE_COUNT - 1 && peepholes.tensor; i++)
        stepper->lstm.peepholes[lstm_order[i]] = graph_gate(graph, peepholes, i, GATE_COUNT - 1);

    struct shape state = {2, {x.shape.sizes[1], units}, {x.shape.varying[1]}};
    for (int i = 0; i <= (stepper->kind >= LSTM); i++) {
        struct view given =
            of_direction(op, IN_OUTPUT + i, attribute_integer(op, "layout", 0) != 0, 3, direction, directions);
        r.state[i] = graph_broadcast(graph, given.tensor ? given : graph_scalar(graph, view_dtype(&x), 0), &state);
    }
    r.sequence = project(op, x, stepper, direction, directions);
    r.context = stepper;
    results[0] = graph_recur(graph, &r);
    for (int i = 0; i <= (stepper->kind >= LSTM); i++)
        results[1 + i] = zeros_for_empty_sequences(graph, r.state[i], r.lengths);
}

static struct view recurrent_layer(struct operation *op)
{
    enum { FORWARD, REVERSE, BOTH };
    struct graph *graph = op->graph;
    enum kind kind = (enum kind)op->variant;
    int way = ATTRIBUTE_CHOICE(op, "direction", "forward", "reverse", "bidirectional"),
        directions = way == BOTH ? 2 : 1;
    int each = MIN((int)kind, LSTM) + 1;
    bool batch_first = attribute_integer(op, "layout", 0);
    struct view x = input_of(op, IN_X), results[2][3];
    REQUIRE(op, x.shape.rank == 3, "its input is %s, and needs 3 dimensions", shape_label(&x.shape).text);
    REQUIRE(op, !has_input(op, IN_LENGTHS) || op->inputs[IN_LENGTHS].shape.rank == 1, "its lengths must be a vector");
    dismiss_attributes(op, "output_sequence"); /* it only permits leaving an output out */

    struct activation activations[2 * 3] = {0};
    read_activations(op, activations, directions * each, each);
    for (int direction = 0; direction < directions; direction++) {
        struct stepper stepper = {kind, .bound = attribute_real(op, "clip", 0),
                                  .resets_last = attribute_integer(op, "linear_before_reset", 0),
                                  .couples_gates = attribute_integer(op, "input_forget", 0)};
        memcpy(stepper.activations, activations + (ptrdiff_t)direction * each, sizeof stepper.activations);
        struct recurrence r = {.lengths = has_input(op, IN_LENGTHS) ? op->inputs[IN_LENGTHS] : (struct view){0},
                               .backward = way == REVERSE || direction,
                               .step = kind == RNN   ? rnn_step
                                       : kind == GRU ? gru_step
                                                     : lstm_step};
        run_direction(op, batch_first ? view_permute(x, first_two_swapped) : x, &stepper, r, direction, directions,
                      results[direction]);
    }

    for (int i = 0; i < (kind >= LSTM ? 3 : 2); i++) {
        struct view pieces[2];
        int axis = results[0][i].shape.rank - 1; /* most models go on with the directions side by side */
        for (int direction = 0; direction < directions; direction++)
            pieces[direction] = graph_unsqueeze(graph, results[direction][i], axis);
        struct view y = graph_concat(graph, pieces, directions, axis);
        op->outputs[i] = batch_first == !i ? view_permute(y, first_two_swapped)
                         : i               ? y
                                           : view_permute(y, (const int[]){0, 2, 1, 3});
    }
    return op->outputs[0];
}

#define RECURRENCE "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence "

const struct known_operator onnx_recurrence[] = {
    {"GRU", recurrent_layer, GRU, RECURRENCE "linear_before_reset"},
    {"LSTM", recurrent_layer, LSTM, RECURRENCE "input_forget"},
    {"RNN", recurrent_layer, RNN, RECURRENCE},
    {"com.microsoft.DynamicQuantizeLSTM", recurrent_layer, QUANTIZED_LSTM, RECURRENCE "input_forget"},
    {0},
};
