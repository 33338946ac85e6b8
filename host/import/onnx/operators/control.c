/* Loops and branches. */

#include "host/import/onnx/onnx.h"

#include "host/graph/flow/control.h"
#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

/* Marks the values that the body hands on as they came, which then need no copy. */
static bool *steady_values(struct operation *op, const struct source *body, int first_input, int first_output,
                           int count)
{
    bool *stays = ARENA_ARRAY(op->graph->arena, bool, first_output + count + 1);
    for (int i = 0; i < count; i++)
        stays[first_output + i] = body_passes_on(body, first_input + i, first_output + i);
    return stays;
}

static void require_outputs(struct operation *op, int carried, int given)
{
    REQUIRE(op, carried >= 0 && given >= MAX(carried, op->node->outputs.count),
            "its inputs and outputs do not fit those of its body");
}

/* The body takes the trip's number before all that the loop carries. */
static struct view *add_trip(void *context, const struct loop *loop)
{
    struct operation *op = context;
    struct view *values = ARENA_ARRAY(op->graph->arena, struct view, 1 + loop->count);
    values[0] = graph_size_scalar(op->graph, loop->counter, DTYPE_I64);
    for (int i = 0; i < loop->count; i++)
        values[1 + i] = loop->values[i];

    struct view *next = import_body(op, attribute_body(op, "body"), values, 1 + loop->count);
    /* ONNX's text ignores this condition where there is no first one. ONNX Runtime obeys it, and onnxscript's
     * `break` relies on that. */
    next[0] = as_scalar(op->graph, next[0]);
    return next;
}

static bool is_true(struct operation *op, struct view condition)
{
    condition = graph_simplify_sizes(op->graph, as_scalar(op->graph, condition));
    REQUIRE_SUPPORTED(op, view_is_constant(&condition),
                      "carrying a sequence until the data says to stop is not supported");
    return view_number(&condition, 0) != 0;
}

/* A sequence exists only while it is imported, so a loop that carries one is written out, trip by trip. `values` are
 * its condition and all that it carries. */
static struct view unroll(struct operation *op, const struct size *trips, const struct view values[], int count)
{
    struct graph *graph = op->graph;
    int carried = count - 1, stacked = MAX(op->node->outputs.count - carried, 0), made = 0;
    REQUIRE_SUPPORTED(op, size_is_constant(trips),
                      "carrying a sequence for a number of trips that varies is not supported");

    struct view *arguments = ARENA_ARRAY(graph->arena, struct view, 1 + count);
    LIST(struct view) *stacks = arena_alloc(graph->arena, (size_t)stacked + 1, sizeof *stacks);
    for (; made < trips->constant && is_true(op, values[0]); made++) {
        arguments[0] = integer_scalar(graph, made);
        for (int i = 0; i < count; i++)
            arguments[1 + i] = values[i];
        values = import_body(op, attribute_body(op, "body"), arguments, 1 + count);
        for (int i = 0; i < stacked; i++)
            LIST_PUSH(graph->arena, stacks[i], values[count + i]);
    }

    for (int i = 0; i < op->node->outputs.count; i++) {
        struct tensor_list kept = {i < carried ? NULL : stacks[i - carried].items, made};
        op->outputs[i] = i < carried ? values[1 + i] : onnx_join(op, &kept, 0, true);
    }
    return op->outputs[0];
}

/* The loop carries its condition first. */
static struct view loop(struct operation *op)
{
    struct graph *graph = op->graph;
    const struct source *body = attribute_body(op, "body");
    int carried = op->node->inputs.count - 2, outputs = op->node->outputs.count;
    require_outputs(op, carried, body->outputs.count - 1);

    struct view most = has_input(op, 0) ? as_scalar(graph, op->inputs[0]) : (struct view){0};
    const struct size *trips =
        most.tensor ? graph_size_at(graph, &most, 0, 0, ENDLESS) : size_constant(graph->sizes, ENDLESS);
    struct view *values = ARENA_ARRAY(graph->arena, struct view, 1 + carried);
    values[0] = has_input(op, 1) ? as_scalar(graph, op->inputs[1]) : graph_scalar(graph, DTYPE_BOOL, 1);
    for (int i = 0; i < carried; i++)
        values[1 + i] = input_of(op, 2 + i);
    for (int i = 0; i < carried; i++)
        if (values[1 + i].tensor->members)
            return unroll(op, trips, values, 1 + carried);

