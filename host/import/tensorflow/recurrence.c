/* TFLite's fused recurrent layers. The decoder gives each a further output for every variable that it reads. */

#include "host/import/tensorflow/operators.h"

#include "host/graph/composite/composite.h"
#include "host/graph/levels.h"
#include "host/import/operators/shaping.h"

static const int first_two_swapped[] = {1, 0, 2};

/* Where one direction's operands are among the node's inputs. Each is the first of a run. */
struct operands {
    int weights; /* an LSTM's 17, or an RNN's 3 */
    int state;
    int norms; /* or 0 */
};

/* From an LSTM's first weights. Runs are in the order of enum gate. */
enum { OF_INPUT = 0, OF_STATE = 4, PEEPHOLES = 8, BIASES = 11, PROJECTION = 15, PROJECTION_BIAS = 16 };

struct stepper {
    struct operation *op;
    struct view weights; /* [units][gates and units] */
    struct activation activation;
    struct lstm lstm;
    int first_gate; /* without an input gate, 1 */
    struct view projection, projection_bias;
    double projection_bound;
};

static struct view optional_input(const struct operation *op, int index)
{
    return has_input(op, index) ? op->inputs[index] : (struct view){0};
}

static struct activation activation_of(struct operation *op)
{
    const struct activation known[] = {
        {ACTIVATION_NONE}, {ACTIVATION_RELU}, activation_clip(-1, 1), {ACTIVATION_RELU6}, {ACTIVATION_TANH}};
    int64_t number = attribute_integer(op, "activation", 0);
    REQUIRE_SUPPORTED(op, number >= 0 && number < COUNT_OF(known), "its activation is not supported");
    return known[number];
}

/* `count` matrices of [units][inputs] as one of [inputs][all their units]. Quantized ones keep their own scales. */
static struct view join_weights(struct operation *op, int first, int count)
{
    struct graph *graph = op->graph;
    struct view values[GATE_COUNT], parts[3][GATE_COUNT];
    struct quantized q;
    bool has_levels = true;
    for (int i = 0; i < count; i++) {
        values[i] = input_of(op, first + i);
        REQUIRE(op, values[i].shape.rank == 2, "its weights need 2 dimensions, but are %s",
                shape_label(&values[i].shape).text);
        has_levels = has_levels && graph_levels(graph, values[i], &q) && q.scale.tensor &&
                     !view_varies_along(&q.scale, 1) && !view_varies_along(&q.zero, 1);
        if (!has_levels)
            continue;
        parts[0][i] = q.levels;
        parts[1][i] = view_slice(q.scale, 1, 0, 1, 1);
        parts[2][i] = view_slice(q.zero, 1, 0, 1, 1);
    }
    if (!has_levels)
        return view_permute(graph_concat(graph, values, count, 0), first_two_swapped);

    for (int part = 0; part < COUNT_OF(parts); part++)
        values[part] = graph_concat(graph, parts[part], count, 0);
    return view_permute(graph_dequantize(graph, values[0], values[1], values[2]), first_two_swapped);
}

static struct view multiply(struct operation *op, struct view x, struct view w, struct view bias)
{
    struct view y = graph_matmul(op->graph, round_rows(op, x), w);
    return bias.tensor ? graph_binary(op->graph, OP_ADD, y, bias) : y;
}

static void rnn_step(struct graph *graph, const void *context, struct view input, struct view state[])
{
    const struct stepper *stepper = context;
    state[0] = graph_activate(graph, multiply(stepper->op, state[0], stepper->weights, input), stepper->activation);
}

static void lstm_step(struct graph *graph, const void *context, struct view input, struct view state[])
{
    const struct stepper *stepper = context;
    struct view all = multiply(stepper->op, state[0], stepper->weights, input), sums[GATE_COUNT] = {0};
    for (int gate = stepper->first_gate; gate < GATE_COUNT; gate++)
        sums[gate] = graph_gate(graph, all, gate - stepper->first_gate, GATE_COUNT - stepper->first_gate);
    graph_lstm_step(graph, &stepper->lstm, sums, state);
    if (stepper->projection.tensor)
        state[0] = graph_bounded(graph, multiply(stepper->op, state[0], stepper->projection, stepper->projection_bias),
                                 stepper->projection_bound);
}

