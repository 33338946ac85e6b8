#include "host/loop/extents.h"

struct extent extent_fixed(struct builder *b, int64_t value)
{
    return (struct extent){ir_index(b, value), value, value};
}

struct extent extent_of(struct builder *b, const char *name, expr value, int64_t usual, int64_t most)
{
    if (value->kind == EXPR_CONSTANT)
        return extent_fixed(b, value->constant.integer);
    return (struct extent){ir_let_in_prelude(b, name, value), usual, most};
}

struct extent extent_sum(struct builder *b, struct extent x, struct extent y)
{
    return extent_of(b, "size", ir_step(b, x.value, y.value, 1), x.usual + y.usual, x.most + y.most);
}

struct extent extent_plus(struct builder *b, struct extent x, int64_t y)
{
    return extent_sum(b, x, extent_fixed(b, y));
}

struct extent extent_product(struct builder *b, struct extent x, struct extent y)
{
    return extent_of(b, "size", ir_along(b, ir_index(b, 0), x.value, y), x.usual * y.usual, x.most * y.most);
}

struct extent extent_times(struct builder *b, struct extent x, int64_t y)
{
    return extent_product(b, x, extent_fixed(b, y));
}

struct extent extent_whole_pieces(struct builder *b, struct extent x, int64_t size)
{
    return extent_of(b, "pieces", ir_digit(b, x.value, size, 0), x.usual / size, x.most / size);
}

struct extent extent_pieces(struct builder *b, struct extent x, int64_t size)
{
    struct extent rounded = {ir_offset(b, x.value, size - 1), x.usual + size - 1, x.most + size - 1};
    return extent_whole_pieces(b, rounded, size);
}

struct extent extent_round_up(struct builder *b, struct extent x, int64_t multiple)
{
    return extent_times(b, extent_pieces(b, x, multiple), multiple);
}

/* Rounded up. A divisor of 0 counts as 1. */
static struct extent quotient(struct builder *b, struct extent x, struct extent divisor, int64_t most)
{
    expr safe = ir_with(b, OP_MAX, divisor.value, 1);
    expr value = ir_binary(b, OP_DIVIDE, ir_offset(b, ir_step(b, x.value, safe, 1), -1), safe);
    return extent_of(b, "share", value, divide_up(x.usual, MAX(divisor.usual, 1)), most);
}

expr ir_along(struct builder *b, expr base, expr x, struct extent step)
{
    if (!extent_varies(step))
        return ir_step(b, base, x, step.most);
    if (x->kind == EXPR_CONSTANT)
        return ir_step(b, base, step.value, x->constant.integer);
    return ir_step(b, base, ir_binary(b, OP_MULTIPLY, x, step.value), 1);
}

void ir_unravel(struct builder *b, expr number, const struct extent extents[], int count, expr positions[])
{
    int first = 0;
    while (first < count && extent_is(extents[first], 1))
        first++;
    for (int i = count - 1; i >= 0; i--) {
        if (extent_is(extents[i], 1)) {
            positions[i] = ir_index(b, 0);
        } else if (i == first) {
            positions[i] = ir_let(b, "position", number);
        } else {
            expr whole = ir_let(b, "number", number);
            number = ir_let(b, "number", ir_binary(b, OP_DIVIDE, whole, extents[i].value));
            positions[i] = ir_let(b, "position", ir_along(b, whole, ir_scale(b, number, -1), extents[i]));
        }
    }
}

expr ir_is_below(struct builder *b, expr position, struct extent limit)
{
    expr has_begun = ir_binary(b, OP_LESS_EQUAL, ir_index(b, 0), position);
    return ir_binary(b, OP_AND, has_begun, ir_binary(b, OP_LESS, position, limit.value));
}

struct blocks blocks_of_size(struct builder *b, struct extent total, int64_t size)
{
    size = MIN(size, total.most);
    return (struct blocks){total, size == total.most ? extent_fixed(b, 1) : extent_pieces(b, total, size),
                           extent_fixed(b, size)};
}

struct blocks blocks_of_extent(struct builder *b, struct extent total, struct extent size)
{
    return extent_varies(size) ? (struct blocks){total, quotient(b, total, size, total.most), size}
                               : blocks_of_size(b, total, size.most);
}