    struct loop_plan plan = {
        .trips = trips,
        .initial = values,
        .stays = steady_values(op, body, 2, 1, carried),
        .count = 1 + carried,
        .stacked = MAX(outputs - carried, 0),
        .bound = given_bound(op),
        .add_trip = add_trip,
        .context = op,
    };
    const struct view *results = graph_add_loop(graph, &plan);
    for (int i = 0; i < outputs; i++)
        op->outputs[i] = results[1 + i];
    return op->outputs[0];
}

/* 0 where the list is absent. */
static int64_t listed(struct operation *op, const char *name, int index)
{
    struct integers list = attribute_integers(op, name);
    REQUIRE(op, !list.count || index < list.count, "the attribute %s is too short", name);
    return list.count ? list.items[index] : 0;
}

static int scanned_axis(struct operation *op, int carried, int index)
{
    return axis_of(op, listed(op, "scan_input_axes", index), input_of(op, carried + index).shape.rank);
}

static struct view with_first_axis_at(struct view x, int place)
{
    int order[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        order[axis] = axis < place ? axis + 1 : axis == place ? 0 : axis;
    return view_permute(x, order);
}

static struct view scan(struct operation *op)
{
    struct graph *graph = op->graph;
    const struct source *body = attribute_body(op, "body");
    int64_t scanned = attribute_integer(op, "num_scan_inputs", 0);
    int count = op->node->inputs.count, outputs = op->node->outputs.count;
    REQUIRE_SUPPORTED(op, op->opset >= 9,
                      "it is that of opset 8, and hone reads 9 and later; onnx.version_converter updates it");
    REQUIRE(op, scanned > 0 && scanned <= count, "its num_scan_inputs does not fit its inputs");
    int carried = count - (int)scanned;
    require_outputs(op, carried, body->outputs.count);
    dismiss_attributes(op, "scan_output_axes scan_output_directions"); /* it may have no such output */

    struct view *values = ARENA_ARRAY(graph->arena, struct view, count);
    for (int i = 0; i < count; i++)
        values[i] = input_of(op, i);
    const struct size *trips = graph_extent(graph, &values[carried].shape, scanned_axis(op, carried, 0));
    for (int i = 1; i < scanned; i++)
        graph_require_equal(graph, trips,
                            graph_extent(graph, &values[carried + i].shape, scanned_axis(op, carried, i)));
    struct loop trip = graph_open_loop(graph, trips, values, steady_values(op, body, 0, 0, carried), carried, false);

    for (int i = 0; i < carried; i++)
        values[i] = trip.values[i];
    for (int i = 0; i < scanned; i++)
        values[carried + i] = graph_trip_slice(graph, &trip, values[carried + i], scanned_axis(op, carried, i),
                                               listed(op, "scan_input_directions", i));
    const struct view *next = import_body(op, body, values, count);
    for (int i = carried; i < outputs; i++)
        op->outputs[i] = graph_stack(graph, &trip, next[i], listed(op, "scan_output_directions", i - carried));
    graph_close_loop(graph, &trip, next);

    for (int i = 0; i < MIN(carried, outputs); i++)
        op->outputs[i] = trip.values[i];
    for (int i = carried; i < outputs; i++) {
        struct view stack = graph_stacked(graph, &trip, op->outputs[i]);
        op->outputs[i] =
            with_first_axis_at(stack, axis_of(op, listed(op, "scan_output_axes", i - carried), stack.shape.rank));
    }
    return op->outputs[0];
}

const struct known_operator onnx_control[] = {
    {"If", import_if, 0, "else_branch then_branch"},
    {"Loop", loop, 0, "body"},
    {"Scan", scan, 0,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
    {0},
};
