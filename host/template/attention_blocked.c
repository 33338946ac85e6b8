/* Attention, a block of one head's queries at a time. Their scores stay in scratch, from the product with the keys,
 * through the softmax, to the product with the values. Dividing by each row's sum waits until after that.
 *
 * The heads that share their keys are taken together: a row is one of them for one token. Where rows are too few for
 * all threads, the keys are divided into parts, whose results are merged in the end. */

#include "host/loop/math.h"
#include "host/template/parts/shuffles.h"
#include "host/template/parts/tiling.h"

#include <float.h>
#include <limits.h>
#include <math.h>

enum {
    KNOB_VALUE_VECTORS = KNOB_TILE_VECTORS + 1, /* the second product's tile */
    KNOB_BLOCK_STRIPS,
    KNOB_SOFTMAX_VECTORS,
    KNOB_PACK_KEYS, /* otherwise each row is multiplied by the keys where they lie */
    KNOB_PACK_VALUES,
    KNOB_UNROLL,
    KNOB_SPLIT_LOADS,
    KNOB_KEY_PARTS,
};
enum { LINE_FLOATS = 16, MOST_STRIPS = 32, MOST_UNPACKED_ROWS = 8, MOST_KEY_PARTS = 4 };
enum { LINE_BYTES = 64, TOKENS_AHEAD = 16 }; /* a cache comes from memory */
#define MAX_SCORE_BYTES (4 * MIB)

struct attender {
    const struct attention *a;
    const int64_t *knobs;
    struct operands operands;
    struct panels keys, values;
    const struct array *scores, *inverses, *packed_keys, *packed_values;
    const struct array *queries; /* NULL, or the block's in f32 */
    const struct array *part_results,
        *part_weights; /* NULL with one part: [product][row][part][v], and its top and sum */
    int64_t key_heads, parts;
    struct extent batches, rows, all_tokens, tokens; /* of the keys: all, and those of the longest part */
    struct extent steps[ATTENTION_NUMBERS];
    struct strips strips;
    struct blocks blocks;
    int64_t score_pitch;

    /* Where the loops are. */
    expr part, first_key, own_keys; /* the last is NULL with one part */
    expr product, batch, head, block, first_row, column;
    int columns;
    expr row_start, fill_start, mask_start, scale, cap, top, running; /* in the softmax */
};

static struct arithmetic arithmetic_for(const struct problem *problem)
{
    return arithmetic_of(problem, USE_FASTEST);
}

