#include "host/report/fallbacks.h"

#include "common/base/table.h"
#include "host/graph/levels.h"
#include "host/task/kinds/expression.h"

#include <string.h>

static bool is_quantized(const struct graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node_is_product(node) ? sums_integers(task_types_of(&node->task)) : node->output->origin != NULL)
            return true;
    }
    for (int i = 0; i < graph->inputs.count + graph->outputs.count; i++)
        if (graph_port(graph, i)->view.tensor->meaning.scale > 0)
            return true;
    return false;
}

static bool only_converts(const struct node *node)
{
    return text_equal(node->label, QUANTIZE_LABEL) || text_equal(node->label, DEQUANTIZE_LABEL) ||
           (node_is_expression(node) && expression_only_copies(node->task.expression));
}

static bool computes_in_floats(const struct node *node)
{
    if (node->kind == NODE_CONTROL || node->output->shares)
        return false;
    if (node_is_product(node))
        return !sums_integers(task_types_of(&node->task));
    bool has_floats = dtype_is_float(node->output->dtype);
    has_floats |= node_is_expression(node) && expression_reduces(node->task.expression);
    for (int i = 0; i < node->input_count; i++)
        has_floats |= node->inputs[i].tensor && !view_is_constant(&node->inputs[i]) &&
                      dtype_is_float(view_dtype(&node->inputs[i]));
    return has_floats && !only_converts(node);
}

void add_fallbacks(struct columns *rows, const struct graph *graph)
{
    struct table counts = {.arena = rows->arena};
    string_list labels = {0};
    for (int i = is_quantized(graph) ? 0 : graph->nodes.count; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (!computes_in_floats(node))
            continue;
        int **count = (int **)table_insert(&counts, node->label, strlen(node->label));
        if (!*count) {
            *count = ARENA_NEW(rows->arena, int);
            LIST_PUSH(rows->arena, labels, node->label);
        }
        ++**count;
    }
    for (int i = 0; i < labels.count; i++) {
        const int *count = table_find(&counts, labels.items[i], strlen(labels.items[i]));
        COLUMNS_ROW(rows, labels.items[i], arena_printf(rows->arena, "%d", *count));
    }
}
