/* An expression without reductions: element by element, through any strides. */

#include "host/loop/math.h"
#include "host/template/parts/shuffles.h"
#include "host/template/plain/plain.h"

#include <assert.h>

/* A transposition does this many squares in a line, so that the processor's prefetcher finds their streams. */
enum { LEAST_BAND = 64, MAX_SWEPT = MAX_EXPRESSION_INPUTS + 1 };

struct sweep_axis {
    struct extent size, strides[MAX_SWEPT];
};

struct sweep {
    const struct plain *plain;
    const struct formula *formula;
    const struct array *table;             /* of the formula's results, or NULL */
    const struct array *arrays[MAX_SWEPT]; /* the inputs, and then the output */
    expr starts[MAX_SWEPT];
    struct sweep_axis axes[MAX_RANK];
    int rank, input_count;
    bool interleaves;

    expr row_starts[MAX_SWEPT], chunk_start;
    int rows; /* in a transposition: how many are being done together */
};

static struct sweep_axis *row_axis(struct sweep *sweep)
{
    return &sweep->axes[sweep->rank - 2];
}

static struct sweep_axis *last_axis(struct sweep *sweep)
{
    return &sweep->axes[sweep->rank - 1];
}

static void swap_axes(struct sweep_axis *a, struct sweep_axis *b)
{
    struct sweep_axis first = *a;
    *a = *b;
    *b = first;
}

static bool is_even(const struct sweep *sweep, const struct sweep_axis *outer, const struct sweep_axis *inner)
{
    bool even = !extent_varies(inner->size);
    for (int i = 0; i <= sweep->input_count; i++)
        even &= !extent_varies(inner->strides[i]) &&
                extent_is(outer->strides[i], inner->strides[i].most * inner->size.most);
    return even;
}

/* Merges the axes that every operand steps through evenly, and leaves at least two. */
static void simplify_axes(struct builder *b, struct sweep *sweep)
{
    int rank = 0;
    for (struct sweep_axis *axis = sweep->axes; axis < sweep->axes + sweep->rank; axis++) {
        if (extent_is(axis->size, 1))
            continue;
        if (rank && is_even(sweep, &sweep->axes[rank - 1], axis))
            axis->size = extent_product(b, sweep->axes[--rank].size, axis->size);
        sweep->axes[rank++] = *axis;
    }
    for (; rank < 2; rank++) {
        sweep->axes[1] = sweep->axes[0];
        sweep->axes[0].size = extent_fixed(b, 1);
        for (int i = 0; i <= sweep->input_count; i++)
            sweep->axes[0].strides[i] = extent_fixed(b, 1);
    }
    sweep->rank = rank;
}

static bool is_adjacent(struct extent stride)
{
    assert(stride.value);
    return extent_is(stride, 0) || extent_is(stride, 1);
}

/* Vectors run along the last axis. If that is very short and the one before is not, they swap. */
static void choose_vector_axis(struct sweep *sweep, int lanes)
{
    bool contiguous = true;
    for (int i = 0; i <= sweep->input_count; i++)
        contiguous &= is_adjacent(last_axis(sweep)->strides[i]);
    if (!contiguous && last_axis(sweep)->size.most <= 4 && row_axis(sweep)->size.usual >= lanes)
        swap_axes(row_axis(sweep), last_axis(sweep));
}

static struct access access_at(struct builder *b, struct sweep *sweep, int operand, expr position, int count)
{
    struct extent stride = last_axis(sweep)->strides[operand];
    return access_by(sweep->arrays[operand], ir_along(b, sweep->row_starts[operand], position, stride), count, stride);
}

static expr compute(struct builder *b, const struct sweep *sweep, const expr inputs[], int lanes)
{
    return sweep->table ? ir_let(b, "entry", ir_lookup(b, sweep->table, inputs[0]))
                        : ir_formula(b, sweep->formula, inputs, lanes);
}

