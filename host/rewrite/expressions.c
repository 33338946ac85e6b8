#include "host/rewrite/expressions.h"

#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/rewrite/draft.h"
#include "host/rewrite/rewrites.h"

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
    struct axis_split split; /* of its reductions */
    struct node *members[MAX_MEMBERS];
    int terms[MAX_MEMBERS], count; /* from 1, once a member is translated */
    struct draft *draft;
    bool converts; /* it may read levels and write them, as a quantized softmax does */
};

static int64_t elements_of(const struct axis_split *split)
{
    return split->outer * split->length * split->inner;
}

static bool is_eligible(const struct group *g, const struct node *node)
{
    if (!node || g->taken[node->output->id] || node->output->whole)
        return false;
    if (node->output->dtype != DTYPE_F32)
        return g->converts && node == g->members[0] && node->kind == NODE_MAP && node->output->dtype == DTYPE_I8;
    if (node->kind != NODE_REDUCE)
        return node->kind == NODE_MAP;
    const struct axis_split *split = &node->reduce.split;
    enum reduction how = node->reduce.how;
    return (how == REDUCE_SUM || how == REDUCE_MAX || how == REDUCE_MIN) && (!node->prologue || g->converts) &&
           !node->epilogue &&
           (split->inner == 1 ? split->length >= LEAST_ROW && !split->varying[AXIS_INNER]
                              : split->inner >= LEAST_INNER && split->length > 1);
}

/* What a node visits: [outer][length][inner], or with a length of 1 if it has a result for each row. */
static struct shape shape_in(const struct group *g, int64_t elements)
{
    const struct axis_split *s = &g->split;
    bool is_full = elements == elements_of(s);
    return (struct shape){s->inner > 1 ? 3 : 2,
                          {s->outer, is_full ? s->length : 1, s->inner > 1 ? s->inner : 0},
                          {s->varying[AXIS_OUTER], is_full ? s->varying[AXIS_LENGTH] : NULL, s->varying[AXIS_INNER]}};
}

/* A member's input along the group's axes. False if it does not lie so, or vectors could not load it. */
static bool align(const struct group *g, const struct view *input, struct view *out)
{
    int64_t elements = shape_elements(&input->shape);
    struct shape shape = shape_in(g, elements);
    if (shape_elements(&shape) != elements || !view_regroup(input, &shape, out))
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

static int translate(struct group *, int member);

static int translate_input(void *group, const struct view *input)
{
    struct group *g = group;
    int member = place_of(g, input->tensor->producer);
    struct view aligned;
    if (member >= 0)
        return translate(g, member);
    return align(g, input, &aligned) ? draft_read(g->draft, input, aligned) : -1;
}

/* The member's term, or -1 if the expression cannot have it. */
static int translate(struct group *g, int member)
{
    const struct node *node = g->members[member];
    if (!g->terms[member] && node->kind == NODE_REDUCE) {
        struct node prologue = {NODE_MAP, .inputs = node->inputs, .map.formula = (struct formula *)node->prologue};
        int x = node->prologue ? draft_map(g->draft, &prologue, translate_input, g) : translate_input(g, node->inputs);
        struct term term = {TERM_REDUCE, DTYPE_F32, reduction_op(node->reduce.how), .operands = {x}};
        g->terms[member] = 1 + expression_add(&g->draft->e, term);
    } else if (!g->terms[member]) {
        g->terms[member] = 1 + draft_map(g->draft, node, translate_input, g);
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

/* Such a task is untuned, and gives up the wide vectors of bytes. That pays only beside a math function. */
static bool gains_by_converting(const struct task *task)
{
    const struct formula *formula = &task->expression->formula;
    bool reads_levels = false;
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++)
        reads_levels |= term->kind == TERM_INPUT && dtype_is_narrow(term->dtype);
    return reads_levels && formula_survey(formula).functions && task_check(task, &(struct error){0});
}

static bool become_task(struct group *g)
{
    struct draft draft = draft_begin(g->graph, shape_in(g, elements_of(&g->split)));
    struct node *root = g->members[0];
    g->draft = &draft;
    bool is_whole = translate(g, 0) >= 0 && expression_reduces(&draft.e);
    g->draft = NULL;
    struct task task = is_whole ? draft_task(&draft) : (struct task){0};
    if (!is_whole || !(g->converts ? gains_by_converting(&task) : is_worth_tuning(&task, elements_of(&g->split))) ||
        task_elements(&task, OPERAND_Y) != root->output->count)
        return false;
    root->label = label_of(g);
    draft_finish(&draft, root);
    return true;
}

static void take_in(struct graph *graph, bool taken[], struct node *root, bool converts)
{
    struct group alone = {graph, taken, .members = {root}, .count = 1, .converts = converts};
    const struct node *reduction = nearest_reduction(&alone, root, SEARCH_DEPTH);
    if (!reduction)
        return;
    alone.split = reduction->reduce.split;
    struct group whole = alone;
    if (may_join(&whole, root)) {
        grow(&whole);
        if (become_task(&whole)) {
            for (int i = 0; i < whole.count; i++)
                taken[whole.members[i]->output->id] = true;
            return;
        }
    }
    if (root == reduction && !converts)
        become_task(&alone);
}

void make_expressions(struct graph *graph)
{
    struct arena scratch = {0};
    bool *taken = ARENA_ARRAY(&scratch, bool, graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        take_in(graph, taken, graph->nodes.items[i], true);
        take_in(graph, taken, graph->nodes.items[i], false);
    }
    arena_free(&scratch);
}
