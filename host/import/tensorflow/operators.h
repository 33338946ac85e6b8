/* TensorFlow's operators, for frozen graphs and for TFLite. The two differ in names and in the order of weights,
 * but seldom in meaning, so each file here has one function for an operator and a table for each format.
 * The TFLite decoder gives a node's options the names of TensorFlow's attributes. */
#pragma once

#include "host/import/operators/shaping.h"

extern const struct known_operator graphdef_arithmetic[], graphdef_layers[], graphdef_products[],
    graphdef_quantization[], graphdef_reductions[], graphdef_resizing[], graphdef_shaping[], graphdef_slicing[],
    graphdef_indexing[], graphdef_signals[], graphdef_suppression[], graphdef_arrays[], graphdef_control[],
    graphdef_front_ends[];
extern const struct known_operator tflite_arithmetic[], tflite_layers[], tflite_products[], tflite_quantization[],
    tflite_reductions[], tflite_resizing[], tflite_shaping[], tflite_slicing[], tflite_control[], tflite_indexing[],
    tflite_recurrence[], tflite_signals[], tflite_suppression[];

/* Of a constant input with one element. */
int64_t input_integer(const struct operation *, int index);
/* In the type that the attribute names, or else in `otherwise`. */
struct view in_named_type(struct operation *, struct view, const char *attribute, enum dtype otherwise);

/* These follow the node's data_format. */
bool channels_come_first(const struct operation *);
int channel_axis(const struct operation *, const struct view *x);
/* A vector with one value for each channel, shaped to broadcast against `x`. */
struct view along_channels(const struct operation *, struct view vector, const struct view *x);
/* From the node's data_format to [batch][channels][height][width], and back. No element moves. */
struct view to_image(const struct operation *, struct view);
struct view from_image(const struct operation *, struct view);

/* A TFLite layer with 8-bit weights and a float input rounds that input to 8 bits, with a scale for each run of the
 * `axes`. The decoder gives such a node the attribute dynamic_range; any other's input stays as it is. */
struct view round_dynamically(struct operation *, struct view, unsigned axes, bool symmetric);

/* The same with a scale for each row, as the attribute asymmetric_quantize_inputs says. */
struct view round_rows(struct operation *, struct view);

/* Adds the input number `index` as a bias, unless it is left out. */
struct view add_bias(struct operation *, struct view, int index);
/* Applies the steps that the attribute fused_ops lists, whose operands are the inputs from the third on. */
struct view apply_fused_steps(struct operation *, struct view);
/* With the scale, shift, mean and variance that begin at the input number `first`. */
struct view normalize_batch(struct operation *, struct view, int first);
/* By the attribute mode, with the amounts in the input number `index`. */
struct view mirror_pad(struct operation *, struct view, int index);
/* To the height and width in the second input. Channels are last. */
struct view resize_bilinear(struct operation *, struct view, bool align_corners);

/* TensorFlow spells a dilated convolution as SpaceToBatchND, a plain one and BatchToSpaceND.
 * Each of the first two notes its result, so that the last can put one layer in place of all three. */
struct dilated {
    struct view result;
    struct view image, weights; /* the weights have no tensor before the convolution */
    int64_t groups, dilations[2];
    struct margins margins;
};

void note_dilated(struct operation *, const struct dilated *);
/* NULL unless the view is a noted result. */
const struct dilated *find_dilated(const struct operation *, const struct view *);

/* Whether an operator of either format may read or make complex numbers. */
bool takes_complex(const char *op);
#define COMPLEX_REFUSAL "it does not work on complex numbers"

/* Whether it stands for an array of tensors whose shape is not known yet (arrays.c). */
bool is_unwritten_array(const struct view *);
