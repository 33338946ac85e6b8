/* Pruned weights. Such a tensor is stored as nested tiers, one for each axis and one more for each axis that is
 * cut into blocks. A tier holds either all its indices, or for each parent a list of those that are present. */

#include "host/import/tflite/tflite.h"

#include <string.h>

enum { SPARSITY_ORDER, SPARSITY_BLOCKED_AXES, SPARSITY_TIERS };
enum { TIER_IS_LISTED, TIER_SIZE, TIER_STARTS_KIND, TIER_STARTS, TIER_INDICES_KIND, TIER_INDICES };
enum { LIST_OF_INT32 = 1, LIST_OF_UINT16, LIST_OF_UINT8 };

struct tier {
    int64_t size, stride;
    bool is_listed;
    struct flat_vector starts, indices;
};

struct unpacking {
    struct graph *graph;
    struct tier tiers[2 * MAX_RANK];
    int tier_count;
    struct bytes values;
    size_t width;
    uint8_t *dense;
};

static void require_sound(struct graph *graph, bool sound)
{
    GRAPH_REQUIRE(graph, sound, "the file is damaged: the indices of a sparse tensor do not fit its shape");
}

static struct flat_vector index_list(const struct flat_table *tier, int kind_field)
{
    int64_t kind = flat_integer(tier, kind_field, 1, 0);
    struct flat_table list = flat_table(tier, kind_field + 1);
    return flat_vector(&list, 0, kind == LIST_OF_UINT8 ? 1 : kind == LIST_OF_UINT16 ? 2 : 4);
}

static int64_t index_at(const struct flat_vector *list, int64_t position)
{
    return flat_integer_at(list, position) & (((int64_t)1 << 8 * list->width) - 1);
}

/* Indices rise within a list, so no element is visited twice and the work is bounded by the tensor's size. */
static void unpack(struct unpacking *u, int depth, int64_t parent, int64_t offset)
{
    if (depth == u->tier_count) {
        require_sound(u->graph, range_fits((size_t)parent * u->width, u->width, u->values.size));
        memcpy(u->dense + (size_t)offset * u->width, u->values.data + (size_t)parent * u->width, u->width);
        return;
    }
    const struct tier *tier = &u->tiers[depth];
    int64_t first = tier->is_listed ? index_at(&tier->starts, parent) : parent * tier->size;
    int64_t end = tier->is_listed ? index_at(&tier->starts, parent + 1) : first + tier->size;
    for (int64_t child = first, previous = -1; child < end; child++) {
        int64_t index = tier->is_listed ? index_at(&tier->indices, child) : child - first;
        require_sound(u->graph, index > previous && index < tier->size);
        unpack(u, depth + 1, child, offset + index * tier->stride);
        previous = index;
    }
}

static void decode_tiers(struct unpacking *u, const struct flat_table *sparsity, const struct shape *shape)
{
    struct flat_vector order = flat_vector(sparsity, SPARSITY_ORDER, 4),
                       tiers = flat_vector(sparsity, SPARSITY_TIERS, 4);
    struct flat_vector blocked = flat_vector(sparsity, SPARSITY_BLOCKED_AXES, 4);
    require_sound(u->graph, blocked.count <= shape->rank && order.count == shape->rank + blocked.count);
    struct tier *of_axis[2 * MAX_RANK] = {0};
    for (u->tier_count = 0; u->tier_count < order.count; u->tier_count++) {
        int64_t axis = flat_integer_at(&order, u->tier_count);
        struct flat_table tier = flat_table_at(&tiers, u->tier_count);
        bool is_block = u->tier_count >= shape->rank;
        require_sound(u->graph, axis >= 0 && axis < order.count && !of_axis[axis] && is_block == (axis >= shape->rank));
        of_axis[axis] = &u->tiers[u->tier_count];
        *of_axis[axis] = (struct tier){is_block ? flat_integer(&tier, TIER_SIZE, 4, 0) : shape->sizes[axis],
                                       is_block ? 0 : shape_product(shape, (int)axis + 1, shape->rank),
                                       flat_integer(&tier, TIER_IS_LISTED, 1, 0) != 0,
                                       index_list(&tier, TIER_STARTS_KIND), index_list(&tier, TIER_INDICES_KIND)};
    }
    for (int i = 0; i < blocked.count; i++) {
        int64_t axis = flat_integer_at(&blocked, i);
        require_sound(u->graph, axis >= 0 && axis < shape->rank);
        struct tier *outer = of_axis[axis], *block = of_axis[shape->rank + i];
        require_sound(u->graph, outer && block && block->size > 0 && outer->size % block->size == 0);
        block->stride = outer->stride;
        outer->stride *= block->size;
        outer->size /= block->size;
    }
}

struct bytes tflite_densify(const struct flat_table *sparsity, const struct shape *shape, struct bytes values,
                            enum dtype dtype)
{
    struct unpacking u = {sparsity->graph, .values = values, .width = (size_t)dtype_size(dtype)};
    decode_tiers(&u, sparsity, shape);
    u.dense = graph_allocate(u.graph, dtype, shape_elements(shape));
    if (shape_elements(shape))
        unpack(&u, 0, 0, 0);
    return (struct bytes){u.dense, (size_t)shape_elements(shape) * u.width};
}
