/* Element by element, through any strides. A concatenation is a copy for each piece. */

#include "host/graph/view.h"
#include "host/loop/math.h"
#include "host/template/plain/plain.h"

struct sweep {
    const struct formula *formula;
    const struct array *arrays[MAX_FORMULA_INPUTS + 1]; /* the inputs, and then the output */
    struct view views[MAX_FORMULA_INPUTS + 1];
    int input_count;
    expr row_starts[MAX_FORMULA_INPUTS + 1], chunk_start;
};

static void drop_axis(struct sweep *sweep, int axis, int64_t merged_size)
{
    for (struct view *view = sweep->views; view <= &sweep->views[sweep->input_count]; view++) {
        for (int i = axis; i + 1 < view->shape.rank; i++) {
            view->shape.sizes[i] = view->shape.sizes[i + 1];
            view->strides[i] = view->strides[i + 1];
        }
        view->shape.rank--;
        if (merged_size)
            view->shape.sizes[axis] = merged_size;
    }
}

/* Merges the axes that every operand steps through evenly, and leaves at least two. */
static void simplify_axes(struct sweep *sweep)
{
    const struct shape *shape = &sweep->views[0].shape;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        bool even = axis + 1 < shape->rank;
        for (int i = 0; even && i <= sweep->input_count; i++)
            even = sweep->views[i].strides[axis] == sweep->views[i].strides[axis + 1] * shape->sizes[axis + 1];
        if (shape->sizes[axis] == 1 || even)
            drop_axis(sweep, axis, shape->sizes[axis] == 1 ? 0 : shape->sizes[axis] * shape->sizes[axis + 1]);
    }
    for (struct view *view = sweep->views; view <= &sweep->views[sweep->input_count]; view++) {
        while (view->shape.rank < 2) {
            view->shape.sizes[1] = view->shape.sizes[0];
            view->strides[1] = view->strides[0];
            view->shape.sizes[0] = 1;
            view->shape.rank++;
        }
    }
}

/* Vectors run along the last axis. If that is very short and the one before is not, they swap. */
static void choose_vector_axis(struct sweep *sweep, int lanes)
{
    const struct shape *shape = &sweep->views[0].shape;
    int last = shape->rank - 1, order[MAX_RANK];
    bool contiguous = true;
    for (int i = 0; i <= sweep->input_count; i++)
        contiguous &= sweep->views[i].strides[last] == 0 || sweep->views[i].strides[last] == 1;
    if (contiguous || shape->sizes[last] > 4 || shape->sizes[last - 1] < lanes)
        return;
    for (int axis = 0; axis <= last; axis++)
        order[axis] = axis < last - 1 ? axis : 2 * last - 1 - axis;
    for (int i = 0; i <= sweep->input_count; i++)
        sweep->views[i] = view_permute(sweep->views[i], order);
}

static void emit_vector(struct builder *b, void *context, expr start, int count)
{
    const struct sweep *sweep = context;
    int lanes = count == 1 ? 1 : b->lanes;
    expr values[MAX_FORMULA_INPUTS];
    for (int i = 0; i <= sweep->input_count; i++) {
        int64_t stride = sweep->views[i].strides[sweep->views[i].shape.rank - 1];
        struct access access = {sweep->arrays[i],
                                ir_step(b, sweep->row_starts[i], ir_step(b, sweep->chunk_start, start, 1), stride),
                                count, stride};
        if (i == sweep->input_count)
            ir_store_strided(b, access, ir_formula(b, sweep->formula, values, lanes));
        else
            values[i] = stride ? ir_load_strided(b, access, lanes)
                               : ir_spread(b, ir_load_scalar(b, access.array, access.index), lanes);
    }
}

static void emit_chunk(struct builder *b, void *context, expr start, int count)
{
    struct sweep *sweep = context;
    sweep->chunk_start = start;
    ir_pieces(b, "i", count, b->lanes, emit_vector, sweep);
}

/* An item is a block of rows, or a chunk of one long row. */
static void lower_sweep(struct builder *b, struct sweep *sweep)
{
    simplify_axes(sweep);
    choose_vector_axis(sweep, b->lanes);
    const struct shape *shape = &sweep->views[0].shape;
    int row_axis = shape->rank - 2;
    int64_t rows = shape->sizes[row_axis], length = shape->sizes[row_axis + 1], chunk = MIN(length, PLAIN_GRAIN);
    int64_t block = divide_up(PLAIN_GRAIN, chunk), chunks = divide_up(length, chunk), blocks = divide_up(rows, block);

    expr item = ir_stage(b, "map", shape_product(shape, 0, row_axis) * blocks * chunks), position[MAX_RANK];
    for (int axis = 0; axis < row_axis; axis++)
        position[axis] =
            ir_let(b, "position",
                   ir_digit(b, item, shape_product(shape, axis + 1, row_axis) * blocks * chunks, shape->sizes[axis]));
    position[row_axis] = ir_loop_in_block(b, "row", ir_digit(b, item, chunks, blocks), block, rows);
    for (int i = 0; i <= sweep->input_count; i++) {
        expr start = ir_index(b, sweep->views[i].offset);
        for (int axis = 0; axis <= row_axis; axis++)
            start = ir_step(b, start, position[axis], sweep->views[i].strides[axis]);
        sweep->row_starts[i] = ir_let(b, "start", start);
    }
    ir_piece(b, ir_digit(b, item, 1, chunks), length, (int)chunk, emit_chunk, sweep);
    ir_end(b);
    ir_end(b);
}

void lower_map(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    struct sweep sweep = {.formula = node->map.formula, .input_count = node->input_count};
    for (int i = 0; i < node->input_count; i++) {
        sweep.arrays[i] = plain->inputs[i];
        sweep.views[i] = node->inputs[i];
    }
    sweep.arrays[node->input_count] = plain->output;
    sweep.views[node->input_count] = view_contiguous(node->output, &node->inputs[0].shape);
    lower_sweep(b, &sweep);
}

void lower_concat(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    struct formula copy = {0};
    formula_input(&copy, 0, node->output->dtype);
    for (int i = 0; i < node->input_count; i++)
        lower_sweep(b, &(struct sweep){.formula = &copy,
                                       .arrays = {plain->inputs[i], plain->output},
                                       .views = {node->inputs[i], node->places[i]},
                                       .input_count = 1});
}
