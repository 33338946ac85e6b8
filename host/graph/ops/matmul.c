#include "host/graph/composite/composite.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/ops/product.h"
#include "host/graph/strides.h"

#include <string.h>

static struct shape with_matrix(struct shape batch, const struct shape *matrices)
{
    shape_append(&batch, matrices, matrices->rank - 2, matrices->rank);
    return batch;
}

/* A product of the trip's part of a tensor from outside the loop is that part of one product, made before the loop.
 * The result has no tensor unless `a` is such a part. */
static struct view multiply_before_loop(struct graph *graph, const struct view *a, struct view b,
                                        const struct shape *result)
{
    const struct node *pick = a->tensor->producer;
    const struct scope *loop = graph->scope;
    if (!loop || loop->is_branch || !pick || pick->kind != NODE_GATHER || pick->input_count != 2 ||
        pick->gather.count != 1 || a->tensor->scope != loop || !view_is_whole(a) || b.shape.rank != 2 ||
        !view_is_known(&b))
        return (struct view){0};
    const struct view *all = &pick->inputs[0];
    int last = all->shape.rank - 1;
    if (view_is_constant(all) || all->tensor->scope == loop || pick->gather.split.length > loop->trips->most ||
        pick->gather.axis == last || all->shape.sizes[last] != b.shape.sizes[0])
        return (struct view){0};
    return graph_relabel(graph, graph_gather(graph, graph_matmul(graph, *all, b), pick->inputs[1], pick->gather.axis),
                         *result);
}

static struct view padded_to_greatest(struct graph *graph, struct view x, int axis)
{
    const struct size *greatest = size_constant(graph->sizes, x.shape.sizes[axis]);
    const struct size *amounts[] = {size_constant(graph->sizes, 0),
                                    size_step(graph->sizes, greatest, graph_extent(graph, &x.shape, axis), -1)};
    x = graph_pad_axis(graph, x, axis, amounts, PAD_CONSTANT, graph_scalar(graph, view_dtype(&x), 0));
    shape_fix_axis(&x.shape, axis, greatest->constant);
    return x;
}

static struct view multiply(struct graph *, struct view a, struct view b, const struct shape *result);

/* Packed integers have sums by column, for which the columns and the depth must be fixed. */
static struct view multiply_padded(struct graph *graph, struct view a, struct view b, const struct shape *result)
{
    int last = result->rank - 1, b_last = b.shape.rank - 1;
    bool columns_vary = b.shape.varying[b_last];
    struct shape padded = *result;
    if (columns_vary)
        padded.varying[last] = NULL;
    a = padded_to_greatest(graph, a, a.shape.rank - 1);
    b = padded_to_greatest(graph, padded_to_greatest(graph, b, b_last - 1), b_last);
    struct view y = multiply(graph, a, b, &padded);
    y.shape = *result;
    return y;
}

/* Both have their batch axes in full, unless the weights are shared. */
static struct view multiply(struct graph *graph, struct view a, struct view b, const struct shape *result)
{
    int a_last = a.shape.rank - 1, b_last = b.shape.rank - 1;
    if (view_dtype(&a) == DTYPE_I32 && (b.shape.varying[b_last - 1] || b.shape.varying[b_last]))
        return multiply_padded(graph, a, b, result);

    int64_t k = a.shape.sizes[a_last], n = b.shape.sizes[b_last], batch = shape_product(&b.shape, 0, b_last - 1);
    struct task task = {&dense_kind, .dense = {batch, shape_product(&a.shape, 0, a_last) / batch, n, k}};
    const struct size *sizes[DENSE_NUMBERS] = {
        [DENSE_BATCH] = batch > 1 ? graph_varying_extents(graph, &b.shape, 0, b_last - 1) : NULL,
        [DENSE_ROWS] = graph_varying_extents(graph, &a.shape, batch > 1 ? a_last - 1 : 0, a_last),
        [DENSE_COLUMNS] = b.shape.varying[b_last],
        [DENSE_DEPTH] = b.shape.varying[b_last - 1],
    };
    task_set_box(graph->arena, &task, sizes);
    graph_check_shape(graph, &b.shape);
    if (shape_fits(&a.shape) && shape_fits(result)) /* or else it is refused later, unless it is part of attention */
        graph_check_task(graph, &task);

    struct shape matrices = {3, {batch, k, n}, {sizes[DENSE_BATCH], sizes[DENSE_DEPTH], sizes[DENSE_COLUMNS]}};
    struct shape batches = b.shape;
    batches.rank -= 2;
    b = (shape_varies_inside(&batches) ? graph_reshape : graph_relabel)(graph, b, matrices);
    return graph_add_product(graph, &task, a, view_permute(b, (const int[]){0, 2, 1}), result);
}

static const char batch_letters[MAX_RANK] = "abcdef";

