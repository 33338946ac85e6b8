#include "host/quantize/judge/answers.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_ROWS = 4096, MOST_VALUES = 4 << 20 };
/* In a shorter row, no score can stand out from the rest. */
enum { LEAST_TELLING_LENGTH = 16 };
/* The winner and its nearest rivals. With few rows, one rival each would be a poor estimate. */
enum { CONTENDERS = 4 };

#define LEAST_PROBABILITY 1e-30

struct row {
    const struct npy *array;
    int64_t first, stride;
};

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* It sorts them. */
static double middle_of(double values[], int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, by_value);
    return values[count / 2];
}

static struct row row_of(const struct npy *array, int axis, int64_t number)
{
    int64_t inner = shape_product(&array->shape, axis + 1, array->shape.rank);
    return (struct row){array, number / inner * inner * array->shape.sizes[axis] + number % inner, inner};
}

static double value_in(struct row row, int64_t index)
{
    return dtype_load(row.array->dtype, row.array->data, row.first + index * row.stride).real;
}

static double score_in(const struct class_scores *scores, struct row row, int64_t index)
{
    return scores->are_probabilities ? log(fmax(value_in(row, index), LEAST_PROBABILITY)) : value_in(row, index);
}

/* The positions of the largest values, from the largest down. Returns how many there are. */
static int find_contenders(struct row row, int64_t length, int64_t out[CONTENDERS])
{
    double values[CONTENDERS];
    int count = 0;
    for (int64_t i = 0; i < length; i++) {
        double value = value_in(row, i);
        if (!isfinite(value) || (count == CONTENDERS && value <= values[CONTENDERS - 1]))
            continue;
        count = MIN(count + 1, CONTENDERS);
        int place = count - 1;
        for (; place > 0 && values[place - 1] < value; place--) {
            values[place] = values[place - 1];
            out[place] = out[place - 1];
        }
        values[place] = value;
        out[place] = i;
    }
    return count;
}

struct kept_rows kept_rows_create(struct arena *arena, const struct shape *greatest, int axis, int samples)
{
    int64_t length = greatest->sizes[axis], room = MAX(MIN(MOST_ROWS, MOST_VALUES / length), 1);
    int64_t rows = shape_elements(greatest) / length;
    room = MIN(room, rows * samples);
    return (struct kept_rows){.axis = axis,
                              .length = length,
                              .per_sample = divide_up(room, samples),
                              .room = room,
                              .values = ARENA_ARRAY(arena, float, room *length),
                              .is_only_row = rows == 1 || greatest->rank <= 2};
}

void kept_rows_observe(struct kept_rows *kept, const struct npy *array)
{
    int64_t rows = shape_elements(&array->shape) / kept->length, wanted = MIN(rows, kept->per_sample);
    for (int64_t i = 0; i < wanted && kept->count < kept->room; i++, kept->count++) {
        struct row row = row_of(array, kept->axis, (i * rows / wanted + kept->count) % rows);
        for (int64_t j = 0; j < kept->length; j++)
            kept->values[kept->count * kept->length + j] = (float)value_in(row, j);
    }
}

/* Whether each row, or its exponential, adds up to 1. */
static bool rows_add_up(const struct kept_rows *kept, bool as_logarithms)
{
    const double slack = 1e-2;
    for (const float *row = kept->values; row < kept->values + kept->count * kept->length; row += kept->length) {
        double total = 0;
        for (int64_t j = 0; j < kept->length; j++)
            total += as_logarithms ? expf(row[j]) : row[j] >= 0 ? row[j] : NAN;
        if (!(fabs(total - 1) < slack))
            return false;
    }
    return true;
}

/* Whether a row's largest value usually lies further out than the largest of as many normal ones, as in an embedding,
 * would. What a column has in every row does not count. */
static bool winners_stand_out(struct arena *scratch, const struct kept_rows *kept)
{
    const double margin = 1.25;
    double *means = ARENA_ARRAY(scratch, double, kept->length), *heights = ARENA_ARRAY(scratch, double, kept->count);
    for (int64_t i = 0; i < kept->count * kept->length; i++)
        means[i % kept->length] += isfinite(kept->values[i]) ? kept->values[i] / (double)kept->count : 0;

    for (int64_t r = 0; r < kept->count; r++) {
        double sum = 0, squares = 0, top = -INFINITY, length = (double)kept->length;
        for (int64_t j = 0; j < kept->length; j++) {
            double value = kept->values[r * kept->length + j] - means[j];
            value = isfinite(value) ? value : 0;
            sum += value;
            squares += value * value;
            top = fmax(top, value);
        }
        double variance = squares / length - pow(sum / length, 2);
        heights[r] = variance > 0 ? (top - sum / length) / sqrt(variance) : 0;
    }
    return middle_of(heights, kept->count) > margin * sqrt(2 * log((double)kept->length));
}

/* 0 if the winner is always the same, and so answers nothing. */
static double usual_lead(struct arena *scratch, const struct kept_rows *kept, const struct class_scores *scores)
{
    struct npy rows = {DTYPE_F32, {2, {kept->count, kept->length}}, kept->values};
    double *leads = ARENA_ARRAY(scratch, double, kept->count);
    int64_t first_winner = -1;
    bool winners_vary = false;
    for (int64_t r = 0; r < kept->count; r++) {
        int64_t top[CONTENDERS];
        struct row row = row_of(&rows, 1, r);
        if (find_contenders(row, kept->length, top) < 2)
            continue;
        leads[r] = score_in(scores, row, top[0]) - score_in(scores, row, top[1]);
        first_winner = first_winner < 0 ? top[0] : first_winner;
        winners_vary |= top[0] != first_winner;
    }
    return winners_vary ? middle_of(leads, kept->count) : 0;
}

bool find_class_scores(const struct kept_rows *kept, bool is_picked_from, struct class_scores *out)
{
    if (!kept->count || kept->length < 2)
        return false;
    struct arena scratch = {0};
    *out = (struct class_scores){.axis = kept->axis, .are_probabilities = rows_add_up(kept, false)};
    bool is_short = kept->length < LEAST_TELLING_LENGTH;
    bool are_scores = out->are_probabilities || rows_add_up(kept, true) ||
                      (is_short ? kept->is_only_row : winners_stand_out(&scratch, kept)) ||
                      (is_picked_from && kept->is_only_row);
    out->usual_lead = are_scores ? usual_lead(&scratch, kept, out) : 0;
    arena_free(&scratch);
    return out->usual_lead > 0;
}

void tally_answers(const struct class_scores *scores, const struct npy *wanted, const struct npy *got,
                   struct answer_tally *tally)
{
    int64_t length = wanted->shape.sizes[scores->axis], rows = shape_elements(&wanted->shape) / length;
    for (int64_t r = 0; r < rows; r++) {
        struct row right = row_of(wanted, scores->axis, r), own = row_of(got, scores->axis, r);
        int64_t top[CONTENDERS], own_top[CONTENDERS];
        int count = find_contenders(right, length, top);
        if (count < 2)
            continue;
        double winner_error = score_in(scores, own, top[0]) - score_in(scores, right, top[0]);
        for (int i = 1; i < count; i++) {
            double rival_error = score_in(scores, own, top[i]) - score_in(scores, right, top[i]);
            tally->squares += pow(winner_error - rival_error, 2) / (count - 1);
        }
        tally->answers++;
        tally->changed += !find_contenders(own, length, own_top) || own_top[0] != top[0];
    }
}
