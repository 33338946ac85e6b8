#include "host/rewrite/repeat.h"

#include "host/graph/flow/varying.h"
#include "host/graph/view.h"
#include "host/rewrite/parts.h"

enum {
    RUNG_RATIO = 8,
    LEAST_RUNG_ELEMENTS = 64,      /* fewer take as long */
    AMPLE_RUNG_ELEMENTS = 1 << 17, /* with more, a call costs nothing beside its work */
    LEAST_WINDOW_PIXELS = 16,
    MOST_WINDOW_PIXELS = 256,
    USUAL_KEYS = 128, /* for trials with few rows */
};

/* The rows at which products are tuned: a step of a stream, a short input, and a block of a long one. */
static const int64_t product_rungs[] = {1, 16, 128};

struct repeater {
    struct graph *graph;
    struct sizes *sizes;
    const struct size *counters[MAX_RANK + 1];
    struct repetition outer; /* what the current node's rungs all share */
};

static const struct size *add_loop(struct repeater *r, struct repetition *repetition, const struct size *trips,
                                   int64_t most)
{
    const struct size **counter = &r->counters[repetition->depth];
    if (!*counter)
        *counter = size_slot(r->sizes, arena_printf(r->graph->arena, "part%d", repetition->depth), 0, MAX_ELEMENTS);
    repetition->loops[repetition->depth].counter = *counter;
    repetition->loops[repetition->depth++].trips = trips;
    repetition->most_calls *= MAX(MIN(trips->most, most), 1);
    return *counter;
}

static void add_node(struct repeater *r, struct node node, const struct repetition *repetition)
{
    struct graph *graph = r->graph;
    node.repetition = arena_copy(graph->arena, repetition, sizeof *repetition);
    LIST_PUSH(graph->arena, graph->nodes, arena_copy(graph->arena, &node, sizeof node));
}

static const struct size *extent_of(struct repeater *r, const struct shape *shape, int axis)
{
    return size_clamp(r->sizes, graph_extent(r->graph, shape, axis), 0, shape->sizes[axis]);
}

/* A port has no slack, so its steps follow the sizes in force. */
static const struct size *step_of(struct repeater *r, const struct parting *p, int operand, int axis)
{
    const struct node *node = &p->node;
    bool is_port = node->kind == NODE_STORE && node->store.way == (operand ? STORE_TO_PORT : STORE_FROM_PORT);
    const struct shape *shape = &node->inputs[0].shape;
    return is_port ? graph_extents(r->graph, shape, axis + 1, shape->rank)
                   : size_constant(r->sizes, p->steps[operand][axis]);
}

/* Loops over the axes before the last, and adds the part. Along the last, it is `start` units on. */
static void add_part(struct repeater *r, const struct parting *p, struct node part, struct repetition repetition,
                     const struct size *start, int64_t units_in_position)
{
    int last = p->lead.rank - 1, operands = part.input_count + 1;
    const struct size **shifts = ARENA_ARRAY(r->graph->arena, const struct size *, operands);
    for (int i = 0; i < operands; i++)
        shifts[i] = size_scale(r->sizes, start, p->strides[i][p->axis] * (p->rest / units_in_position));
    if (part.kind == NODE_STORE && part.store.shift)
        shifts[1] = size_step(r->sizes, shifts[1], part.store.shift, 1);

    for (int axis = 0; axis < last; axis++) {
        if (p->lead.sizes[axis] == 1 && !p->lead.varying[axis])
            continue;
        const struct size *counter = add_loop(r, &repetition, extent_of(r, &p->lead, axis), p->lead.sizes[axis]);
        for (int i = 0; i < operands; i++)
            shifts[i] = size_step(r->sizes, shifts[i], size_product(r->sizes, counter, step_of(r, p, i, axis)), 1);
    }
    repetition.shifts = shifts;
    add_node(r, part, &repetition);
}

