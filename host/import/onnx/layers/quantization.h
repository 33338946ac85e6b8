/* What ONNX's quantized operators share. */
#pragma once

#include "host/import/core/quantization.h"
#include "host/import/onnx/onnx.h"

/* For the tensor of that name, with the scale in the input number `scale`, and any zero point in the next. */
struct quantizer onnx_quantizer(const struct operation *, const char *tensor, int scale, int64_t axis);
/* Gives the node's output: in the zero point's type, or else in the element type `otherwise`. */
struct view onnx_quantize(struct operation *, struct view, const struct quantizer *, int64_t otherwise);
