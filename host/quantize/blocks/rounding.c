#include "host/quantize/blocks/rounding.h"

#include "host/graph/view.h"

#include <math.h>
#include <string.h>

enum { COLUMNS = 64, MOST_DEPTH = 64 };
#define LARGEST_WEIGHT 1e15F
#define LEAST_WEIGHT 1e-15F

/* Some columns side by side, so that loops over them are vectors. */
typedef float columns[COLUMNS];

/* Columns beyond the last are zeros. Returns how many there are. */
static int read_tile(const struct view *w, int64_t column, int64_t first, int64_t depth, columns tile[])
{
    int count = (int)MIN(COLUMNS, w->shape.sizes[1] - column);
    struct view part = view_slice(view_slice(*w, 1, column, count, 1), 2, first, depth, 1);
    part = view_permute(part, (const int[]){0, 2, 1});
    if (count == COLUMNS) {
        view_read(&part, tile);
        return count;
    }
    memset(tile, 0, (size_t)depth * sizeof *tile);
    for (int64_t i = 0; i < depth; i++) {
        struct view row = view_slice(part, 1, i, 1, 1);
        view_read(&row, tile[i]);
    }
    return count;
}

struct block {
    columns weights[MOST_DEPTH];
    const float *importance;
    int depth;
    float lowest, highest;
};

static float level_of(const struct block *block, float steps)
{
    const float rounder = 0x1.8p23F;
    return MIN(MAX(steps, block->lowest), block->highest) + rounder - rounder;
}

/* The weight of each column that is furthest from 0. */
static bool find_extremes(const struct block *block, columns extremes)
{
    int is_wild = 0;
    for (int c = 0; c < COLUMNS; c++)
        extremes[c] = LEAST_WEIGHT;
    for (int i = 0; i < block->depth; i++) {
        for (int c = 0; c < COLUMNS; c++) {
            float weight = block->weights[i][c];
            is_wild |= !(fabsf(weight) < LARGEST_WEIGHT);
            extremes[c] = fabsf(weight) > fabsf(extremes[c]) ? weight : extremes[c];
        }
    }
    return !is_wild;
}

/* Rounds so that the extreme comes to this level, fits the scale to those levels by least squares, and keeps it where
 * it explains more of the weights than any before. */
static void try_level(const struct block *block, const columns extremes, float level, columns scales, columns explained)
{
    columns inverses, products = {0}, squares = {0};
    for (int c = 0; c < COLUMNS; c++)
        inverses[c] = level / extremes[c];
    for (int i = 0; i < block->depth; i++) {
        float importance = block->importance ? block->importance[i] : 1;
        for (int c = 0; c < COLUMNS; c++) {
            float rounded = level_of(block, block->weights[i][c] * inverses[c]);
            products[c] += importance * rounded * block->weights[i][c];
            squares[c] += importance * rounded * rounded;
        }
    }
    for (int c = 0; c < COLUMNS; c++) {
        float scale = products[c] / MAX(squares[c], LEAST_WEIGHT), share = scale * products[c];
        scales[c] = share > explained[c] ? scale : scales[c];
        explained[c] = MAX(share, explained[c]);
    }
}

/* The extreme takes the lowest level, with a negative scale if need be, since no level is further from 0. Where levels
 * are few, it pays to clip it a little, or to fall short. */
static bool choose_scales(const struct block *block, columns scales)
{
    static const float stretches[] = {0.9F, 0.95F, 1, 1.05F, 1.1F};
    const float few_levels = 16, rounding_up = 1 + 0x1p-7F;
    columns extremes, explained = {0};
    if (!find_extremes(block, extremes))
        return false;
    for (int c = 0; c < COLUMNS; c++)
        scales[c] = extremes[c] / block->lowest * rounding_up;
    for (int i = 0; block->highest < few_levels && i < COUNT_OF(stretches); i++)
        try_level(block, extremes, stretches[i] * block->lowest, scales, explained);
    for (int c = 0; c < COLUMNS; c++)
        scales[c] = short_scale(scales[c]);
    return true;
}

static void store_block(struct block *block, const columns scales, const struct layer_recipe *recipe, int64_t column,
                        int count, int64_t first)
{
    int8_t levels[MOST_DEPTH][COLUMNS];
    for (int i = 0; i < block->depth; i++)
        for (int c = 0; c < COLUMNS; c++)
            levels[i][c] = (int8_t)level_of(block, block->weights[i][c] / scales[c]);
    for (int c = 0; c < count; c++) {
        int64_t start = (column + c) * recipe->depth + first;
        ((float *)recipe->scales)[start / recipe->block] = scales[c];
        for (int i = 0; i < block->depth; i++)
            ((int8_t *)recipe->weights)[start + i] = levels[i][c];
    }
}

bool round_in_blocks(const struct view *w, const float importance[], int lowest, int highest,
                     const struct layer_recipe *recipe)
{
    struct block block = {.depth = (int)recipe->block, .lowest = (float)lowest, .highest = (float)highest};
    for (int64_t column = 0; column < recipe->columns; column += COLUMNS) {
        for (int64_t first = 0; first < recipe->depth; first += block.depth) {
            int count = read_tile(w, column, first, block.depth, block.weights);
            for (int i = 0; i < block.depth; i++)
                for (int c = 0; c < COLUMNS; c++)
                    block.weights[i][c] *= recipe->x.scales[first + i];

            columns scales;
            block.importance = importance ? importance + first : NULL;
            if (!choose_scales(&block, scales))
                return false;
            store_block(&block, scales, recipe, column, count, first);
        }
    }
    return true;
}

void add_channel_squares(const struct view *w, double sums[])
{
#pragma clang fp reassociate(on)
    columns tile[MOST_DEPTH];
    for (int64_t column = 0; column < w->shape.sizes[1]; column += COLUMNS) {
        for (int64_t first = 0; first < w->shape.sizes[2]; first += MOST_DEPTH) {
            int64_t depth = MIN(MOST_DEPTH, w->shape.sizes[2] - first);
            read_tile(w, column, first, depth, tile);
            for (int64_t i = 0; i < depth; i++) {
                float sum = 0;
                for (int c = 0; c < COLUMNS; c++)
                    sum += tile[i][c] * tile[i][c];
                sums[first + i] += sum;
            }
        }
    }
}

bool weights_are_equal(const struct view *a, const struct view *b)
{
    columns tiles[2][MOST_DEPTH];
    bool are_equal = shape_equal(&a->shape, &b->shape);
    for (int64_t column = 0; are_equal && column < a->shape.sizes[1]; column += COLUMNS) {
        for (int64_t first = 0; are_equal && first < a->shape.sizes[2]; first += MOST_DEPTH) {
            int64_t depth = MIN(MOST_DEPTH, a->shape.sizes[2] - first);
            read_tile(a, column, first, depth, tiles[0]);
            read_tile(b, column, first, depth, tiles[1]);
            are_equal = memcmp((const void *)tiles[0], (const void *)tiles[1], (size_t)depth * sizeof(columns)) == 0;
        }
    }
    return are_equal;
}
