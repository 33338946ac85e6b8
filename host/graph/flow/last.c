/* An output's last position, without the work that only the others need. */

#include "host/graph/flow/last.h"

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"

enum { MOST_MAPS = 8 };

static struct view pick_last(struct graph *graph, struct view x)
{
    int axis = x.shape.rank - 2;
    if (!view_varies_along(&x, axis)) {
        shape_fix_axis(&x.shape, axis, 1);
        return x;
    }
    return graph_gather(graph, x, graph_unsqueeze(graph, graph_scalar(graph, DTYPE_I64, -1), 0), axis);
}

static struct view last_of_product(struct graph *graph, const struct node *product, const struct shape *shape)
{
    struct shape rows = *shape;
    shape_fix_axis(&rows, rows.rank - 1, product->task.dense.k);
    struct view x = pick_last(graph, graph_relabel(graph, product->inputs[OPERAND_X], rows));
    const char *name = graph->name, *label = graph->label;
    graph->name = product->name;
    graph->label = product->label;
    struct view y = graph_matmul(graph, x, view_permute(product->inputs[OPERAND_W], (const int[]){0, 2, 1}));
    graph->name = name;
    graph->label = label;
    return y;
}

static bool is_layer_of_rows(const struct node *node, const struct shape *shape)
{
    return node->kind == NODE_PRODUCT && node->task.kind == &dense_kind && node->task.dense.batch == 1 &&
           view_is_known(&node->inputs[OPERAND_W]) && node->task.dense.n == shape->sizes[shape->rank - 1];
}

static struct view last_of(struct graph *graph, struct view y, int maps)
{
    const struct node *node = view_is_whole(&y) && y.tensor->scope == graph->scope ? y.tensor->producer : NULL;
    if (node && is_layer_of_rows(node, &y.shape))
        return last_of_product(graph, node, &y.shape);
    if (!node || node->kind != NODE_MAP || !maps || y.tensor->origin)
        return pick_last(graph, y);

    struct view inputs[MAX_FORMULA_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] =
            last_of(graph, graph_relabel(graph, node->inputs[i], y.shape), node->input_count > 2 ? 0 : maps - 1);
    return graph_map(graph, node->map.formula, inputs, node->input_count);
}

struct view graph_last_position(struct graph *graph, struct view y)
{
    GRAPH_REQUIRE(graph, y.shape.rank >= 3, "--last needs an output of [batch][position][value], and '%.100s' is %s",
                  graph->name, shape_label(&y.shape).text);
    return last_of(graph, y, MOST_MAPS);
}
