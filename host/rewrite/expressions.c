#include "host/rewrite/expressions.h"

#include "host/graph/fold.h"
#include "host/graph/view.h"
#include "host/rewrite/rewrites.h"
#include "host/task/expression.h"
#include "host/task/workload.h"

#include <string.h>

enum {
    MAX_MEMBERS = 24,
    SEARCH_DEPTH = 4,
    LEAST_ROW = 16,
    LEAST_INNER = 4,
    STRIP = 32,       /* about how many rows are done together where there is an inner axis */
    LEAST_STRIPS = 8, /* for threads to share */
    CACHED_ELEMENTS = 65536,
};

/* Nodes that may become one task. The first is the root; the others' results go nowhere else. */
struct group {
    struct graph *graph;
    const bool *taken;       /* by tensor */
    struct axis_split split; /* of its reductions; all 0 for a lone map */
    struct node *members[MAX_MEMBERS];
    int terms[MAX_MEMBERS], count; /* from 1, once a member is translated */
    struct expression e;
    struct view inputs[MAX_EXPRESSION_INPUTS];
};

static int64_t elements_of(const struct axis_split *split)
{
    return split->outer * split->length * split->inner;
}

static bool is_eligible(const struct group *g, const struct node *node)
{
    if (!node || g->taken[node->output->id] || node->output->dtype != DTYPE_F32 || node->output->whole)
        return false;
    if (node->kind != NODE_REDUCE)
        return node->kind == NODE_MAP;
    const struct axis_split *split = &node->reduce.split;
    enum reduction how = node->reduce.how;
    return (how == REDUCE_SUM || how == REDUCE_MAX || how == REDUCE_MIN) && !node->prologue && !node->epilogue &&
           (split->inner == 1 ? split->length >= LEAST_ROW : split->inner >= LEAST_INNER);
}

/* What a node visits: [outer][length][inner], or with a length of 1 if it has a result for each row. */
static struct shape shape_in(const struct group *g, int64_t elements)
{
    const struct axis_split *s = &g->split;
    return (struct shape){s->inner > 1 ? 3 : 2,
                          {s->outer, elements == elements_of(s) ? s->length : 1, s->inner > 1 ? s->inner : 0}};
}

static struct view with_zero_strides(struct view view)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        view.strides[axis] = axis < view.shape.rank && view.shape.sizes[axis] > 1 ? view.strides[axis] : 0;
    return view;
}

/* A member's input along the group's axes. False if it does not lie so, or vectors could not load it. */
static bool align(const struct group *g, const struct view *input, struct view *out)
{
    int64_t elements = shape_elements(&input->shape);
    struct shape shape = shape_in(g, elements);
    if (shape_elements(&shape) != elements || !view_reshape(input, &shape, out))
        return false;
    *out = with_zero_strides(*out);
    return out->strides[shape.rank - 1] == 0 || out->strides[shape.rank - 1] == 1;
}

static bool fits_axes(const struct group *g, const struct node *node)
{
    if (node->kind == NODE_REDUCE && memcmp(&node->reduce.split, &g->split, sizeof g->split) != 0)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!align(g, &node->inputs[i], &(struct view){0}))
            return false;
    return true;
}

static int place_of(const struct group *g, const struct node *node)
{
    for (int i = 0; i < g->count; i++)
        if (g->members[i] == node)
            return i;
    return -1;
}

/* Whether members are its only readers, and each reads the element that is its own. */
static bool is_private(const struct group *g, const struct node *node)
{
    struct shape shape = shape_in(g, node->output->count);
    struct view own = with_zero_strides(view_contiguous(node->output, &shape)), read;
    int readers = 0;
    for (int i = 0; i < g->count; i++) {
        for (const struct view *x = g->members[i]->inputs; x < g->members[i]->inputs + g->members[i]->input_count;
             x++) {
            if (x->tensor != node->output)
                continue;
            if (!align(g, x, &read) || read.offset || memcmp(read.strides, own.strides, sizeof own.strides) != 0)
                return false;
            readers++;
        }
    }
    return readers == node->output->readers;
}

