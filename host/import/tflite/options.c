/* What TFLite's numbers for operators stand for, and how their options are laid out. */

#include "common/base/text.h"
#include "host/import/core/fields.h"
#include "host/import/tflite/tflite.h"

#include <string.h>

/* In the order of their codes. */
static const char operator_names[] =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR "
    "FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC "
    "LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH "
    "SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE "
    "BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM "
    "ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE "
    "TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK "
    "LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL "
    "FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL "
    "REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND "
    "HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE "
    "HASHTABLE_FIND "
    "HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE "
    "BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 "
    "UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST "
    "BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM "
    "STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION "
    "STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR "
    "STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH "
    "STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE "
    "STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE "
    "STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

const char *tflite_operator_name(struct arena *arena, int64_t code)
{
    const char *name = code >= 0 ? operator_names : "";
    for (int64_t skipped = 0; skipped < code && *name; skipped++) {
        name += strcspn(name, " ");
        name += strspn(name, " ");
    }
    return *name ? arena_string(arena, name, strcspn(name, " ")) : arena_printf(arena, "builtin %lld", (long long)code);
}

enum field_type {
    END,
    UNUSED, /* it repeats what the tensors show, or bears only on how TFLite's kernels round */
    BYTE,
    INT,
    BYTE_OR_ONE,
    INT_OR_ONE, /* these two are 1 where they are absent; all others are then 0 */
    FLOAT,
    INTS,
    CHOICE,
    ACTIVATION,
};

struct field {
    enum field_type type;
    const char *name;
    const char *choices[2];
};

enum { MAX_FIELDS = 9 };

/* clang-format off */
#define WINDOW {CHOICE, "padding", {"SAME", "VALID"}}, {INT, .name = "strides_w"}, {INT, .name = "strides_h"}
#define DILATIONS {INT_OR_ONE, .name = "dilations_w"}, {INT_OR_ONE, .name = "dilations_h"}
#define PLACEMENT {BYTE, .name = "align_corners"}, {BYTE, .name = "half_pixel_centers"}
#define ASYMMETRIC_INPUTS {BYTE, .name = "asymmetric_quantize_inputs"}
#define OWN_ACTIVATION {BYTE, .name = "activation"}
#define CLIPS OWN_ACTIVATION, {FLOAT, .name = "cell_clip"}, {FLOAT, .name = "proj_clip"}
#define TIME_MAJOR {BYTE, .name = "time_major"}
#define MERGE {BYTE, .name = "merge_outputs"}
#define FUSED {.type = ACTIVATION}
#define SKIP {.type = UNUSED}

