/* Non-maximum suppression, and the post-processing of TFLite's detectors. */

#include "host/import/tensorflow/operators.h"

#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

#include <float.h>
#include <math.h>

static struct view as_vector(struct graph *graph, struct view x)
{
    return graph_reshape(graph, x, (struct shape){1, {shape_elements(&x.shape)}});
}

static struct view is_kept(struct graph *graph, struct view positions)
{
    return graph_binary(graph, OP_LESS_EQUAL, graph_scalar(graph, DTYPE_I32, 0), positions);
}

/* A vector of positions, with -1 added up to this length. */
static struct view padded_to(struct graph *graph, struct view positions, int64_t length)
{
    struct sizes *sizes = graph->sizes;
    const struct size *rest =
        size_step(sizes, size_constant(sizes, length), graph_extent(graph, &positions.shape, 0), -1);
    const struct size *amounts[] = {size_constant(sizes, 0), rest};
    return graph_pad_axis(graph, positions, 0, amounts, PAD_CONSTANT, graph_scalar(graph, DTYPE_I32, -1));
}

enum kept_column { KEPT_IMAGE, KEPT_CLASS, KEPT_BOX };

/* Of what graph_suppress() gives. */
static struct view column_of(struct view kept, enum kept_column column)
{
    kept = view_slice(kept, 1, column, 1, 1);
    kept.shape.rank = 1;
    return kept;
}

/* Rows of `data`, or zeros where a position is -1. */
static struct view kept_rows(struct graph *graph, struct view data, struct view positions)
{
    struct view rows = graph_gather(graph, data, graph_with(graph, OP_MAX, positions, 0), 0),
                kept = is_kept(graph, positions);
    while (kept.shape.rank < rows.shape.rank)
        kept = graph_unsqueeze(graph, kept, kept.shape.rank);
    return keep_where(graph, kept, rows);
}

/* Bits of the variant. */
enum { GIVES_SCORES = 1, IS_TFLITE = 2 };

static struct view suppress(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view boxes = input_of(op, 0), scores = input_of(op, 1),
                overlap = graph_f32(graph, as_scalar(graph, input_of(op, 3)));
    int64_t most = input_integer(op, 2);
    REQUIRE(op, boxes.shape.rank == 2 && scores.shape.rank == 1 && most >= 0 && most < MAX_ELEMENTS,
            "it needs a list of boxes, their scores, and how many to keep");
    REQUIRE_SUPPORTED(op, !has_input(op, 5) || input_number(op, 5) == 0, "soft suppression is not supported");
    if (op->variant & IS_TFLITE) /* which also drops a box that is right at the bound */
        overlap = graph_with(graph, OP_SUBTRACT, graph_with(graph, OP_MULTIPLY, overlap, 1 - FLT_EPSILON / 2), FLT_MIN);

    struct view all_scores = graph_unsqueeze(graph, graph_unsqueeze(graph, scores, 0), 0);
    struct view least = has_input(op, 4) ? as_scalar(graph, op->inputs[4]) : graph_scalar(graph, DTYPE_F32, -INFINITY);
    struct box_choice choice = {.boxes = graph_unsqueeze(graph, boxes, 0),
                                .form = BOX_ANY_CORNERS,
                                .scores = all_scores,
                                .least = least,
                                .overlap = overlap,
                                .most = graph_scalar(graph, DTYPE_I64, (double)most)};
    struct view kept = column_of(graph_suppress(graph, choice), KEPT_BOX);
    struct view count = graph_length(graph, DTYPE_I32, &kept.shape, 0);
    if (op->variant & IS_TFLITE || attribute_integer(op, "pad_to_max_output_size", 0))
        kept = padded_to(graph, kept, most);

    op->outputs[1] = op->variant & GIVES_SCORES ? kept_rows(graph, scores, kept) : count;
    op->outputs[2] = count;
    return graph_with(graph, OP_MAX, kept, 0);
}