static void emit_vector(struct builder *b, void *context, expr start, int count)
{
    struct sweep *sweep = context;
    int inputs = sweep->input_count;
    int lanes = sweep->interleaves ? b->lanes : count == 1 ? 1 : plain_lanes(b, sweep->plain, count);
    expr values[MAX_EXPRESSION_INPUTS] = {0}, position = ir_step(b, sweep->chunk_start, start, 1);
    for (int i = 0; i < inputs; i++)
        values[i] = ir_let(b, "x", load_along(b, access_at(b, sweep, i, position, count), lanes));
    struct access to = access_at(b, sweep, inputs, position, count);
    if (!sweep->interleaves) {
        ir_store_strided(b, to, compute(b, sweep, values, lanes));
        return;
    }
    for (int i = 0; i < inputs; i++)
        values[i] = compute(b, sweep, &values[i], lanes);
    store_interleaved(b, to, values, inputs);
}

static void emit_chunk(struct builder *b, void *context, expr start, int count)
{
    struct sweep *sweep = context;
    sweep->chunk_start = start;
    int rest = count % b->lanes, shorter = b->lanes / sweep->plain->vectors;
    if (sweep->interleaves || rest <= shorter || shorter < sweep->plain->target->lanes) {
        ir_pieces(b, "i", count, b->lanes, emit_vector, sweep);
        return;
    }
    ir_pieces(b, "i", count - rest, b->lanes, emit_vector, sweep);
    sweep->chunk_start = ir_offset(b, start, count - rest);
    ir_pieces(b, "i", rest, shorter, emit_vector, sweep);
}

/* Opens a stage with `parts` items for each position along the axes before the rows'. Moves the starts to the item's,
 * and gives its parts. */
static void loop_over_planes(struct builder *b, struct sweep *sweep, const char *name, const struct extent parts[2],
                             expr part[2])
{
    int outer = sweep->rank - 2;
    struct extent sizes[MAX_RANK], items = extent_fixed(b, 1);
    for (int axis = 0; axis < sweep->rank; axis++) {
        sizes[axis] = axis < outer ? sweep->axes[axis].size : parts[axis - outer];
        items = extent_product(b, items, sizes[axis]);
    }
    expr at[MAX_RANK];
    ir_unravel(b, ir_stage_over(b, name, items), sizes, sweep->rank, at);
    for (int i = 0; i <= sweep->input_count; i++) {
        for (int axis = 0; axis < outer; axis++)
            sweep->starts[i] = ir_along(b, sweep->starts[i], at[axis], sweep->axes[axis].strides[i]);
        sweep->starts[i] = ir_let(b, "plane", sweep->starts[i]);
    }
    part[0] = at[outer];
    part[1] = at[outer + 1];
}

static void locate_row(struct builder *b, struct sweep *sweep, expr row)
{
    for (int i = 0; i <= sweep->input_count; i++)
        sweep->row_starts[i] = ir_let(b, "start", ir_along(b, sweep->starts[i], row, row_axis(sweep)->strides[i]));
}

/* x86 moves bytes and words cheaply only within 128 bits, so those are what they are shuffled in. */
static void fit_lanes_to_shuffles(struct builder *b, const struct sweep *sweep, enum dtype shuffled)
{
    if (shuffled != DTYPE_F32)
        b->lanes = SHUFFLE_BYTES / dtype_size(shuffled);
    else
        b->lanes = MAX(b->lanes / sweep->plain->vectors, sweep->plain->target->lanes);
}

/* For a sweep of one input: the axis along which that is contiguous, if the output is so along another. */
static struct sweep_axis *transposed_axis(struct sweep *sweep)
{
    const struct sweep_axis *last = last_axis(sweep);
    if (sweep->input_count != 1 || !shuffles_well(sweep->arrays[0]->dtype) || !shuffles_well(sweep->arrays[1]->dtype) ||
        !extent_is(last->strides[1], 1) || is_adjacent(last->strides[0]))
        return NULL;
    for (struct sweep_axis *axis = sweep->axes; axis < last; axis++)
        if (extent_is(axis->strides[0], 1) && axis->size.most > 2)
            return axis;
    return NULL;
}

static bool repeats_elements(struct sweep *sweep)
{
    return sweep->input_count == 1 && shuffles_well(sweep->arrays[1]->dtype) &&
           extent_is(last_axis(sweep)->strides[0], 0) && extent_is(last_axis(sweep)->strides[1], 1) &&
           extent_is(row_axis(sweep)->strides[0], 1) && last_axis(sweep)->size.most > 1;
}

static bool narrows(const struct sweep *sweep)
{
    return dtype_size(sweep->arrays[1]->dtype) < dtype_size(sweep->arrays[0]->dtype);
}

