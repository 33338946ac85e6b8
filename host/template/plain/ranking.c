/* The positions of the greatest or least elements along an axis, in order.
 *
 * A row is dealt into at least twice as many groups as elements are wanted. If k groups reach a bar, so do k elements,
 * and few others. So two passes over the row leave little to sort. */

#include "host/template/plain/shortlist.h"

enum { MOST_IN_REGISTERS = 8 };

struct ranker {
    const struct plain *plain;
    struct slabs sizes;
    int64_t count, groups;
    bool greatest_first;
    enum dtype key;

    expr x_start, bar;
    const struct array *row, *tops; /* the keys of the row, and the greatest in each group */
    struct shortlist list;
};

static expr extreme_key(struct builder *b, const struct ranker *r, enum reduction identity_of, int lanes)
{
    return ir_constant(b, r->key, lanes, reduction_identity(identity_of, r->key));
}

static expr lowest_key(struct builder *b, const struct ranker *r, int lanes)
{
    return extreme_key(b, r, REDUCE_MAX, lanes);
}

static expr load_keys(struct builder *b, const struct ranker *r, expr start, int count)
{
    expr first = ir_along(b, r->x_start, start, r->sizes.inner);
    struct access from = access_by(r->plain->inputs[0], first, count, r->sizes.inner);
    return key_of(b, ir_load_strided(b, from, sieve_lanes_for(r->plain, count)), r->greatest_first);
}

static void deal_piece(struct builder *b, void *context, expr start, int count)
{
    const struct ranker *r = context;
    expr keys = load_keys(b, r, start, count), group = ir_let(b, "group", ir_digit(b, start, 1, r->groups));
    ir_store(b, r->row, start, count, keys);
    ir_store(b, r->tops, group, count, ir_binary(b, OP_MAX, keys, ir_load_vector(b, r->tops, group, keys->lanes)));
}

/* The greatest key that `count` groups reach, found bit by bit. */
static expr find_bar(struct builder *b, const struct ranker *r)
{
    int lanes = sieve_lanes(r->plain);
    expr bar = ir_variable(b, "bar", lowest_key(b, r, 1)), bit = ir_variable(b, "bit", lowest_key(b, r, 1));
    ir_loop(b, "bit", INT64_C(8) * dtype_size(r->key));
    expr raised = ir_let(b, "raised", ir_binary(b, OP_XOR, bar, bit));
    expr reaching = ir_variable(b, "reaching", ir_constant(b, DTYPE_I32, lanes, (union scalar){.integer = 0}));
    expr tops = ir_load_vector(b, r->tops, ir_scale(b, ir_loop(b, "group", r->groups / lanes), lanes), lanes);
    ir_increase(b, reaching, ir_cast(b, DTYPE_I32, ir_binary(b, OP_LESS_EQUAL, ir_spread(b, raised, lanes), tops)));
    ir_end(b);

    expr are_too_few = ir_with(b, OP_LESS, ir_fold_lanes(b, OP_ADD, reaching), (double)r->count);
    ir_assign(b, bar, ir_ternary(b, OP_SELECT, are_too_few, bar, raised));
    ir_assign(b, bit, ir_unary(b, OP_ABS, ir_with(b, OP_SHIFT_RIGHT, bit, 1)));
    ir_end(b);
    return ir_let(b, "bar", bar);
}

/* Once there are enough entries, an element that only ties with the bar comes too late. */
static void sift_piece(struct builder *b, void *context, expr start, int count)
{
    const struct ranker *r = context;
    int lanes = sieve_lanes_for(r->plain, count);
    expr can_rise = ir_binary(b, OP_LESS, r->bar, extreme_key(b, r, REDUCE_MIN, 1));
    expr is_full = ir_binary(b, OP_LESS_EQUAL, ir_index(b, r->count), r->list.count);
    expr bar = ir_binary(b, OP_ADD, r->bar, ir_cast(b, r->key, ir_binary(b, OP_AND, can_rise, is_full)));
    expr passes = ir_binary(b, OP_LESS_EQUAL, ir_spread(b, bar, lanes), ir_load_vector(b, r->row, start, lanes));

    expr position = ir_let(b, "position", ir_step(b, start, loop_over_true_lanes(b, passes, count), 1));
    shortlist_add(b, &r->list, ir_load_scalar(b, r->row, position), position);
    ir_end(b);
}

static void list_those_above_bar(struct builder *b, struct ranker *r)
{
    int lanes = sieve_lanes(r->plain);
    r->row = ir_array(b, STORAGE_THREAD, "row", r->key, r->sizes.length.most + lanes);
    r->tops = ir_array(b, STORAGE_THREAD, "tops", r->key, r->groups);
    ir_store(b, r->tops, ir_scale(b, ir_loop(b, "group", r->groups / lanes), lanes), lanes, lowest_key(b, r, lanes));
    ir_end(b);
    ir_pieces_of(b, "deal", r->sizes.length, lanes, LAST_SPLIT, deal_piece, r);
    r->bar = find_bar(b, r);
    ir_pieces_of(b, "sift", r->sizes.length, lanes, LAST_SPLIT, sift_piece, r);
}

static void list_all(struct builder *b, const struct ranker *r)
{
    expr position = ir_loop_over(b, "position", r->sizes.length);
    shortlist_add(b, &r->list, load_keys(b, r, position, 1), position);
    ir_end(b);
}

