/* Operations that have loops of their own. */

#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"
#include "host/graph/ops/product.h"
#include "host/task/box.h"

struct view graph_routine(struct graph *graph, struct task task, const struct size *const numbers[],
                          const struct view inputs[], int count, enum dtype dtype, const struct shape *result)
{
    struct view operands[MAX_FORMULA_INPUTS];
    for (int i = 0; i < count; i++)
        operands[i] = graph_contiguous(graph, inputs[i]);
    task.conversions = (struct conversions){view_dtype(inputs), dtype};
    task_set_box(graph->arena, &task, numbers);
    graph_check_task(graph, &task);
    struct node node = {NODE_ROUTINE, .inputs = operands, .input_count = count, .task = task};
    return graph_add_node(graph, &node, dtype, result);
}

struct view graph_counted_rows(struct graph *graph, struct view rows)
{
    const struct size *count = graph_size_at(graph, &rows, 0, 0, rows.shape.sizes[0] - 1);
    return graph_slice(graph, rows, 0, size_constant(graph->sizes, 1), count, 1);
}
