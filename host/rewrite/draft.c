#include "host/rewrite/draft.h"

#include "host/graph/flow/varying.h"
#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/task/box.h"
#include "host/task/workload.h"

#include <string.h>

struct shape merged_shape(struct graph *graph, const struct view views[], int count)
{
    const struct shape *own = &views[0].shape;
    struct shape shape = {0};
    for (int begin = 0, end = 0; end < own->rank || !shape.rank; begin = end) {
        for (bool even = true; even && end < own->rank; end += even)
            for (int i = 0; i < count; i++)
                even &= view_is_even(&views[i], begin, end + 1);
        shape.sizes[shape.rank] = shape_product(own, begin, end);
        shape.varying[shape.rank++] = graph_varying_extents(graph, own, begin, end);
    }
    return shape;
}

struct draft draft_begin(struct graph *graph, struct shape shape)
{
    struct draft draft = {graph, shape, {.shape = shape_greatest(&shape)}};
    for (int axis = 0; axis < shape.rank; axis++)
        draft.numbers[axis] = shape.varying[axis];
    return draft;
}

struct view with_zero_strides(struct view view)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        view.strides[axis] = axis < view.shape.rank && view.shape.sizes[axis] > 1 ? view.strides[axis] : 0;
    return view;
}

static void take_strides(struct draft *draft, int input, const struct view *aligned, int64_t strides[MAX_RANK])
{
    memcpy(strides, aligned->strides, sizeof aligned->strides);
    for (int axis = 0; axis < draft->shape.rank; axis++)
        draft->numbers[stride_number(&draft->e, input, axis)] = view_step(aligned, axis);
}

static bool is_same_input(const struct view *a, const struct view *b)
{
    return view_is_constant(a) ? view_equal(a, b) : a->tensor == b->tensor && a->offset == b->offset;
}

/* A library stores a constant as its distinct elements, in order. */
int draft_input(struct draft *draft, const struct view *view, struct view aligned)
{
    struct expression *e = &draft->e;
    struct view given = *view;
    aligned = with_zero_strides(aligned);
    if (view_is_constant(view)) {
        given = view_without_repeats(aligned);
        aligned = with_zero_strides(view_contiguous(view->tensor, &given.shape));
    }
    for (int input = 0; input < e->input_count && !e->interleaves; input++)
        if (is_same_input(&draft->inputs[input], &given) &&
            memcmp(e->strides[input], aligned.strides, sizeof aligned.strides) == 0)
            return input;
    if (e->input_count == MAX_EXPRESSION_INPUTS)
        return -1;
    draft->inputs[e->input_count] = given;
    take_strides(draft, e->input_count, &aligned, e->strides[e->input_count]);
    return e->input_count++;
}

int draft_read(struct draft *draft, const struct view *view, struct view aligned)
{
    int input = draft_input(draft, view, aligned);
    struct term term = {.kind = TERM_INPUT, .dtype = view_dtype(view), .operands = {input}};
    return input < 0 ? -1 : expression_add(&draft->e, term);
}

struct translation {
    struct draft *draft;
    const struct node *map;
    int (*read)(void *context, const struct view *);
    void *context;
    int known[MAX_TERMS]; /* from 1 */
};

static int translate(struct translation *t, int position)
{
    const struct term *own = &t->map->map.formula->terms[position];
    if (t->known[position])
        return t->known[position] - 1;
    struct term term = {.kind = own->kind, .dtype = own->dtype};
    if (own->kind == TERM_CONSTANT)
        term.value = own->dtype == DTYPE_F32 ? (union scalar){.real = (float)own->value.real} : own->value;
    if (own->kind == TERM_APPLY)
        term.op = own->op;
    for (int i = 0; i < term_arity(own); i++)
        term.operands[i] = translate(t, own->operands[i]);

    int result = own->kind == TERM_INPUT ? t->read(t->context, &t->map->inputs[own->operands[0]])
                                         : expression_add(&t->draft->e, term);
    t->known[position] = result + 1;
    return result;
}

int draft_map(struct draft *draft, const struct node *map, int (*read)(void *, const struct view *), void *context)
{
    return translate(&(struct translation){draft, map, read, context}, map->map.formula->count - 1);
}

void draft_place(struct draft *draft, struct view aligned)
{
    aligned = with_zero_strides(aligned);
    draft->e.has_y_strides = true;
    take_strides(draft, draft->e.input_count, &aligned, draft->e.y_strides);
}

struct task draft_task(struct draft *draft)
{
    struct task task = {&expression_kind, .expression = &draft->e};
    task_set_box(draft->graph->arena, &task, draft->numbers);
    return task;
}

void draft_finish(struct draft *draft, struct node *node)
{
    struct arena *arena = draft->graph->arena;
    node->kind = NODE_TASK;
    node->task = draft_task(draft);
    node->task.expression = arena_copy(arena, &draft->e, sizeof draft->e);
    node->inputs = ARENA_ARRAY(arena, struct view, OPERAND_Y);
    node->input_count = OPERAND_Y;
    for (int i = 0; i < draft->e.input_count; i++)
        node->inputs[expression_operand(i)] = draft->inputs[i];
    node->is_untuned = !is_worth_tuning(&node->task, shape_elements(&draft->shape));
}

bool is_worth_tuning(const struct task *task, int64_t elements)
{
    enum { LEAST_ELEMENTS = 4096 }; /* fewer take about a microsecond, which no knob can change */
    struct arena scratch = {0};
    struct error why;
    bool ok = elements >= LEAST_ELEMENTS && task_check(task, &why) && task_check_trials(task, &why) &&
              strlen(workload_spell(&scratch, task)) <= MAX_WORKLOAD_LENGTH;
    arena_free(&scratch);
    return ok;
}
