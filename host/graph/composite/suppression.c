/* Non-maximum suppression. Each trip keeps the best box that is left in every class, and drops those that it overlaps.
 */

#include <float.h>
#include <math.h>

#include "host/graph/composite/composite.h"

enum { BOX_AXIS = 2 };

/* One of the four numbers of each box. */
static struct view side_of(struct view boxes, int side)
{
    boxes = view_slice(boxes, boxes.shape.rank - 1, side, 1, 1);
    boxes.shape.rank--;
    return boxes;
}

static struct view area_of(struct graph *graph, const struct view sides[4])
{
    struct view lengths[2];
    for (int i = 0; i < 2; i++)
        lengths[i] = graph_with(graph, OP_MAX, graph_binary(graph, OP_SUBTRACT, sides[2 + i], sides[i]), 0);
    return graph_binary(graph, OP_MULTIPLY, lengths[0], lengths[1]);
}

/* `sides` are [batch][1][box], and `best` is [batch][class][1]. */
static struct view overlaps_best(struct graph *graph, const struct view sides[4], struct view best, struct view bound)
{
    static const int classes_last[] = {0, 2, 1};
    struct view own[4], common[4];
    for (int i = 0; i < 4; i++) {
        own[i] = graph_gather_elements(graph, sides[i], view_permute(best, classes_last), BOX_AXIS, INDICES_TRUSTED);
        own[i] = view_permute(own[i], classes_last);
        common[i] = graph_binary(graph, i < 2 ? OP_MAX : OP_MIN, sides[i], own[i]);
    }

    struct view shared = area_of(graph, common),
                both = graph_binary(graph, OP_ADD, area_of(graph, sides), area_of(graph, own));
    return graph_binary(graph, OP_LESS, bound,
                        graph_binary(graph, OP_DIVIDE, shared, graph_binary(graph, OP_SUBTRACT, both, shared)));
}

static struct view is_left(struct graph *graph, struct view scores, unsigned axes)
{
    return graph_binary(graph, OP_LESS, graph_scalar(graph, DTYPE_F32, -INFINITY),
                        graph_reduce(graph, REDUCE_MAX, scores, axes));
}

struct view graph_suppress(struct graph *graph, struct suppression s)
{
    GRAPH_REQUIRE(graph, s.boxes.shape.rank == 3 && s.boxes.shape.sizes[2] == 4 && s.scores.shape.rank == 3,
                  "its boxes are %s, and its scores %s", shape_label(&s.boxes.shape).text,
                  shape_label(&s.scores.shape).text);
    graph_match_axes(graph, &s.boxes.shape, 0, &s.scores.shape, 0);
    graph_match_axes(graph, &s.boxes.shape, 1, &s.scores.shape, BOX_AXIS);
    struct shape shape = s.scores.shape;
    struct view none = graph_scalar(graph, DTYPE_I32, -1), gone = graph_scalar(graph, DTYPE_F32, -INFINITY), sides[4];
    shape_fix_axis(&shape, BOX_AXIS, MAX(MIN(s.most, shape.sizes[BOX_AXIS]), 0));
    if (!shape_elements(&shape))
        return graph_broadcast(graph, none, &shape);

    for (int i = 0; i < 4; i++)
        sides[i] = graph_contiguous(graph, graph_unsqueeze(graph, side_of(graph_f32(graph, s.boxes), i), 1));
    struct view scores =
        graph_select(graph, s.counts, graph_with(graph, OP_MAX, graph_f32(graph, s.scores), -FLT_MAX), gone);
    struct loop loop = graph_open_loop(graph, size_constant(graph->sizes, shape.sizes[BOX_AXIS]),
                                       (struct view[]){is_left(graph, scores, ~0U), scores}, NULL, 2, true);

    scores = loop.values[1];
    struct view best = graph_cast(graph, graph_reduce(graph, REDUCE_ARGMAX, scores, 1U << BOX_AXIS), DTYPE_I32);
    struct view kept = graph_stack(
        graph, &loop, side_of(graph_select(graph, is_left(graph, scores, 1U << BOX_AXIS), best, none), 0), false);
    struct view is_best =
        graph_binary(graph, OP_EQUAL, best, graph_positions(graph, DTYPE_I32, &scores.shape, BOX_AXIS));
    scores = graph_select(graph, graph_binary(graph, OP_OR, is_best, overlaps_best(graph, sides, best, s.overlap)),
                          gone, scores);
    graph_close_loop(graph, &loop, (struct view[]){is_left(graph, scores, ~0U), scores});

    const struct size *most = size_constant(graph->sizes, shape.sizes[BOX_AXIS]);
    const struct size *amounts[] = {size_constant(graph->sizes, 0), size_step(graph->sizes, most, loop.trips, -1)};
    kept = graph_pad_axis(graph, graph_stacked(graph, &loop, kept), 0, amounts, PAD_CONSTANT, none);
    return view_permute(kept, (const int[]){1, 2, 0});
}

struct view graph_order_corners(struct graph *graph, struct view boxes)
{
    int last = boxes.shape.rank - 1;
    GRAPH_REQUIRE(graph, last > 0 && boxes.shape.sizes[last] == 4, "its boxes are %s, and each needs 4 numbers",
                  shape_label(&boxes.shape).text);
    graph_require_fixed(graph, &boxes.shape, last);
    struct view first = view_slice(boxes, last, 0, 2, 1), second = view_slice(boxes, last, 2, 2, 1);
    return graph_concat(
        graph, (struct view[]){graph_binary(graph, OP_MIN, first, second), graph_binary(graph, OP_MAX, first, second)},
        2, last);
}
