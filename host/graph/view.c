#include "host/graph/view.h"

#include "host/graph/strides.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct view view_contiguous(struct tensor *tensor, const struct shape *shape)
{
    struct view view = {.tensor = tensor, .shape = *shape};
    for (int axis = 0; axis < shape->rank; axis++)
        view.strides[axis] = shape_product(shape, axis + 1, shape->rank);
    return view;
}

static bool same_strides(const struct view *a, const struct view *b)
{
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.sizes[axis] != 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

bool view_is_contiguous(const struct view *view)
{
    struct view contiguous = view_contiguous(view->tensor, &view->shape);
    return same_strides(view, &contiguous) && view_is_even(view, 0, view->shape.rank);
}

bool view_is_whole(const struct view *view)
{
    return view_is_contiguous(view) && view_is_as_large_as_tensor(view);
}

bool view_equal(const struct view *a, const struct view *b)
{
    bool vary_alike = memcmp((const void *)a->shape.varying, (const void *)b->shape.varying,
                             (size_t)a->shape.rank * sizeof(void *)) == 0;
    return a->tensor == b->tensor && a->offset == b->offset && vary_alike && shape_equal(&a->shape, &b->shape) &&
           same_strides(a, b);
}

struct view view_permute(struct view view, const int order[])
{
    struct view result = view;
    for (int axis = 0; axis < view.shape.rank; axis++) {
        shape_copy_axis(&result.shape, axis, &view.shape, order[axis]);
        result.strides[axis] = view.strides[order[axis]];
    }
    return result;
}

struct view view_unpermute(struct view view, const int order[])
{
    int inverse[MAX_RANK] = {0};
    for (int axis = 0; axis < view.shape.rank; axis++)
        inverse[order[axis]] = axis;
    return view_permute(view, inverse);
}

void view_memory_order(const struct view *view, int order[])
{
    int64_t keys[MAX_RANK];
    for (int axis = 0; axis < view->shape.rank; axis++) {
        /* An axis that does not move through memory stays behind the one before it. */
        int64_t key = view->strides[axis] ? llabs(view->strides[axis]) : axis ? keys[axis - 1] : INT64_MAX;
        int place = axis;
        keys[axis] = key;
        for (; place > 0 && keys[order[place - 1]] < key; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
}

struct view view_slice(struct view view, int axis, int64_t start, int64_t count, int64_t step)
{
    view.offset += count ? start * view.strides[axis] : 0;
    view.strides[axis] *= count > 1 ? step : 1;
    if (count != view.shape.sizes[axis] || step != 1)
        shape_fix_axis(&view.shape, axis, count);
    return view;
}

bool next_axis_run(const struct shape *from, const struct shape *to, struct axis_run *run)
{
    *run = (struct axis_run){run->from_end, run->from_end, run->to_end, run->to_end};
    int64_t taken = 1, given = 1;
    while (taken == 1 || taken != given) {
        if (taken <= given && run->from_end < from->rank)
            taken *= from->sizes[run->from_end++];
        else if (run->to_end < to->rank)
            given *= to->sizes[run->to_end++];
        else
            break;
    }
    return run->from_end > run->from || run->to_end > run->to;
}

bool view_reshape(const struct view *view, const struct shape *shape, struct view *out)
{
    struct view result = view_contiguous(view->tensor, shape);
    result.offset = view->offset;
    for (struct axis_run run = {0}; shape_elements(shape) && next_axis_run(&view->shape, shape, &run);) {
        int64_t innermost = 0, span = 1;
        for (int axis = run.from_end - 1; axis >= run.from; axis--) {
            if (view->shape.sizes[axis] == 1)
                continue;
            innermost = span == 1 ? view->strides[axis] : innermost;
            if (view->strides[axis] != innermost * span)
                return false;
            span *= view->shape.sizes[axis];
        }
        for (int axis = run.to; axis < run.to_end; axis++)
            result.strides[axis] = innermost * shape_product(shape, axis + 1, run.to_end);
    }
    *out = result;
    return true;
}

struct view view_without_repeats(struct view view)
{
    for (int axis = 0; axis < view.shape.rank; axis++)
        if (view.strides[axis] == 0)
            shape_fix_axis(&view.shape, axis, MIN(view.shape.sizes[axis], 1));
    return view;
}

bool view_varies_along(const struct view *view, int axis)
{
    return view->shape.sizes[axis] > 1 && view->strides[axis];
}

bool view_is_uniform(const struct view *view)
{
    struct view distinct = view_without_repeats(*view);
    return shape_elements(&distinct.shape) == 1;
}

/* The same elements in the same order, with as few axes as can be. */
static struct view with_axes_merged(const struct view *view)
{
    struct view merged = {.tensor = view->tensor, .offset = view->offset};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t size = view->shape.sizes[axis];
        int last = merged.shape.rank - 1;
        if (size == 1)
            continue;
        if (last >= 0 && merged.strides[last] == size * view->strides[axis])
            merged.shape.sizes[last] *= size;
        else
            merged.shape.sizes[last = merged.shape.rank++] = size;
        merged.strides[last] = view->strides[axis];
    }
    return merged;
}

/* An offset is a number with a digit for each axis of the source. Each axis of the reader must step one digit, and
 * never carry into the next. */
bool view_compose(const struct view *source, const struct view *reader, struct view *out)
{
    struct view digits = with_axes_merged(source);
    struct view result = {.tensor = source->tensor, .shape = reader->shape, .offset = source->offset};
    int64_t unit = 1;
    for (int digit = digits.shape.rank - 1; digit >= 0; unit *= digits.shape.sizes[digit--]) {
        int64_t base = digits.shape.sizes[digit], least = reader->offset / unit % base, most = least;
        result.offset += least * digits.strides[digit];
        for (int axis = 0; axis < reader->shape.rank; axis++) {
            int64_t stride = reader->strides[axis], steps = stride / unit;
            if (reader->shape.sizes[axis] <= 1 || !steps || llabs(steps) >= base)
                continue;
            if (stride % unit)
                return false;
            *(steps < 0 ? &least : &most) += steps * (reader->shape.sizes[axis] - 1);
            result.strides[axis] = steps * digits.strides[digit];
        }
        if (least < 0 || most >= base)
            return false;
    }
    *out = result;
    return true;
}

bool view_compose_split(const struct view *source, const struct view *reader, struct view *out)
{
    struct view digits = with_axes_merged(source), whole = with_axes_merged(reader);
    struct view split = {.tensor = reader->tensor, .offset = reader->offset};
    if (!digits.shape.rank)
        return false;
    for (int axis = 0; axis < whole.shape.rank; axis++) {
        int64_t size = whole.shape.sizes[axis], stride = whole.strides[axis];
        for (int digit = 1; digit <= digits.shape.rank && size > 1; digit++) {
            int64_t unit = shape_product(&digits.shape, digit, digits.shape.rank);
            int64_t inner = digit < digits.shape.rank && stride > 0 ? unit / stride : 1;
            bool cuts = inner > 1 && inner < size && inner * stride == unit && size % inner == 0;
            if (!cuts && digit < digits.shape.rank)
                continue;
            if (split.shape.rank == MAX_RANK)
                return false;
            split.shape.sizes[split.shape.rank] = size / inner;
            split.strides[split.shape.rank++] = stride * inner;
            size = inner;
        }
    }
    if (!view_compose(source, &split, out))
        return false;
    *out = with_axes_merged(out);
    return true;
}

struct reach view_reach(const struct view *view)
{
    struct reach reach = {view->offset, view->offset + 1};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t distance = (view->shape.sizes[axis] - 1) * view->strides[axis];
        *(distance < 0 ? &reach.first : &reach.end) += distance;
    }
    return reach;
}

int64_t view_offset_at(const struct view *view, const int64_t position[])
{
    int64_t offset = view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++)
        offset += position[axis] * view->strides[axis];
    return offset;
}

