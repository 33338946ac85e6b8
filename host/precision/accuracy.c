#include "host/precision/accuracy.h"

#include "host/graph/view.h"
#include "host/precision/sensitivity.h"

/* Each product that follows a layer magnifies its errors a little, and along a chain that compounds. Attention does as
 * much as many, since its softmax multiplies an error by the size of the scores. */
#define DEEP 32.0
enum { DEPTH_OF_ATTENTION = 24 };

static int own_depth(const struct node *node, int input)
{
    if (node->kind != NODE_TASK || input == OPERAND_RESIDUAL)
        return 0;
    const struct view *w = &node->inputs[OPERAND_W];
    return w->tensor && view_is_constant(w) ? 1 : DEPTH_OF_ATTENTION;
}

/* How many products a tensor's errors still have to pass, by each of its readers. */
struct ways {
    double total, longest;
    int count;
    bool has_shortcut; /* it is a residual */
};

/* A residual passes its errors on as they are, beside the branch that magnifies them, so there the mean counts. */
static double depth_of(const struct ways *ways)
{
    return ways->has_shortcut ? ways->total / ways->count : ways->longest;
}

/* By tensor. */
static const struct ways *ways_ahead(struct arena *arena, const struct graph *graph)
{
    struct ways *all = ARENA_ARRAY(arena, struct ways, graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const struct node *node = graph->nodes.items[i];
        for (int j = 0; j < node->input_count; j++) {
            if (!node->inputs[j].tensor)
                continue;
            double depth = depth_of(&all[tensor_owner(node->output)->id]) + own_depth(node, j);
            struct ways *ways = &all[tensor_owner(node->inputs[j].tensor)->id];
            ways->total += depth;
            ways->longest = MAX(ways->longest, depth);
            ways->count++;
            ways->has_shortcut |= node->kind == NODE_TASK && j == OPERAND_RESIDUAL;
        }
    }
    return all;
}

/* A matrix that selects, as a filter bank does, says that a result does not depend on most of its row. Only direct sums
 * keep those inputs out of it. Winograd's method keeps channels apart. */
static bool is_sparse_matrix(const struct node *product)
{
    enum { SAMPLES = 1021 };
    const struct task *task = &product->task;
    const struct view *w = &product->inputs[OPERAND_W];
    if (!view_is_constant(w) || !dtype_is_float(view_dtype(w)) ||
        (task->kind == &conv2d_kind && task->conv.vertical.size > 1))
        return false;

    int64_t count = shape_elements(&w->shape), zeros = 0;
    for (int64_t i = 0; i < SAMPLES; i++)
        zeros += view_number(w, i * count / SAMPLES) == 0;
    return 3 * zeros > SAMPLES;
}

void choose_accuracies(struct graph *graph)
{
    struct arena scratch = {0};
    const struct ways *ways = ways_ahead(&scratch, graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        if (!node_is_product(node) || sums_integers(task_types_of(&node->task)))
            continue;
        if (graph->precision == PRECISION_EXACT || has_sensitive_sums(node) || is_sparse_matrix(node))
            node->task.accuracy = ACCURACY_EXACT;
        else if (node->task.kind == &conv2d_kind && depth_of(&ways[node->output->id]) > DEEP)
            node->task.accuracy = ACCURACY_DEEP;
    }
    arena_free(&scratch);
}
