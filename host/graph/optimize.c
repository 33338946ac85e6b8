#include "host/graph/copies.h"
#include "host/graph/fuse.h"
#include "host/graph/nested_concats.h"

/* Counts each tensor's readers, and drops the nodes that no output depends on. */
static void prune(struct graph *graph)
{
    struct node **nodes = graph->nodes.items;
    for (int i = 0; i < graph->nodes.count; i++)
        nodes[i]->output->readers = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].view.tensor->readers++;
    for (int i = graph->nodes.count - 1; i >= 0; i--)
        for (int j = 0; j < nodes[i]->input_count && nodes[i]->output->readers; j++)
            if (nodes[i]->inputs[j].tensor)
                nodes[i]->inputs[j].tensor->readers++;
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++)
        if (nodes[i]->output->readers)
            nodes[kept++] = nodes[i];
    graph->nodes.count = kept;
}

static void fuse_epilogue(struct graph *graph, struct node *map)
{
    fuse_into_task(graph, map);
}

/* An activation that a task can take is given to it before later arithmetic swallows it. */
static void fuse_arithmetic(struct graph *graph, struct node *map)
{
    inline_scalars(graph, map);
    while (fuse_maps(graph, map))
        continue;
    recognize_activation(map);
    if (map->map.activation.kind != ACTIVATION_NONE)
        fuse_into_task(graph, map);
}

static void for_each_map(struct graph *graph, void (*pass)(struct graph *, struct node *))
{
    for (int i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->kind == NODE_MAP)
            pass(graph, graph->nodes.items[i]);
    prune(graph);
}

static void for_each_node(struct graph *graph, void (*pass)(struct graph *, struct node *))
{
    for (int i = 0; i < graph->nodes.count; i++)
        pass(graph, graph->nodes.items[i]);
    prune(graph);
}

void graph_optimize(struct graph *graph)
{
    prune(graph);
    for_each_map(graph, fuse_epilogue);
    for_each_map(graph, fuse_arithmetic);
    for_each_node(graph, read_slice_in_place);
    for_each_node(graph, interleave_directly);
    for_each_node(graph, flatten_concat);
    for_each_node(graph, write_pieces_in_place);
}
