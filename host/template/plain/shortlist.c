#include "host/template/plain/shortlist.h"

enum { WORD_BITS = 32, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, FEW_VECTORS = 8 };

int sieve_lanes(const struct plain *plain)
{
    return MIN(PLAIN_VECTORS * plain->target->lanes, WORD_BITS);
}

int sieve_lanes_for(const struct plain *plain, int count)
{
    int lanes = sieve_lanes(plain);
    while (lanes / 2 >= count)
        lanes /= 2;
    return lanes;
}

/* Of a word with one bit set. As a float, it has that for its exponent. */
static expr place_of_bit(struct builder *b, expr bit)
{
    enum { FRACTION_BITS = 23, EXPONENT_MASK = 0xFF, EXPONENT_BIAS = 127 };
    expr bits = ir_convert(b, OP_REINTERPRET, DTYPE_I32, ir_cast(b, DTYPE_F32, bit));
    expr exponent = ir_with(b, OP_AND, ir_with(b, OP_SHIFT_RIGHT, bits, FRACTION_BITS), EXPONENT_MASK);
    return ir_offset(b, ir_cast(b, DTYPE_INDEX, exponent), -EXPONENT_BIAS);
}

expr loop_over_true_lanes(struct builder *b, expr truths, int count)
{
    uint32_t weights[WORD_BITS];
    for (int lane = 0; lane < WORD_BITS; lane++)
        weights[lane] = lane < count ? 1U << lane : 0;
    const struct array *table = ir_table(b, "bits", DTYPE_I32, weights, truths->lanes);
    expr bits = ir_load_vector(b, table, ir_index(b, 0), truths->lanes);
    bits = ir_let(b, "bits", ir_ternary(b, OP_SELECT, truths, bits, ir_like(b, bits, 0)));
    expr left = ir_variable(b, "left", ir_fold_lanes(b, OP_OR, bits));

    ir_loop_while(b, "found", ir_index(b, count), ir_cast(b, DTYPE_BOOL, left), 1);
    expr lowest = ir_let(b, "lowest", ir_binary(b, OP_AND, left, ir_unary(b, OP_NEGATE, left)));
    ir_assign(b, left, ir_binary(b, OP_AND, left, ir_with(b, OP_SUBTRACT, left, 1)));
    return ir_let(b, "lane", place_of_bit(b, lowest));
}

enum dtype key_type(enum dtype element)
{
    return dtype_size(element) > dtype_size(DTYPE_I32) ? DTYPE_I64 : DTYPE_I32;
}

static expr integer_like(struct builder *b, expr like, int64_t value)
{
    return ir_constant(b, like->dtype, like->lanes, (union scalar){.integer = value});
}

/* Both zeros get one key, and so do all NaNs. */
static expr key_of_float(struct builder *b, expr x)
{
    enum dtype type = key_type(x->dtype);
    int64_t infinity = type == DTYPE_I64 ? INT64_C(0x7FF) << 52 : INT64_C(0xFF) << 23;
    expr bits = ir_let(b, "bits", ir_convert(b, OP_REINTERPRET, type, x));
    expr unsigned_part = integer_like(b, bits, reduction_identity(REDUCE_MIN, type).integer);
    expr size = ir_let(b, "size", ir_binary(b, OP_AND, bits, unsigned_part));
    expr key = ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS, bits, 0), ir_unary(b, OP_NEGATE, size), size);
    expr is_nan = ir_binary(b, OP_LESS, integer_like(b, bits, infinity), size);
    return ir_ternary(b, OP_SELECT, is_nan, integer_like(b, bits, infinity + 1), key);
}

expr key_of(struct builder *b, expr elements, bool greatest_first)
{
    enum dtype own = elements->dtype, type = key_type(own);
    expr key = dtype_is_float(own) ? key_of_float(b, own == DTYPE_F16 ? ir_cast(b, DTYPE_F32, elements) : elements)
                                   : ir_cast(b, type, elements);
    if (dtype_is_unsigned(own) && dtype_size(own) == dtype_size(type))
        key = ir_binary(b, OP_XOR, key, integer_like(b, key, reduction_identity(REDUCE_MAX, type).integer));
    return ir_let(b, "key", greatest_first ? key : ir_with(b, OP_XOR, key, -1));
}

