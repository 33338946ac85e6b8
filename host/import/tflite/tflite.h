/* TFLite models. Everything here fails through graph_fail. Numbers of fields and kinds are those of its schema. */
#pragma once

#include "host/import/core/source.h"
#include "host/import/tflite/flatbuffer.h"

enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_LABEL,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SIGNATURE,
    TENSOR_HAS_RANK,
    TENSOR_VARIANTS,
    TENSOR_EXTERNAL
};

extern const struct format tflite_format;

struct tflite_tensor {
    const char *name;
    struct flat_table table;
    struct bytes data;
    bool is_computed;          /* an input of the model, or an operator's output */
    bool is_weights;           /* a layer with a float input reads it as it is stored */
    bool ignores_zero_points;  /* as a float convolution does with those of its weights */
    struct variable *variable; /* that it is, or is the handle of; or NULL */
    const struct tflite_tensor *block_scales, *block_zero_points; /* or NULL */
};

enum { TFLITE_F32, TFLITE_F16, TFLITE_U8 = 3, TFLITE_I16 = 7, TFLITE_COMPLEX, TFLITE_I8, TFLITE_F64 };
enum { PLAIN_QUANTIZATION, BLOCK_QUANTIZATION = 2 };
enum { BLOCK_SCALES, BLOCK_ZERO_POINTS, BLOCK_SIZE, BLOCK_SHAPE };

/* value = scale * (level - zero point), with one pair for the whole tensor, or one for each index of an axis. */
struct quantization {
    struct flat_vector scales, zero_points;
    int64_t axis;
    int64_t kind;
    struct flat_table details;
};

/* Tensors (tensor.c). */
enum dtype tflite_dtype(struct graph *, int64_t element_type);
struct shape tflite_shape(const struct flat_table *tensor, int field);
/* Whether its elements are integers that stand for floats. */
bool tflite_is_quantized(const struct tflite_tensor *);
struct quantization tflite_quantization_of(const struct tflite_tensor *);
/* Quantized, sparse and f16 constants all become f32. */
struct view tflite_constant(struct source *, const struct tflite_tensor *);
/* The elements of a sparse tensor, with zeros between them (sparse.c). */
struct bytes tflite_densify(const struct flat_table *sparsity, const struct shape *, struct bytes values, enum dtype);

/* Operators (options.c). */
const char *tflite_operator_name(struct arena *, int64_t code);
/* Adds a table of options to a node as attributes. Returns the operator of its fused activation, or NULL. */
const char *tflite_add_options(struct source *, int64_t kind, const struct flat_table *options, struct source_node *);

/* The same for a custom operator, if it is one that hone knows (custom.c). */
void tflite_add_custom_options(struct graph *, struct source *, struct bytes, struct source_node *);
