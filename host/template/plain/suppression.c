/* Non-maximum suppression. The boxes that pass are sorted, and each is compared only with those that have been kept. */

#include "host/template/plain/shortlist.h"

#include <math.h>

enum { SCORES, BOXES, LEAST_SCORE, MOST_OVERLAP, MOST_KEPT };
enum { LOW = 0, HIGH = 2, AREA = 4, BOX_NUMBERS, RESULT_COLUMNS = 3 };

struct suppressor {
    const struct plain *plain;
    const struct suppression *how;
    struct extent classes, boxes, rows;
    const struct array *chosen, *counts; /* [row][most] and [row], for the second stage */

    expr scores_start;
    expr least, taken; /* the scores of this round pass the first, and not the second */
    expr is_second_round;
    struct shortlist list;
    const struct array *kept[BOX_NUMBERS]; /* as the next box is compared with them */
    expr kept_count;
};

static expr load_parameter(struct builder *b, const struct suppressor *s, int input)
{
    return ir_let(b, "given", ir_load_scalar(b, s->plain->inputs[input], ir_index(b, 0)));
}

static expr passes(struct builder *b, const struct suppressor *s, expr scores, expr bar)
{
    return ir_binary(b, s->how->inclusive ? OP_LESS_EQUAL : OP_LESS, ir_spread(b, bar, scores->lanes), scores);
}

/* A score that a few times as many boxes pass as may be kept: the least of the lanes' greatest, in a sample. It is no
 * higher than `least` where few pass that anyway. */
static expr guess_bar(struct builder *b, const struct suppressor *s, expr least)
{
    enum { SPARE = 32, LEAST_SAMPLES = 8 };
    int lanes = s->plain->target->lanes;
    int64_t spacing = 2 * s->how->most + SPARE;
    if (s->boxes.most < LEAST_SAMPLES * spacing)
        return least;

    expr greatest = ir_variable(b, "greatest", ir_spread(b, least, lanes));
    expr sample = ir_loop_over(b, "sample", extent_whole_pieces(b, s->boxes, spacing));
    expr scores = plain_load(b, s->plain, ir_step(b, s->scores_start, sample, spacing), lanes, lanes);
    scores = ir_let(b, "scores", scores);
    ir_assign(b, greatest, ir_ternary(b, OP_SELECT, ir_binary(b, OP_LESS, greatest, scores), scores, greatest));
    ir_end(b);
    return ir_let(b, "bar", ir_fold_lanes(b, OP_MIN, greatest));
}

static void sift_piece(struct builder *b, void *context, expr start, int count)
{
    const struct suppressor *s = context;
    int lanes = sieve_lanes_for(s->plain, count);
    expr scores = plain_load(b, s->plain, ir_step(b, s->scores_start, start, 1), count, lanes);
    expr box = ir_let(b, "box", ir_step(b, start, loop_over_true_lanes(b, passes(b, s, scores, s->least), count), 1));
    expr score = ir_let(b, "score", plain_load(b, s->plain, ir_step(b, s->scores_start, box, 1), 1, 1));
    expr is_done = ir_binary(b, OP_AND, s->is_second_round, passes(b, s, score, s->taken));
    ir_if(b, ir_with(b, OP_EQUAL, is_done, false), 1);
    shortlist_add(b, &s->list, key_of(b, score, true), box);
    ir_end(b);
    ir_end(b);
}

static expr area_of(struct builder *b, const expr box[])
{
    expr lengths[2];
    for (int axis = 0; axis < 2; axis++)
        lengths[axis] = ir_with(b, OP_AT_LEAST, ir_binary(b, OP_SUBTRACT, box[HIGH + axis], box[LOW + axis]), 0);
    return ir_let(b, "area", ir_binary(b, OP_MULTIPLY, lengths[0], lengths[1]));
}