/* The square is read along the rows' axis, and written along the last. It turns while it has the narrower type. */
static void emit_square(struct builder *b, void *context, expr column, int columns)
{
    struct sweep *sweep = context;
    struct access from = access_at(b, sweep, 0, column, 1), to = access_at(b, sweep, 1, column, 1);
    expr vectors[MAX_LANES], x_start = ir_let(b, "from", from.index), y_start = ir_let(b, "to", to.index);
    for (int i = 0; i < columns; i++) {
        expr index = ir_along(b, x_start, ir_index(b, i), last_axis(sweep)->strides[0]);
        expr x = ir_let(b, "x", ir_load(b, from.array, index, sweep->rows));
        vectors[i] = narrows(sweep) ? compute(b, sweep, &x, b->lanes) : x;
    }
    transpose_vectors(b, vectors, columns);
    for (int i = 0; i < sweep->rows; i++)
        ir_store(b, to.array, ir_along(b, y_start, ir_index(b, i), row_axis(sweep)->strides[1]), columns,
                 narrows(sweep) ? vectors[i] : compute(b, sweep, &vectors[i], b->lanes));
}

struct transposition {
    struct sweep *sweep;
    expr square;
};

static void emit_square_row(struct builder *b, void *context, expr row, int rows)
{
    struct transposition *t = context;
    t->sweep->rows = rows;
    locate_row(b, t->sweep, row);
    ir_piece_of(b, t->square, last_axis(t->sweep)->size, b->lanes, LAST_SPLIT, emit_square, t->sweep);
}

/* An item is a band across the longer side. */
static void lower_transposition(struct builder *b, struct sweep *sweep)
{
    fit_lanes_to_shuffles(b, sweep, sweep->arrays[narrows(sweep)]->dtype);
    struct extent rows = row_axis(sweep)->size, columns = last_axis(sweep)->size;
    struct extent down = extent_pieces(b, rows, b->lanes), across = extent_pieces(b, columns, b->lanes);
    bool tall = rows.usual > columns.usual;
    int64_t band = MAX(LEAST_BAND, sweep->plain->grain / MIN(rows.usual, columns.usual) / b->lanes);
    struct blocks bands = blocks_of_size(b, tall ? down : across, band);

    expr part[2];
    loop_over_planes(b, sweep, "transpose", (struct extent[]){extent_fixed(b, 1), bands.count}, part);
    expr short_side = ir_loop_over(b, "across", tall ? across : down);
    expr long_side = ir_loop_over_block(b, "along", part[1], &bands);
    struct transposition t = {sweep, tall ? short_side : long_side};
    ir_piece_of(b, tall ? long_side : short_side, rows, b->lanes, LAST_SPLIT, emit_square_row, &t);
}

/* A map whose short last axis is adjacent in the output becomes one input for each place along that axis. */
static bool split_strands(struct builder *b, struct sweep *sweep)
{
    struct sweep_axis last = *last_axis(sweep);
    int strands = (int)MIN(last.size.most, MAX_STRANDS + 1);
    if (strands > MAX_STRANDS || extent_varies(last.size) || !extent_is(row_axis(sweep)->strides[1], strands))
        return false;

    sweep->rank--;
    for (int i = strands; i > 0; i--) {
        int from = i == strands;
        sweep->arrays[i] = sweep->arrays[from];
        sweep->starts[i] = ir_along(b, ir_index(b, 0), ir_index(b, from ? 0 : i), last.strides[0]);
        for (int axis = 0; axis < sweep->rank; axis++)
            sweep->axes[axis].strides[i] = sweep->axes[axis].strides[from];
    }
    sweep->input_count = strands;
    sweep->interleaves = true;
    simplify_axes(b, sweep);
    return true;
}