/* Each rung is a multiple of the next. The last goes on into the slack, or steps back from the tensor's end. */
static void add_ladder(struct repeater *r, const struct parting *p, int64_t largest, int64_t least)
{
    int last = p->lead.rank - 1;
    const struct size *extent = extent_of(r, &p->lead, last), *done = size_constant(r->sizes, 0);
    for (int64_t rung = largest, span = p->lead.sizes[last]; rung >= least; span = rung, rung /= RUNG_RATIO) {
        struct repetition repetition = r->outer;
        const struct size *left = size_step(r->sizes, extent, done, -1);
        const struct size *trips =
            size_divide(r->sizes, size_offset(r->sizes, left, rung == least ? rung - 1 : 0), rung);
        const struct size *start =
            size_step(r->sizes, done, add_loop(r, &repetition, trips, divide_up(span, rung)), rung);
        if (rung == least && p->lead.sizes[last] % rung)
            start = size_lesser(r->sizes, start, size_constant(r->sizes, p->lead.sizes[last] - rung));

        struct node part = part_of(r->graph, p, rung * p->rest);
        add_part(r, p, part, repetition, start, 1);
        done = size_scale(r->sizes, size_divide(r->sizes, extent, rung), rung);
    }
}

/* These take their number of rows at run time, so that one call reads the weights once for all. */
static void add_live_ladder(struct repeater *r, const struct parting *p)
{
    int last = p->lead.rank - 1;
    int64_t greatest = p->lead.sizes[last] * p->rest;
    const struct size *zero = size_constant(r->sizes, 0), *done = zero;
    const struct size *rows = size_scale(r->sizes, extent_of(r, &p->lead, last), p->rest);
    for (int i = COUNT_OF(product_rungs) - 1; i >= 0; i--) {
        int64_t rung = MIN(product_rungs[i], greatest), smaller = i ? product_rungs[i - 1] : 0;
        if (rung <= smaller)
            continue;

        struct repetition repetition = r->outer;
        const struct size *left = size_step(r->sizes, rows, done, -1);
        const struct size *trips = size_divide(r->sizes, size_offset(r->sizes, left, rung - smaller - 1), rung);
        trips = size_greater(r->sizes, trips, zero);
        const struct size *start =
            size_step(r->sizes, done, add_loop(r, &repetition, trips, done == zero ? greatest : 1), rung);
        repetition.live_rows =
            size_lesser(r->sizes, size_step(r->sizes, rows, start, -1), size_constant(r->sizes, rung));

        struct node part = part_of(r->graph, p, rung);
        part.task.dense.varying = 1;
        add_part(r, p, part, repetition, start, p->rest);
        done = size_step(r->sizes, done, trips, rung);
    }
}

static void add_rungs(struct repeater *r, const struct parting *p)
{
    const struct node *node = &p->node;
    int64_t greatest = p->lead.sizes[p->lead.rank - 1], positions = shape_elements(&p->lead);
    if (node->kind == NODE_TASK && node->task.kind == &dense_kind && p->axis &&
        view_is_constant(&node->inputs[OPERAND_W])) {
        add_live_ladder(r, p);
        return;
    }

    /* Rungs would pack their weights each in its own way, so these have one. */
    if (node->kind == NODE_POOL || (node->kind == NODE_TASK && !node_is_expression(node))) {
        int64_t each = shape_elements(&p->work) / positions;
        int64_t pixels = MIN(MAX(greatest * each / RUNG_RATIO, LEAST_WINDOW_PIXELS), MOST_WINDOW_PIXELS);
        int64_t rung = p->axis ? MIN(divide_up(pixels, each), greatest) : 1;
        add_ladder(r, p, rung, rung);
        return;
    }

    int64_t each =
        MAX(shape_elements(&node->inputs[0].shape), node->kind == NODE_STORE ? 0 : node->output->count) / positions;
    int64_t least = 1;
    each = node->kind == NODE_GATHER ? node->output->count / positions : each;
    while (node->kind != NODE_STORE && least * each < LEAST_RUNG_ELEMENTS && 2 * least <= greatest)
        least *= 2;
    int64_t largest = least;
    while (largest * RUNG_RATIO <= greatest && largest * each * RUNG_RATIO <= AMPLE_RUNG_ELEMENTS)
        largest *= RUNG_RATIO;
    add_ladder(r, p, largest, least);
}

