/* Which tensors the model's results are judged by.
 *
 * An output that is picked, as by ArgMax or non-maximum suppression, does not move a little when a layer errs a little:
 * it stays, or jumps, or changes its length. So the floats that it is picked from stand in for it. */

#include "host/quantize/subject.h"

#include "host/graph/view.h"

struct descent {
    bool follows_layer;
    bool is_picked; /* since the last layer */
    int wanted_by;  /* the output, from 1 */
};

static struct descent *descent_of(struct descent descents[], struct tensor *tensor)
{
    return &descents[tensor_owner(tensor)->id];
}

static void descend(const struct node *node, bool is_layer, struct descent descents[])
{
    struct descent *own = descent_of(descents, node->output);
    own->follows_layer |= is_layer;
    for (int i = 0; !is_layer && i < node->input_count; i++) {
        if (!node->inputs[i].tensor)
            continue;
        const struct descent *read = descent_of(descents, node->inputs[i].tensor);
        own->follows_layer |= read->follows_layer;
        own->is_picked |= read->is_picked || (read->follows_layer && !dtype_is_float(node->output->dtype));
    }
}

static bool can_stand_in(const struct subject *subject, const struct tensor *tensor, const struct descent *descent)
{
    bool is_counted_by_data = false;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        is_counted_by_data |= tensor->shape.varying[axis] && tensor->shape.varying[axis]->from_data;
    return !descent->is_picked && !is_counted_by_data && subject_name_of(subject, tensor);
}

/* Further back, a value is larger than what is picked from it, or no longer on the same scale. */
static void ascend(const struct subject *subject, const struct node *node, struct descent descents[])
{
    const struct descent *own = descent_of(descents, node->output);
    if (!own->wanted_by || !own->follows_layer || can_stand_in(subject, node->output, own))
        return;
    for (int i = 0; i < node->input_count; i++) {
        struct descent *read = node->inputs[i].tensor ? descent_of(descents, node->inputs[i].tensor) : NULL;
        if (read && !read->wanted_by)
            read->wanted_by = own->wanted_by;
    }
}

void find_ends(struct subject *subject)
{
    enum { SWEEPS = 2 }; /* the second reaches what one trip of a loop hands to the next */
    const struct graph *graph = subject->graph;
    struct arena scratch = {0};
    struct descent *descents = ARENA_ARRAY(&scratch, struct descent, graph->tensor_count);
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        struct table ordinals = {.arena = &scratch};
        for (int i = 0; i < graph->nodes.count; i++)
            descend(graph->nodes.items[i], subject_layer_of(subject, &ordinals, graph->nodes.items[i]) != NO_LAYER,
                    descents);
    }

    for (int i = 0; i < graph->outputs.count; i++) {
        const struct port *port = &graph->outputs.items[i];
        struct descent *own = descent_of(descents, port->view.tensor);
        if (own->is_picked)
            own->wanted_by = i + 1;
        else if (own->follows_layer)
            LIST_PUSH(subject->arena, subject->ends, (struct end){port->name});
    }

    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = graph->nodes.count - 1; i >= 0; i--)
            ascend(subject, graph->nodes.items[i], descents);
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct tensor *tensor = graph->nodes.items[i]->output;
        const struct descent *own = &descents[tensor->id];
        if (own->wanted_by && own->follows_layer && can_stand_in(subject, tensor, own)) {
            struct end end = {graph->outputs.items[own->wanted_by - 1].name, subject_name_of(subject, tensor)};
            LIST_PUSH(subject->arena, subject->ends, end);
        }
    }
    arena_free(&scratch);
}