static void prepare_rnn(struct operation *op, struct view x, struct operands at, struct stepper *stepper,
                        struct recurrence *r)
{
    stepper->weights = join_weights(op, at.weights + 1, 1);
    r->sequence = multiply(op, x, join_weights(op, at.weights, 1), input_of(op, at.weights + 2));
    r->state[0] = input_of(op, at.state);
    r->step = rnn_step;
}

static void prepare_lstm(struct operation *op, struct view x, struct operands at, struct stepper *stepper,
                         struct recurrence *r)
{
    REQUIRE_SUPPORTED(
        op, !attribute_integer(op, "diagonal_recurrent_tensors", 0) && !attribute_integer(op, "kernel_type", 0),
        "diagonal weights and the basic kernel are not supported");
    int first = stepper->first_gate = !has_input(op, at.weights + OF_INPUT), gates = GATE_COUNT - first;
    bool has_norms = at.norms && has_input(op, at.norms + GATE_FORGET);
    struct view biases[GATE_COUNT], bias = {0};
    stepper->lstm = (struct lstm){{ACTIVATION_SIGMOID},
                                  stepper->activation,
                                  stepper->activation,
                                  .memory_bound = attribute_real(op, "cell_clip", 0)};
    for (int gate = first; gate < GATE_COUNT; gate++) {
        biases[gate] = input_of(op, at.weights + BIASES + gate);
        REQUIRE(op, biases[gate].shape.rank == 1, "its biases must be vectors");
        if (gate != GATE_MEMORY)
            stepper->lstm.peepholes[gate] = optional_input(op, at.weights + PEEPHOLES + MIN(gate, GATE_MEMORY));
        if (!has_norms)
            continue;
        stepper->lstm.norm_scales[gate] = input_of(op, at.norms + gate);
        stepper->lstm.norm_shifts[gate] = biases[gate];
    }
    if (has_input(op, at.weights + PROJECTION))
        stepper->projection = join_weights(op, at.weights + PROJECTION, 1);
    stepper->projection_bias = optional_input(op, at.weights + PROJECTION_BIAS);
    stepper->projection_bound = attribute_real(op, "proj_clip", 0);
    stepper->weights = join_weights(op, at.weights + OF_STATE + first, gates);

    bias = has_norms ? bias : graph_concat(op->graph, biases + first, gates, 0);
    r->sequence = multiply(op, x, join_weights(op, at.weights + OF_INPUT + first, gates), bias);
    r->state[0] = input_of(op, at.state);
    r->state[1] = input_of(op, at.state + 1);
    r->step = lstm_step;
}

static const struct layer {
    bool is_lstm, is_one_step;
    struct operands directions[2];
    int auxiliary; /* a second input, or 0 */
} layers[] = {
    {false, true, {{1, 4}}},     {false, false, {{1, 4}}},     {false, false, {{1, 4}, {5, 8}}, 9},
    {true, true, {{1, 18, 20}}}, {true, false, {{1, 18, 20}}}, {true, false, {{1, 35}, {18, 37}}, 39},
};

enum { RNN_STEP, RNN, RNN_BOTH_WAYS, LSTM_STEP, LSTM, LSTM_BOTH_WAYS };

static struct view recurrent_layer(struct operation *op)
{
    struct graph *graph = op->graph;
    const struct layer *layer = &layers[op->variant];
    bool batch_first = !layer->is_one_step && !attribute_integer(op, "time_major", 0),
         merges = attribute_integer(op, "merge_outputs", 0);
    int directions = layer->auxiliary ? 2 : 1, states = layer->is_lstm ? 2 : 1, own_outputs = merges ? 1 : directions;
    struct view x = layer->is_one_step ? graph_unsqueeze(graph, input_of(op, 0), 0) : input_of(op, 0), results[2];
    REQUIRE(op, x.shape.rank == 3, "its input of %s has the wrong number of dimensions",
            shape_label(&op->inputs[0].shape).text);
    REQUIRE_SUPPORTED(op, !layer->auxiliary || !has_input(op, layer->auxiliary), "an auxiliary input is not supported");
    REQUIRE_SUPPORTED(op, op->node->outputs.count == own_outputs + directions * states, "its states must be variables");