/* An odd number of cache lines spreads the rows over a cache's sets. */
static int64_t score_pitch(int64_t keys)
{
    return (divide_up(keys, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct attention *a = &problem->task->attention;
    struct arithmetic arithmetic = arithmetic_for(problem);
    int64_t rows = attention_rows(a) * a->group;
    bool has_few_rows = attention_rows(a) <= MOST_UNPACKED_ROWS;
    declare_tile_knobs(arena, &arithmetic, rows, a->n, space);
    space_add_range(arena, space, "value_vectors", 1,
                    MIN(divide_up(a->v, arithmetic.lanes), rows <= 4 ? MAX_TILE_VECTORS : 6));
    space_add_blocks(arena, space, "block_strips", 1, MIN(rows, MOST_STRIPS));
    space_add(arena, space, "softmax_vectors", (const int64_t[]){1, 2, 4}, 3);
    space_add_range(arena, space, "pack_keys", !has_few_rows, 1);
    space_add_range(arena, space, "pack_values", a->v % arithmetic.lanes != 0, 1);
    space_add(arena, space, "unroll", (const int64_t[]){1, 2, 4}, 3);
    declare_pipeline_knob(arena, &arithmetic, space);
    knob_when_absent(
        space_add_range(arena, space, "key_parts", 1, has_few_rows ? MIN(problem->threads, MOST_KEY_PARTS) : 1), 1);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    const struct attention *a = &problem->task->attention;
    struct arithmetic arithmetic = arithmetic_for(problem);
    int64_t rows = knobs[KNOB_TILE_ROWS], strips = knobs[KNOB_BLOCK_STRIPS];
    struct tile_form form = {rows, MAX(knobs[KNOB_TILE_VECTORS], knobs[KNOB_VALUE_VECTORS]),
                             .pipelined = knobs[KNOB_SPLIT_LOADS]};
    bool repeats_a_config = strips >= 2 * divide_up(attention_rows(a) * a->group, rows) ||
                            (!knobs[KNOB_PACK_KEYS] && knobs[KNOB_TILE_VECTORS] > 1) ||
                            (form.pipelined && knobs[KNOB_UNROLL] > 1);
    bool is_small = rows * strips == 1 || rows * strips * score_pitch(a->n) * (int64_t)sizeof(float) <= MAX_SCORE_BYTES;
    bool packs = knobs[KNOB_PACK_KEYS] || knobs[KNOB_PACK_VALUES];
    bool has_code =
        !(packs && knobs[KNOB_KEY_PARTS] > 1) && !(form.pipelined && a->half_cache && !knobs[KNOB_PACK_VALUES]);
    return tile_fits(&arithmetic, form) && !repeats_a_config && is_small && has_code;
}

/* The fewest that give every thread the same number of items. */
static int64_t usual_key_parts(const struct problem *problem, int64_t items)
{
    enum { LEAST_KEYS = 256, ENOUGH_ITEMS = 4 };
    int64_t parts = 1;
    if (attention_keys(&problem->task->attention) < LEAST_KEYS || items >= (int64_t)ENOUGH_ITEMS * problem->threads)
        return parts;
    while (items * parts % problem->threads)
        parts++;
    return parts;
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct attention *a = &problem->task->attention;
    const struct target *target = problem->target;
    struct arithmetic arithmetic = arithmetic_for(problem);
    int64_t m = attention_rows(a) * a->group, products = a->batch * a->heads / a->group,
            row_bytes = score_pitch(a->n) * (int64_t)sizeof(float);
    *config = (struct config){0};
    choose_tile(&arithmetic, MIN(m, MAX(MAX_SCORE_BYTES / row_bytes, 1)), MIN(a->n, a->v), false, space, config);
    config_set_at_most(space, config, KNOB_VALUE_VECTORS, config_value(space, config, KNOB_TILE_VECTORS));

    /* Each block reads all keys and values. If those outgrow L1, blocks are as large as the next cache keeps. */
    bool stay_in_l1 = a->n * (a->k + a->v) * (int64_t)sizeof(float) <= target->l1;
    int64_t rows = (stay_in_l1 ? target->l1 / 4 : target_cache(target, problem->threads) / 2) / row_bytes;
    bool is_step = attention_rows(a) <= 2;
    if (problem->threads > 1 && !(is_step && a->group > 1))
        rows = MIN(rows, products * m / (4 * (int64_t)problem->threads));
    config_set_at_most(space, config, KNOB_BLOCK_STRIPS, MIN(rows, m) / config_value(space, config, KNOB_TILE_ROWS));
    config_set_at_most(space, config, KNOB_SOFTMAX_VECTORS, target->registers > 16 ? 4 : 2);
    config_set_at_most(space, config, KNOB_PACK_KEYS, !is_step);
    if (is_step)
        config->choices[KNOB_TILE_VECTORS] = 0;
    config_set_at_most(space, config, KNOB_PACK_VALUES, !is_step && m > config_value(space, config, KNOB_TILE_ROWS));
    config_set_at_most(space, config, KNOB_UNROLL, usual_unroll(&arithmetic, false));
    bool packs_values = config_value(space, config, KNOB_PACK_VALUES);
    config->choices[KNOB_SPLIT_LOADS] = arithmetic_splits_loads(&arithmetic) && (packs_values || !a->half_cache);
    int64_t blocks =
        divide_up(m, config_value(space, config, KNOB_TILE_ROWS) * config_value(space, config, KNOB_BLOCK_STRIPS));
    if (is_step && !packs_values)
        config_set_at_most(space, config, KNOB_KEY_PARTS, usual_key_parts(problem, products * blocks));
}

static void find_sizes(struct builder *b, struct attender *t)
{
    const struct attention *a = t->a;
    const struct geometry *geometry = &t->operands.geometry;
    t->batches = geometry_number(b, geometry, ATTENTION_BATCH);
    t->rows = a->live_m ? geometry_number(b, geometry, ATTENTION_ROWS) : extent_fixed(b, a->m);
    t->rows = extent_times(b, t->rows, a->group);
    t->all_tokens = a->live_n ? geometry_number(b, geometry, ATTENTION_KEYS) : extent_fixed(b, a->n);
    t->key_heads = a->heads / a->group;
    t->parts = t->knobs[KNOB_KEY_PARTS];
    t->tokens = extent_pieces(b, t->all_tokens, t->parts);
    for (int number = ATTENTION_X_STEP; number < ATTENTION_NUMBERS; number++)
        t->steps[number] = geometry_number(b, geometry, number);

    /* The last piece of keys that vary is as long as the others. */
    const struct arithmetic *arithmetic = &t->operands.arithmetic;
    int64_t vectors = t->knobs[KNOB_TILE_VECTORS], products = t->batches.most * t->key_heads;
    int64_t keys = a->live_n ? round_up(a->n, vectors * b->lanes) : a->n;
    t->keys = panels_of(arithmetic, products, keys, 1, a->k, vectors);
    t->values = panels_of(arithmetic, products, a->v, 1, a->n, t->knobs[KNOB_VALUE_VECTORS]);
    t->score_pitch = score_pitch(a->live_n ? round_up(keys, t->knobs[KNOB_SOFTMAX_VECTORS] * b->lanes) : keys);
    t->strips = strips_of(b, t->rows, t->knobs[KNOB_TILE_ROWS]);
    t->blocks = blocks_of_size(b, t->strips.count, t->knobs[KNOB_BLOCK_STRIPS]);
}

/* Opens a stage, with `count` items for each head of the keys in each batch. Returns which of those it is. */
static expr loop_over_heads(struct builder *b, struct attender *t, const char *name, struct extent count)
{
    expr item = ir_stage_over(b, name, extent_product(b, extent_times(b, t->batches, t->key_heads), count)), at[3];
    ir_unravel(b, item, (struct extent[]){t->batches, extent_fixed(b, t->key_heads), count}, 3, at);
    t->batch = at[0];
    t->head = at[1];
    t->product = ir_let(b, "product", ir_step(b, t->head, t->batch, t->key_heads));
    t->first_key = ir_index(b, 0);
    return at[2];
}

static expr head_of_row(struct builder *b, const struct attender *t, expr row)
{
    return t->a->group > 1 ? ir_step(b, ir_digit(b, row, 1, t->a->group), t->head, t->a->group) : t->head;
}

/* Where each of `count` rows begins in x or y. */
static void locate_rows(struct builder *b, const struct attender *t, enum operand operand, expr first, int count,
                        expr starts[])
{
    struct token_layout layout = attention_layout(t->a, operand);
    struct extent batch_step = t->steps[operand == OPERAND_X ? ATTENTION_X_STEP : ATTENTION_Y_STEP];
    for (int r = 0; r < count; r++) {
        if (r >= t->a->group) {
            starts[r] = ir_offset(b, starts[r - t->a->group], layout.pitch);
            continue;
        }
        expr row = ir_offset(b, first, r);
        expr token = ir_along(b, ir_scale(b, ir_digit(b, row, t->a->group, 0), layout.pitch), t->batch, batch_step);
        starts[r] = ir_let(b, "token", ir_step(b, token, head_of_row(b, t, row), layout.head_step));
    }
}

/* Where this head of a token of this part begins, in the keys or the values. */
static expr token_start(struct builder *b, const struct attender *t, enum operand operand, expr token)
{
    bool is_key = operand == OPERAND_KEYS;
    expr start = ir_scale(b, ir_step(b, token, t->first_key, 1), attention_layout(t->a, operand).pitch);
    start = ir_along(b, start, t->batch, t->steps[is_key ? ATTENTION_KEYS_STEP : ATTENTION_VALUES_STEP]);
    struct extent head_step = t->steps[is_key ? ATTENTION_KEYS_HEAD_STEP : ATTENTION_VALUES_HEAD_STEP];
    return ir_let(b, "token", ir_along(b, start, t->head, head_step));
}

static expr load_floats(struct builder *b, const struct attender *t, enum operand operand, expr index, int count)
{
    return ir_cast(b, DTYPE_F32, ir_load(b, t->operands.given[operand], index, count));
}

/* Where each of `count` keys begins. In a masked piece, the last key stands in for those that are missing. */
static void locate_keys(struct builder *b, const struct attender *t, expr first, int count, expr starts[])
{
    starts[0] = NULL;
    for (int i = 0; i < count; i++) {
        expr token = ir_offset(b, first, i);
        if (b->live)
            token = ir_binary(b, OP_MIN, token, ir_offset(b, t->tokens.value, -1));
        starts[i] = i && !b->live ? ir_offset(b, starts[0], i * attention_layout(t->a, OPERAND_KEYS).pitch)
                                  : token_start(b, t, OPERAND_KEYS, token);
    }
}

struct key_square {
    const struct attender *t;
    expr panel, from[MAX_LANES], to;
    int width, keys;
};

static void pack_square(struct builder *b, void *context, expr element, int elements)
{
    const struct key_square *s = context;
    expr vectors[MAX_LANES];
    for (int i = 0; i < s->keys; i++)
        vectors[i] = ir_let(b, "key", load_floats(b, s->t, OPERAND_KEYS, ir_step(b, s->from[i], element, 1), elements));
    transpose_vectors(b, vectors, s->keys);
    expr to = ir_let(b, "to", ir_step(b, s->to, element, s->width));
    for (int64_t i = 0; i < elements; i++)
        ir_store(b, s->t->packed_keys, ir_offset(b, to, i * s->width), b->lanes, vectors[i]);
}

static void pack_key_vector(struct builder *b, void *context, expr offset, int keys)
{
    struct key_square s = *(const struct key_square *)context;
    const struct attention *a = s.t->a;
    s.keys = keys;
    locate_keys(b, s.t, ir_step(b, s.panel, offset, 1), keys, s.from);
    s.to = ir_step(b, panel_start(b, &s.t->keys, s.t->product, s.panel), offset, 1);
    ir_pieces(b, "element", a->k, b->lanes, pack_square, &s);
}

static void pack_key_panel(struct builder *b, void *context, expr column, int columns)
{
    struct key_square *s = context;
    s->panel = column;
    s->width = (int)round_up(columns, b->lanes);
    ir_pieces(b, "key", columns, b->lanes, pack_key_vector, s);
}

static void pack_keys(struct builder *b, struct attender *t)
{
    t->packed_keys = ir_array(b, STORAGE_SHARED, "packed_keys", DTYPE_F32, panels_elements(&t->keys));
    loop_over_heads(b, t, "pack_keys", extent_fixed(b, 1));
    ir_pieces_of(b, "panel", t->tokens, t->keys.width, LAST_MASKED, pack_key_panel, &(struct key_square){t});
    ir_end(b);
}

static void pack_value_panel(struct builder *b, void *context, expr column, int columns)
{
    const struct attender *t = context;
    expr token = ir_loop_over(b, "key", t->tokens);
    expr from = ir_step(b, token_start(b, t, OPERAND_VALUES, token), column, 1);
    expr to = ir_step(b, panel_start(b, &t->values, t->product, column), token, round_up(columns, b->lanes));
    for (int first = 0; first < columns; first += b->lanes) {
        expr value = load_floats(b, t, OPERAND_VALUES, ir_offset(b, from, first), MIN(b->lanes, columns - first));
        ir_store(b, t->packed_values, ir_offset(b, to, first), b->lanes, value);
    }
    ir_end(b);
}

static struct tile begin_tile(struct builder *b, const struct attender *t, int rows, int64_t depth)
{
    struct tile tile = {.dot = t->operands.arithmetic.dot,
                        .rows = rows,
                        .vectors = (int)divide_up(t->columns, b->lanes),
                        .a_step = 1,
                        .b_step = round_up(t->columns, b->lanes),
                        .b_bits = t->keys.bits,
                        .depth = ir_index(b, depth),
                        .usual_depth = depth,
                        .depth_multiple = depth & -depth,
                        .unroll = (int)t->knobs[KNOB_UNROLL],
                        .pipelined = t->knobs[KNOB_SPLIT_LOADS]};
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < tile.vectors; v++)
            tile.sums[r][v] = ir_variable(b, "sum", ir_zeros(b));
    return tile;
}

static expr score_row(struct builder *b, const struct attender *t, expr row)
{
    return ir_let(b, "scores", ir_scale(b, ir_step(b, row, t->first_row, -1), t->score_pitch));
}

static expr query_row(struct builder *b, const struct attender *t, expr row)
{
    return ir_let(b, "query", ir_scale(b, ir_step(b, row, t->first_row, -1), t->a->k));
}

struct widening {
    const struct attender *t;
    expr from, to;
};

static void widen_piece(struct builder *b, void *context, expr element, int count)
{
    const struct widening *w = context;
    expr floats = load_floats(b, w->t, OPERAND_X, ir_step(b, w->from, element, 1), count);
    ir_store(b, w->t->queries, ir_step(b, w->to, element, 1), count, floats);
}

static void widen_queries(struct builder *b, const struct attender *t)
{
    expr row = ir_loop_over_rows(b, &t->strips, t->block, &t->blocks);
    struct widening w = {.t = t, .to = query_row(b, t, row)};
    locate_rows(b, t, OPERAND_X, row, 1, &w.from);
    ir_pieces(b, "element", t->a->k, b->lanes, widen_piece, &w);
    ir_end(b);
}

static void score_tile(struct builder *b, void *context, expr first, int rows)
{
    const struct attender *t = context;
    struct tile tile = begin_tile(b, t, rows, t->a->k);
    locate_rows(b, t, OPERAND_X, first, t->queries ? 0 : rows, tile.a_rows);
    for (int r = 0; t->queries && r < rows; r++)
        tile.a_rows[r] = r ? ir_offset(b, tile.a_rows[0], r * t->a->k) : query_row(b, t, first);
    tile.a = t->queries ? t->queries : t->operands.x;
    tile.b = t->packed_keys;
    tile.b_start = panel_start(b, &t->keys, t->product, t->column);
    ir_tile(b, &tile);

    expr corner = ir_let(b, "corner", ir_step(b, score_row(b, t, first), t->column, 1));
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < tile.vectors; v++)
            ir_store(b, t->scores, ir_offset(b, corner, r * t->score_pitch + (int64_t)v * b->lanes), b->lanes,
                     tile.sums[r][v]);
}