static void rank_row(struct builder *b, struct ranker *r)
{
    struct slabs s = r->sizes;
    r->x_start = ir_let(b, "x_start", ir_along(b, s.piece, s.slab, extent_product(b, s.length, s.inner)));
    r->list = shortlist_begin(b, r->plain, r->key, s.length.most);
    for (r->groups = sieve_lanes(r->plain); r->groups < 2 * r->count;)
        r->groups *= 2;
    if (s.length.most <= MAX(shortlist_few(r->plain), r->count + r->count / 2))
        list_all(b, r);
    else
        list_those_above_bar(b, r);
    shortlist_sort(b, &r->list);

    /* A row that varies may be shorter than the count. */
    expr places = ir_with(b, OP_MIN, r->list.count, (double)r->count);
    expr place = ir_loop_between(b, "place", ir_index(b, 0), places, (double)r->count);
    expr index = ir_along(b, s.piece, ir_step(b, place, s.slab, r->count), s.inner);
    ir_store(b, r->plain->output, index, 1, shortlist_position(b, &r->list, place));
}

/* The best few so far of the rows that lanes have to themselves, best first. */
struct leaders {
    const struct ranker *r;
    expr keys[MOST_IN_REGISTERS], positions[MOST_IN_REGISTERS];
};

static struct leaders no_leaders(struct builder *b, const struct ranker *r, int lanes)
{
    struct leaders leaders = {r};
    for (int i = 0; i < r->count; i++) {
        leaders.keys[i] = ir_variable(b, "key", lowest_key(b, r, lanes));
        leaders.positions[i] = ir_variable(b, "position", ir_constant(b, DTYPE_I32, lanes, (union scalar){0}));
    }
    return leaders;
}

static void insert(struct builder *b, const void *context, expr k, expr elements)
{
    const struct leaders *l = context;
    expr key = key_of(b, elements, l->r->greatest_first), here = ir_spread(b, ir_cast(b, DTYPE_I32, k), key->lanes);
    for (int64_t i = l->r->count - 1; i >= 0; i--) {
        expr position = ir_ternary(b, OP_SELECT, ir_binary(b, OP_LESS, l->keys[i], key), here, l->positions[i]);
        expr best = ir_binary(b, OP_MAX, l->keys[i], key);
        if (i > 0) {
            position =
                ir_ternary(b, OP_SELECT, ir_binary(b, OP_LESS, l->keys[i - 1], key), l->positions[i - 1], position);
            best = ir_binary(b, OP_MIN, best, l->keys[i - 1]);
        }
        ir_assign(b, l->positions[i], position);
        ir_assign(b, l->keys[i], best);
    }
}

static void rank_columns(struct builder *b, void *context, expr column, int columns)
{
    const struct ranker *r = context;
    struct slabs s = r->sizes;
    int lanes = sieve_lanes_for(r->plain, columns);
    struct leaders leaders = no_leaders(b, r, lanes);
    expr x_start = ir_let(b, "x_start", ir_along(b, column, s.slab, extent_product(b, s.length, s.inner)));
    expr k = ir_loop_over(b, "k", s.length);
    insert(b, &leaders, k, plain_load(b, r->plain, ir_along(b, x_start, k, s.inner), columns, lanes));
    ir_end(b);
    for (int i = 0; i < r->count; i++) {
        expr row = ir_offset(b, ir_scale(b, s.slab, r->count), i);
        ir_store(b, r->plain->output, ir_along(b, column, row, s.inner), columns, leaders.positions[i]);
    }
}

static void rank_short_rows(struct builder *b, void *context, expr first, int rows)
{
    const struct ranker *r = context;
    struct leaders leaders = no_leaders(b, r, b->lanes);
    walk_short_rows(b, r->plain, first, rows, (int)r->sizes.length.most, insert, &leaders);
    for (int i = 0; i < r->count; i++) {
        struct access to = {r->plain->output, ir_offset(b, ir_scale(b, first, r->count), i), rows, r->count};
        ir_store_strided(b, to, leaders.positions[i]);
    }
}

void lower_ranking(struct builder *b, const struct plain *plain)
{
    const struct along_axis *along = &plain->task->along;
    struct extent sizes[AXIS_NUMBERS];
    plain_axis_sizes(b, plain, sizes);
    struct ranker r = {plain, .sizes.length = sizes[AXIS_LENGTH], .count = along->count,
                       .greatest_first = along->how == REDUCE_MAX, .key = key_type(plain->working)};

    /* Leaders start from the lowest key, which no element may have. */
    bool spares_a_key = dtype_is_float(plain->working) || dtype_size(plain->working) < dtype_size(r.key);
    bool fits_registers = spares_a_key && r.count <= MOST_IN_REGISTERS;
    if (fits_registers && has_short_rows(plain, sizes)) {
        emit_short_rows(b, plain, "rank", sizes, rank_short_rows, &r);
    } else if (fits_registers && sizes[AXIS_INNER].usual >= plain->target->lanes / 2) {
        int width = MIN(2 * plain->target->lanes, sieve_lanes(plain));
        r.sizes = loop_over_strips(b, plain, "rank", sizes, width);
        ir_piece_of(b, r.sizes.piece, r.sizes.inner, width, LAST_SPLIT, rank_columns, &r);
    } else {
        r.sizes = loop_over_strips(b, plain, "rank", sizes, 1);
        rank_row(b, &r);
    }
}
