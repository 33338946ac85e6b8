/* Each node that computes becomes a task, which is all that templates and the planner know. */

#include "host/graph/flow/control.h"
#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/rewrite/draft.h"
#include "host/rewrite/rewrites.h"
#include "host/task/box.h"

#include <string.h>

static struct view along_draft(const struct draft *draft, const struct view *view)
{
    struct view aligned;
    GRAPH_REQUIRE_SUPPORTED(draft->graph, view_reshape(view, &draft->shape, &aligned),
                            "a bug in hone: axes do not merge");
    return aligned;
}

static int read_input(void *draft, const struct view *input)
{
    return draft_read(draft, input, along_draft(draft, input));
}

/* With as few axes as those views allow. */
static struct draft draft_of_map(struct graph *graph, const struct node *map, const struct view views[], int count)
{
    struct draft draft = draft_begin(graph, merged_shape(graph, views, count));
    draft_map(&draft, map, read_input, &draft);
    if (!draft.e.input_count) /* a task has an x, even if y does not depend on it */
        draft_input(&draft, map->inputs, along_draft(&draft, map->inputs));
    return draft;
}

static void convert_map(struct graph *graph, struct node *map)
{
    struct draft draft = draft_of_map(graph, map, map->inputs, map->input_count);
    draft_finish(&draft, map);
}

/* Makes `node` copy the values to a place in `whole`. Several take turns there. */
static void copy_to_place(struct graph *graph, struct node *node, const struct view values[], int count,
                          struct view place, struct tensor *whole)
{
    struct view views[MAX_STRANDS + 1] = {0};
    for (int i = 0; i < count; i++)
        views[i] = values[i];
    place.tensor = whole;
    place.shape = values[0].shape;
    views[count] = place;

    struct draft draft = draft_begin(graph, merged_shape(graph, views, count + 1));
    draft.e.interleaves = count > 1;
    read_input(&draft, &views[0]);
    for (int i = 1; i < count; i++)
        draft_input(&draft, &views[i], along_draft(&draft, &views[i]));
    draft_place(&draft, along_draft(&draft, &place));
    draft_finish(&draft, node);
    node->output->offset_in_whole = place.offset;
}

/* Whether the pieces' elements take turns and fill the output, so that one pass writes them all. */
static bool pieces_take_turns(const struct node *concat)
{
    int count = concat->input_count;
    bool fits = count >= 2 && count <= MAX_STRANDS && shuffles_well(concat->output->dtype);
    for (int i = 0; fits && i < count; i++) {
        const struct view *place = &concat->places[i];
        int64_t stride = count;
        fits = !concat->inputs[i].tensor->whole && place->offset == i &&
               shape_equal(&place->shape, &concat->places[0].shape);
        for (int axis = place->shape.rank - 1; axis >= 0; stride *= place->shape.sizes[axis--])
            fits &= place->shape.sizes[axis] == 1 || place->strides[axis] == stride;
    }
    return fits;
}

/* False if the place does not have the map's axes, or has gaps along the last. */
static bool place_along_map(const struct node *map, struct view place, struct view *out)
{
    if (!view_reshape(&place, &map->inputs[0].shape, out))
        return false;
    int last = out->shape.rank - 1;
    while (last > 0 && out->shape.sizes[last] == 1)
        last--;
    return last >= 0 && out->strides[last] == 1;
}

void place_maps(struct graph *graph, struct node *node)
{
    if (node->kind != NODE_CONCAT || shape_varies(&node->output->shape) || pieces_take_turns(node))
        return;
    for (int i = 0; i < node->input_count; i++) {
        struct tensor *piece = node->inputs[i].tensor;
        struct node *map = piece->producer;
        if (!map || map->kind != NODE_MAP || piece->readers != 1 || piece->whole || piece->shares ||
            piece->scope != node->output->scope || !view_is_whole(&node->inputs[i]) ||
            shape_varies(&map->inputs[0].shape))
            continue;

        struct view views[MAX_FORMULA_INPUTS + 1], *place = &views[map->input_count];
        memcpy(views, map->inputs, (size_t)map->input_count * sizeof *views);
        if (!place_along_map(map, node->places[i], place))
            continue;
        place->tensor = node->output;
        struct draft draft = draft_of_map(graph, map, views, map->input_count + 1);
        draft_place(&draft, along_draft(&draft, place));
        draft_finish(&draft, map);
        piece->whole = node->output;
        piece->offset_in_whole = place->offset;
    }
}