/* By the number of the kind of options. A kind that is not here has no fields that hone knows. */
static const struct field layouts[][MAX_FIELDS] = {
    [1] = {WINDOW, FUSED, DILATIONS, SKIP},
    [2] = {WINDOW, SKIP, FUSED, DILATIONS},
    [5] = {WINDOW, {INT, .name = "ksize_w"}, {INT, .name = "ksize_h"}, FUSED},
    [6] = {{INT, .name = "rank"}, OWN_ACTIVATION, ASYMMETRIC_INPUTS},
    [7] = {OWN_ACTIVATION, ASYMMETRIC_INPUTS},
    [8] = {FUSED, {BYTE, .name = "weights_format"}, {BYTE, .name = "keep_num_dims"}, ASYMMETRIC_INPUTS, SKIP},
    [9] = {{FLOAT, .name = "beta"}},
    [10] = {{INT, .name = "axis"}, FUSED},
    [11] = {FUSED, SKIP}, /* add */
    [12] = {FUSED},       /* L2 norm */
    [13] = {{INT, .name = "depth_radius"}, {FLOAT, .name = "bias"}, {FLOAT, .name = "alpha"}, {FLOAT, .name = "beta"}},
    [14] = {CLIPS, {BYTE, .name = "kernel_type"}, ASYMMETRIC_INPUTS},
    [15] = {SKIP, SKIP, PLACEMENT},
    [17] = {{INTS, .name = "new_shape"}},
    [19] = {{INT, .name = "block_size"}},
    [21] = {FUSED}, /* multiply */
    [23] = {{INT, .name = "axis"}, {INT, .name = "batch_dims"}},
    [27] = {{BYTE, .name = "keep_dims"}},
    [28] = {FUSED, SKIP}, /* subtract */
    [29] = {FUSED},       /* divide */
    [30] = {{INTS, .name = "squeeze_dims"}},
    [31] = {TIME_MAJOR, OWN_ACTIVATION, ASYMMETRIC_INPUTS},
    [32] = {{INT, .name = "begin_mask"}, {INT, .name = "end_mask"}, {INT, .name = "ellipsis_mask"},
            {INT, .name = "new_axis_mask"}, {INT, .name = "shrink_axis_mask"}, {BYTE, .name = "offset"}},
    [35] = {{INT, .name = "num_split"}},
    [37] = {SKIP, SKIP}, /* cast */
    [40] = {SKIP},       /* arg max */
    [49] = {WINDOW, FUSED, SKIP},
    [55] = {SKIP}, /* shape */
    [57] = {SKIP}, /* arg min */
    [59] = {SKIP, {INT, .name = "axis"}},
    [61] = {{INT, .name = "axis"}},
    [64] = {{INT, .name = "num"}, {INT, .name = "axis"}},
    [69] = {CLIPS, MERGE, {BYTE_OR_ONE, .name = "time_major"}, ASYMMETRIC_INPUTS},
    [70] = {TIME_MAJOR, OWN_ACTIVATION, MERGE, ASYMMETRIC_INPUTS},
    [71] = {CLIPS, TIME_MAJOR, ASYMMETRIC_INPUTS, {BYTE, .name = "diagonal_recurrent_tensors"}},
    [74] = {PLACEMENT},
    [75] = {{FLOAT, .name = "alpha"}},
    [77] = {{CHOICE, "mode", {"REFLECT", "SYMMETRIC"}}},
    [79] = {{INT, .name = "num_split"}},
    [87] = {{INT, .name = "seq_dim"}, {INT, .name = "batch_dim"}},
    [92] = {{INT, .name = "then_branch"}, {INT, .name = "else_branch"}},
    [93] = {{INT, .name = "cond"}, {INT, .name = "body"}},
    [94] = {{INT, .name = "block_size"}},
    [101] = {{BYTE, .name = "adj_x"}, {BYTE, .name = "adj_y"}, ASYMMETRIC_INPUTS},
    [102] = {{BYTE, .name = "exclusive"}, {BYTE, .name = "reverse"}},
    [106] = {{CHOICE, "padding", {"SAME", "VALID"}}, {INT, .name = "strides_d"}, {INT, .name = "strides_w"},
             {INT, .name = "strides_h"}, FUSED, {INT_OR_ONE, .name = "dilations_d"}, DILATIONS},
    [116] = {{CHOICE, "approximate", {"none", "tanh"}}},
};
/* clang-format on */

static struct attribute decode_field(struct source *source, const struct flat_table *options, int number,
                                     const struct field *field)
{
    struct graph *graph = options->graph;
    struct attribute attribute = {.name = field->name, .text = ""};
    if (field->type == INTS) {
        struct flat_vector values = flat_vector(options, number, sizeof(int32_t));
        source_spend(graph, source, (size_t)values.count * sizeof(int64_t));
        for (int64_t i = 0; i < values.count; i++)
            LIST_PUSH(graph->arena, attribute.integers, flat_integer_at(&values, i));
        return attribute;
    }
    bool is_byte = field->type == BYTE || field->type == BYTE_OR_ONE || field->type == CHOICE;
    int64_t value =
        flat_integer(options, number, is_byte ? 1 : 4, field->type == INT_OR_ONE || field->type == BYTE_OR_ONE);
    if (field->type == FLOAT)
        attribute.real = float_of((uint64_t)value);
    else if (field->type == CHOICE)
        attribute.text =
            value == 0 || value == 1 ? field->choices[value] : arena_printf(graph->arena, "%d", (int)value);
    else
        attribute.integer = value;
    return attribute;
}

static const char *fused_operator(int64_t activation)
{
    static const char *const names[] = {NULL, "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"};
    return activation >= 0 && activation < COUNT_OF(names) ? names[activation] : "an unknown fused activation";
}

const char *tflite_add_options(struct source *source, int64_t kind, const struct flat_table *options,
                               struct source_node *node)
{
    struct arena *arena = options->graph->arena;
    const struct field *fields = layouts[kind < COUNT_OF(layouts) && options->position ? kind : 0];
    const char *activation = NULL;
    int number = 0;
    for (; fields[number].type != END; number++) {
        if (fields[number].type == ACTIVATION)
            activation = fused_operator(flat_integer(options, number, 1, 0));
        else if (fields[number].type != UNUSED)
            LIST_PUSH(arena, node->attributes, decode_field(source, options, number, &fields[number]));
    }
    /* An option from a newer schema may change the result. Under this name, it gets the node refused. */
    source_spend(options->graph, source, (size_t)options->field_count);
    while (number < options->field_count && !flat_has(options, number))
        number++;
    if (number < options->field_count)
        LIST_PUSH(arena, node->attributes,
                  (struct attribute){arena_printf(arena, "number %d", number + 1), .text = ""});
    return activation;
}
