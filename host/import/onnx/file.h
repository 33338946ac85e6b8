#pragma once

#include "common/base/table.h"
#include "host/import/model.h"

/* An ONNX file, decoded as far as its structure. Everything here fails through graph_fail. */

struct onnx_attribute {
    const char *name, *text;
    int64_t integer;
    double real;
    LIST(int64_t) integers;
    LIST(float) reals;
    struct bytes tensor;
};

struct onnx_node {
    const char *name, *op, *domain;
    string_list inputs, outputs; /* "" for one that is left out */
    LIST(struct onnx_attribute) attributes;
};

/* What the file declares of a value. */
struct onnx_type {
    const char *name;
    int64_t element_type; /* 0 when unknown, or not a tensor */
    bool has_shape;
    struct shape shape; /* -1 for an open size */
    const char *symbols[MAX_RANK];
};

typedef LIST(struct onnx_type) onnx_type_list;

struct onnx_file {
    const char *path;
    int64_t opset;
    LIST(struct onnx_node) nodes;
    onnx_type_list inputs, outputs, others;
    struct table initializers;   /* name to struct bytes */
    struct table external_files; /* name to struct bytes, once read */
};

void onnx_decode(struct graph *, struct bytes, struct onnx_file *out);
/* A TensorProto as a constant. f16 and bfloat16 become f32. */
struct view onnx_tensor(struct graph *, struct onnx_file *, struct bytes);
enum dtype onnx_dtype(struct graph *, int64_t element_type);