static expr place_of_part(struct builder *b, const struct attender *t, expr row, expr part)
{
    return ir_let(b, "part", ir_step(b, part, ir_step(b, row, t->product, t->rows.most), t->parts));
}

static void value_tile(struct builder *b, void *context, expr first, int rows)
{
    const struct attender *t = context;
    const struct attention *a = t->a;
    struct tile tile = begin_tile(b, t, rows, t->tokens.usual);
    if (a->live_n) {
        tile.depth = t->tokens.value;
        tile.depth_multiple = 1;
    }
    expr weights = score_row(b, t, first);
    for (int r = 0; r < rows; r++)
        tile.a_rows[r] = ir_offset(b, weights, r * t->score_pitch);
    tile.a = t->scores;
    if (t->packed_values) {
        tile.b = t->packed_values;
        tile.b_start = panel_start(b, &t->values, t->product, t->column);
    } else {
        tile.b = t->operands.given[OPERAND_VALUES];
        tile.b_start = ir_step(b, token_start(b, t, OPERAND_VALUES, ir_index(b, 0)), t->column, 1);
        tile.b_step = attention_layout(a, OPERAND_VALUES).pitch;
        tile.b_bits = CHAR_BIT * dtype_size(tile.b->dtype);
        tile.prefetch = a->heads_first ? TOKENS_AHEAD : 0;
    }
    ir_tile(b, &tile);

    const struct array *results = t->part_results ? t->part_results : t->operands.y;
    expr starts[MAX_TILE_ROWS];
    locate_rows(b, t, OPERAND_Y, first, t->part_results ? 0 : rows, starts);
    for (int r = 0; r < rows; r++) {
        expr start =
            t->part_results ? ir_scale(b, place_of_part(b, t, ir_offset(b, first, r), t->part), a->v) : starts[r];
        start = ir_step(b, start, t->column, 1);
        expr inverse = ir_load_scalar(b, t->inverses, ir_offset(b, ir_step(b, first, t->first_row, -1), r));
        inverse = ir_let(b, "inverse", ir_spread(b, inverse, b->lanes));
        for (int v = 0; v < tile.vectors; v++)
            ir_store(b, results, ir_offset(b, start, (int64_t)v * b->lanes), lanes_used(t->columns, v, b->lanes),
                     ir_cast(b, results->dtype, ir_binary(b, OP_MULTIPLY, tile.sums[r][v], inverse)));
    }
}

