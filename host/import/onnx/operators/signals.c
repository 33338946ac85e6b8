/* Fourier transforms, and their windows. */

#include "host/import/onnx/onnx.h"

#include "host/graph/composite/composite.h"

#include <math.h>

static struct view dft(struct operation *op)
{
    struct view x = input_of(op, 0);
    int64_t given = op->opset < 20     ? attribute_integer(op, "axis", 1)
                    : has_input(op, 2) ? input_scalar(op, 2, DTYPE_I64).integer
                                       : -2;
    int axis = axis_of(op, given, x.shape.rank), last = x.shape.rank - 2, order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    REQUIRE(op, axis <= last, "its last axis holds the real and imaginary parts, and cannot be transformed");
    order[axis] = last;
    order[last] = axis;

    bool inverse = attribute_integer(op, "inverse", 0), one_sided = attribute_integer(op, "onesided", 0);
    struct sizes *sizes = op->graph->sizes;
    const struct size *length = graph_extent(op->graph, &x.shape, axis);
    length = inverse && one_sided ? size_scale(sizes, size_offset(sizes, length, -1), 2) : length;
    length = has_input(op, 1) ? input_size(op, 1) : length;
    return view_permute(graph_dft(op->graph, view_permute(x, order), length, inverse, one_sided), order);
}

static struct view stft(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    x = x.shape.rank == 2 ? graph_unsqueeze(graph, x, 2) : x; /* as PyTorch exports it */
    REQUIRE(op, x.shape.rank == 3, "its signal is %s, and needs 3 dimensions", shape_label(&x.shape).text);
    REQUIRE(op, has_input(op, 2) ? op->inputs[2].shape.rank == 1 : has_input(op, 3),
            "it needs a window, which is a vector, or a frame length");

    int64_t length = has_input(op, 3) ? input_scalar(op, 3, DTYPE_I64).integer : op->inputs[2].shape.sizes[0];
    x = graph_frames(graph, x, length, input_scalar(op, 1, DTYPE_I64).integer);
    if (has_input(op, 2))
        x = graph_binary(graph, OP_MULTIPLY, x, graph_unsqueeze(graph, op->inputs[2], 1));
    return graph_dft(graph, x, size_constant(graph->sizes, length), false, attribute_integer(op, "onesided", 1));
}

enum window_kind { BLACKMAN, HAMMING, HANN };

static struct view cosine_window(struct operation *op)
{
    double terms[][3] = {[BLACKMAN] = {0.42, 0.5, 0.08}, [HAMMING] = {25. / 46, 21. / 46}, [HANN] = {0.5, 0.5}},
           *own = terms[op->variant];
    if (op->variant == HAMMING && op->opset >= 29) {
        own[0] = attribute_real(op, "alpha", 0.54);
        own[1] = attribute_real(op, "beta", 0.46);
    }
    int64_t length = input_scalar(op, 0, DTYPE_I64).integer;
    double period = (double)length - !attribute_integer(op, "periodic", 1),
           *values = graph_allocate(op->graph, DTYPE_F64, length);
    for (int64_t i = 0; i < length; i++) {
        double angle = 2 * M_PI * (double)i / period;
        values[i] = own[0] - own[1] * cos(angle) + own[2] * cos(2 * angle);
    }
    enum dtype dtype = onnx_dtype(op->graph, attribute_integer(op, "output_datatype", ONNX_FLOAT));
    return graph_cast(op->graph, graph_constant(op->graph, DTYPE_F64, &(struct shape){1, {length}}, values),
                      dtype == DTYPE_F16 ? DTYPE_F32 : dtype);
}

const struct known_operator onnx_signals[] = {
    {"BlackmanWindow", cosine_window, BLACKMAN, "output_datatype periodic"},
    {"DFT", dft, 0, "axis inverse onesided"},
    {"HammingWindow", cosine_window, HAMMING, "alpha beta output_datatype periodic"},
    {"HannWindow", cosine_window, HANN, "output_datatype periodic"},
    {"STFT", stft, 0, "onesided"},
    {0},
};
