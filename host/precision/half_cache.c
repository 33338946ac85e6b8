#include "host/precision/half_cache.h"

#include "host/graph/flow/checks.h"
#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/precision/recipe.h"

#define LARGEST_HALF 65504

static bool wants_half_caches(const struct graph *graph)
{
    for (int i = 0; graph->recipe && graph->precision == PRECISION_USUAL && i < graph->recipe->layers.count; i++)
        if (has_blocks(graph->recipe->layers.items[i].precision))
            return true;
    return graph->precision == PRECISION_HALF;
}

static bool is_attention(const struct node *node)
{
    return node->kind == NODE_TASK && node->task.kind == &attention_kind;
}

/* `are_caches` is by tensor. */
static bool *of_owner(bool are_caches[], struct tensor *tensor)
{
    return &are_caches[tensor_owner(tensor)->id];
}

/* True if it has ruled out any. */
static bool rule_out(const struct node *node, bool are_caches[])
{
    bool has_changed = false;
    bool reads_caches = is_attention(node) && *of_owner(are_caches, node->inputs[OPERAND_KEYS].tensor) &&
                        *of_owner(are_caches, node->inputs[OPERAND_VALUES].tensor);
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i].tensor || (reads_caches && (i == OPERAND_KEYS || i == OPERAND_VALUES)))
            continue;
        has_changed |= *of_owner(are_caches, node->inputs[i].tensor);
        *of_owner(are_caches, node->inputs[i].tensor) = false;
    }
    if (node->kind != NODE_STORE && !node_is_control(node, CONTROL_CELL)) {
        has_changed |= *of_owner(are_caches, node->output);
        *of_owner(are_caches, node->output) = false;
    }
    return has_changed;
}

static bool *find_caches(const struct graph *graph)
{
    bool *are_caches = ARENA_ARRAY(graph->arena, bool, graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        for (enum operand o = OPERAND_KEYS; is_attention(graph->nodes.items[i]) && o <= OPERAND_VALUES; o++) {
            struct tensor *read = graph->nodes.items[i]->inputs[o].tensor;
            *of_owner(are_caches, read) = tensor_owner(read)->is_state;
        }
    }
    for (int i = 0; i < graph->outputs.count; i++)
        *of_owner(are_caches, graph->outputs.items[i].view.tensor) = false;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = 0; i < graph->nodes.count; i++)
            has_changed |= rule_out(graph->nodes.items[i], are_caches);
    }
    return are_caches;
}

static void halve(struct graph *graph, struct node *node, void *are_caches)
{
    if (is_attention(node) && *of_owner(are_caches, node->inputs[OPERAND_KEYS].tensor)) {
        node->task.attention.half_cache = 1;
        node->inputs[OPERAND_KEYS].tensor->dtype = node->inputs[OPERAND_VALUES].tensor->dtype = DTYPE_F16;
    }
    if (!*of_owner(are_caches, node->output))
        return;

    node->output->dtype = DTYPE_F16;
    if (node->kind != NODE_STORE)
        return;
    struct view magnitudes = graph_unary(graph, OP_ABS, node->inputs[0]);
    graph_require_none(graph, graph_binary(graph, OP_LESS, graph_scalar(graph, DTYPE_F32, LARGEST_HALF), magnitudes),
                       arena_printf(graph->arena,
                                    "a value passed 65504, the most that a cache of 16 bits holds; build with "
                                    "--precision exact (node '%.100s')",
                                    node->name));
    node->inputs[0] = graph_cast(graph, node->inputs[0], DTYPE_F16);
}

void halve_caches(struct graph *graph)
{
    if (graph->states.count && wants_half_caches(graph))
        graph_visit_with(graph, halve, find_caches(graph));
}