static void load_box(struct builder *b, const struct suppressor *s, expr number, expr box[BOX_NUMBERS])
{
    for (int axis = 0; axis < 2; axis++) {
        expr index = ir_offset(b, ir_scale(b, number, 4), axis);
        expr first = ir_let(b, "first", ir_load_scalar(b, s->plain->inputs[BOXES], index));
        expr second = ir_let(b, "second", ir_load_scalar(b, s->plain->inputs[BOXES], ir_offset(b, index, 2)));
        box[LOW + axis] = first;
        box[HIGH + axis] = second;
        if (s->how->form == BOX_LOW_AND_HIGH)
            continue;
        bool is_centred = s->how->form == BOX_CENTRE_AND_SIZE;
        second = is_centred ? ir_with(b, OP_MULTIPLY, second, 0.5) : second;
        box[LOW + axis] = ir_let(b, "low", ir_binary(b, is_centred ? OP_SUBTRACT : OP_MIN, first, second));
        box[HIGH + axis] = ir_let(b, "high", ir_binary(b, is_centred ? OP_ADD : OP_MAX, first, second));
    }
    box[AREA] = area_of(b, box);
}

/* A NaN anywhere in a box is in its area too, so such a box overlaps nothing. */
static expr is_unlike_kept(struct builder *b, const struct suppressor *s, const expr box[BOX_NUMBERS], expr bound)
{
    int lanes = s->list.lanes;
    expr own[BOX_NUMBERS], common[BOX_NUMBERS];
    for (int i = 0; i < BOX_NUMBERS; i++)
        own[i] = ir_let(b, "own", ir_spread(b, box[i], lanes));
    expr is_clear = ir_variable(b, "is_clear", ir_constant(b, DTYPE_BOOL, 1, (union scalar){.integer = 1}));
    expr vectors = ir_digit(b, ir_offset(b, s->kept_count, lanes - 1), lanes, 0);
    expr first = ir_let(b, "first", ir_scale(b, ir_loop_while(b, "others", vectors, is_clear, 2), lanes));

    for (int i = 0; i < AREA; i++)
        common[i] =
            ir_binary(b, i < HIGH ? OP_AT_LEAST : OP_AT_MOST, ir_load_vector(b, s->kept[i], first, lanes), own[i]);
    expr shared = area_of(b, common);
    expr both = ir_binary(b, OP_ADD, ir_load_vector(b, s->kept[AREA], first, lanes), own[AREA]);
    expr overlap = ir_binary(b, OP_DIVIDE, shared, ir_binary(b, OP_SUBTRACT, both, shared));
    expr too_much = ir_let(b, "too_much", ir_cast(b, DTYPE_I32, ir_binary(b, OP_LESS, bound, overlap)));
    ir_assign(b, is_clear, ir_with(b, OP_EQUAL, ir_fold_lanes(b, OP_OR, too_much), 0));
    ir_end(b);
    return is_clear;
}

/* The places after it get areas that overlap nothing, since vectors read them. */
static void keep_box(struct builder *b, const struct suppressor *s, const expr box[BOX_NUMBERS])
{
    int lanes = s->list.lanes;
    for (int i = 0; i < BOX_NUMBERS; i++)
        ir_store(b, s->kept[i], s->kept_count, 1, box[i]);
    ir_increase(b, s->kept_count, ir_index(b, 1));
    ir_store(b, s->kept[AREA], s->kept_count, lanes, ir_constant(b, DTYPE_F32, lanes, (union scalar){.real = NAN}));
}

