#include "host/op/shape.h"
#include "host/op/size.h"

#include <stdio.h>
#include <string.h>

int64_t shape_product(const struct shape *shape, int begin, int end)
{
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++)
        product = checked_product(product, shape->sizes[axis]);
    return product;
}

int64_t shape_elements(const struct shape *shape)
{
    return shape_product(shape, 0, shape->rank);
}

bool shape_is_below(const struct shape *shape, int64_t limit)
{
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        product = checked_product(product, shape->sizes[axis] < 0 ? INT64_MAX : MAX(shape->sizes[axis], 1));
    return product < limit;
}

bool shape_fits(const struct shape *shape)
{
    return shape_is_below(shape, MAX_ELEMENTS);
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes) == 0;
}

void shape_advance(const struct shape *shape, int64_t position[])
{
    for (int axis = shape->rank - 1; axis >= 0 && ++position[axis] == shape->sizes[axis]; axis--)
        position[axis] = 0;
}

struct shape_label shape_label(const struct shape *shape)
{
    struct shape_label label = {"scalar"};
    for (int axis = 0, used = 0; axis < shape->rank; axis++)
        used += snprintf(label.text + used, sizeof label.text - (size_t)used, "%s%lld", axis ? "x" : "",
                         (long long)shape->sizes[axis]);
    return label;
}

bool shape_varies(const struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->varying[axis])
            return true;
    return false;
}

struct shape shape_greatest(const struct shape *shape)
{
    struct shape greatest = *shape;
    for (int axis = 0; axis < MAX_RANK; axis++)
        greatest.varying[axis] = NULL;
    return greatest;
}

void shape_append(struct shape *to, const struct shape *from, int begin, int end)
{
    for (int axis = begin; axis < end; axis++)
        shape_copy_axis(to, to->rank++, from, axis);
}

struct shape shape_in_force(const struct shape *shape, const int64_t slots[])
{
    struct shape fixed = shape_greatest(shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->varying[axis] ? size_value(shape->varying[axis], slots) : shape->sizes[axis];
        fixed.sizes[axis] = MAX(MIN(size, shape->sizes[axis]), 0);
    }
    return fixed;
}