static void emit_strips(struct builder *b, struct attender *t, expr column, int columns, piece_emitter *emit)
{
    t->column = column;
    t->columns = columns;
    expr strip = ir_loop_over_block(b, "strip", t->block, &t->blocks);
    ir_strip(b, &t->strips, strip, emit, t);
    ir_end(b);
}

static void score_panel(struct builder *b, void *context, expr column, int columns)
{
    emit_strips(b, context, column, columns, score_tile);
}

static void value_panel(struct builder *b, void *context, expr column, int columns)
{
    emit_strips(b, context, column, columns, value_tile);
}

/* A vector's worth of keys, each with its own vector of sums along k. */
struct key_group {
    const struct attender *t;
    expr query, key[MAX_LANES], sums[MAX_LANES];
    int keys;
};

static void multiply_elements(struct builder *b, void *context, expr element, int elements)
{
    const struct key_group *g = context;
    expr query = ir_let(b, "query", load_floats(b, g->t, OPERAND_X, ir_step(b, g->query, element, 1), elements));
    for (int i = 0; i < g->keys; i++) {
        expr key = load_floats(b, g->t, OPERAND_KEYS, ir_step(b, g->key[i], element, 1), elements);
        ir_assign(b, g->sums[i], ir_ternary(b, OP_MULTIPLY_ADD, query, key, g->sums[i]));
    }
}

