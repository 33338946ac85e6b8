/* ONNX files. Everything here fails through graph_fail. */
#pragma once

#include "host/import/core/operation.h"

enum { TENSOR_NAME = 8 };

extern const struct format onnx_format;
extern const struct known_operator onnx_arithmetic[], onnx_activations[], onnx_layers[], onnx_reductions[],
    onnx_shaping[], onnx_slicing[], onnx_resizing[];

/* A TensorProto as a constant. f16 and bfloat16 become f32. */
struct view onnx_tensor(struct graph *, struct source *, struct bytes);
enum dtype onnx_dtype(struct graph *, int64_t element_type);
