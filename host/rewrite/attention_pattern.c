/* Works back from attention's weights to the product that gave its scores. Every tensor on the way has the scores'
 * elements in their order, whatever shape it is seen in. */
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/rewrite/attention.h"

#include <math.h>

enum { MOST_STEPS = 8 };

/* The map that made all of the view, if it is this one operation on its inputs in their order. */
static const struct node *made_by(const struct view *view, enum op op)
{
    const struct node *map = view->tensor->producer;
    if (!map || map->kind != NODE_MAP || !view_is_whole(view))
        return NULL;
    const struct formula *formula = map->map.formula;
    const struct term *last = &formula->terms[formula->count - 1];
    int arity = op_arity(op);
    bool matches =
        formula->count == arity + 1 && map->input_count == arity && last->kind == TERM_APPLY && last->op == op;
    for (int i = 0; matches && i < arity; i++)
        matches = last->operands[i] == i && formula->terms[i].kind == TERM_INPUT && formula->terms[i].operands[0] == i;
    return matches ? map : NULL;
}

static bool is_all(const struct view *view, double value)
{
    struct view distinct = view_without_repeats(*view);
    return view_is_constant(view) && view_is_all(&distinct, value);
}

static bool are_one_tensor(const struct view *a, const struct view *b)
{
    return a->tensor == b->tensor && view_is_whole(a) && view_is_whole(b);
}

/* Whether `spread` repeats, along each row of `x`, that row's reduction. */
static bool reduces_rows(const struct view *spread, enum reduction how, const struct view *x, int64_t length)
{
    const struct node *node = spread->tensor->producer;
    int64_t rows = x->tensor->count / length;
    struct view matrix;
    return node && node->kind == NODE_REDUCE && node->reduce.how == how && node->reduce.split.length == length &&
           node->reduce.split.inner == 1 && are_one_tensor(&node->inputs[0], x) &&
           view_reshape(spread, &(struct shape){2, {rows, length}}, &matrix) && !matrix.offset &&
           (rows == 1 || matrix.strides[0] == 1) && !matrix.strides[1];
}

static const struct view *softmax_input(const struct view *weights, int64_t length)
{
    const struct node *division = made_by(weights, OP_DIVIDE);
    const struct node *powers = division ? made_by(&division->inputs[0], OP_EXP) : NULL;
    const struct node *shift = powers ? made_by(&powers->inputs[0], OP_SUBTRACT) : NULL;
    bool is_softmax = shift && reduces_rows(&division->inputs[1], REDUCE_SUM, &division->inputs[0], length) &&
                      reduces_rows(&shift->inputs[1], REDUCE_MAX, &shift->inputs[0], length);
    return is_softmax ? &shift->inputs[0] : NULL;
}

/* PyTorch writes where(isnan(p), 0, p) after a softmax. */
static const struct view *before_nan_guard(const struct view *view)
{
    const struct node *choice = made_by(view, OP_SELECT);
    const struct node *negation =
        choice && is_all(&choice->inputs[1], 0) ? made_by(&choice->inputs[0], OP_EQUAL) : NULL;
    const struct node *test =
        negation && is_all(&negation->inputs[1], 0) ? made_by(&negation->inputs[0], OP_EQUAL) : NULL;
    bool guards = test && are_one_tensor(&test->inputs[0], &choice->inputs[2]) &&
                  are_one_tensor(&test->inputs[1], &choice->inputs[2]);
    return guards ? &choice->inputs[2] : NULL;
}

/* The other input of a map that multiplies or divides by one positive constant of a usual size; or NULL. */
static const struct view *scaled_input(const struct node *map, double *factor)
{
    enum op op;
    if (!map || map->kind != NODE_MAP || !map_is_binary(map, &op) || (op != OP_MULTIPLY && op != OP_DIVIDE))
        return NULL;
    for (int side = 0; side <= (op == OP_MULTIPLY); side++) {
        const struct view *constant = &map->inputs[1 - side];
        double value = view_is_constant(constant) && view_is_uniform(constant) ? view_number(constant, 0) : 0;
        *factor = op == OP_DIVIDE ? 1 / value : value;
        if (value > 0x1p-12 && value < 0x1p12)
            return &map->inputs[side];
    }
    return NULL;
}

struct view view_behind(struct view view, double *scale)
{
    for (int step = 0; step < MOST_STEPS; step++) {
        const struct node *map = view.tensor->producer;
        double factor = 1;
        const struct view *source = node_is_copy(map) ? &map->inputs[0] : scale ? scaled_input(map, &factor) : NULL;
        struct view composed;
        if (!source || !view_compose(source, &view, &composed))
            break;
        view = composed;
        if (scale)
            *scale *= factor;
    }
    return view;
}

struct view values_of(struct graph *graph, const struct node *product, const struct shape *weights)
{
    const struct dense *dense = &product->task.dense;
    int last = weights->rank - 1;
    struct shape shape = *weights;
    shape_copy_axis(&shape, last - 1, weights, last);
    shape_fix_axis(&shape, last, dense->n);

