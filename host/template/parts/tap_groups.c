#include "host/template/parts/tap_groups.h"

enum {
    GROUP = 4,
    MAX_WORDS = (MAX_UNROLLED_TAPS + GROUP) / GROUP,
    MAX_POSITIONS = 2 * MAX_TILE_ROWS + GROUP * MAX_WORDS,
};

void begin_if_inside(struct builder *b, const struct tap_row *row, int64_t position)
{
    if (row->span->is_checked)
        ir_if(b, ir_is_below(b, ir_offset(b, row->column, position), row->cw->images.across.input), 0.8);
}

void end_if_inside(struct builder *b, const struct tap_row *row)
{
    if (row->span->is_checked)
        ir_end(b);
}

static expr zipped(struct builder *b, expr first, expr second)
{
    int picks[MAX_LANES];
    for (int i = 0; i < 2 * first->lanes; i++)
        picks[i] = i / 2 + i % 2 * first->lanes;
    return ir_let(b, "zipped", ir_shuffle(b, first, second, picks, 2 * first->lanes));
}

static expr zip_pairs(struct builder *b, expr first, expr second)
{
    expr words =
        zipped(b, ir_convert(b, OP_REINTERPRET, DTYPE_I16, first), ir_convert(b, OP_REINTERPRET, DTYPE_I16, second));
    return ir_convert(b, OP_REINTERPRET, DTYPE_I8, words);
}

static expr load_bytes(struct builder *b, const struct tap_row *row, const struct array *array, expr index, bool padded)
{
    int lanes = row->vectors * b->lanes, skipped = row->first * b->lanes;
    int count = padded ? lanes : MIN(lanes, row->cw->channels - skipped);
    return ir_let(b, "bytes",
                  ir_load_strided(b, (struct access){array, ir_offset(b, index, skipped), count, 1}, lanes));
}

/* How many words hold the row's taps, when the first is `offset` bytes into one. */
static int word_count(const struct tap_row *row, int offset)
{
    return (int)divide_up(offset + row->cw->images.across.window.size, GROUP);
}

static void load_weight_words(struct builder *b, const struct tap_row *row, int offset, expr words[])
{
    const struct channelwise *cw = row->cw;
    for (int word = 0; word < word_count(row, offset); word++) {
        expr bytes[GROUP];
        for (int i = 0; i < GROUP; i++) {
            int64_t tap = GROUP * word + i - offset;
            bytes[i] = tap < 0 || tap >= cw->images.across.window.size
                           ? ir_constant(b, DTYPE_I8, row->vectors * b->lanes, scalar_of(DTYPE_I8, 0))
                           : load_bytes(b, row, cw->operands.given[OPERAND_W],
                                        ir_offset(b, row->w_start, tap * cw->w_tap_step), cw->padded_w);
        }
        words[word] = zip_pairs(b, zipped(b, bytes[0], bytes[1]), zipped(b, bytes[2], bytes[3]));
    }
}

static expr dot_of(struct builder *b, const struct tap_row *row, expr x, expr w, int vector, expr sum)
{
    int bytes = GROUP * b->lanes;
    return ir_dot(b, row->cw->tap_dot, ir_slice(b, x, vector * bytes, bytes), ir_slice(b, w, vector * bytes, bytes),
                  sum);
}

void subtract_zero_point(struct builder *b, const struct tap_row *row, const expr initial[])
{
    expr weights[MAX_WORDS], zeros = ir_spread(b, row->x_zero, GROUP * row->vectors * b->lanes);
    load_weight_words(b, row, 0, weights);
    for (int v = 0; v < row->vectors; v++) {
        expr excess = zero_sums(b, &row->cw->operands);
        for (int word = 0; word < word_count(row, 0); word++)
            excess = dot_of(b, row, zeros, weights[word], v, excess);
        ir_assign(b, initial[row->first + v], ir_binary(b, OP_SUBTRACT, initial[row->first + v], excess));
    }
}

static expr load_if_inside(struct builder *b, const struct tap_row *row, int64_t position)
{
    expr index = ir_offset(b, row->x_start, position * row->cw->images.pixel_step);
    if (!row->span->is_checked)
        return load_bytes(b, row, row->cw->operands.x, index, false);

    expr pixel = ir_variable(b, "pixel", ir_spread(b, row->x_zero, row->vectors * b->lanes));
    begin_if_inside(b, row, position);
    ir_assign(b, pixel, load_bytes(b, row, row->cw->operands.x, index, false));
    end_if_inside(b, row);
    return ir_let(b, "bytes", pixel);
}

/* Padding stands for zero. So may a pixel that meets no tap. */
static expr load_pixel(struct builder *b, const struct tap_row *row, int64_t position)
{
    const struct window *across = &row->cw->images.across.window;
    for (int output = 0; output < row->span->count; output++) {
        int64_t tap = position - output * across->stride;
        if (tap >= 0 && tap < across->size && span_reads(across, row->span, output, tap))
            return load_if_inside(b, row, position);
    }
    return ir_in_turn(b, ir_spread(b, row->x_zero, row->vectors * b->lanes)); /* or zipping it becomes a lookup */
}

void accumulate_tap_groups(struct builder *b, const struct tap_row *row, const expr sums[])
{
    int stride = (int)row->cw->images.across.window.stride;
    expr weights[2][MAX_WORDS] = {0}, pairs[MAX_POSITIONS] = {0}, words[MAX_POSITIONS] = {0};
    for (int offset = 0; offset < MIN(1 + stride % 2, row->span->count); offset++)
        load_weight_words(b, row, offset, weights[offset]);

    for (int output = 0; output < row->span->count; output++) {
        int offset = output * stride % 2;
        for (int word = 0; word < word_count(row, offset); word++) {
            int start = output * stride - offset + GROUP * word;
            for (int at = start; at < start + GROUP; at += 2) {
                expr left = pairs[at] ? NULL : load_pixel(b, row, at);
                pairs[at] = left ? zipped(b, left, load_pixel(b, row, at + 1)) : pairs[at];
            }
            words[start] = words[start] ? words[start] : zip_pairs(b, pairs[start], pairs[start + 2]);
            for (int v = 0; v < row->vectors; v++) {
                expr sum = sums[output * MAX_TILE_VECTORS + row->first + v];
                ir_assign(b, sum, ir_in_turn(b, dot_of(b, row, words[start], weights[offset][word], v, sum)));
            }
        }
    }
}
