#include "host/graph/composite/composite.h"

/* A state as a loop carries it: levels if it came as such, and else its values. */
struct carrier {
    bool has_levels;
    struct quantized grid;
};

static struct view to_carried(struct graph *graph, const struct carrier *c, struct view value)
{
    if (!c->has_levels)
        return value;
    return graph_quantize(graph, value, c->grid.scale, c->grid.zero, level_range_of(view_dtype(&c->grid.levels)));
}

static struct view from_carried(struct graph *graph, const struct carrier *c, struct view carried)
{
    return c->has_levels ? graph_expand_like(graph, &c->grid, carried) : carried;
}

/* Replaces the carried state by the next. Returns the step's result. */
static struct view take_step(struct graph *graph, const struct recurrence *r, const struct carrier carriers[],
                             struct view carried[], struct view time)
{
    struct view state[2] = {0}, is_active = {0};
    for (int i = 0; i < 2 && r->state[i].tensor; i++)
        state[i] = from_carried(graph, &carriers[i], carried[i]);
    r->step(graph, r->context, graph_gather(graph, r->sequence, time, 0), state);

    if (r->lengths.tensor)
        is_active =
            graph_binary(graph, OP_LESS, time, graph_unsqueeze(graph, graph_cast(graph, r->lengths, DTYPE_I64), 1));
    for (int i = 0; i < 2 && r->state[i].tensor; i++) {
        struct view next = to_carried(graph, &carriers[i], state[i]);
        carried[i] = is_active.tensor ? graph_select(graph, is_active, next, carried[i]) : next;
    }
    if (!is_active.tensor)
        return carried[0];
    return graph_select(graph, is_active, carried[0], to_carried(graph, carriers, graph_scalar(graph, DTYPE_F32, 0)));
}

struct view graph_recur(struct graph *graph, struct recurrence *r)
{
    const struct shape *shape = &r->sequence.shape;
    const struct size *steps = graph_extent(graph, shape, 0);
    GRAPH_REQUIRE(graph, shape->sizes[0], "its sequence is empty");
    if (r->lengths.tensor)
        graph_require_lengths(graph, r->lengths, shape, 0);

    struct carrier carriers[2] = {0};
    struct view carried[2], results;
    int count = r->state[1].tensor ? 2 : 1;
    for (int i = 0; i < count; i++) {
        carriers[i].has_levels = graph_uniform_levels(graph, r->state[i], &carriers[i].grid) &&
                                 carriers[i].grid.scale.tensor && !view_is_known(&r->state[i]);
        carried[i] = carriers[i].has_levels ? carriers[i].grid.levels : graph_float(graph, r->state[i]);
    }

    if (size_is(steps, 1)) { /* as in a stream */
        results = graph_unsqueeze(graph, take_step(graph, r, carriers, carried, graph_scalar(graph, DTYPE_I64, 0)), 0);
    } else {
        struct loop loop = graph_open_loop(graph, steps, carried, NULL, count, false);
        struct view time = graph_size_scalar(graph, graph_trip_position(graph, &loop, r->backward), DTYPE_I64);
        results = graph_stack(graph, &loop, take_step(graph, r, carriers, loop.values, time), r->backward);
        graph_close_loop(graph, &loop, loop.values);
        results = graph_stacked(graph, &loop, results);
        for (int i = 0; i < count; i++)
            carried[i] = loop.values[i];
    }

    for (int i = 0; i < count; i++)
        r->state[i] = from_carried(graph, &carriers[i], carried[i]);
    return from_carried(graph, carriers, results);
}

struct view graph_bounded(struct graph *graph, struct view x, double bound)
{
    return bound > 0 ? graph_activate(graph, x, activation_clip((float)-bound, (float)bound)) : x;
}

static struct view open_gate(struct graph *graph, const struct lstm *lstm, const struct view sums[], enum gate gate,
                             struct view memory)
{
    const double epsilon = 1e-8; /* TFLite's */
    struct view x = sums[gate];
    if (!x.tensor)
        return x;
    if (lstm->peepholes[gate].tensor)
        x = graph_binary(graph, OP_ADD, x, graph_binary(graph, OP_MULTIPLY, memory, lstm->peepholes[gate]));
    if (lstm->norm_scales[gate].tensor)
        x = graph_binary(graph, OP_MULTIPLY, graph_normalize(graph, x, 1U << 1, epsilon).normalized,
                         lstm->norm_scales[gate]);
    if (lstm->norm_shifts[gate].tensor)
        x = graph_binary(graph, OP_ADD, x, lstm->norm_shifts[gate]);
    return graph_activate(graph, graph_bounded(graph, x, lstm->gate_bound),
                          gate == GATE_MEMORY ? lstm->of_memory : lstm->of_gates);
}

void graph_lstm_step(struct graph *graph, const struct lstm *lstm, const struct view sums[GATE_COUNT],
                     struct view state[2])
{
    struct view one = graph_scalar(graph, DTYPE_F32, 1), memory = state[1];
    struct view input = open_gate(graph, lstm, sums, GATE_INPUT, memory),
                forget = open_gate(graph, lstm, sums, GATE_FORGET, memory);
    input = input.tensor ? input : graph_binary(graph, OP_SUBTRACT, one, forget);
    forget = forget.tensor ? forget : graph_binary(graph, OP_SUBTRACT, one, input);

    struct view added = graph_binary(graph, OP_MULTIPLY, input, open_gate(graph, lstm, sums, GATE_MEMORY, memory));
    memory = graph_binary(graph, OP_ADD, graph_binary(graph, OP_MULTIPLY, forget, memory), added);
    state[1] = graph_bounded(graph, memory, lstm->memory_bound);
    state[0] = graph_binary(graph, OP_MULTIPLY, open_gate(graph, lstm, sums, GATE_OUTPUT, state[1]),
                            graph_activate(graph, state[1], lstm->of_output));
}

struct view graph_gate(struct graph *graph, struct view sums, int gate, int gates)
{
    int last = sums.shape.rank - 1;
    GRAPH_REQUIRE(graph, last >= 0 && !sums.shape.varying[last] && sums.shape.sizes[last] % gates == 0,
                  "its weights do not divide among %d gates", gates);
    int64_t units = sums.shape.sizes[last] / gates;
    return view_slice(sums, last, gate * units, units, 1);
}