    struct view values = view_permute(product->inputs[OPERAND_W], (const int[]){0, 2, 1});
    values.shape.sizes[0] = shape_product(weights, 0, last - 1);
    values.strides[0] = dense->batch > 1 ? values.strides[0] : 0;
    values = view_behind(graph_relabel(graph, values, shape), NULL);

    /* A copy of dequantized values is a copy of their levels. */
    struct quantized q;
    if (graph_uniform_levels(graph, values, &q) && node_is_copy(q.levels.tensor->producer))
        return graph_expand_like(graph, &q, view_behind(q.levels, NULL));
    return values;
}

/* One of the pattern's tables in the shape of a later map, or else `usual` everywhere. */
static struct view table_as(struct graph *graph, struct view table, const struct view *like, double usual)
{
    return table.tensor ? graph_relabel(graph, table, like->shape) : graph_scalar(graph, DTYPE_F32, usual);
}

static bool is_never_positive(const struct view *view)
{
    struct view distinct = view_without_repeats(*view);
    for (int64_t i = 0; view_is_constant(view) && i < shape_elements(&distinct.shape); i++)
        if (!(view_number(&distinct, i) <= 0))
            return false;
    return view_is_constant(view);
}

static void add_fill(struct graph *graph, const struct node *choice, int kept, struct attention_pattern *out)
{
    struct view sides[3];
    sides[kept] = table_as(graph, out->fill, choice->inputs, 1);
    sides[3 - kept] = choice->inputs[3 - kept];
    out->fill = graph_select(graph, choice->inputs[0], sides[1], sides[2]);
    if (!out->mask.tensor)
        return;
    sides[kept] = table_as(graph, out->mask, choice->inputs, 0);
    sides[3 - kept] = graph_scalar(graph, DTYPE_F32, 0);
    out->mask = graph_select(graph, choice->inputs[0], sides[1], sides[2]);
}

static void add_factor(struct graph *graph, double factor, struct attention_pattern *out)
{
    *(out->cap > 0 ? &out->cap : &out->scale) *= factor;
    if (out->fill.tensor)
        out->fill = graph_with(graph, OP_MULTIPLY, out->fill, factor);
    if (out->mask.tensor)
        out->mask = graph_with(graph, OP_MULTIPLY, out->mask, factor);
}

static bool is_plain_product(const struct node *node, int64_t length)
{
    if (!node || node->kind != NODE_TASK || node->task.kind != &dense_kind)
        return false;
    return node->task.type == TYPE_F32 && node->task.dense.n == length && !node->task.epilogue.bias;
}

static bool find_scores(struct graph *graph, const struct view *view, int64_t length, int steps,
                        struct attention_pattern *out)
{
    const struct node *node = view->tensor->producer, *sum = made_by(view, OP_ADD), *choice = made_by(view, OP_SELECT);
    double factor;
    const struct view *scaled = scaled_input(node, &factor);
    if (!view_is_whole(view) || !steps)
        return false;
    if (is_plain_product(node, length)) {
        out->scores = node;
        return true;
    }
    if (scaled && find_scores(graph, scaled, length, steps - 1, out)) {
        add_factor(graph, factor, out);
        return true;
    }
    const struct node *capping = made_by(view, OP_TANH);
    if (capping && find_scores(graph, capping->inputs, length, steps - 1, out)) {
        bool is_of_product = out->cap == 0 && !out->fill.tensor && !out->mask.tensor;
        *out = (struct attention_pattern){out->scores, is_of_product ? out->scale : 1, is_of_product,
                                          .zero_nan = out->zero_nan};
        return is_of_product;
    }
    for (int side = 0; sum && side < 2; side++) {
        struct view added = sum->inputs[1 - side];
        if (!find_scores(graph, &sum->inputs[side], length, steps - 1, out))
            continue;
        if (!is_all(&added, 0))
            out->mask =
                out->mask.tensor ? graph_binary(graph, OP_ADD, table_as(graph, out->mask, &added, 0), added) : added;
        return true;
    }
    for (int kept = 1; choice && kept <= 2; kept++) {
        if (is_never_positive(&choice->inputs[3 - kept]) &&
            find_scores(graph, &choice->inputs[kept], length, steps - 1, out)) {
            add_fill(graph, choice, kept, out);
            return true;
        }
    }
    return false;
}

bool find_attention(struct graph *graph, struct view weights, struct attention_pattern *out)
{
    int64_t length = weights.shape.sizes[weights.shape.rank - 1];
    const struct view *guarded = before_nan_guard(&weights);
    const struct view *scores = softmax_input(guarded ? guarded : &weights, length);
    *out = (struct attention_pattern){.scale = 1, .zero_nan = guarded != NULL};
    return scores && find_scores(graph, scores, length, MOST_STEPS, out);
}