/* A map of its own is shared among threads and read in order. In a group it must not lose more than it gains. */
static bool suits_large_maps(const struct axis_split *split)
{
    int64_t strips = split->outer * divide_up(split->inner, STRIP);
    return elements_of(split) <= CACHED_ELEMENTS / 2 ||
           (strips >= LEAST_STRIPS && split->length * MIN(split->inner, STRIP) <= CACHED_ELEMENTS);
}

static bool may_join(const struct group *g, const struct node *node)
{
    return is_eligible(g, node) && fits_axes(g, node) &&
           (node->output->count < elements_of(&g->split) || suits_large_maps(&g->split));
}

static void grow(struct group *g)
{
    for (int before = 0; before < g->count;) {
        before = g->count;
        for (int i = 0; i < g->count; i++) {
            for (int j = 0; j < g->members[i]->input_count && g->count < MAX_MEMBERS; j++) {
                struct node *source = g->members[i]->inputs[j].tensor->producer;
                if (place_of(g, source) < 0 && may_join(g, source) && is_private(g, source))
                    g->members[g->count++] = source;
            }
        }
    }
}

static const struct node *nearest_reduction(const struct group *g, const struct node *node, int depth)
{
    if (!is_eligible(g, node))
        return NULL;
    const struct node *found = node->kind == NODE_REDUCE ? node : NULL;
    for (int i = 0; !found && depth && i < node->input_count; i++)
        found = nearest_reduction(g, node->inputs[i].tensor->producer, depth - 1);
    return found;
}

/* A task takes a constant as its distinct elements in order, and any other tensor as the range that it reads. */
static int add_input(struct group *g, struct view view)
{
    struct expression *e = &g->e;
    struct reach reach = view_reach(&view);
    struct view given = {view.tensor, {1, {reach.end - reach.first}}, reach.first, {1}};
    if (view_is_constant(&view)) {
        given = view_without_repeats(view);
        view = with_zero_strides(view_contiguous(view.tensor, &given.shape));
    }
    int input = 0;
    while (input < e->input_count && !(view_equal(&g->inputs[input], &given) &&
                                       memcmp(e->strides[input], view.strides, sizeof view.strides) == 0))
        input++;
    if (input == MAX_EXPRESSION_INPUTS || view_dtype(&view) != DTYPE_F32 ||
        (!view_is_constant(&view) && reach.first != view.offset))
        return -1;
    g->inputs[input] = given;
    memcpy(e->strides[input], view.strides, sizeof view.strides);
    e->input_count = MAX(e->input_count, input + 1);
    return expression_add(e, (struct term){.kind = TERM_INPUT, .dtype = DTYPE_F32, .operands = {input}});
}

static int translate(struct group *, int member);

static int translate_input(struct group *g, const struct view *input)
{
    int member = place_of(g, input->tensor->producer);
    struct view view;
    if (member >= 0)
        return translate(g, member);
    bool fits = g->split.length ? align(g, input, &view) : view_reshape(input, &g->e.shape, &view);
    return fits ? add_input(g, with_zero_strides(view)) : -1;
}

static int translate_term(struct group *g, const struct node *map, int position, int known[])
{
    const struct term *own = &map->map.formula->terms[position];
    if (known[position])
        return known[position] - 1;
    struct term term = {.kind = own->kind, .dtype = own->dtype};
    if (own->kind == TERM_CONSTANT)
        term.value.real = (float)own->value.real;
    if (own->kind == TERM_APPLY)
        term.op = own->op;
    for (int i = 0; i < term_arity(own); i++) {
        term.operands[i] = translate_term(g, map, own->operands[i], known);
        if (term.operands[i] < 0)
            return -1;
    }
    int result =
        own->kind == TERM_INPUT ? translate_input(g, &map->inputs[own->operands[0]]) : expression_add(&g->e, term);
    known[position] = result + 1;
    return result;
}

