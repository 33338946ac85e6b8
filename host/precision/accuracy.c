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

/* By tensor: how many products its errors still have to pass. Where a tensor has several readers, as beside a residual,
 * each takes its share of them, so the mean counts. */
static const double *depths_ahead(struct arena *arena, const struct graph *graph)
{
    double *depths = ARENA_ARRAY(arena, double, graph->tensor_count);
    int *readers = ARENA_ARRAY(arena, int, graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const struct node *node = graph->nodes.items[i];
        for (int j = 0; j < node->input_count; j++) {
            if (!node->inputs[j].tensor)
                continue;
            int id = tensor_owner(node->inputs[j].tensor)->id;
            double through_node = depths[tensor_owner(node->output)->id] + own_depth(node, j);
            depths[id] += (through_node - depths[id]) / ++readers[id];
        }
    }
    return depths;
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
    const double *depths = depths_ahead(&scratch, graph);
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        if (!node_is_product(node) || sums_integers(task_types_of(&node->task)))
            continue;
        if (graph->precision == PRECISION_EXACT || has_sensitive_sums(node) || is_sparse_matrix(node))
            node->task.accuracy = ACCURACY_EXACT;
        else if (node->task.kind == &conv2d_kind && depths[node->output->id] > DEEP)
            node->task.accuracy = ACCURACY_DEEP;
    }
    arena_free(&scratch);
}
