/* Operators that draw random numbers. */

#include "host/graph/composite/random.h"

#include "host/graph/composite/composite.h"
#include "host/import/onnx/onnx.h"
#include "host/import/operators/shaping.h"

#include <string.h>

enum { ONNX_INT32 = 6 };

static uint64_t stream_of(struct operation *op)
{
    double seed = attribute_real(op, "seed", 0);
    uint64_t bits;
    memcpy(&bits, &seed, sizeof bits);
    return bits;
}

/* The variant says whether it is like its input. */
static struct shape shape_to_draw(struct operation *op)
{
    if (op->variant)
        return input_of(op, 0).shape;
    REQUIRE(op, find_attribute(op, "shape"), "it has no shape");
    return shape_of(op, attribute_integers(op, "shape"));
}

/* That of the attribute dtype, or else of the input, or else float. */
static enum dtype type_to_draw(struct operation *op)
{
    int64_t named = attribute_integer(op, "dtype", 0);
    enum dtype dtype = named ? onnx_dtype(op->graph, named) : op->variant ? view_dtype(op->inputs) : DTYPE_F32;
    return dtype == DTYPE_F16 ? DTYPE_F32 : dtype;
}

static struct view stretched(struct operation *op, struct view x, double factor, double offset)
{
    enum dtype dtype = type_to_draw(op);
    REQUIRE(op, dtype_is_float(dtype), "it draws floats, but is asked for %s", dtype_names[dtype]);
    x = graph_with(op->graph, OP_ADD, graph_with(op->graph, OP_MULTIPLY, x, factor), offset);
    return graph_cast(op->graph, x, dtype);
}

static struct view normal(struct operation *op)
{
    struct shape shape = shape_to_draw(op);
    struct view x = graph_random_normal(op->graph, &shape, stream_of(op));
    return stretched(op, x, attribute_real(op, "scale", 1), attribute_real(op, "mean", 0));
}

static struct view uniform(struct operation *op)
{
    struct shape shape = shape_to_draw(op);
    double low = attribute_real(op, "low", 0);
    struct view x = graph_random_uniform(op->graph, &shape, stream_of(op));
    return stretched(op, x, attribute_real(op, "high", 1) - low, low);
}

static struct view bernoulli(struct operation *op)
{
    struct view chances = graph_float(op->graph, input_of(op, 0));
    struct view draws = graph_random_uniform(op->graph, &chances.shape, stream_of(op));
    return graph_cast(op->graph, graph_binary(op->graph, OP_LESS, draws, chances), type_to_draw(op));
}

/* From [batch][class] of logits to [batch][sample]. A sample is how many running totals a draw has passed. */
static struct view multinomial(struct operation *op)
{
    enum { SAMPLE_AXIS = 1, CLASS_AXIS };
    struct graph *graph = op->graph;
    struct view logits = graph_float(graph, input_of(op, 0));
    int64_t samples = attribute_integer(op, "sample_size", 1);
    REQUIRE(op, logits.shape.rank == 2 && logits.shape.sizes[1] && samples > 0,
            "it needs a matrix of logits, and a positive sample_size");

    logits = graph_unsqueeze(graph, logits, SAMPLE_AXIS);
    struct view top = graph_reduce(graph, REDUCE_MAX, logits, 1U << CLASS_AXIS);
    struct view weights = graph_unary(graph, OP_EXP, graph_binary(graph, OP_SUBTRACT, logits, top));
    struct view totals = graph_running(graph, REDUCE_SUM, graph_cast(graph, weights, DTYPE_F64), CLASS_AXIS);

    struct shape shape = top.shape;
    shape_fix_axis(&shape, SAMPLE_AXIS, samples);
    struct view whole = graph_reduce(graph, REDUCE_MAX, totals, 1U << CLASS_AXIS);
    struct view draws = graph_binary(graph, OP_MULTIPLY, graph_random_uniform(graph, &shape, stream_of(op)), whole);
    struct view passed = graph_cast(graph, graph_binary(graph, OP_LESS_EQUAL, totals, draws), DTYPE_I32);
    struct view picks =
        without_axes(graph, graph_reduce(graph, REDUCE_SUM, passed, 1U << CLASS_AXIS), 1U << CLASS_AXIS);
    return graph_cast(graph, picks, onnx_dtype(graph, attribute_integer(op, "dtype", ONNX_INT32)));
}

const struct known_operator onnx_random[] = {
    {"Bernoulli", bernoulli, true, "dtype seed"},
    {"Multinomial", multinomial, 0, "dtype sample_size seed"},
    {"RandomNormal", normal, false, "dtype mean scale seed shape"},
    {"RandomNormalLike", normal, true, "dtype mean scale seed"},
    {"RandomUniform", uniform, false, "dtype high low seed shape"},
    {"RandomUniformLike", uniform, true, "dtype high low seed"},
    {0},
};
