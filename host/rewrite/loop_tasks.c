#include "host/rewrite/rewrites.h"

#include "host/graph/view.h"

/* A trial needs all of x, which for a table of words is far more than is picked from it. */
enum { MOST_UNPICKED = 8 };

static bool describe(const struct node *node, struct task *out)
{
    if (node->kind == NODE_POOL) {
        *out = (struct task){&pool_kind, .pool = {node->pool, node->input_count > 1}};
        return true;
    }
    if (node->kind != NODE_GATHER || shape_elements(&node->inputs[0].shape) > MOST_UNPICKED * node->output->count)
        return false;
    const struct axis_split *split = &node->gather.split;
    *out = (struct task){&gather_kind, .gather = {split->outer, split->length, split->inner, node->gather.count,
                                                  node->gather.taps, view_dtype(&node->inputs[1]) == DTYPE_I64}};
    return true;
}

void make_loop_task(struct graph *graph, struct node *node)
{
    struct task task;
    struct error why;
    if (node->output->dtype != DTYPE_F32 || node->prologue || node->epilogue || node->repetition ||
        !describe(node, &task))
        return;
    if (MAX(node->output->count, shape_elements(&node->inputs[0].shape)) < LEAST_TASK_ELEMENTS ||
        !task_check(&task, &why))
        return;

    struct view *inputs = ARENA_ARRAY(graph->arena, struct view, OPERAND_Y);
    for (int i = 0; i < node->input_count; i++) {
        enum operand operand = i ? OPERAND_X1 + i - 1 : OPERAND_X;
        if (!task_elements(&task, operand) || view_dtype(&node->inputs[i]) != task_operand(&task, operand).dtype)
            return;
        inputs[operand] = node->inputs[i];
    }
    const struct node *plain = arena_copy(graph->arena, node, sizeof *node);
    *node = (struct node){NODE_TASK, node->name,   node->label,    inputs,
                          OPERAND_Y, node->output, .plain = plain, .task = task};
}