static void prefetch_tokens(struct builder *b, const struct attender *t, enum operand operand, expr first, int count)
{
    const struct array *array = t->operands.given[operand];
    expr start = token_start(b, t, operand, first);
    int64_t elements = count * attention_layout(t->a, operand).width;
    for (int64_t i = 0; i < elements; i += LINE_BYTES / dtype_size(array->dtype))
        ir_prefetch(b, array, ir_offset(b, start, i));
}

/* For all rows of the block, while those keys are in the first cache. */
static void score_key_group(struct builder *b, void *context, expr first, int keys)
{
    struct key_group g = {context, .keys = keys};
    const struct attender *t = g.t;
    locate_keys(b, t, first, keys, g.key);
    if (t->a->heads_first) { /* the second product is too quick to hide the wait for its values */
        prefetch_tokens(b, t, OPERAND_KEYS, ir_offset(b, first, TOKENS_AHEAD), keys);
        prefetch_tokens(b, t, OPERAND_VALUES, first, keys);
    }
    expr row = ir_loop_over_rows(b, &t->strips, t->block, &t->blocks);
    locate_rows(b, t, OPERAND_X, row, 1, &g.query);
    for (int i = 0; i < keys; i++)
        g.sums[i] = ir_variable(b, "sum", ir_zeros(b));
    ir_pieces(b, "element", t->a->k, b->lanes, multiply_elements, &g);

    transpose_vectors(b, g.sums, keys);
    for (int half = b->lanes / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            g.sums[i] = ir_binary(b, OP_ADD, g.sums[i], g.sums[half + i]);
    ir_store(b, t->scores, ir_step(b, score_row(b, t, row), first, 1), b->lanes, g.sums[0]);
    ir_end(b);
}

static expr load_piece(struct builder *b, const struct attender *t, const struct array *array, expr start, expr column,
                       int count)
{
    struct access from = {array, ir_step(b, start, column, 1), count, 1};
    from = array == t->scores ? from : ir_masked(b, from, 0);
    return ir_let(b, "piece", ir_load_strided(b, from, t->running->lanes));
}

/* Adds the first `count` lanes into the running value. */
static void accumulate(struct builder *b, const struct attender *t, enum op op, expr vector, int count, double neutral)
{
    int picks[MAX_LANES];
    for (int i = 0; i < vector->lanes; i++)
        picks[i] = i < count ? i : vector->lanes;
    if (count < vector->lanes)
        vector = ir_shuffle(b, vector, ir_like(b, vector, neutral), picks, vector->lanes);
    ir_assign(b, t->running, ir_binary(b, op, t->running, vector));
}

/* A NaN may be lost from the maximum, since it comes through the sum. */
static void find_top(struct builder *b, void *context, expr column, int count)
{
    const struct attender *t = context;
    const struct array *const *given = t->operands.given;
    expr score = ir_binary(b, OP_MULTIPLY, load_piece(b, t, t->scores, t->row_start, column, count), t->scale);
    if (t->cap)
        score = ir_binary(b, OP_MULTIPLY, ir_math(b, OP_TANH, (expr[]){ir_let(b, "score", score)}), t->cap);
    if (t->fill_start) {
        expr fill = load_piece(b, t, given[OPERAND_FILL], t->fill_start, column, count);
        score = ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS_EQUAL, fill, 0), fill, score);
    }
    if (t->mask_start)
        score = ir_binary(b, OP_ADD, score, load_piece(b, t, given[OPERAND_MASK], t->mask_start, column, count));
    expr nothing = ir_like(b, score, -INFINITY);
    score = ir_let(b, "score",
                   t->own_keys ? ir_first_lanes_or(b, score, ir_step(b, t->own_keys, column, -1), nothing)
                               : ir_live_lanes_or(b, score, 0, nothing));
    ir_store(b, t->scores, ir_step(b, t->row_start, column, 1), count, score);
    accumulate(b, t, OP_AT_LEAST, score, count, -INFINITY);
}