    for (int direction = 0; direction < directions; direction++) {
        struct stepper stepper = {op, .activation = activation_of(op)};
        struct recurrence r = {.backward = direction, .context = &stepper};
        (layer->is_lstm ? prepare_lstm : prepare_rnn)(op, batch_first ? view_permute(x, first_two_swapped) : x,
                                                      layer->directions[direction], &stepper, &r);
        for (int i = 0; i < states; i++)
            REQUIRE(op, r.state[i].shape.rank == 2, "its state is %s, and needs 2 dimensions",
                    shape_label(&r.state[i].shape).text);
        struct view y = graph_recur(graph, &r);
        results[direction] = layer->is_one_step ? without_axes(graph, y, 1)
                             : batch_first      ? view_permute(y, first_two_swapped)
                                                : y;
        op->outputs[merges ? 0 : direction] = results[direction];
        for (int i = 0; i < states; i++)
            op->outputs[own_outputs + direction * states + i] = r.state[i];
    }
    return merges ? graph_concat(graph, results, directions, 2) : results[0];
}

/* Each filter keeps its latest responses, and sums them with weights of its own. A unit adds `rank` filters. */
static struct view low_rank_filter(struct operation *op)
{
    enum { IN_X, IN_FEATURES, IN_TIMES, IN_BIAS, IN_STATE };
    struct graph *graph = op->graph;
    struct view x = input_of(op, IN_X), times = input_of(op, IN_TIMES);
    int64_t rank = attribute_integer(op, "rank", 0), filters = times.shape.sizes[0], memory = times.shape.sizes[1];
    REQUIRE(op, x.shape.rank == 2 && times.shape.rank == 2 && memory && rank > 0 && filters % rank == 0,
            "its weights do not fit its input and rank");
    REQUIRE_SUPPORTED(op, op->node->outputs.count == 2, "its state must be a variable");

    struct shape kept = {3, {x.shape.sizes[0], filters, memory}, {x.shape.varying[0]}};
    struct shape units = {3, {x.shape.sizes[0], filters / rank, rank * memory}, {x.shape.varying[0]}};
    struct view state = graph_reshape(graph, input_of(op, IN_STATE), kept);
    struct view latest = graph_unsqueeze(graph, multiply(op, x, join_weights(op, IN_FEATURES, 1), (struct view){0}), 2);
    state = graph_concat(graph, (struct view[]){view_slice(state, 2, 1, memory - 1, 1), latest}, 2, 2);
    op->outputs[1] = graph_reshape(graph, state, op->inputs[IN_STATE].shape);

    struct view terms = graph_reshape(graph, graph_binary(graph, OP_MULTIPLY, state, times), units);
    struct view y = without_axes(graph, graph_reduce(graph, REDUCE_SUM, terms, 1U << 2), 1U << 2);
    return graph_activate(graph, add_bias(op, y, IN_BIAS), activation_of(op));
}

#define ANY "activation asymmetric_quantize_inputs dynamic_range "
#define CLIPS ANY "cell_clip proj_clip "

const struct known_operator tflite_recurrence[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", recurrent_layer, LSTM_BOTH_WAYS, CLIPS "merge_outputs time_major"},
    {"BIDIRECTIONAL_SEQUENCE_RNN", recurrent_layer, RNN_BOTH_WAYS, ANY "merge_outputs time_major"},
    {"LSTM", recurrent_layer, LSTM_STEP, CLIPS "kernel_type"},
    {"RNN", recurrent_layer, RNN_STEP, ANY},
    {"SVDF", low_rank_filter, 0, ANY "rank"},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", recurrent_layer, LSTM, CLIPS "diagonal_recurrent_tensors time_major"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", recurrent_layer, RNN, ANY "time_major"},
    {0},
};
