/* The field numbers are those of ONNX's onnx.proto. */

#include "host/import/onnx/onnx.h"

#include "host/import/core/fields.h"

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { FIRST_OPSET = 6 };

static void read_metadata(struct graph *graph, struct bytes model)
{
    for (struct protobuf p = protobuf_open(model); next_field(graph, &p);)
        if (p.tag == MODEL_METADATA)
            add_metadata(graph, find_field(graph, p.bytes, ENTRY_KEY, NULL),
                         find_field(graph, p.bytes, ENTRY_VALUE, NULL));
}

static void decode(struct graph *graph, struct source *out)
{
    struct bytes bytes = out->bytes, body = {0};
    struct protobuf p = protobuf_open(bytes);
    bool begins_as_onnx = bytes.data[0] == (MODEL_IR_VERSION << 3 | PB_WT_VARINT);
    while (protobuf_next(&p))
        body = p.tag == MODEL_GRAPH ? p.bytes : body;
    GRAPH_REQUIRE(graph, begins_as_onnx || (body.size && !p.broken),
                  "this is not an ONNX model, a frozen TensorFlow graph or a TFLite model");
    GRAPH_REQUIRE(graph, body.size && !p.broken,
                  "the file is truncated or damaged: it begins as an ONNX model, but is incomplete at %zu bytes",
                  bytes.size);

    out->opset = onnx_opset(graph, bytes, MODEL_OPSET, 0);
    onnx_decode_graph(graph, body, out);
    read_metadata(graph, bytes);
    GRAPH_REQUIRE(graph, out->opset, "it names no ONNX opset: the file is truncated, or holds only custom operators");
    GRAPH_REQUIRE(graph, out->opset >= FIRST_OPSET,
                  "it has opset %lld, and hone reads %d and later; onnx.version_converter updates it",
                  (long long)out->opset, FIRST_OPSET);
}

static struct view initializer(struct graph *graph, struct source *source, const void *stored)
{
    return onnx_tensor(graph, source, *(const struct bytes *)stored);
}

static const struct known_operator *const operators[] = {onnx_arithmetic,   onnx_activations,     onnx_layers,
                                                         onnx_reductions,   onnx_shaping,         onnx_slicing,
                                                         onnx_resizing,     onnx_quantization,    onnx_quantized_layers,
                                                         onnx_attention,    onnx_control,         onnx_indexing,
                                                         onnx_recurrence,   onnx_signals,         onnx_vision,
                                                         onnx_fused_layers, onnx_fused_attention, onnx_fused_decoders,
                                                         onnx_random,       onnx_sequences,       NULL};

const struct format onnx_format = {
    .decode = decode,
    .constant = initializer,
    .dtype = onnx_dtype,
    .operators = operators,
    .layers = "Conv ConvTranspose Gemm MatMul QLinearConv QLinearMatMul QGemm ConvInteger MatMulInteger MatMulNBits "
              "FusedConv FusedGemm FusedMatMul DeformConv MultiHeadAttention GroupQueryAttention QAttention Attention "
              "Einsum LSTM GRU RNN If Loop Scan",
    .selections = "NonMaxSuppression TopK",
    .shape_readers = "Shape Size",
    .sequence_readers = "ConcatFromSequence Identity Loop Optional OptionalGetElement OptionalHasElement SequenceAt "
                        "SequenceErase SequenceInsert SequenceLength SequenceMap",
    .example_shape = "1x3x224x224",
};