static void exponentiate(struct builder *b, void *context, expr column, int count)
{
    const struct attender *t = context;
    expr below = ir_binary(b, OP_SUBTRACT, load_piece(b, t, t->scores, t->row_start, column, count), t->top);
    expr power = ir_let(b, "power", ir_exp_of_negative(b, ir_let(b, "below", below)));
    ir_store(b, t->scores, ir_step(b, t->row_start, column, 1), count, power);
    accumulate(b, t, OP_ADD, power, count, 0);
}

static void clear(struct builder *b, void *context, expr column, int count)
{
    const struct attender *t = context;
    ir_store(b, t->scores, ir_step(b, t->row_start, column, 1), count, ir_zeros(b));
}

static expr table_row(struct builder *b, const struct attender *t, const struct score_table *table,
                      const struct extent steps[3], expr row)
{
    if (!table->rows)
        return NULL;
    expr head = ir_along(b, ir_along(b, t->first_key, t->batch, steps[0]), head_of_row(b, t, row), steps[1]);
    return ir_let(b, "table", ir_along(b, head, ir_digit(b, row, t->a->group, 0), steps[2]));
}

/* Runs over the row, and gives what its pieces come to. */
static expr sweep_row(struct builder *b, struct attender *t, int lanes, piece_emitter *emit, enum op op, double neutral)
{
    t->running = ir_variable(b, "running", ir_constant(b, DTYPE_F32, lanes, scalar_of(DTYPE_F32, neutral)));
    ir_pieces_of(b, "column", t->tokens, lanes, LAST_MASKED, emit, t);
    return ir_let(b, "whole", ir_fold_lanes(b, op, t->running));
}

