/* Element by element, through any strides. A concatenation is a copy for each piece. */

#include "host/graph/view.h"
#include "host/loop/math.h"
#include "host/template/parts/shuffles.h"
#include "host/template/plain/plain.h"

#include <assert.h>
#include <string.h>

/* A transposition does this many squares in a line, so that the processor's prefetcher finds their streams. */
enum { LEAST_BAND = 64 };

struct sweep {
    const struct plain *plain;
    const struct formula *formula;
    const struct array *table;                          /* of the formula's results, or NULL */
    const struct array *arrays[MAX_FORMULA_INPUTS + 1]; /* the inputs, and then the output */
    struct view views[MAX_FORMULA_INPUTS + 1];
    int input_count;
    expr row_starts[MAX_FORMULA_INPUTS + 1], chunk_start;
    bool interleaves; /* each input goes through the formula alone, and the results take turns in the output */
    int rows;         /* in a transposition: how many are being done together */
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

static struct access access_at(struct builder *b, const struct sweep *sweep, int operand, expr position, int count)
{
    int64_t stride = sweep->views[operand].strides[sweep->views[operand].shape.rank - 1];
    return (struct access){sweep->arrays[operand], ir_step(b, sweep->row_starts[operand], position, stride), count,
                           stride};
}

static expr compute(struct builder *b, const struct sweep *sweep, const expr inputs[])
{
    return sweep->table ? ir_let(b, "entry", ir_lookup(b, sweep->table, inputs[0]))
                        : ir_formula(b, sweep->formula, inputs, inputs[0]->lanes);
}

static void emit_vector(struct builder *b, void *context, expr start, int count)
{
    const struct sweep *sweep = context;
    int inputs = sweep->input_count;
    int lanes = sweep->interleaves ? b->lanes : count == 1 ? 1 : plain_lanes(b, sweep->plain, count);
    assert(inputs > 0);
    expr values[MAX_FORMULA_INPUTS], position = ir_step(b, sweep->chunk_start, start, 1);
    for (int i = 0; i < inputs; i++)
        values[i] = ir_let(b, "x", load_along(b, access_at(b, sweep, i, position, count), lanes));
    struct access to = access_at(b, sweep, inputs, position, count);
    if (!sweep->interleaves) {
        ir_store_strided(b, to, compute(b, sweep, values));
        return;
    }
    for (int i = 0; i < inputs; i++)
        values[i] = compute(b, sweep, &values[i]);
    store_interleaved(b, to, values, inputs);
}

static void emit_chunk(struct builder *b, void *context, expr start, int count)
{
    struct sweep *sweep = context;
    sweep->chunk_start = start;
    ir_pieces(b, "i", count, b->lanes, emit_vector, sweep);
}

/* Sets where each operand's row begins. `outer` counts through the axes before the rows'. */
static void locate_rows(struct builder *b, struct sweep *sweep, expr outer, expr row)
{
    const struct shape *shape = &sweep->views[0].shape;
    int row_axis = shape->rank - 2;
    for (int i = 0; i <= sweep->input_count; i++) {
        expr start = ir_step(b, ir_index(b, sweep->views[i].offset), row, sweep->views[i].strides[row_axis]);
        for (int axis = 0; axis < row_axis; axis++)
            start = ir_step(b, start, ir_digit(b, outer, shape_product(shape, axis + 1, row_axis), shape->sizes[axis]),
                            sweep->views[i].strides[axis]);
        sweep->row_starts[i] = ir_let(b, "start", start);
    }
}

static bool shuffles_well(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype_is_narrow(dtype);
}

/* x86 moves bytes and words cheaply only within 128 bits, so those are what they are shuffled in. */
static void fit_lanes_to_shuffles(struct builder *b, enum dtype shuffled)
{
    if (dtype_is_narrow(shuffled))
        b->lanes = SHUFFLE_BYTES / dtype_size(shuffled);
}

/* For a sweep of one input: the axis along which that is contiguous, if the output is so along another. Else -1. */
static int transposed_axis(const struct sweep *sweep)
{
    const struct view *from = &sweep->views[0], *to = &sweep->views[1];
    int last = from->shape.rank - 1;
    if (sweep->input_count != 1 || !shuffles_well(sweep->arrays[0]->dtype) || !shuffles_well(sweep->arrays[1]->dtype) ||
        to->strides[last] != 1 || from->strides[last] == 1 || from->strides[last] == 0)
        return -1;
    for (int axis = 0; axis < last; axis++)
        if (from->strides[axis] == 1 && from->shape.sizes[axis] > 2)
            return axis;
    return -1;
}

static bool narrows(const struct sweep *sweep)
{
    return dtype_size(sweep->arrays[1]->dtype) < dtype_size(sweep->arrays[0]->dtype);
}

/* The square is read along the rows' axis, and written along the last. It turns while it has the narrower type. */
static void emit_square(struct builder *b, void *context, expr column, int columns)
{
    const struct sweep *sweep = context;
    int row_axis = sweep->views[0].shape.rank - 2;
    struct access from = access_at(b, sweep, 0, column, 1), to = access_at(b, sweep, 1, column, 1);
    expr vectors[MAX_LANES], x_start = ir_let(b, "from", from.index), y_start = ir_let(b, "to", to.index);
    for (int i = 0; i < columns; i++) {
        expr x = ir_let(b, "x", ir_load(b, from.array, ir_offset(b, x_start, i * from.stride), sweep->rows));
        vectors[i] = narrows(sweep) ? compute(b, sweep, &x) : x;
    }
    transpose_vectors(b, vectors, columns);
    for (int i = 0; i < sweep->rows; i++)
        ir_store(b, to.array, ir_offset(b, y_start, i * sweep->views[1].strides[row_axis]), columns,
                 narrows(sweep) ? vectors[i] : compute(b, sweep, &vectors[i]));
}

struct transposition {
    struct sweep *sweep;
    expr outer, square;
};

static void emit_square_row(struct builder *b, void *context, expr row, int rows)
{
    struct transposition *t = context;
    const struct shape *shape = &t->sweep->views[0].shape;
    t->sweep->rows = rows;
    locate_rows(b, t->sweep, t->outer, row);
    ir_piece(b, t->square, shape->sizes[shape->rank - 1], b->lanes, emit_square, t->sweep);
}

/* An item is a band across the longer side. */
static void lower_transposition(struct builder *b, struct sweep *sweep)
{
    fit_lanes_to_shuffles(b, sweep->arrays[narrows(sweep)]->dtype);
    const struct shape *shape = &sweep->views[0].shape;
    int64_t rows = shape->sizes[shape->rank - 2], columns = shape->sizes[shape->rank - 1];
    int64_t down = divide_up(rows, b->lanes), across = divide_up(columns, b->lanes);
    bool tall = rows > columns;
    int64_t band = MAX(LEAST_BAND, sweep->plain->grain / MIN(rows, columns) / b->lanes);
    int64_t bands = divide_up(tall ? down : across, band);
    expr item = ir_stage(b, "transpose", shape_product(shape, 0, shape->rank - 2) * bands);
    expr outer = ir_let(b, "outer", ir_digit(b, item, bands, 0));
    expr short_side = ir_loop(b, "across", tall ? across : down);
    expr long_side = ir_loop_in_block(b, "along", ir_digit(b, item, 1, bands), band, tall ? down : across);
    struct transposition t = {sweep, outer, tall ? short_side : long_side};
    ir_piece(b, tall ? long_side : short_side, rows, b->lanes, emit_square_row, &t);
    for (int i = 0; i < 3; i++)
        ir_end(b);
}

static void move_to_rows(struct sweep *sweep, int axis)
{
    int rank = sweep->views[0].shape.rank, order[MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i == rank - 2 ? axis : i == axis ? rank - 2 : i;
    for (int i = 0; i <= sweep->input_count; i++)
        sweep->views[i] = view_permute(sweep->views[i], order);
}

/* A map whose short last axis is adjacent in the output becomes one input for each place along that axis. */
static bool split_strands(struct sweep *sweep)
{
    struct view from = sweep->views[0], to = sweep->views[1];
    int last = from.shape.rank - 1, strands = (int)MIN(from.shape.sizes[last], MAX_STRANDS + 1);
    if (strands > MAX_STRANDS || to.strides[last - 1] != strands)
        return false;
    const struct array *source = sweep->arrays[0], *output = sweep->arrays[1];
    for (int i = 0; i <= strands; i++) {
        sweep->arrays[i] = i < strands ? source : output;
        sweep->views[i] = i < strands ? view_slice(from, last, i, 1, 1) : view_slice(to, last, 0, 1, 1);
    }
    sweep->input_count = strands;
    sweep->interleaves = true;
    simplify_axes(sweep);
    return true;
}

/* An item is a block of rows, or a chunk of one long row. */
static void lower_sweep(struct builder *b, struct sweep *sweep)
{
    simplify_axes(sweep);
    int transposed = transposed_axis(sweep);
    if (transposed >= 0) {
        move_to_rows(sweep, transposed);
        if (!split_strands(sweep)) {
            lower_transposition(b, sweep);
            return;
        }
    }
    if (sweep->interleaves)
        fit_lanes_to_shuffles(b, sweep->plain->output->dtype);
    else
        choose_vector_axis(sweep, sweep->plain->target->lanes);
    const struct shape *shape = &sweep->views[0].shape;
    int row_axis = shape->rank - 2;
    int64_t rows = shape->sizes[row_axis], length = shape->sizes[row_axis + 1],
            chunk = MIN(length, sweep->plain->grain);
    int64_t block = divide_up(sweep->plain->grain, chunk), chunks = divide_up(length, chunk),
            blocks = divide_up(rows, block);

    expr item = ir_stage(b, "map", shape_product(shape, 0, row_axis) * blocks * chunks);
    expr outer = ir_let(b, "outer", ir_digit(b, item, blocks * chunks, 0));
    locate_rows(b, sweep, outer, ir_loop_in_block(b, "row", ir_digit(b, item, chunks, blocks), block, rows));
    ir_piece(b, ir_digit(b, item, 1, chunks), length, (int)chunk, emit_chunk, sweep);
    ir_end(b);
    ir_end(b);
}

static const struct array *tabulate(struct builder *b, const struct formula *formula, enum dtype input)
{
    uint8_t entries[LOOKUP_ENTRIES];
    for (int i = 0; i < LOOKUP_ENTRIES; i++) {
        union scalar x = dtype_load(input, &(uint8_t){(uint8_t)i}, 0);
        dtype_store(formula_dtype(formula), entries, i, formula_evaluate(formula, &x));
    }
    return ir_table(b, "table", formula_dtype(formula), entries, LOOKUP_ENTRIES);
}

void lower_map(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    struct sweep sweep = {plain, node->map.formula, .input_count = node->input_count};
    if (node->input_count == 1 && formula_is_tabled(sweep.formula))
        sweep.table = tabulate(b, sweep.formula, plain->inputs[0]->dtype);
    for (int i = 0; i < node->input_count; i++) {
        sweep.arrays[i] = plain->inputs[i];
        sweep.views[i] = node->inputs[i];
    }
    sweep.arrays[node->input_count] = plain->output;
    sweep.views[node->input_count] = view_contiguous(node->output, &node->inputs[0].shape);
    lower_sweep(b, &sweep);
}

void lower_elements(struct builder *b, const struct plain *plain, const struct expression *e)
{
    struct sweep sweep = {plain, &e->formula, .input_count = e->input_count};
    for (int i = 0; i <= e->input_count; i++) {
        sweep.arrays[i] = i < e->input_count ? plain->inputs[i] : plain->output;
        sweep.views[i] = view_contiguous(NULL, &e->shape);
        if (i < e->input_count)
            memcpy(sweep.views[i].strides, e->strides[i], sizeof e->strides[i]);
    }
    lower_sweep(b, &sweep);
}

bool concat_interleaves(const struct node *concat)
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

void lower_concat(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    struct formula copy = {0};
    formula_input(&copy, 0, node->output->dtype);
    if (concat_interleaves(node)) {
        struct sweep sweep = {plain, &copy, .input_count = node->input_count, .interleaves = true};
        for (int i = 0; i <= node->input_count; i++) {
            sweep.arrays[i] = i < node->input_count ? plain->inputs[i] : plain->output;
            sweep.views[i] = i < node->input_count ? node->inputs[i] : node->places[0];
        }
        lower_sweep(b, &sweep);
        return;
    }
    for (int i = 0; i < node->input_count; i++)
        lower_sweep(b, &(struct sweep){plain, &copy, .arrays = {plain->inputs[i], plain->output},
                                       .views = {node->inputs[i], node->places[i]}, .input_count = 1});
}

void lower_store(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    struct formula copy = {0};
    formula_input(&copy, 0, node->output->dtype);
    lower_sweep(b, &(struct sweep){plain, &copy, .arrays = {plain->inputs[0], plain->output},
                                   .views = {node->inputs[0], *node->store.place}, .input_count = 1});
}
