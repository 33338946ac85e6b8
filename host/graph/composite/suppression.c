/* Non-maximum suppression. */

#include "host/graph/composite/composite.h"

struct view graph_suppress(struct graph *graph, struct box_choice c)
{
    GRAPH_REQUIRE(graph, c.boxes.shape.rank == 3 && c.boxes.shape.sizes[2] == 4 && c.scores.shape.rank == 3,
                  "its boxes are %s, and its scores %s; each box needs 4 numbers", shape_label(&c.boxes.shape).text,
                  shape_label(&c.scores.shape).text);
    graph_require_fixed(graph, &c.boxes.shape, 2);
    graph_match_axes(graph, &c.boxes.shape, 0, &c.scores.shape, 0);
    graph_match_axes(graph, &c.boxes.shape, 1, &c.scores.shape, 2);

    const int64_t *sizes = c.scores.shape.sizes;
    const struct size *bound = graph_known_size(graph, &c.most, 0);
    int64_t most = bound ? MAX(MIN(bound->most, sizes[2]), 0) : sizes[2], all = sizes[0] * sizes[1] * most;
    if (!all)
        return graph_constant(graph, DTYPE_I32, &(struct shape){2, {0, 3}}, NULL);

    struct task task = {&suppression_kind, .suppression = {.batch = sizes[0],
                                                           .classes = sizes[1],
                                                           .boxes = sizes[2],
                                                           .most = most,
                                                           .form = c.form,
                                                           .inclusive = c.inclusive}};
    struct view inputs[] = {graph_f32(graph, c.scores), graph_f32(graph, c.boxes), graph_f32(graph, c.least),
                            graph_f32(graph, c.overlap), graph_cast(graph, c.most, DTYPE_I64)};
    struct shape result = {2, {1 + all, 3}};
    return graph_counted_rows(
        graph, graph_routine(graph, task, c.scores.shape.varying, inputs, COUNT_OF(inputs), DTYPE_I32, &result));
}