/* An item is a block of rows, or a chunk of one long row. */
static void lower_rows_of_elements(struct builder *b, struct sweep *sweep)
{
    struct extent length = last_axis(sweep)->size;
    int64_t grain = sweep->plain->grain, usual_chunk = MAX(MIN(length.usual, grain), 1);
    struct blocks rows = blocks_of_size(b, row_axis(sweep)->size, divide_up(grain, usual_chunk));
    struct blocks chunks = blocks_of_size(b, length, grain);
    expr part[2];
    loop_over_planes(b, sweep, "map", (struct extent[]){rows.count, chunks.count}, part);
    locate_row(b, sweep, ir_loop_over_block(b, "row", part[0], &rows));
    if (!extent_varies(length)) {
        ir_piece(b, part[1], length.most, (int)chunks.size.most, emit_chunk, sweep);
        return;
    }
    expr begin = ir_scale(b, part[1], grain), end = ir_binary(b, OP_MIN, ir_offset(b, begin, grain), length.value);
    sweep->chunk_start = ir_index(b, 0);
    ir_pieces_between(b, begin, end, (double)usual_chunk, b->lanes, emit_vector, sweep);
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

/* One operation on halves gives the same result whether or not it goes by way of f32. */
static const struct formula *formula_for(struct builder *b, const struct plain *plain)
{
    const struct formula *formula = &plain->task->expression->formula;
    bool is_same = target_computes_in_halves(plain->target) && formula_dtype(formula) == DTYPE_F16;
    int operations = 0;
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++) {
        bool computes = term->kind == TERM_APPLY && term->op != OP_CAST;
        operations += computes;
        if (computes)
            is_same &= term->op >= OP_ADD && term->op <= OP_MULTIPLY;
        else
            is_same &= term->kind == TERM_APPLY ? dtype_is_float(term->dtype)
                                                : term->kind == TERM_INPUT && term->dtype == DTYPE_F16;
    }
    if (!is_same || operations != 1)
        return formula;
    struct formula halved = formula_in_halves(formula);
    return arena_copy(b->arena, &halved, sizeof halved);
}

/* AArch64 looks up a vector of bytes in fewer steps than it takes to widen them to floats and back. */
static bool looks_up_sooner(const struct builder *b, const struct plain *plain)
{
    const struct formula *formula = &plain->task->expression->formula;
    bool has_bytes = dtype_is_narrow(plain->inputs[0]->dtype) && dtype_size(plain->inputs[0]->dtype) == 1 &&
                     dtype_is_narrow(plain->output->dtype) && dtype_size(plain->output->dtype) == 1;
    return plain->target->arch == ARCH_AARCH64 && b->lanes == SHUFFLE_BYTES && has_bytes &&
           formula_survey(formula).has_floats;
}

static struct sweep sweep_of(struct builder *b, const struct plain *plain)
{
    const struct expression *e = plain->task->expression;
    struct sweep sweep = {plain, formula_for(b, plain), .rank = e->shape.rank, e->input_count, e->interleaves};
    assert(sweep.rank > 0);
    struct extent y_stride = extent_fixed(b, 1);
    for (int axis = sweep.rank - 1; axis >= 0; axis--) {
        struct sweep_axis *own = &sweep.axes[axis];
        own->size = plain_number(b, plain, axis);
        own->strides[e->input_count] = y_stride;
        for (int i = 0; i < e->input_count + e->has_y_strides; i++)
            own->strides[i] = plain_number(b, plain, stride_number(e, i, axis));
        y_stride = extent_product(b, y_stride, own->size);
    }
    for (int i = 0; i <= e->input_count; i++) {
        sweep.arrays[i] = i < e->input_count ? plain->inputs[i] : plain->output;
        sweep.starts[i] = ir_index(b, 0);
    }
    if (e->input_count == 1 && (formula_is_tabled(&e->formula) || looks_up_sooner(b, plain)))
        sweep.table = tabulate(b, &e->formula, plain->inputs[0]->dtype);
    return sweep;
}

void lower_elements(struct builder *b, const struct plain *plain)
{
    struct sweep sweep = sweep_of(b, plain);
    simplify_axes(b, &sweep);
    struct sweep_axis *transposed = transposed_axis(&sweep);
    if (repeats_elements(&sweep)) {
        split_strands(b, &sweep);
    } else if (transposed) {
        swap_axes(transposed, row_axis(&sweep));
        if (!split_strands(b, &sweep)) {
            lower_transposition(b, &sweep);
            return;
        }
    }
    if (sweep.interleaves)
        fit_lanes_to_shuffles(b, &sweep, plain->output->dtype);
    else
        choose_vector_axis(&sweep, plain->target->lanes);
    lower_rows_of_elements(b, &sweep);
}