static expr load_scale(struct builder *b, const struct attender *t, int which, int lanes)
{
    return ir_let(b, "scale",
                  ir_spread(b, ir_load_scalar(b, t->operands.given[OPERAND_SCALE], ir_index(b, which)), lanes));
}

static void emit_softmax(struct builder *b, struct attender *t, expr row)
{
    int lanes = (int)t->knobs[KNOB_SOFTMAX_VECTORS] * b->lanes;
    t->row_start = score_row(b, t, row);
    t->fill_start = table_row(b, t, &t->a->fill, t->steps + ATTENTION_FILL_STEPS, row);
    t->mask_start = table_row(b, t, &t->a->mask, t->steps + ATTENTION_MASK_STEPS, row);
    t->scale = load_scale(b, t, 0, lanes);
    t->cap = t->a->soft_cap ? load_scale(b, t, 1, lanes) : NULL;
    expr top = sweep_row(b, t, lanes, find_top, OP_AT_LEAST, -INFINITY);
    if (t->part_weights) /* a part that is all masked then has a sum of 0 */
        top = ir_let(b, "top", ir_with(b, OP_AT_LEAST, top, -FLT_MAX));
    t->top = ir_let(b, "top", ir_spread(b, top, lanes));
    expr sum = sweep_row(b, t, lanes, exponentiate, OP_ADD, 0), place = ir_step(b, row, t->first_row, -1);
    if (t->part_weights) {
        expr weights = ir_scale(b, place_of_part(b, t, row, t->part), 2);
        ir_store(b, t->part_weights, weights, 1, top);
        ir_store(b, t->part_weights, ir_offset(b, weights, 1), 1, sum);
    }
    if (t->a->zero_nan)
        ir_if(b, ir_binary(b, OP_EQUAL, sum, sum), 1);
    expr divisor =
        t->a->live_n || t->part_weights ? ir_with(b, OP_AT_LEAST, sum, 0.5) : sum; /* only with no keys is it below 1 */
    ir_store(b, t->inverses, place, 1, ir_binary(b, OP_DIVIDE, ir_like(b, sum, 1), divisor));
    if (t->a->zero_nan) {
        ir_else(b);
        ir_pieces_of(b, "column", t->tokens, b->lanes, LAST_MASKED, clear, t);
        ir_store(b, t->inverses, place, 1, ir_like(b, sum, 1));
        ir_end(b);
    }
}

/* Parts differ in length by at most one key. All are run as the longest, with the next part's first key masked. */
static void begin_part(struct builder *b, struct attender *t, expr part)
{
    expr begin = ir_along(b, ir_index(b, 0), part, t->all_tokens);
    t->part = part;
    t->first_key = ir_let(b, "first_key", ir_digit(b, begin, t->parts, 0));
    expr end = ir_digit(b, ir_step(b, begin, t->all_tokens.value, 1), t->parts, 0);
    t->own_keys = ir_let(b, "own_keys", ir_step(b, end, t->first_key, -1));
}

struct merger {
    const struct attender *t;
    expr from, to, shares[MOST_KEY_PARTS];
};

static void merge_piece(struct builder *b, void *context, expr column, int count)
{
    const struct merger *m = context;
    expr sum = ir_zeros(b);
    for (int part = 0; part < m->t->parts; part++) {
        expr own =
            ir_load(b, m->t->part_results, ir_offset(b, ir_step(b, m->from, column, 1), part * m->t->a->v), count);
        sum = ir_ternary(b, OP_MULTIPLY_ADD, own, ir_spread(b, m->shares[part], b->lanes), sum);
    }
    ir_store(b, m->t->operands.y, ir_step(b, m->to, column, 1), count, ir_cast(b, m->t->operands.y->dtype, sum));
}

