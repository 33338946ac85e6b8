/* Loops; and TFLite's branches and variables. */

#include "host/import/tensorflow/operators.h"

#include "host/graph/flow/control.h"
#include "host/import/core/quantization.h"
#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

static struct view goes_on(struct operation *op, const struct view values[], int count)
{
    return as_scalar(op->graph, import_body(op, attribute_body(op, "cond"), values, count)[0]);
}

static struct view *add_trip(void *context, const struct loop *loop)
{
    struct operation *op = context;
    int count = loop->count - 1;
    const struct view *results = import_body(op, attribute_body(op, "body"), loop->values + 1, count);

    struct view *next = ARENA_ARRAY(op->graph->arena, struct view, 1 + count);
    next[0] = goes_on(op, results, count);
    for (int i = 0; i < count; i++)
        next[1 + i] = results[i];
    return next;
}

/* An array gets its shape from the first entry that the body writes, which a trip that is then dropped shows. */
static void shape_arrays(struct operation *op, struct view values[], int count)
{
    struct graph *graph = op->graph;
    bool has_unwritten = false;
    for (int i = 0; i < count; i++)
        has_unwritten |= is_unwritten_array(&values[i]);
    if (!has_unwritten)
        return;

    graph_open_branch(graph, size_constant(graph->sizes, 1));
    const struct view *results = import_body(op, attribute_body(op, "body"), values, count);
    graph_drop_scope(graph, graph->scope);
    for (int i = 0; i < count; i++) {
        if (!is_unwritten_array(&values[i]))
            continue;
        struct shape shape = results[i].shape;
        for (int axis = 0; axis < shape.rank;
             axis++) /* entries must be alike, so each is required to be the greatest */
            if (shape.varying[axis] && shape.varying[axis]->depth > (graph->scope ? graph->scope->depth : 0))
                shape.varying[axis] = NULL;
        values[i] = graph_broadcast(graph, graph_scalar(graph, view_dtype(&results[i]), 0), &shape);
    }
}

/* The loop carries its condition first, which is worked out before it and at the end of each trip. */
static struct view while_loop(struct operation *op)
{
    struct graph *graph = op->graph;
    const struct source *body = attribute_body(op, "body");
    int count = op->node->inputs.count;
    REQUIRE(op,
            op->node->outputs.count == count && body->inputs.count - body->capture_count == count &&
                body->outputs.count == count,
            "its inputs and outputs do not fit those of its body");

    struct view *values = ARENA_ARRAY(graph->arena, struct view, 1 + count);
    bool *stays = ARENA_ARRAY(graph->arena, bool, 1 + count);
    for (int i = 0; i < count; i++) {
        values[1 + i] = quantize_declared(graph, op->source->format, input_of(op, i), &body->inputs.items[i]);
        stays[1 + i] = body_passes_on(body, i, i);
    }
    if (op->variant)
        shape_arrays(op, values + 1, count);
    values[0] = goes_on(op, values + 1, count);

    struct loop_plan plan = {
        .trips = size_constant(graph->sizes, ENDLESS),
        .initial = values,
        .stays = stays,
        .count = 1 + count,
        .bound = given_bound(op),
        .add_trip = add_trip,
        .context = op,
    };
    const struct view *results = graph_add_loop(graph, &plan);
    for (int i = 0; i < count; i++)
        op->outputs[i] = results[1 + i];
    return op->outputs[0];
}

/* The decoder makes this of a frame's Enter, Merge, Switch, NextIteration and Exit. It may carry arrays. */
const struct known_operator graphdef_control[] = {
    {"while loop", while_loop, true, "body cond"},
    {0},
};

/* The decoder has each read of a variable take the value that was assigned last. */
const struct known_operator tflite_control[] = {
    {"IF", import_if, 0, "else_branch then_branch"},
    {"READ_VARIABLE", import_identity, 0, ""},
    {"WHILE", while_loop, 0, "body cond"},
    {0},
};
