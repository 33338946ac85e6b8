#include "host/template/plain/plain.h"

#include "host/loop/math.h"
#include "host/template/parts/operands.h"

#include <stdlib.h>

/* A math function needs all the registers for one vector, and so do many 64-bit values. */
static bool spans_registers_well(const struct formula *formula)
{
    if (!formula || formula_is_tabled(formula))
        return true;
    struct formula_survey survey = formula_survey(formula);
    return !survey.functions && survey.widest <= dtype_size(DTYPE_F32);
}

bool fills_vectors(const struct task *task, enum dtype stored)
{
    bool reduces =
        task->kind == &reduction_kind || (task->kind == &expression_kind && expression_reduces(task->expression));
    return dtype_is_narrow(stored) || (stored == DTYPE_F16 && !reduces);
}

/* Enough for the narrowest tensor to fill its vectors. Wider values then take several registers. */
static int lanes_of(const struct plain *plain)
{
    const struct task *task = plain->task;
    const struct formula *formula =
        task->kind == &expression_kind ? &task->expression->formula : task->conversions.load;
    if (!spans_registers_well(formula) || !spans_registers_well(task->conversions.store))
        return plain->target->lanes;

    int size = dtype_size(DTYPE_F32);
    for (int i = 0; i <= MAX_EXPRESSION_INPUTS; i++) {
        const struct array *array = i < MAX_EXPRESSION_INPUTS ? plain->inputs[i] : plain->output;
        size = array && fills_vectors(task, array->dtype) ? MIN(size, dtype_size(array->dtype)) : size;
    }
    return plain->target->lanes * dtype_size(DTYPE_F32) / size;
}

struct plain plain_begin(struct builder *b, const struct problem *problem, int vectors, int64_t grain)
{
    const struct task *task = problem->task;
    const struct array *given[OPERAND_COUNT];
    declare_parameters(b, task, NULL, given);
    struct plain plain = {.task = task,
                          .target = problem->target,
                          .geometry = {task, given[OPERAND_BOX]},
                          .output = given[OPERAND_Y],
                          .working = loaded_type(&task->conversions),
                          .grain = grain,
                          .vectors = vectors};
    for (int i = 0; i < MAX_EXPRESSION_INPUTS; i++)
        plain.inputs[i] = given[expression_operand(i)];
    b->lanes = lanes_of(&plain);
    b->kernel->reports_overflow = task->must_fit_halves;
    return plain;
}

expr loop_over_rows(struct builder *b, const struct plain *plain, const char *stage, struct extent count, int64_t work)
{
    struct blocks blocks = blocks_of_size(b, count, divide_up(plain->grain, work));
    return ir_loop_over_block(b, "row", ir_stage_over(b, stage, blocks.count), &blocks);
}

expr locate_block(struct builder *b, expr number, const struct blocks *blocks, expr *count)
{
    expr first = ir_let(b, "first", ir_along(b, ir_index(b, 0), number, blocks->size));
    *count = ir_let(b, "count", ir_binary(b, OP_MIN, blocks->size.value, ir_step(b, blocks->total.value, first, -1)));
    return first;
}

void cover_with_overlap(struct builder *b, expr begin, expr end, int64_t usual, int size, piece_emitter *emit,
                        void *context)
{
    begin = ir_let(b, "begin", begin);
    expr length = ir_let(b, "length", ir_step(b, end, begin, -1));
    bool is_known = length->kind == EXPR_CONSTANT, fills = is_known && length->constant.integer >= size;
    if (!is_known)
        ir_if(b, ir_with(b, OP_LESS, length, size), usual < size);
    if (!fills) {
        emit(b, context, ir_step(b, begin, ir_loop_between(b, "i", ir_index(b, 0), length, (double)usual), 1), 1);
        ir_end(b);
    }
    if (!is_known)
        ir_else(b);
    if (fills || !is_known) {
        expr pieces = ir_digit(b, ir_offset(b, length, size - 1), size, 0);
        expr piece = ir_loop_between(b, "piece", ir_index(b, 0), pieces, (double)divide_up(usual, size));
        expr start = ir_binary(b, OP_MIN, ir_scale(b, piece, size), ir_offset(b, length, -size));
        emit(b, context, ir_let(b, "start", ir_step(b, begin, start, 1)), size);
        ir_end(b);
    }
    if (!is_known)
        ir_end(b);
}

