/* Where a network's tensors are, for how long, and the steps that are no calls. */

#include <assert.h>
#include <limits.h>

#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/network/planner.h"
#include "host/task/box.h"

struct place *add_step(struct planner *p, struct step step)
{
    struct place *places = ARENA_ARRAY(p->arena, struct place, step.place_count);
    step.places = places;
    step.layer = p->layer;
    LIST_PUSH(p->arena, p->network->steps, step);
    return places;
}

struct place add_allocation(struct planner *p, int64_t bytes)
{
    LIST_PUSH(p->arena, p->allocations, (struct allocation){.bytes = bytes, .first = p->moment, .last = p->moment});
    return (struct place){REGION_WORKSPACE, p->allocations.count - 1};
}

struct place add_weight(struct planner *p, const struct view views[], const struct kernel *packing)
{
    return (struct place){REGION_WEIGHTS, weights_add(&p->network->weights, views, packing)};
}

/* What a loop takes from before it is needed again on the next trip. */
static void extend_allocation(const struct planner *p, struct allocation *allocation)
{
    allocation->last = MAX(allocation->last, p->moment);
    for (int i = 0; i < p->depth; i++)
        if (p->open_loops[i] > allocation->first)
            allocation->last = MAX(allocation->last, p->loop_ends[p->open_loops[i]]);
}

void aim(struct planner *p, struct place *place, struct place home, int64_t bytes)
{
    *place = (struct place){home.region, bytes + (home.region == REGION_WORKSPACE ? 0 : home.offset), home.port};
    if (home.region == REGION_WORKSPACE) {
        assert(p->allocations.items);
        extend_allocation(p, &p->allocations.items[home.offset]);
        LIST_PUSH(p->arena, p->pending, (struct pending){place, (int)home.offset});
    }
}

/* At an element of a tensor, and `shift` further on unless that is NULL. */
static void aim_into(struct planner *p, struct place *place, struct place home, const struct tensor *tensor,
                     int64_t element, const struct size *shift)
{
    const struct size *start = tensor_distance(tensor, element);
    start = shift ? size_step(tensor->graph_sizes, start, shift, 1) : start;
    int64_t fixed = size_is_constant(start) ? start->constant * dtype_size(tensor->dtype) : 0;
    aim(p, place, home, p->insets[tensor->id] + fixed);
    place->shift = size_is_constant(start) ? NULL : start;
    place->unit = dtype_size(tensor->dtype);
}

void aim_at_input(struct planner *p, struct place *place, const struct node *node, int input)
{
    const struct view *view = &node->inputs[input];
    if (view_is_constant(view))
        aim(p, place, add_weight(p, view, NULL), 0);
    else
        aim_into(p, place, p->homes[tensor_owner(view->tensor)->id], view->tensor, view->offset, NULL);
}

static struct place *settle(struct planner *p, const struct tensor *owner)
{
    struct place *home = &p->homes[owner->id];
    if (home->region == REGION_WEIGHTS) /* none yet */
        *home = add_allocation(p, owner->count * dtype_size(owner->dtype));
    return home;
}

void aim_at_output(struct planner *p, struct place *place, const struct node *node)
{
    const struct tensor *owner = node->output->whole ? node->output->whole : tensor_owner(node->output);
    aim_into(p, place, *settle(p, owner), owner, node->output->offset_in_whole, node->shift);
}

static struct place *add_setting(struct planner *p, const struct size *value)
{
    return add_step(p, (struct step){STEP_SET, .place_count = 1, value});
}

struct place add_box(struct planner *p, const struct box *box)
{
    int64_t each = sizeof(int64_t);
    struct place home = add_allocation(p, box_place(box, MAX_BOX) * each);
    for (int i = 0; i < MAX_BOX; i++) {
        const struct box_number *number = &box->numbers[i];
        if (!number->varies)
            continue;
        const struct size *size = number->size ? number->size : size_constant(p->network->graph->sizes, number->usual);
        aim(p, add_setting(p, size), home, box_place(box, i) * each);
    }
    return home;
}

static void plan_cell(struct planner *p, const struct tensor *cell)
{
    const struct place *home = settle(p, cell);
    if (cell->is_state) {
        assert(p->allocations.items);
        p->allocations.items[home->offset].first = 0;
        p->allocations.items[home->offset].last = INT_MAX;
    }
}