int shortlist_few(const struct plain *plain)
{
    return FEW_VECTORS * plain->target->lanes;
}

struct shortlist shortlist_begin(struct builder *b, const struct plain *plain, enum dtype key, int64_t most)
{
    int64_t room = round_up(most, plain->target->lanes);
    struct shortlist list = {.room = room, .lanes = plain->target->lanes};
    list.keys = ir_array(b, STORAGE_THREAD, "keys", key, 2 * room);
    list.positions = ir_array(b, STORAGE_THREAD, "positions", DTYPE_I32, 2 * room);
    list.counts = ir_array(b, STORAGE_THREAD, "counts", DTYPE_I32, DIGITS);
    list.count = ir_variable(b, "count", ir_index(b, 0));
    list.start = ir_variable(b, "start", ir_index(b, 0));
    return list;
}

void shortlist_add(struct builder *b, const struct shortlist *list, expr key, expr position)
{
    ir_store(b, list->keys, list->count, 1, key);
    ir_store(b, list->positions, list->count, 1, ir_cast(b, DTYPE_I32, position));
    ir_increase(b, list->count, ir_index(b, 1));
}

expr shortlist_position(struct builder *b, const struct shortlist *list, expr place)
{
    return ir_load_scalar(b, list->positions, ir_step(b, list->start, place, 1));
}

static expr loop_over_entries(struct builder *b, const struct shortlist *list)
{
    return ir_loop_between(b, "entry", ir_index(b, 0), list->count, list->lanes);
}

/* An entry's place is the number of those that come before it. Counting them takes no branch. */
static void sort_by_counting(struct builder *b, const struct shortlist *list)
{
    int lanes = list->lanes;
    expr vectors = ir_digit(b, ir_offset(b, list->count, lanes - 1), lanes, 0);
    expr first = ir_let(b, "first", ir_scale(b, ir_loop_between(b, "vector", ir_index(b, 0), vectors, 1), lanes));
    expr own = ir_let(b, "own", ir_load_vector(b, list->keys, first, lanes));
    expr numbers = ir_binary(b, OP_ADD, ir_lane_numbers(b, lanes), ir_spread(b, ir_cast(b, DTYPE_I32, first), lanes));
    numbers = ir_let(b, "numbers", numbers);
    expr places = ir_variable(b, "places", ir_like(b, numbers, 0));

    expr entry = loop_over_entries(b, list);
    expr other = ir_let(b, "other", ir_spread(b, ir_load_scalar(b, list->keys, entry), lanes));
    expr is_earlier = ir_binary(b, OP_LESS, ir_spread(b, ir_cast(b, DTYPE_I32, entry), lanes), numbers);
    expr wins_tie = ir_binary(b, OP_AND, ir_binary(b, OP_EQUAL, own, other), is_earlier);
    ir_increase(b, places, ir_cast(b, DTYPE_I32, ir_binary(b, OP_OR, ir_binary(b, OP_LESS, own, other), wins_tie)));
    ir_end(b);
    ir_store(b, list->counts, first, lanes, places);
    ir_end(b);

    entry = loop_over_entries(b, list);
    expr place = ir_cast(b, DTYPE_INDEX, ir_load_scalar(b, list->counts, entry));
    ir_store(b, list->positions, ir_offset(b, place, list->room), 1, ir_load_scalar(b, list->positions, entry));
    ir_end(b);
    ir_assign(b, list->start, ir_index(b, list->room));
}