/* From offsets to anchors, both as centre and size, to [box][top, left, bottom, right]. */
static struct view decode_boxes(struct operation *op, struct view codes, struct view anchors)
{
    static const char *const names[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    struct graph *graph = op->graph;
    float *scales = graph_allocate(graph, DTYPE_F32, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++)
        scales[i] = (float)attribute_real(op, names[i], 0);
    codes = graph_binary(graph, OP_DIVIDE, view_slice(codes, 1, 0, 4, 1),
                         graph_constant(graph, DTYPE_F32, &(struct shape){1, {4}}, scales));

    struct view sizes = graph_gate(graph, anchors, 1, 2);
    struct view centres =
        graph_binary(graph, OP_ADD, graph_binary(graph, OP_MULTIPLY, graph_gate(graph, codes, 0, 2), sizes),
                     graph_gate(graph, anchors, 0, 2));
    struct view halves = graph_binary(graph, OP_MULTIPLY, graph_unary(graph, OP_EXP, graph_gate(graph, codes, 1, 2)),
                                      graph_with(graph, OP_MULTIPLY, sizes, 0.5));
    struct view corners[] = {graph_binary(graph, OP_SUBTRACT, centres, halves),
                             graph_binary(graph, OP_ADD, centres, halves)};
    return graph_concat(graph, corners, 2, 1);
}

static int64_t option_count(struct operation *op, const char *name, int64_t otherwise)
{
    enum { MOST = 1 << 14 };
    int64_t count = attribute_integer(op, name, otherwise);
    REQUIRE(op, count > 0 && count <= MOST, "its %s is %lld, and must be from 1 to %d", name, (long long)count, MOST);
    return count;
}

/* The kept boxes of each row of scores, which counts as a class. */
static struct view suppress_rows(struct operation *op, struct view boxes, struct view scores, int64_t most)
{
    struct graph *graph = op->graph;
    struct box_choice choice = {
        .boxes = graph_unsqueeze(graph, boxes, 0),
        .form = BOX_LOW_AND_HIGH,
        .scores = graph_unsqueeze(graph, scores, 0),
        .least = graph_scalar(graph, DTYPE_F32, attribute_real(op, "nms_score_threshold", 0)),
        .inclusive = true,
        .overlap = graph_scalar(graph, DTYPE_F32, attribute_real(op, "nms_iou_threshold", 0)),
        .most = graph_scalar(graph, DTYPE_I64, (double)most),
    };
    return graph_suppress(graph, choice);
}

/* Detections are positions in the scores, which are [box][class], or -1. The variant that is called fast suppresses by
 * each box's best score, and gives the best few classes of each box that is left. */
static struct view detect_by_best_class(struct operation *op, struct view boxes, struct view scores, int64_t most,
                                        int64_t each)
{
    struct graph *graph = op->graph;
    int64_t classes = scores.shape.sizes[1];
    struct view best = view_permute(graph_reduce(graph, REDUCE_MAX, scores, 1U << 1), (const int[]){1, 0});
    struct view kept = padded_to(graph, column_of(suppress_rows(op, boxes, best, most), KEPT_BOX), most);
    op->outputs[3] = count_kept(graph, kept);

    struct view ranks = graph_rank(graph, kept_rows(graph, scores, kept), 1, MIN(each, classes), true),
                none = graph_scalar(graph, DTYPE_I32, -1);
    kept = graph_unsqueeze(graph, kept, 1);
    struct view found = graph_binary(graph, OP_ADD, graph_with(graph, OP_MULTIPLY, kept, (double)classes), ranks);
    const int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0, MAX(each - classes, 0)};
    return as_vector(graph, graph_pad(graph, graph_select(graph, is_kept(graph, kept), found, none), before, after,
                                      PAD_CONSTANT, none));
}

/* The regular one suppresses within each class, and gives the best of all that are left. */
static struct view detect_in_each_class(struct operation *op, struct view boxes, struct view scores, int64_t most)
{
    struct graph *graph = op->graph;
    int64_t each = MIN(option_count(op, "detections_per_class", 100), most);
    struct view kept = suppress_rows(op, boxes, view_permute(scores, (const int[]){1, 0}), each);
    struct view found = graph_with(graph, OP_MULTIPLY, column_of(kept, KEPT_BOX), (double)scores.shape.sizes[1]);
    found = padded_to(graph, graph_binary(graph, OP_ADD, found, column_of(kept, KEPT_CLASS)), kept.shape.sizes[0]);