static void choose_in_row(struct builder *b, struct suppressor *s, expr row)
{
    s->scores_start = ir_let(b, "scores", ir_along(b, ir_index(b, 0), row, s->boxes));
    expr image = ir_binary(b, OP_DIVIDE, row, s->classes.value);
    expr first_box = ir_let(b, "first_box", ir_along(b, ir_index(b, 0), image, s->boxes));
    expr bound = ir_let(b, "bound", ir_spread(b, load_parameter(b, s, MOST_OVERLAP), s->plain->target->lanes));
    expr most = ir_with(b, OP_MAX, ir_with(b, OP_MIN, load_parameter(b, s, MOST_KEPT), (double)s->how->most), 0);
    most = ir_let(b, "most", ir_cast(b, DTYPE_INDEX, most));
    s->kept_count = ir_variable(b, "kept", ir_index(b, 0));

    /* Where many boxes pass, the best few are usually enough, and the others are then never sorted. */
    expr least = load_parameter(b, s, LEAST_SCORE), has_room = ir_binary(b, OP_LESS, s->kept_count, most);
    s->taken = guess_bar(b, s, least);
    expr rounds = ir_ternary(b, OP_SELECT, ir_binary(b, OP_LESS, least, s->taken), ir_index(b, 2), ir_index(b, 1));
    s->is_second_round = ir_let(b, "is_second", ir_cast(b, DTYPE_BOOL, ir_loop_while(b, "round", rounds, has_room, 1)));
    s->least = ir_let(b, "least", ir_ternary(b, OP_SELECT, s->is_second_round, least, s->taken));
    s->list = shortlist_begin(b, s->plain, DTYPE_I32, s->boxes.most);
    ir_pieces_of(b, "sift", s->boxes, sieve_lanes(s->plain), LAST_SPLIT, sift_piece, s);
    shortlist_sort(b, &s->list);

    expr place = ir_loop_while(b, "candidate", s->list.count, has_room, s->list.lanes);
    expr number = ir_let(b, "number", shortlist_position(b, &s->list, place)), box[BOX_NUMBERS];
    load_box(b, s, ir_step(b, first_box, ir_cast(b, DTYPE_INDEX, number), 1), box);
    ir_if(b, is_unlike_kept(b, s, box, bound), 0.5);
    ir_store(b, s->chosen, ir_step(b, s->kept_count, row, s->how->most), 1, number);
    keep_box(b, s, box);
    ir_end(b);
    ir_end(b);
    ir_end(b);
    ir_store(b, s->counts, row, 1, ir_cast(b, DTYPE_I32, s->kept_count));
}

static void list_chosen(struct builder *b, const struct suppressor *s)
{
    ir_stage(b, "list", 1);
    expr total = ir_variable(b, "total", ir_index(b, 0)), row = ir_loop_over(b, "row", s->rows);
    expr image = ir_let(b, "image", ir_binary(b, OP_DIVIDE, row, s->classes.value));
    expr count = ir_cast(b, DTYPE_INDEX, ir_load_scalar(b, s->counts, row));
    expr place = ir_loop_between(b, "kept", ir_index(b, 0), count, 1);
    ir_increase(b, total, ir_index(b, 1));
    expr columns[RESULT_COLUMNS] = {image, ir_along(b, row, ir_scale(b, image, -1), s->classes),
                                    ir_load_scalar(b, s->chosen, ir_step(b, place, row, s->how->most))};
    for (int i = 0; i < RESULT_COLUMNS; i++) {
        expr index = ir_offset(b, ir_scale(b, total, RESULT_COLUMNS), i);
        ir_store(b, s->plain->output, index, 1, ir_cast(b, DTYPE_I32, columns[i]));
    }
    ir_end(b);
    ir_end(b);
    ir_store(b, s->plain->output, ir_index(b, 0), 1, ir_cast(b, DTYPE_I32, total));
}

void lower_suppression(struct builder *b, const struct plain *plain)
{
    struct suppressor s = {plain, &plain->task->suppression, plain_number(b, plain, SUPPRESSION_CLASSES),
                           plain_number(b, plain, SUPPRESSION_BOXES)};
    s.rows = extent_product(b, plain_number(b, plain, SUPPRESSION_BATCH), s.classes);
    s.chosen = ir_array(b, STORAGE_SHARED, "chosen", DTYPE_I32, s.rows.most * s.how->most);
    s.counts = ir_array(b, STORAGE_SHARED, "totals", DTYPE_I32, s.rows.most);
    static const char *const names[BOX_NUMBERS] = {"tops", "lefts", "bottoms", "rights", "areas"};
    for (int i = 0; i < BOX_NUMBERS; i++)
        s.kept[i] = ir_array(b, STORAGE_THREAD, names[i], DTYPE_F32, s.how->most + plain->target->lanes);

    choose_in_row(b, &s, loop_over_rows(b, plain, "suppress", s.rows, s.boxes.usual));
    ir_end_stage(b);
    list_chosen(b, &s);
}