struct slabs loop_over_strips(struct builder *b, const struct plain *plain, const char *stage,
                              const struct extent sizes[AXIS_NUMBERS], int width)
{
    struct slabs s = {sizes[AXIS_OUTER], sizes[AXIS_LENGTH], sizes[AXIS_INNER]};
    struct extent pieces = extent_pieces(b, s.inner, width);
    int64_t work = s.length.usual * MIN(s.inner.usual, width);
    expr at[2], row = loop_over_rows(b, plain, stage, extent_product(b, s.outer, pieces), work);
    ir_unravel(b, row, (struct extent[]){s.outer, pieces}, 2, at);
    s.slab = at[0];
    s.piece = at[1];
    return s;
}

void plain_axis_sizes(struct builder *b, const struct plain *plain, struct extent sizes[AXIS_NUMBERS])
{
    for (int i = 0; i < AXIS_NUMBERS; i++)
        sizes[i] = plain_number(b, plain, i);
}

struct slabs loop_over_own_strips(struct builder *b, const struct plain *plain, const char *stage, int width)
{
    struct extent sizes[AXIS_NUMBERS];
    plain_axis_sizes(b, plain, sizes);
    return loop_over_strips(b, plain, stage, sizes, width);
}

int plain_lanes(const struct builder *b, const struct plain *plain, int64_t count)
{
    int lanes = b->lanes;
    while (lanes / 2 >= MAX(count, plain->target->lanes))
        lanes /= 2;
    return lanes;
}

int plain_vectors(const struct builder *b, const struct plain *plain, enum dtype dtype)
{
    int float_size = dtype_size(DTYPE_F32);
    int registers = b->lanes * MIN(dtype_size(dtype), float_size) / (plain->target->lanes * float_size);
    return MAX(plain->vectors / MAX(registers, 1), 1);
}

expr plain_convert(struct builder *b, const struct plain *plain, expr stored)
{
    const struct formula *load = plain->task->conversions.load;
    return load ? ir_formula(b, load, &stored, stored->lanes) : stored;
}

expr plain_load(struct builder *b, const struct plain *plain, expr index, int count, int lanes)
{
    return plain_convert(b, plain, ir_load_strided(b, (struct access){plain->inputs[0], index, count, 1}, lanes));
}

void plain_store(struct builder *b, const struct plain *plain, expr index, int count, expr value)
{
    const struct formula *store = plain->task->conversions.store;
    ir_store(b, plain->output, index, count, store ? ir_formula(b, store, &value, value->lanes) : value);
}

struct access access_by(const struct array *array, expr index, int count, struct extent stride)
{
    return (struct access){array, index, count, stride.usual, extent_varies(stride) ? stride.value : NULL};
}

/* Loads whole vectors from the lowest element to the highest, and picks the wanted ones from them. */
static expr load_and_pick(struct builder *b, struct access access, int lanes)
{
    int stride = (int)access.stride, lowest = MIN(stride * (lanes - 1), 0), span = abs(stride) * (lanes - 1) + 1;
    expr picked = NULL, start = ir_let(b, "start", access.index);
    for (int next = 0; next < span; next += lanes) {
        int first = lowest + MIN(next, span - lanes), picks[MAX_LANES];
        expr vector = ir_let(b, "x", ir_load_vector(b, access.array, ir_offset(b, start, first), lanes));
        for (int lane = 0; lane < lanes; lane++) {
            int place = lane * stride - first;
            picks[lane] = place >= 0 && place < lanes ? lanes + place : lane;
        }
        picked = ir_shuffle(b, picked ? picked : vector, vector, picks, lanes);
    }
    return picked;
}

expr load_along(struct builder *b, struct access access, int lanes)
{
    if (!access.stride && !access.step)
        return ir_spread(b, ir_load_scalar(b, access.array, access.index), lanes);
    bool is_whole = access.count == lanes && !access.live && !access.step;
    bool has_small_gaps = access.stride != 1 && llabs(access.stride) <= MIN(MAX_STRANDS, lanes / 2);
    return is_whole && has_small_gaps ? load_and_pick(b, access, lanes) : ir_load_strided(b, access, lanes);
}

expr first_lanes_or(struct builder *b, expr vector, int count, expr others)
{
    int picks[MAX_LANES];
    for (int i = 0; i < vector->lanes; i++)
        picks[i] = i < count ? i : vector->lanes;
    return ir_shuffle(b, vector, others, picks, vector->lanes);
}