    struct view values = graph_select(graph, is_kept(graph, found), kept_rows(graph, as_vector(graph, scores), found),
                                      graph_scalar(graph, DTYPE_F32, -INFINITY));
    found = graph_gather(graph, found, graph_rank(graph, values, 0, MIN(most, found.shape.sizes[0]), true), 0);
    op->outputs[3] = count_kept(graph, found);
    return graph_with(graph, OP_MAX, found, -1);
}

/* Gives boxes, classes, scores and their count. Rows beyond the count are zeros. */
static struct view detect(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view codes = input_of(op, 0), scores = input_of(op, 1), anchors = input_of(op, 2);
    int64_t count = anchors.shape.sizes[0], classes = option_count(op, "num_classes", 0),
            background = scores.shape.sizes[2] - classes;
    bool fits = codes.shape.rank == 3 && scores.shape.rank == 3 && anchors.shape.rank == 2 && count &&
                anchors.shape.sizes[1] == 4;
    fits &= codes.shape.sizes[1] == count && codes.shape.sizes[2] >= 4 && scores.shape.sizes[1] == count &&
            (background == 0 || background == 1);
    REQUIRE(op, fits && !shape_varies(&codes.shape) && !shape_varies(&scores.shape),
            "its boxes are %s, its scores %s and its anchors %s, for %lld classes", shape_label(&codes.shape).text,
            shape_label(&scores.shape).text, shape_label(&anchors.shape).text, (long long)classes);
    scores = view_slice(without_axes(graph, graph_f32(graph, scores), 1), 1, background, classes, 1);

    struct view boxes = decode_boxes(op, without_axes(graph, codes, 1), anchors);
    int64_t most = option_count(op, "max_detections", 0), each = option_count(op, "max_classes_per_detection", 1);
    dismiss_attributes(op, "detections_per_class"); /* only the regular variant has such a limit */
    struct view found = attribute_integer(op, "use_regular_nms", 0)
                            ? detect_in_each_class(op, boxes, scores, most)
                            : detect_by_best_class(op, boxes, scores, most, each);
    found = graph_unsqueeze(graph, padded_to(graph, found, most * each), 0);

    struct view class_of = graph_with(graph, OP_REMAINDER, graph_with(graph, OP_MAX, found, 0), (double)classes);
    op->outputs[1] = graph_cast(graph, class_of, DTYPE_F32);
    op->outputs[2] = kept_rows(graph, as_vector(graph, scores), found);
    op->outputs[3] = graph_unsqueeze(graph, graph_cast(graph, op->outputs[3], DTYPE_F32), 0);
    return kept_rows(
        graph, boxes,
        graph_select(graph, is_kept(graph, found), graph_with(graph, OP_DIVIDE, found, (double)classes), found));
}

const struct known_operator graphdef_suppression[] = {
    {"NonMaxSuppressionV2", suppress, 0, ""},
    {"NonMaxSuppressionV3", suppress, 0, ""},
    {"NonMaxSuppressionV4", suppress, 0, "pad_to_max_output_size"},
    {"NonMaxSuppressionV5", suppress, GIVES_SCORES, "pad_to_max_output_size"},
    {0},
};

const struct known_operator tflite_suppression[] = {
    {"NON_MAX_SUPPRESSION_V4", suppress, IS_TFLITE, ""},
    {"NON_MAX_SUPPRESSION_V5", suppress, IS_TFLITE | GIVES_SCORES, ""},
    {"custom.TFLite_Detection_PostProcess", detect, 0,
     "detections_per_class h_scale max_classes_per_detection max_detections nms_iou_threshold nms_score_threshold "
     "num_classes use_regular_nms w_scale x_scale y_scale"},
    {0},
};