/* Its output becomes a cell, which the rungs fill. */
static void make_cell(struct repeater *r, struct node *node)
{
    if (node->output->shares)
        return;
    *node = (struct node){
        NODE_CONTROL, node->name, node->label, node->inputs, .output = node->output, .control = {CONTROL_CELL}};
    LIST_PUSH(r->graph->arena, r->graph->nodes, node);
}

/* One call takes all rows. Which rung makes it depends on how many there are. */
static void repeat_attention(struct repeater *r, struct node *node)
{
    struct node whole = *node;
    struct attention *a = &whole.task.attention;
    const struct size *rows = extent_of(r, &whole.output->shape, 1);
    bool rows_vary = whole.output->shape.varying[1];
    make_cell(r, node);

    for (int64_t i = 0, smaller = 0; smaller < a->m; smaller = attention_rows(a), i++) {
        a->live_m = !rows_vary ? 0 : i + 1 < COUNT_OF(product_rungs) ? MIN(product_rungs[i], a->m) : a->m;
        a->live_n = whole.keys ? MIN(MAX(attention_rows(a), USUAL_KEYS), a->n) : 0;
        r->outer =
            (struct repetition){.most_calls = 1, rows, whole.keys ? size_clamp(r->sizes, whole.keys, 0, a->n) : NULL};
        r->outer.shifts = ARENA_ARRAY(r->graph->arena, const struct size *, OPERAND_COUNT);
        if (rows_vary) {
            const struct size *room = size_step(r->sizes, size_constant(r->sizes, a->live_m + 1), rows, -1);
            add_loop(r, &r->outer,
                     size_clamp(r->sizes, size_lesser(r->sizes, size_offset(r->sizes, rows, -smaller), room), 0, 1), 1);
        }

        struct parting parting;
        struct node rung = whole;
        rung.output = sharing_tensor(r->graph, whole.output, whole.output->count);
        if (find_parting(r->graph, &whole, &parting))
            add_rungs(r, &parting);
        else
            add_node(r, rung, &r->outer);
    }
}

/* Whether a task's parts are whole images or matrices, with no slack that it could mix into results. */
static bool parts_lack_slack(const struct parting *p)
{
    const struct shape *shape = &p->node.output->shape;
    for (int axis = p->lead.rank; axis < shape->rank; axis++)
        if (shape->varying[axis])
            return false;
    return !p->axis;
}

static void repeat_node(struct repeater *r, struct node *node)
{
    bool is_task = node->kind == NODE_TASK;
    if (is_task && node->task.kind == &attention_kind && (node->keys || shape_varies(&node->output->shape))) {
        repeat_attention(r, node);
        return;
    }

    struct parting parting;
    if (!find_parting(r->graph, node, &parting)) {
        if (is_task && node->output->has_slack)
            node->task.accuracy = ACCURACY_EXACT;
        LIST_PUSH(r->graph->arena, r->graph->nodes, node);
        return;
    }
    if (is_task && !parts_lack_slack(&parting))
        parting.node.task.accuracy = ACCURACY_EXACT;
    r->outer = (struct repetition){.most_calls = 1};
    make_cell(r, node);
    add_rungs(r, &parting);
}

void repeat_in_force(struct graph *graph)
{
    struct repeater r = {graph, graph->sizes};
    struct node **nodes = graph->nodes.items;
    int count = graph->nodes.count;
    graph->nodes.items = NULL;
    graph->nodes.count = graph->nodes.capacity = 0;
    for (int i = 0; i < count; i++)
        repeat_node(&r, nodes[i]);
}