int64_t view_offset_of(const struct view *view, int64_t index)
{
    int64_t position[MAX_RANK] = {0};
    for (int axis = view->shape.rank - 1; axis >= 0 && index; axis--) {
        position[axis] = index % view->shape.sizes[axis];
        index /= view->shape.sizes[axis];
    }
    return view_offset_at(view, position);
}

union scalar view_element(const struct view *view, int64_t index)
{
    view->tensor->was_inspected = true;
    return dtype_load(view_dtype(view), view->tensor->data, view_offset_of(view, index));
}

double view_number(const struct view *view, int64_t index)
{
    union scalar element = view_element(view, index);
    return dtype_is_float(view_dtype(view)) ? element.real : (double)element.integer;
}

bool view_is_all(const struct view *view, double value)
{
    struct view distinct = view_without_repeats(*view);
    for (int64_t i = 0; i < shape_elements(&distinct.shape); i++)
        if (view_number(&distinct, i) != value)
            return false;
    return true;
}

double view_largest_magnitude(const struct view *view)
{
    struct view distinct = view_without_repeats(*view);
    double largest = 0;
    for (int64_t i = 0; i < shape_elements(&distinct.shape); i++)
        largest = fmax(largest, fabs(view_element(&distinct, i).real));
    return largest;
}

void view_read(const struct view *view, void *out)
{
    struct shape rows = view->shape;
    int last = MAX(rows.rank - 1, 0);
    int64_t length = rows.rank ? rows.sizes[last] : 1, step = view->strides[last], position[MAX_RANK] = {0};
    int64_t width = dtype_size(view_dtype(view)), count = shape_elements(&rows);
    rows.rank = last;
    for (int64_t done = 0; done < count; done += length, shape_advance(&rows, position)) {
        const uint8_t *from = (const uint8_t *)view->tensor->data + view_offset_at(view, position) * width;
        uint8_t *to = (uint8_t *)out + done * width;
        for (int64_t i = 0; i < length; i++) {
            if (width == sizeof(float)) /* weights: a constant size makes this one instruction */
                memcpy(to + i * width, from + i * step * width, sizeof(float));
            else if (width == sizeof(uint16_t))
                memcpy(to + i * width, from + i * step * width, sizeof(uint16_t));
            else if (width == 1)
                to[i] = from[i * step];
            else
                memcpy(to + i * width, from + i * step * width, (size_t)width);
        }
    }
}