struct blocks blocks_by_count(struct builder *b, struct extent total, struct extent count, int64_t most)
{
    struct extent size = quotient(b, total, count, MIN(most, total.most));
    return (struct blocks){total, quotient(b, total, size, count.most), size};
}

expr ir_stage_over(struct builder *b, const char *name, struct extent count)
{
    ir_begin_stage(b, name);
    return ir_loop_over(b, "item", count);
}

expr ir_loop_over(struct builder *b, const char *name, struct extent count)
{
    expr variable = ir_loop_between(b, name, ir_index(b, 0), count.value, (double)count.usual);
    return count.most == 1 ? ir_index(b, 0) : variable;
}

expr ir_loop_over_block(struct builder *b, const char *name, expr block, const struct blocks *blocks)
{
    struct extent total = blocks->total, size = blocks->size;
    if (extent_is(blocks->count, 1))
        return ir_loop_over(b, name, total);

    expr begin = ir_let(b, "begin", ir_along(b, ir_index(b, 0), block, size));
    expr end = ir_step(b, begin, size.value, 1);
    if (extent_varies(total) || extent_varies(size) || total.most % size.most)
        end = ir_binary(b, OP_MIN, end, total.value);
    return ir_loop_between(b, name, begin, end, (double)total.usual / (double)blocks->count.usual);
}

struct strips strips_of(struct builder *b, struct extent rows, int64_t size)
{
    struct strips strips = {rows, extent_pieces(b, rows, size), size};
    if (!extent_varies(rows))
        return strips;
    expr fewest = ir_binary(b, OP_DIVIDE, rows.value, ir_with(b, OP_MAX, strips.count.value, 1));
    strips.fewest = ir_let_in_prelude(b, "fewest", fewest);
    strips.fuller =
        ir_let_in_prelude(b, "fuller", ir_along(b, rows.value, ir_scale(b, strips.fewest, -1), strips.count));
    return strips;
}

expr ir_strip_start(struct builder *b, const struct strips *strips, expr strip)
{
    if (!strips->fewest)
        return ir_scale(b, strip, strips->size);
    expr added = ir_binary(b, OP_MIN, strip, strips->fuller);
    return ir_let(b, "start", ir_step(b, added, ir_binary(b, OP_MULTIPLY, strip, strips->fewest), 1));
}

void ir_strip(struct builder *b, const struct strips *strips, expr strip, piece_emitter *emit, void *context)
{
    if (!strips->fewest) {
        ir_piece(b, strip, strips->rows.most, (int)strips->size, emit, context);
        return;
    }
    expr start = ir_strip_start(b, strips, strip), is_fuller = ir_binary(b, OP_LESS, strip, strips->fuller);
    expr rows = ir_let(b, "rows", ir_ternary(b, OP_SELECT, is_fuller, ir_offset(b, strips->fewest, 1), strips->fewest));
    int64_t usual = strips->rows.usual / strips->count.usual;
    double share_of_fuller = (double)(strips->rows.usual % strips->count.usual) / (double)strips->count.usual;
    for (int count = (int)MIN(strips->size, strips->rows.most); count > 0; count--) {
        double share = count == usual ? 1 - share_of_fuller : count == usual + 1 ? share_of_fuller : 0;
        ir_if(b, ir_with(b, OP_EQUAL, rows, count), share);
        emit(b, context, start, count);
        ir_end(b);
    }
}

expr ir_loop_over_rows(struct builder *b, const struct strips *strips, expr block, const struct blocks *blocks)
{
    struct blocks rows = {strips->rows, blocks->count, extent_times(b, blocks->size, strips->size)};
    if (!strips->fewest || extent_is(blocks->count, 1))
        return ir_loop_over_block(b, "row", block, &rows);
    expr first = ir_let(b, "first", ir_along(b, ir_index(b, 0), block, blocks->size));
    expr end = ir_let(b, "end", ir_binary(b, OP_MIN, ir_step(b, first, blocks->size.value, 1), strips->count.value));
    return ir_loop_between(b, "row", ir_strip_start(b, strips, first), ir_strip_start(b, strips, end),
                           (double)strips->rows.usual / (double)blocks->count.usual);
}