static void merge_row(struct builder *b, const struct attender *t, expr row)
{
    expr first = place_of_part(b, t, row, ir_index(b, 0)), tops[MOST_KEY_PARTS], top = NULL, total = NULL;
    struct merger m = {t, ir_scale(b, first, t->a->v)};
    locate_rows(b, t, OPERAND_Y, row, 1, &m.to);
    for (int part = 0; part < t->parts; part++) {
        tops[part] = ir_let(b, "top", ir_load_scalar(b, t->part_weights, ir_scale(b, ir_offset(b, first, part), 2)));
        top = part ? ir_let(b, "top", ir_binary(b, OP_MAX, top, tops[part])) : tops[part];
    }
    for (int part = 0; part < t->parts; part++) {
        expr sum = ir_load_scalar(b, t->part_weights, ir_offset(b, ir_scale(b, ir_offset(b, first, part), 2), 1));
        expr power = ir_exp_of_negative(b, ir_let(b, "below", ir_binary(b, OP_SUBTRACT, tops[part], top)));
        m.shares[part] = ir_let(b, "share", ir_binary(b, OP_MULTIPLY, sum, power));
        total = part ? ir_let(b, "total", ir_binary(b, OP_ADD, total, m.shares[part])) : m.shares[part];
    }

    expr is_sound = t->a->zero_nan ? ir_binary(b, OP_LESS, ir_like(b, total, 0), total)
                                   : ir_binary(b, OP_LESS, ir_index(b, 0), t->all_tokens.value);
    for (int part = 0; part < t->parts; part++)
        m.shares[part] = ir_let(
            b, "share",
            ir_ternary(b, OP_SELECT, is_sound, ir_binary(b, OP_DIVIDE, m.shares[part], total), ir_like(b, total, 0)));
    ir_pieces(b, "column", t->a->v, b->lanes, merge_piece, &m);
}

/* It is too little work to hand to other threads. */
static void merge_parts(struct builder *b, struct attender *t)
{
    ir_stage(b, "merge", 1);
    t->batch = ir_loop_over(b, "batch", t->batches);
    t->head = ir_loop(b, "head", t->key_heads);
    t->product = ir_let(b, "product", ir_step(b, t->head, t->batch, t->key_heads));
    merge_row(b, t, ir_loop_over(b, "row", t->rows));
    ir_end_stage(b);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct attender t = {&problem->task->attention, knobs};
    struct arithmetic arithmetic = arithmetic_for(problem);
    const struct attention *a = t.a;
    declare_operands(b, problem->task, &arithmetic, NULL, &t.operands);
    b->kernel->reports_overflow = false; /* y is a mean of values that fit its type */
    find_sizes(b, &t);
    int64_t block_rows = t.blocks.size.most * knobs[KNOB_TILE_ROWS];
    t.scores = ir_array(b, STORAGE_THREAD, "scores", DTYPE_F32, block_rows * t.score_pitch);
    t.inverses = ir_array(b, STORAGE_THREAD, "inverses", DTYPE_F32, block_rows);
    if (knobs[KNOB_PACK_KEYS])
        pack_keys(b, &t);
    if (knobs[KNOB_PACK_VALUES]) {
        t.packed_values = ir_array(b, STORAGE_SHARED, "packed_values", DTYPE_F32, panels_elements(&t.values));
        expr panel = loop_over_heads(b, &t, "pack_values", extent_fixed(b, divide_up(a->v, t.values.width)));
        ir_piece(b, panel, a->v, t.values.width, pack_value_panel, &t);
        ir_end(b);
    }

    if (t.parts > 1) {
        int64_t results = t.batches.most * t.key_heads * t.rows.most * t.parts;
        t.part_results = ir_array(b, STORAGE_SHARED, "part_results", DTYPE_F32, results * a->v);
        t.part_weights = ir_array(b, STORAGE_SHARED, "part_weights", DTYPE_F32, 2 * results);
    }

    expr item = loop_over_heads(b, &t, "attend", extent_times(b, t.blocks.count, t.parts));
    t.block = ir_digit(b, item, t.parts, 0);
    if (t.parts > 1)
        begin_part(b, &t, ir_let(b, "part", ir_digit(b, item, 1, t.parts)));
    t.first_row = ir_let(b, "first_row", ir_strip_start(b, &t.strips, ir_scale(b, t.block, t.blocks.size.most)));
    if (t.packed_keys && a->half_ends) {
        t.queries = ir_array(b, STORAGE_THREAD, "queries", DTYPE_F32, block_rows * a->k);
        widen_queries(b, &t);
    }
    if (t.packed_keys)
        ir_pieces_of(b, "panel", t.tokens, t.keys.width, LAST_MASKED, score_panel, &t);
    else
        ir_pieces_of(b, "key", t.tokens, b->lanes, LAST_MASKED, score_key_group, &t);
    emit_softmax(b, &t, ir_loop_over_rows(b, &t.strips, t.block, &t.blocks));
    ir_end(b);
    ir_pieces(b, "panel", a->v, t.values.width, value_panel, &t);
    ir_end(b);
    if (t.parts > 1)
        merge_parts(b, &t);
}

const struct template attention_blocked = {
    .name = "attention.blocked",
    .version = 2,
    .kinds = {&attention_kind},
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower = lower,
};