void plan_control(struct planner *p, const struct node *node)
{
    const struct control *control = &node->control;
    struct step step = {
        .place_count = 1 + node->input_count, control->value, control->least, control->most, control->number};
    switch (control->kind) {
    case CONTROL_CELL:
        plan_cell(p, node->output);
        return;
    case CONTROL_ALIAS:
        p->homes[node->output->id] = p->homes[tensor_owner(node->inputs[0].tensor)->id];
        return;
    case CONTROL_JOIN:
        return;
    case CONTROL_SIZES:
        for (int64_t i = 0; i < node->output->count; i++)
            aim(p, add_setting(p, node->output->sizes[i]), *settle(p, node->output), i * (int64_t)sizeof(int64_t));
        return;
    case CONTROL_CHECK:
    case CONTROL_END:
        step.kind = control->kind == CONTROL_END ? STEP_END : STEP_CHECK;
        p->depth -= control->kind == CONTROL_END;
        add_step(p, step);
        return;
    case CONTROL_BEGIN:
        step.kind = STEP_BEGIN;
        p->open_loops[p->depth++] = p->layer;
        break;
    default:
        step.kind = control->kind == CONTROL_SET ? STEP_SET : STEP_MEASURE;
    }

    struct place *places = add_step(p, step);
    places[0] = place_of_slot(control->slot->constant);
    if (node->input_count)
        aim_at_input(p, &places[1], node, 0);
}

void begin_calls(struct planner *p, const struct node *node)
{
    if (node->branch)
        *add_step(p, (struct step){STEP_BEGIN, .place_count = 1, node->branch->value}) =
            place_of_slot(node->branch->slot->constant);
}

void end_calls(struct planner *p, const struct node *node)
{
    if (node->branch)
        add_step(p, (struct step){STEP_END});
}

static int *find_loop_ends(struct arena *arena, const struct graph *graph)
{
    int *ends = ARENA_ARRAY(arena, int, graph->nodes.count), open[MAX_NESTING] = {0}, depth = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        if (node_is_control(graph->nodes.items[i], CONTROL_BEGIN))
            open[depth++] = i;
        else if (depth && node_is_control(graph->nodes.items[i], CONTROL_END))
            ends[open[--depth]] = i;
    }
    return ends;
}

void begin_steps(struct planner *p)
{
    const struct graph *graph = p->network->graph;
    p->loop_ends = find_loop_ends(p->arena, graph);
    p->insets = ARENA_ARRAY(p->arena, int64_t, graph->tensor_count);
    p->homes = ARENA_ARRAY(p->arena, struct place, graph->tensor_count);
    for (int i = 0; i < graph->inputs.count; i++)
        p->homes[graph->inputs.items[i].view.tensor->id] = (struct place){REGION_INPUTS, .port = i};
    for (int i = 0; i < graph->outputs.count; i++)
        p->homes[graph->outputs.items[i].view.tensor->id] = (struct place){REGION_OUTPUTS, .port = i};

    for (int i = 0; i < graph->checks.count; i++) {
        LIST_PUSH(p->arena, p->network->checks, graph->checks.items[i].reason);
        if (graph->checks.items[i].comes_first)
            add_step(p, (struct step){STEP_CHECK, .value = graph->checks.items[i].room, .number = i + 1});
    }
}

void finish_steps(struct planner *p)
{
    struct network_facts *facts = &p->network->facts;
    facts->slots_offset = (uint64_t)plan_memory(p->allocations.items, p->allocations.count);
    facts->workspace_bytes =
        facts->slots_offset + (uint64_t)round_up(facts->slot_count * (int64_t)sizeof(int64_t), REGION_ALIGNMENT);
    for (int i = 0; i < p->pending.count; i++)
        p->pending.items[i].place->offset += p->allocations.items[p->pending.items[i].allocation].offset;

    const port_list *states = &p->network->graph->states;
    int64_t *offsets = ARENA_ARRAY(p->arena, int64_t, states->count + 1);
    for (int i = 0; i < states->count; i++) {
        const struct place *home = &p->homes[states->items[i].view.tensor->id];
        if (home->region == REGION_WORKSPACE && p->allocations.items) /* an empty one has none */
            offsets[i] = p->allocations.items[home->offset].offset;
    }
    p->network->state_offsets = offsets;
}
