/* ONNX files. Everything here fails through graph_fail. */
#pragma once

#include "host/import/core/operation.h"

enum { TENSOR_NAME = 8 };
enum { ONNX_FLOAT = 1, ONNX_FLOAT16 = 10, ONNX_DOUBLE = 11, ONNX_BFLOAT16 = 16 };
enum { ONNX_UINT8 = 2, ONNX_UINT16 = 4, ONNX_UINT4 = 21, ONNX_INT4 = 22 };

extern const struct format onnx_format;
extern const struct known_operator onnx_arithmetic[], onnx_activations[], onnx_layers[], onnx_reductions[],
    onnx_shaping[], onnx_slicing[], onnx_resizing[], onnx_quantization[], onnx_quantized_layers[], onnx_attention[],
    onnx_control[], onnx_indexing[], onnx_recurrence[], onnx_signals[], onnx_vision[], onnx_fused_layers[],
    onnx_fused_attention[], onnx_fused_decoders[], onnx_random[], onnx_sequences[];

/* The standard operators' version, from a message that lists opsets under this tag. */
int64_t onnx_opset(struct graph *, struct bytes message, uint32_t tag, int64_t otherwise);
void onnx_decode_graph(struct graph *, struct bytes message, struct source *file);

/* A TensorProto as a constant. f16 and bfloat16 become f32, and 4-bit integers become bytes. */
struct view onnx_tensor(struct graph *, struct source *, struct bytes);
enum dtype onnx_dtype(struct graph *, int64_t element_type);
/* The type that the file gives a constant that onnx_tensor has widened, or else 0. */
int64_t onnx_narrow_type(const struct source *, const struct view *);

/* The attributes of a convolution's or pool's window. */
#define ONNX_WINDOW "auto_pad dilations kernel_shape pads strides "

/* Where ONNX Runtime's quantized mean counts padding, it also counts the taps that ceil_mode takes beyond that. */
enum pool_kind { POOL_MAX, POOL_MEAN, POOL_QUANTIZED_MEAN, POOL_NORM };

/* x divided by its root mean square along the axes. */
struct view onnx_divide_by_rms(struct graph *, struct view x, unsigned axes, double epsilon);

/* Concatenates the tensors along an axis of theirs, or along a new one. */
struct view onnx_join(struct operation *, const struct tensor_list *, int64_t axis, bool is_new_axis);

/* The attribute p. */
double onnx_norm_order(struct operation *);

/* Refuses a node that `trains`, or whose is_test says that it does. */
void onnx_refuse_training(struct operation *, bool trains);