void ir_pieces_between(struct builder *b, expr begin, expr end, double usual, int size, piece_emitter *emit,
                       void *context)
{
    enum { NEXT_IS_SHORTER_BY = 4 };
    end = ir_let(b, "end", end);
    for (;; size = size >= NEXT_IS_SHORTER_BY * NEXT_IS_SHORTER_BY ? size / NEXT_IS_SHORTER_BY : 1) {
        begin = ir_let(b, "begin", begin);
        expr count = ir_let(b, "pieces", ir_digit(b, ir_step(b, end, begin, -1), size, 0));
        double trips = (double)(int64_t)(usual / size);
        emit(b, context, ir_step(b, begin, ir_loop_between(b, "piece", ir_index(b, 0), count, trips), size), size);
        ir_end(b);
        if (size == 1)
            return;
        begin = ir_step(b, begin, count, size);
        usual -= trips * size;
    }
}

/* Of at least one element, and under `size`. */
static void emit_last(struct builder *b, expr start, struct extent total, int size, enum last_piece last,
                      piece_emitter *emit, void *context)
{
    expr left = ir_let(b, "left", ir_step(b, total.value, start, -1));
    int usual = (int)(total.usual % size);
    if (last == LAST_SPLIT) {
        ir_pieces_between(b, start, total.value, usual, size >= 16 ? size / 4 : 1, emit, context);
    } else if (last == LAST_MASKED) {
        expr outer = b->live;
        b->live = left;
        emit(b, context, start, size);
        b->live = outer;
    }
    for (int count = 1; last == LAST_EXACT && count < MIN(size, total.most + 1); count++) {
        ir_if(b, ir_with(b, OP_EQUAL, left, count), count == usual);
        emit(b, context, start, count);
        ir_end(b);
    }
}

void ir_pieces_of(struct builder *b, const char *name, struct extent total, int size, enum last_piece last,
                  piece_emitter *emit, void *context)
{
    if (!extent_varies(total)) {
        ir_pieces(b, name, total.most, size, emit, context);
        return;
    }
    expr whole = ir_let(b, "pieces", ir_digit(b, total.value, size, 0));
    int64_t usually_whole = total.usual / size;
    if (total.most >= size) {
        expr number = ir_loop_between(b, name, ir_index(b, 0), whole, (double)usually_whole);
        emit(b, context, ir_scale(b, number, size), size);
        ir_end(b);
    }
    if (size == 1)
        return;
    expr start = ir_let(b, "start", ir_scale(b, whole, size));
    ir_if(b, ir_binary(b, OP_LESS, start, total.value), total.usual % size != 0);
    emit_last(b, start, total, size, last, emit, context);
    ir_end(b);
}

void ir_piece_of(struct builder *b, expr number, struct extent total, int size, enum last_piece last,
                 piece_emitter *emit, void *context)
{
    if (!extent_varies(total)) {
        ir_piece(b, number, total.most, size, emit, context);
        return;
    }
    expr start = ir_let(b, "start", ir_scale(b, number, size));
    int64_t usually_whole = total.usual / size;
    ir_if(b, ir_binary(b, OP_LESS_EQUAL, ir_offset(b, start, size), total.value),
          (double)usually_whole / (double)divide_up(total.usual, size));
    if (total.most >= size)
        emit(b, context, start, size);
    ir_else(b);
    if (size > 1)
        emit_last(b, start, total, size, last, emit, context);
    ir_end(b);
}

struct access ir_masked(struct builder *b, struct access access, int64_t skipped)
{
    access.live = b->live ? ir_offset(b, b->live, -skipped) : NULL;
    return access;
}

expr ir_live_lanes_or(struct builder *b, expr vector, int64_t skipped, expr others)
{
    return b->live ? ir_first_lanes_or(b, vector, ir_offset(b, b->live, -skipped), others) : vector;
}

expr ir_lane_numbers(struct builder *b, int lanes)
{
    if (!b->lane_numbers) {
        int32_t numbers[MAX_LANES];
        for (int i = 0; i < MAX_LANES; i++)
            numbers[i] = i;
        b->lane_numbers = ir_table(b, "lane_numbers", DTYPE_I32, numbers, MAX_LANES);
    }
    return ir_load_vector(b, b->lane_numbers, ir_index(b, 0), lanes);
}

expr ir_first_lanes_or(struct builder *b, expr vector, expr count, expr others)
{
    expr numbers = ir_lane_numbers(b, vector->lanes);
    expr live = ir_spread(b, ir_cast(b, DTYPE_I32, count), vector->lanes);
    return ir_ternary(b, OP_SELECT, ir_binary(b, OP_LESS, numbers, live), vector, others);
}
