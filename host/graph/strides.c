#include "host/graph/strides.h"

#include "host/graph/view.h"

#include <stdlib.h>

static bool is_inner_varying_axis(const struct shape *shape, int axis)
{
    return shape->varying[axis] && shape->sizes[axis] > 1 && shape_product(shape, 0, axis) > 1;
}

bool shape_varies_inside(const struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (is_inner_varying_axis(shape, axis))
            return true;
    return false;
}

static bool has_varying_strides(const struct tensor *tensor)
{
    return !tensor->data && !tensor->is_pitched && shape_varies_inside(&tensor->shape);
}

int64_t tensor_varying_unit(const struct tensor *tensor)
{
    const struct shape *shape = &tensor->shape;
    for (int axis = 0; axis < shape->rank && has_varying_strides(tensor); axis++)
        if (is_inner_varying_axis(shape, axis))
            return shape_product(shape, axis, shape->rank);
    return 1;
}

static const struct size *extents(struct sizes *sizes, const struct shape *shape, int begin, int end)
{
    const struct size *product = size_constant(sizes, 1);
    for (int axis = begin; axis < end; axis++)
        product = shape->varying[axis] ? size_product(sizes, product, size_resolve(sizes, shape->varying[axis]))
                                       : size_scale(sizes, product, shape->sizes[axis]);
    return product;
}

/* The distance is a number with a digit for each varying axis, together with the fixed ones after it. */
const struct size *tensor_distance(const struct tensor *tensor, int64_t elements)
{
    struct sizes *sizes = tensor->graph_sizes;
    const struct shape *shape = &tensor->shape;
    const struct size *distance = size_constant(sizes, 0), *unit = size_constant(sizes, 1);
    for (int axis = shape->rank - 1, end = shape->rank; axis > 0 && elements && has_varying_strides(tensor); axis--) {
        if (!is_inner_varying_axis(shape, axis))
            continue;
        int64_t base = shape_product(shape, axis, end);
        distance = size_step(sizes, distance, unit, elements % base);
        elements /= base;
        const struct size *length = size_resolve(sizes, shape->varying[axis]);
        unit = elements ? size_scale(sizes, size_product(sizes, unit, length), base / shape->sizes[axis]) : unit;
        end = axis;
    }
    return size_step(sizes, distance, unit, elements);
}

bool view_has_steps(const struct view *view)
{
    const struct shape *own = &view->tensor->shape;
    for (int boundary = 0; boundary < own->rank && has_varying_strides(view->tensor); boundary++) {
        int64_t base = shape_product(own, boundary, own->rank);
        struct view inside = *view;
        inside.offset %= base;
        for (int axis = 0; axis < inside.shape.rank; axis++)
            inside.strides[axis] %= base;
        struct reach reach = view_reach(&inside);
        if (is_inner_varying_axis(own, boundary) && (reach.first < 0 || reach.end > base))
            return false;
    }
    return true;
}

static bool is_all_fixed(const struct view *view)
{
    return !view->tensor || !(shape_varies(&view->shape) || shape_varies(&view->tensor->shape));
}

bool view_is_even(const struct view *view, int begin, int end)
{
    for (int axis = begin, outer = -1; axis < end; axis++) {
        if (view->shape.sizes[axis] == 1)
            continue;
        if (outer >= 0 && view->strides[outer] != view->strides[axis] * view->shape.sizes[axis])
            return false;
        if (outer >= 0 && !is_all_fixed(view)) {
            struct sizes *sizes = view->tensor->graph_sizes;
            const struct size *length = extents(sizes, &view->shape, axis, axis + 1);
            if (view_step(view, outer) != size_product(sizes, view_step(view, axis), length))
                return false;
        }
        outer = axis;
    }
    return true;
}

bool view_is_as_large_as_tensor(const struct view *view)
{
    const struct tensor *tensor = view->tensor;
    return shape_elements(&view->shape) == tensor->count &&
           (is_all_fixed(view) || extents(tensor->graph_sizes, &view->shape, 0, view->shape.rank) ==
                                      extents(tensor->graph_sizes, &tensor->shape, 0, tensor->shape.rank));
}

bool view_regroup(const struct view *view, const struct shape *shape, struct view *out)
{
    struct sizes *sizes = view->tensor->graph_sizes;
    bool may_vary = !is_all_fixed(view) || shape_varies(shape);
    for (struct axis_run run = {0}; may_vary && next_axis_run(&view->shape, shape, &run);) {
        struct shape part = {0};
        shape_append(&part, shape, run.to, run.to_end);
        if (shape_varies_inside(&part) || !view_is_even(view, run.from, run.from_end) ||
            extents(sizes, &view->shape, run.from, run.from_end) != extents(sizes, &part, 0, part.rank))
            return false;
    }
    return view_reshape(view, shape, out);
}