/* A copy for each piece that is not yet in place, so that like pieces share a kernel. */
static void convert_concat(struct graph *graph, struct node *concat)
{
    if (pieces_take_turns(concat)) {
        copy_to_place(graph, concat, concat->inputs, concat->input_count, concat->places[0], concat->output);
        return;
    }
    for (int i = 0; i < concat->input_count; i++) {
        struct view *piece = &concat->inputs[i];
        if (piece->tensor->whole)
            continue;
        struct view placed = graph_new_tensor(graph, concat->output->dtype, &piece->shape);
        placed.tensor->whole = concat->output;
        copy_to_place(graph, add_node_like(graph, concat, placed.tensor), piece, 1, concat->places[i], concat->output);
        *piece = placed;
    }
    concat->kind = NODE_CONTROL;
    concat->control = (struct control){CONTROL_JOIN};
}

static struct task task_along_axis(struct graph *graph, const struct node *node, const struct task_kind *kind)
{
    const struct axis_split *s = &node->reduce.split;
    struct task task = {kind, .along = {s->outer, s->length, s->inner, node->reduce.how, node->reduce.count}};
    task_set_box(graph->arena, &task, s->varying);
    return task;
}

static struct task gather_task(struct graph *graph, const struct node *node)
{
    const struct axis_split *s = &node->gather.split;
    struct task task = {&gather_kind, .gather = {s->outer, s->length, s->inner, node->gather.count, node->gather.taps,
                                                 view_dtype(&node->inputs[1]) == DTYPE_I64, node->gather.skips}};
    const struct size *sizes[] = {s->varying[0], s->varying[1], s->varying[2], node->gather.varying_count};
    task_set_box(graph->arena, &task, sizes);
    return task;
}

/* The node's inputs are the task's x, x1 and so on. */
static void adopt(struct graph *graph, struct node *node, struct task task)
{
    enum { MOST_UNPICKED = 8 }; /* a trial needs all of x, which for a table of words is far more than is picked */
    int64_t read = shape_elements(&node->inputs[0].shape), written = node->output->count;
    task.conversions =
        (struct conversions){view_dtype(node->inputs), node->output->dtype, node->prologue, node->epilogue};
    struct view *inputs = ARENA_ARRAY(graph->arena, struct view, OPERAND_Y);
    for (int i = 0; i < node->input_count; i++)
        if (task_elements(&task, expression_operand(i)))
            inputs[expression_operand(i)] = node->inputs[i];

    node->is_untuned =
        !is_worth_tuning(&task, MAX(read, written)) || (node->kind == NODE_GATHER && read > MOST_UNPICKED * written);
    node->kind = NODE_TASK;
    node->task = task;
    node->prologue = node->epilogue = NULL;
    node->inputs = inputs;
    node->input_count = OPERAND_Y;
}

struct node *add_node_like(struct graph *graph, const struct node *model, struct tensor *output)
{
    struct node *node = arena_copy(graph->arena, model, sizeof *model);
    node->output = output;
    output->producer = node;
    output->scope = graph->scope;
    graph_list_node(graph, graph->scope, node);
    return node;
}

void make_task(struct graph *graph, struct node *node)
{
    switch (node->kind) {
    case NODE_MAP:
        convert_map(graph, node);
        break;
    case NODE_CONCAT:
        convert_concat(graph, node);
        break;
    case NODE_STORE:
        copy_to_place(graph, node, node->inputs, 1, *node->places, node->output);
        break;
    case NODE_REDUCE:
        adopt(graph, node, task_along_axis(graph, node, &reduction_kind));
        break;
    case NODE_RUNNING:
        adopt(graph, node, task_along_axis(graph, node, &running_kind));
        break;
    case NODE_RANKING:
        adopt(graph, node, task_along_axis(graph, node, &ranking_kind));
        break;
    case NODE_GATHER:
        adopt(graph, node, gather_task(graph, node));
        break;
    case NODE_POOL:
    case NODE_SCATTER:
    case NODE_ROUTINE:
        adopt(graph, node, node->task);
        break;
    default:
        break;
    }
}