/* The member's term, or -1 if the expression cannot have it. */
static int translate(struct group *g, int member)
{
    const struct node *node = g->members[member];
    if (!g->terms[member] && node->kind == NODE_REDUCE) {
        struct term term = {TERM_REDUCE, DTYPE_F32, reduction_op(node->reduce.how),
                            .operands = {translate_input(g, &node->inputs[0])}};
        g->terms[member] = 1 + expression_add(&g->e, term);
    } else if (!g->terms[member]) {
        g->terms[member] = 1 + translate_term(g, node, node->map.formula->count - 1, (int[MAX_TERMS]){0});
    }
    return g->terms[member] - 1;
}

static const char *label_of(const struct group *g)
{
    struct node all = *g->members[0];
    for (int i = 1; i < g->count; i++)
        all.label = joined_labels(g->graph, g->members[i], &all);
    return all.label;
}

static bool become_task(struct group *g)
{
    struct arena *arena = g->graph->arena, scratch = {0};
    struct node *root = g->members[0];
    struct task task = {&expression_kind, .expression = &g->e};
    struct error why;
    bool ok = shape_elements(&g->e.shape) >= LEAST_TASK_ELEMENTS && translate(g, 0) >= 0 &&
              expression_reduces(&g->e) == (g->split.length > 0) && task_check(&task, &why) &&
              task_elements(&task, OPERAND_Y) == root->output->count &&
              strlen(workload_spell(&scratch, &task)) <= MAX_WORKLOAD_LENGTH;
    arena_free(&scratch);
    if (!ok)
        return false;
    task.expression = arena_copy(arena, &g->e, sizeof g->e);
    struct view *inputs = ARENA_ARRAY(arena, struct view, OPERAND_Y);
    for (int i = 0; i < g->e.input_count; i++)
        inputs[expression_operand(i)] = g->inputs[i];
    const struct node *copy = g->count == 1 && node_is_copy(root) ? arena_copy(arena, root, sizeof *root) : NULL;
    *root =
        (struct node){NODE_TASK, root->name, label_of(g), inputs, OPERAND_Y, root->output, .plain = copy, .task = task};
    return true;
}

/* As few axes as all of its inputs allow. */
static struct shape merged_shape(const struct node *map)
{
    const struct shape *own = &map->inputs[0].shape;
    struct shape shape = {1, {1}};
    for (int axis = 0, previous = -1; axis < own->rank; axis++) {
        if (own->sizes[axis] == 1)
            continue;
        bool even = true;
        for (int i = 0; previous >= 0 && i < map->input_count; i++)
            even &= map->inputs[i].strides[previous] == map->inputs[i].strides[axis] * own->sizes[axis];
        if (!even)
            shape.sizes[shape.rank++] = 1;
        shape.sizes[shape.rank - 1] *= own->sizes[axis];
        previous = axis;
    }
    return shape;
}

static void take_in(struct graph *graph, bool taken[], struct node *root)
{
    const struct group alone = {graph, taken, .members = {root}, .count = 1};
    if (!is_eligible(&alone, root))
        return;
    const struct node *reduction = nearest_reduction(&alone, root, SEARCH_DEPTH);
    struct group g = alone;
    if (reduction) {
        g.split = reduction->reduce.split;
        g.e.shape = shape_in(&g, elements_of(&g.split));
    }
    if (reduction && may_join(&g, root)) {
        struct group whole = g;
        grow(&whole);
        if (become_task(&whole)) {
            for (int i = 0; i < whole.count; i++)
                taken[whole.members[i]->output->id] = true;
            return;
        }
    }
    if (root->kind == NODE_MAP) {
        g = alone;
        g.e.shape = merged_shape(root);
    }
    become_task(&g);
}

void make_expressions(struct graph *graph)
{
    struct arena scratch = {0};
    bool *taken = ARENA_ARRAY(&scratch, bool, graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--)
        take_in(graph, taken, graph->nodes.items[i]);
    arena_free(&scratch);
}
