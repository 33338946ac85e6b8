/* Fourier transforms of real signals. A complex number is held as one u64, the real part in its low half, so that
 * operators which only move elements need not know of it. The decoders refuse it to all others. */

#include "host/import/tensorflow/operators.h"

#include "host/graph/composite/composite.h"
#include "host/import/operators/functions.h"
#include "host/import/operators/shaping.h"

enum { PART_BITS = 32 };

bool takes_complex(const char *op)
{
    return is_listed(
        "RFFT Real Imag ComplexAbs Identity IdentityN Reshape Squeeze ExpandDims Transpose StridedSlice Slice Shape "
        "RFFT2D REAL IMAG COMPLEX_ABS RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE STRIDED_SLICE SLICE SHAPE",
        op);
}

/* The variant is the number of axes. */
static struct view real_transform(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = graph_f32(graph, input_of(op, 0)), parts[2];
    struct size_list lengths = input_sizes(op, 1);
    int rank = x.shape.rank, order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    REQUIRE(op, lengths.count == op->variant && rank >= lengths.count, "it needs a length for each of %d axes",
            op->variant);

    x = graph_dft(graph, graph_unsqueeze(graph, x, rank), lengths.items[lengths.count - 1], false, true);
    if (lengths.count == 2 && (!size_is(lengths.items[0], 1) || x.shape.sizes[rank - 2] != 1)) {
        order[rank - 2] = rank - 1;
        order[rank - 1] = rank - 2;
        x = view_permute(graph_dft(graph, view_permute(x, order), lengths.items[0], false, false), order);
    }
    for (int i = 0; i < 2; i++)
        parts[i] = graph_cast(
            graph, reinterpret(graph, without_axes(graph, view_slice(x, rank, i, 1, 1), 1U << rank), DTYPE_U32),
            DTYPE_U64);
    return graph_binary(graph, OP_OR, parts[0], graph_with(graph, OP_SHIFT_LEFT, parts[1], PART_BITS));
}

static struct view part_of(struct operation *op, bool imaginary)
{
    struct view z = input_of(op, 0);
    REQUIRE_SUPPORTED(op, view_dtype(&z) == DTYPE_U64, "it needs the result of a Fourier transform");
    z = imaginary ? graph_with(op->graph, OP_SHIFT_RIGHT, z, PART_BITS) : z;
    return reinterpret(op->graph, graph_cast(op->graph, z, DTYPE_U32), DTYPE_F32);
}

static struct view part(struct operation *op)
{
    return part_of(op, op->variant);
}

static struct view magnitude(struct operation *op)
{
    struct view squares[2];
    for (int i = 0; i < 2; i++) {
        struct view wide = graph_cast(op->graph, part_of(op, i), DTYPE_F64); /* so that no square overflows */
        squares[i] = graph_binary(op->graph, OP_MULTIPLY, wide, wide);
    }
    return graph_f32(op->graph,
                     graph_unary(op->graph, OP_SQRT, graph_binary(op->graph, OP_ADD, squares[0], squares[1])));
}

const struct known_operator graphdef_signals[] = {
    {"ComplexAbs", magnitude, 0, ""},
    {"Imag", part, true, ""},
    {"Real", part, false, ""},
    {"RFFT", real_transform, 1, ""},
    {0},
};

const struct known_operator tflite_signals[] = {
    {"COMPLEX_ABS", magnitude, 0, ""},
    {"IMAG", part, true, ""},
    {"REAL", part, false, ""},
    {"RFFT2D", real_transform, 2, ""},
    {0},
};