/* Drops the batch axes along which the operand broadcasts. Returns Einsum's letters for those that are left. */
static const char *own_batch_letters(struct graph *graph, struct view *x, int batch_rank)
{
    char *own = arena_alloc(graph->arena, MAX_RANK, 1);
    int rank = x->shape.rank - 2;
    struct shape kept = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (x->shape.sizes[axis] == 1 && !x->shape.varying[axis])
            continue;
        own[kept.rank] = batch_letters[batch_rank - rank + axis];
        shape_append(&kept, &x->shape, axis, axis + 1);
    }
    *x = graph_relabel(graph, *x, with_matrix(kept, &x->shape));
    return own;
}

/* Repeats neither operand: a batch axis that only one has joins its rows or columns. */
static struct view multiply_without_repeats(struct graph *graph, struct view a, struct view b,
                                            const struct shape *batch)
{
    struct view operands[] = {a, b};
    const char *of_a = own_batch_letters(graph, &operands[0], batch->rank);
    const char *of_b = own_batch_letters(graph, &operands[1], batch->rank);
    char of_result[MAX_RANK] = "", *end = of_result;
    for (const char *letter = batch_letters; *letter; letter++)
        if (strchr(of_a, *letter) || strchr(of_b, *letter))
            *end++ = *letter;
    return graph_einsum(graph, arena_printf(graph->arena, "%smk,%skn->%smn", of_a, of_b, of_result), operands, 2);
}

static bool repeats_past_limit(const struct shape *own, const struct shape *repeated)
{
    return !shape_fits(repeated) && shape_elements(repeated) > shape_elements(own);
}

/* Of a tile's lanes, one column would fill only one. Sums along the rows fill them all. */
static bool is_column_of_floats(const struct view *a, const struct view *b)
{
    enum { LEAST_ROWS = 16, LEAST_DEPTH = 16 };
    bool are_floats =
        view_dtype(a) == DTYPE_F32 && view_dtype(b) == DTYPE_F32 && !a->tensor->origin && !b->tensor->origin;
    return are_floats && b->shape.rank == 2 && b->shape.sizes[1] == 1 && !shape_varies(&b->shape) &&
           b->shape.sizes[0] >= LEAST_DEPTH && shape_product(&a->shape, 0, a->shape.rank - 1) >= LEAST_ROWS &&
           view_is_contiguous(a) && shape_fits(&a->shape);
}

struct view graph_matmul(struct graph *graph, struct view a, struct view b)
{
    GRAPH_REQUIRE(graph, a.shape.rank && b.shape.rank, "it cannot multiply scalars");
    bool a_is_vector = a.shape.rank == 1, b_is_vector = b.shape.rank == 1;
    a = graph_factor(graph, a_is_vector ? graph_unsqueeze(graph, a, 0) : a);
    b = graph_factor(graph, b_is_vector ? graph_unsqueeze(graph, b, 1) : b);
    int a_depth = a.shape.rank - 1, b_depth = b.shape.rank - 2;
    if (a.shape.varying[a_depth] || b.shape.varying[b_depth])
        graph_match_axes(graph, &a.shape, a_depth, &b.shape, b_depth);
    GRAPH_REQUIRE(graph, a.shape.sizes[a_depth] == b.shape.sizes[b_depth], "it cannot multiply %s by %s",
                  shape_label(&a.shape).text, shape_label(&b.shape).text);

    struct shape a_batch = a.shape, b_batch = b.shape;
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    struct shape batch = graph_common_shape(graph, &a_batch, &b_batch), result = batch;
    shape_append(&result, &a.shape, a_depth - 1, a_depth - a_is_vector);
    shape_append(&result, &b.shape, b_depth + 1, b.shape.rank - b_is_vector);
    if (!shape_elements(&a.shape) || !shape_elements(&b.shape))
        return graph_broadcast(graph, graph_scalar(graph, view_dtype(&a), 0), &result);

    if (either_is_double(&a, &b))
        return graph_relabel(graph, graph_matmul_doubles(graph, a, b), result);

    if (is_column_of_floats(&a, &b)) {
        struct view products = graph_binary(graph, OP_MULTIPLY, a, view_permute(b, (const int[]){1, 0}));
        return graph_relabel(graph, graph_reduce(graph, REDUCE_SUM, products, 1U << a_depth), result);
    }

    struct shape a_shape = with_matrix(batch, &a.shape), b_shape = with_matrix(batch, &b.shape);
    bool is_shared = shape_elements(&b_batch) == 1;
    if (repeats_past_limit(&a.shape, &a_shape) || (!is_shared && repeats_past_limit(&b.shape, &b_shape)))
        return graph_relabel(graph, multiply_without_repeats(graph, a, b, &batch), result);

    a = graph_broadcast(graph, a, &a_shape);
    struct view y = multiply_before_loop(graph, &a, b, &result);
    return y.tensor ? y : multiply(graph, a, is_shared ? b : graph_broadcast(graph, b, &b_shape), &result);
}
