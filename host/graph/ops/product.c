#include "host/graph/ops/product.h"

#include "host/graph/ops/ops.h"

void graph_check_task(struct graph *graph, const struct task *task)
{
    struct error why;
    if (!task_check(task, &why))
        graph_fail_as(graph, why.is_unsupported, why.text);
}

struct view graph_factor(struct graph *graph, struct view x)
{
    return view_dtype(&x) == DTYPE_I32 && x.tensor->origin ? x : graph_float(graph, x);
}

struct view graph_add_product(struct graph *graph, const struct task *task, struct view x, struct view w,
                              const struct shape *shape)
{
    GRAPH_REQUIRE(graph, view_dtype(&x) == view_dtype(&w), "its operands are %s and %s", dtype_names[view_dtype(&x)],
                  dtype_names[view_dtype(&w)]);
    struct view inputs[] = {[OPERAND_X] = x, [OPERAND_W] = w};
    struct node node = {.kind = NODE_PRODUCT, .inputs = inputs, .input_count = COUNT_OF(inputs), .task = *task};
    return graph_add_node(graph, &node, view_dtype(&x), shape);
}
