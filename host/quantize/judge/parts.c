#include "host/quantize/judge/parts.h"

#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>

/* Between the sizes of two parts. */
#define LEAST_GAP 8.0
/* Less than this share of the largest is rounding dust, and no part. */
#define NEGLIGIBLE_SIZE 1e-12
/* Scores that are this low on average differ in size only by how rare their classes are. */
#define SPARSE_SCORE 0.05
/* An output that hardly varies is judged against this share of its size instead. */
#define LEAST_VARIATION 0.25
enum { LONGEST_DIVIDED_AXIS = 4096, MOST_RUNS_NAMED = 3 };

/* All cells at one index of an axis. */
struct slice {
    int64_t index;
    double size;
    bool leaves_unit;
};

struct cells cells_create(struct arena *arena, const struct shape *greatest)
{
    struct cells cells = {.shape = *greatest};
    for (int axis = 0; axis < greatest->rank; axis++)
        if (greatest->varying[axis])
            shape_fix_axis(&cells.shape, axis, 1);
    int64_t count = shape_elements(&cells.shape);
    cells.sums = ARENA_ARRAY(arena, double, count);
    cells.squares = ARENA_ARRAY(arena, double, count);
    cells.counts = ARENA_ARRAY(arena, double, count);
    cells.leaves_unit = ARENA_ARRAY(arena, bool, count);
    return cells;
}

int64_t next_cell(const struct cells *cells, const struct shape *shape, int64_t position[], int64_t cell)
{
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; stride *= cells->shape.sizes[axis--]) {
        int64_t step = cells->shape.sizes[axis] > 1 ? stride : 0;
        if (++position[axis] < shape->sizes[axis])
            return cell + step;
        cell -= step * (shape->sizes[axis] - 1);
        position[axis] = 0;
    }
    return cell;
}

void cells_observe(struct cells *cells, const struct npy *array)
{
    int64_t position[MAX_RANK] = {0}, cell = 0, count = shape_elements(&array->shape);
    for (int64_t i = 0; i < count; i++, cell = next_cell(cells, &array->shape, position, cell)) {
        double value = dtype_load(array->dtype, array->data, i).real;
        if (!isfinite(value))
            continue;
        cells->sums[cell] += value;
        cells->squares[cell] += value * value;
        cells->counts[cell]++;
        cells->leaves_unit[cell] |= value < 0 || value > 1;
    }
}

static int64_t index_along(const struct cells *cells, int axis, int64_t cell)
{
    return cell / shape_product(&cells->shape, axis + 1, cells->shape.rank) % cells->shape.sizes[axis];
}

static int by_falling_size(const void *a, const void *b)
{
    const struct slice *x = a, *y = b;
    return x->size != y->size ? (x->size < y->size ? 1 : -1) : (int)(x->index - y->index);
}

static const struct slice *sorted_slices(struct arena *arena, const struct cells *cells, int axis)
{
    int64_t length = cells->shape.sizes[axis];
    struct slice *slices = ARENA_ARRAY(arena, struct slice, length);
    for (int64_t cell = 0; cell < shape_elements(&cells->shape); cell++) {
        struct slice *slice = &slices[index_along(cells, axis, cell)];
        slice->size += cells->squares[cell] / fmax(cells->counts[cell], 1);
        slice->leaves_unit |= cells->leaves_unit[cell];
    }
    for (int64_t i = 0; i < length; i++) {
        slices[i].index = i;
        slices[i].size = sqrt(slices[i].size * (double)length / (double)shape_elements(&cells->shape));
    }
    qsort(slices, (size_t)length, sizeof *slices, by_falling_size);
    return slices;
}

/* Gives each index its part. Returns the widest gap between parts, or 0 if there is only one. */
static double divide_axis(struct arena *arena, const struct cells *cells, int axis, uint8_t of_index[])
{
    const struct slice *slices = sorted_slices(arena, cells, axis);
    double widest = 0;
    uint8_t part = 0;
    for (int64_t i = 1; i < cells->shape.sizes[axis]; i++) {
        const struct slice *larger = &slices[i - 1], *own = &slices[i];
        bool are_scores = !larger->leaves_unit && !own->leaves_unit && larger->size < SPARSE_SCORE;
        bool is_gap = own->size > NEGLIGIBLE_SIZE * slices[0].size && larger->size > LEAST_GAP * own->size;
        if (is_gap && !are_scores && part + 1 < MAX_PARTS) {
            widest = fmax(widest, larger->size / own->size);
            part++;
        }
        of_index[own->index] = part;
    }
    return widest;
}

static const char *label_of(struct arena *arena, int axis, const uint8_t of_index[], int64_t length, int part)
{
    struct text runs = {.arena = arena};
    int count = 0;
    for (int64_t first = 0, end = 0; first < length; first = end) {
        while (end < length && of_index[end] == of_index[first])
            end++;
        if (of_index[first] != part || ++count > MOST_RUNS_NAMED)
            continue;
        text_join(&runs, ", ",
                  end - first > 1 ? arena_printf(arena, "%lld..%lld", (long long)first, (long long)end - 1)
                                  : arena_printf(arena, "%lld", (long long)first));
    }
    return arena_printf(arena, "axis %d: %s%s", axis, text_string(&runs), count > MOST_RUNS_NAMED ? " and more" : "");
}

/* What is the same in every sample, such as an anchor's place or a logit's offset, is no measure of the output. */
static double spread_of(const struct cells *cells, const uint8_t of_cell[], int part)
{
    double squares = 0, of_means = 0, count = 0;
    for (int64_t cell = 0; cell < shape_elements(&cells->shape); cell++) {
        if (of_cell[cell] != part || cells->counts[cell] == 0)
            continue;
        squares += cells->squares[cell];
        of_means += cells->sums[cell] * cells->sums[cell] / cells->counts[cell];
        count += cells->counts[cell];
    }
    return fmax(squares - of_means, LEAST_VARIATION * LEAST_VARIATION * squares) / fmax(count, 1);
}

struct parts find_parts(struct arena *arena, const struct cells *cells, bool may_divide)
{
    int divided = -1;
    double widest = 0;
    const uint8_t *of_index = NULL;
    for (int axis = 0; may_divide && axis < cells->shape.rank; axis++) {
        if (cells->shape.sizes[axis] < 2 || cells->shape.sizes[axis] > LONGEST_DIVIDED_AXIS)
            continue;
        uint8_t *own = ARENA_ARRAY(arena, uint8_t, cells->shape.sizes[axis]);
        double gap = divide_axis(arena, cells, axis, own);
        if (gap > widest) {
            widest = gap;
            divided = axis;
            of_index = own;
        }
    }

    uint8_t *of_cell = ARENA_ARRAY(arena, uint8_t, shape_elements(&cells->shape));
    struct parts parts = {.count = 1, .of_cell = of_cell};
    for (int64_t cell = 0; of_index && cell < shape_elements(&cells->shape); cell++) {
        of_cell[cell] = of_index[index_along(cells, divided, cell)];
        parts.count = MAX(parts.count, of_cell[cell] + 1);
    }
    for (int part = 0; part < parts.count; part++) {
        const char *label = of_index ? label_of(arena, divided, of_index, cells->shape.sizes[divided], part) : "";
        parts.items[part] = (struct part){label, spread_of(cells, of_cell, part)};
    }
    return parts;
}