/* Of how far a key lies below the greatest. */
static expr digit_of(struct builder *b, expr key, expr greatest, expr shift)
{
    expr distance = ir_binary(b, OP_SUBTRACT, greatest, key);
    expr digit = ir_with(b, OP_AND, ir_binary(b, OP_SHIFT_RIGHT, distance, shift), DIGITS - 1);
    return ir_let(b, "digit", ir_cast(b, DTYPE_INDEX, digit));
}

/* Adds to a digit's count, and returns what that was. */
static expr count_up(struct builder *b, const struct shortlist *list, expr digit)
{
    expr before = ir_let(b, "before", ir_load_scalar(b, list->counts, digit));
    ir_store(b, list->counts, digit, 1, ir_with(b, OP_ADD, before, 1));
    return before;
}

/* Moves the entries to the other half of the arrays, in the order of one digit. */
static void sort_by_digit(struct builder *b, const struct shortlist *list, expr greatest, expr shift)
{
    expr zeros = ir_constant(b, DTYPE_I32, list->lanes, (union scalar){.integer = 0});
    ir_store(b, list->counts, ir_scale(b, ir_loop(b, "clear", DIGITS / list->lanes), list->lanes), list->lanes, zeros);
    ir_end(b);
    expr from = ir_step(b, list->start, loop_over_entries(b, list), 1);
    count_up(b, list, digit_of(b, ir_load_scalar(b, list->keys, from), greatest, shift));
    ir_end(b);

    expr other_half = ir_let(b, "other_half", ir_step(b, ir_index(b, list->room), list->start, -1));
    expr next = ir_variable(b, "next", ir_cast(b, DTYPE_I32, other_half));
    expr digit = ir_loop(b, "digit", DIGITS), count = ir_let(b, "count", ir_load_scalar(b, list->counts, digit));
    ir_store(b, list->counts, digit, 1, next);
    ir_increase(b, next, count);
    ir_end(b);

    from = ir_step(b, list->start, loop_over_entries(b, list), 1);
    expr key = ir_let(b, "key", ir_load_scalar(b, list->keys, from));
    expr to = ir_cast(b, DTYPE_INDEX, count_up(b, list, digit_of(b, key, greatest, shift)));
    ir_store(b, list->keys, to, 1, key);
    ir_store(b, list->positions, to, 1, ir_load_scalar(b, list->positions, from));
    ir_end(b);
    ir_assign(b, list->start, other_half);
}

/* A radix sort, of only as many digits as the keys' range has. */
static void sort_by_digits(struct builder *b, const struct shortlist *list)
{
    enum dtype type = list->keys->dtype;
    expr first = ir_let(b, "first", ir_load_scalar(b, list->keys, ir_index(b, 0)));
    expr least = ir_variable(b, "least", first), greatest = ir_variable(b, "greatest", first);
    expr key = ir_let(b, "key", ir_load_scalar(b, list->keys, loop_over_entries(b, list)));
    ir_assign(b, least, ir_binary(b, OP_MIN, least, key));
    ir_assign(b, greatest, ir_binary(b, OP_MAX, greatest, key));
    ir_end(b);

    expr range = ir_variable(b, "range", ir_binary(b, OP_SUBTRACT, greatest, least));
    expr pass = ir_loop_while(b, "pass", ir_index(b, dtype_size(type)), ir_cast(b, DTYPE_BOOL, range), 3);
    sort_by_digit(b, list, greatest, ir_let(b, "shift", ir_cast(b, type, ir_scale(b, pass, DIGIT_BITS))));
    ir_assign(b, range, ir_with(b, OP_SHIFT_RIGHT, range, DIGIT_BITS));
    ir_end(b);
}

void shortlist_sort(struct builder *b, const struct shortlist *list)
{
    int few = FEW_VECTORS * list->lanes;
    if (list->room <= few) {
        sort_by_counting(b, list);
        return;
    }
    ir_if(b, ir_with(b, OP_LESS_EQUAL, list->count, few), 0.5);
    sort_by_counting(b, list);
    ir_else(b);
    sort_by_digits(b, list);
    ir_end(b);
}
