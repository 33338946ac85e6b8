#include "host/graph/pass.h"

#include "host/graph/flow/control.h"
#include "host/graph/verify.h"

/* A visit empties the graph's list, and fills it again as importing did. */
struct visit {
    bool *is_listed;  /* by tensor: whether its producer is back in a list */
    int tensor_count; /* later ones are listed as they are made */
    void (*look_at)(struct graph *, struct node *, void *context);
    void *context;
};

static bool is_listed(const struct visit *visit, const struct tensor *tensor)
{
    return tensor->id >= visit->tensor_count || visit->is_listed[tensor->id];
}

void graph_list_producers(struct graph *graph, const struct node *node)
{
    for (int i = 0; graph->visit && i < node->input_count; i++) {
        struct tensor *input = node->inputs[i].tensor;
        if (!input || !input->producer || is_listed(graph->visit, input))
            continue;
        graph->visit->is_listed[input->id] = true;
        graph_list_producers(graph, input->producer);
        input->producer->name = graph->name;
        graph_list_node(graph, input->scope, input->producer);
    }
}

static void visit_node(struct graph *graph, struct node *node)
{
    graph->visit->is_listed[node->output->id] = true;
    graph->name = node->name;
    graph->label = node->label;
    graph->visit->look_at(graph, node, graph->visit->context);
    graph_list_producers(graph, node);

    if (node_is_control(node, CONTROL_BEGIN))
        graph_reenter_scope(graph, node->output->scope);
    graph_list_node(graph, graph->scope, node);
    if (node_is_control(node, CONTROL_END))
        graph_leave_scope(graph);
}

void graph_visit_with(struct graph *graph, void (*look_at)(struct graph *, struct node *, void *), void *context)
{
    int count = graph->nodes.count;
    struct node **nodes = ARENA_ARRAY(graph->arena, struct node *, count);
    for (int i = 0; i < count; i++)
        nodes[i] = graph->nodes.items[i];

    graph->nodes.count = 0;
    graph->visit = ARENA_NEW(graph->arena, struct visit);
    *graph->visit = (struct visit){.is_listed = ARENA_ARRAY(graph->arena, bool, graph->tensor_count),
                                   .tensor_count = graph->tensor_count,
                                   .look_at = look_at,
                                   .context = context};
    for (int i = 0; i < count; i++)
        if (!is_listed(graph->visit, nodes[i]->output))
            visit_node(graph, nodes[i]);
    graph->visit = NULL;
}

static void look_without_context(struct graph *graph, struct node *node, void *context)
{
    void (**look_at)(struct graph *, struct node *) = (void (**)(struct graph *, struct node *))context;
    (*look_at)(graph, node);
}

void graph_visit(struct graph *graph, void (*look_at)(struct graph *, struct node *))
{
    graph_visit_with(graph, look_without_context, (void *)&look_at);
}

void graph_replace(struct graph *graph, struct node *node, struct node *earlier)
{
    struct tensor *kept = node->output, *dropped = earlier->output;
    kept->shape = dropped->shape;
    kept->scope = dropped->scope;
    kept->producer = earlier;
    earlier->output = kept;

    dropped->producer = node;
    node->output = dropped;
    graph->nodes_added--;
}

static bool is_needed(const struct node *node, const bool is_read[])
{
    const struct tensor *owner = tensor_owner(node->output);
    bool only_controls = node->kind == NODE_CONTROL && !owner->count;
    return only_controls || owner->is_state || is_read[owner->id];
}

/* A store at the end of a loop is needed by what reads its cell at the beginning, so one pass may not do. */
static bool *find_read_tensors(struct arena *arena, const struct graph *graph)
{
    bool *is_read = ARENA_ARRAY(arena, bool, graph->tensor_count), found_cell = true;
    for (int i = 0; i < graph->outputs.count; i++)
        is_read[graph->outputs.items[i].view.tensor->id] = true;
    while (found_cell) {
        found_cell = false;
        for (int i = graph->nodes.count - 1; i >= 0; i--) {
            const struct node *node = graph->nodes.items[i];
            for (int j = 0; j < node->input_count && is_needed(node, is_read); j++) {
                struct tensor *input = node->inputs[j].tensor;
                if (!input)
                    continue;
                const struct tensor *owner = tensor_owner(input);
                bool is_cell = input->shares || (owner->producer && owner->producer->kind == NODE_CONTROL);
                found_cell |= is_cell && !is_read[owner->id];
                is_read[owner->id] = true;
            }
        }
    }
    return is_read;
}

void graph_prune(struct graph *graph)
{
    struct arena scratch = {0};
    const bool *is_read = find_read_tensors(&scratch, graph);
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        node->output->readers = 0;
        if (!is_needed(node, is_read))
            continue;

        graph->nodes.items[kept++] = node;
        for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++)
            if (input->tensor)
                input->tensor->readers += 1 + (input->tensor->producer && input->tensor->scope != node->output->scope);
    }
    graph->nodes.count = kept;
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].view.tensor->readers++;
    arena_free(&scratch);
}

void graph_tidy_after(struct graph *graph, const char *step)
{
    struct error why;
    graph_prune(graph);
    GRAPH_REQUIRE_SUPPORTED(graph, graph_verify(graph, &why), "a bug in hone: after %s, %s", step, why.text);
}
