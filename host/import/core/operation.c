#include "host/import/core/operation.h"

#include "common/base/text.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"

#include <assert.h>

bool has_input(const struct operation *op, int index)
{
    return index < op->node->inputs.count && op->inputs[index].tensor;
}

struct view input_of(const struct operation *op, int index)
{
    REQUIRE(op, has_input(op, index), "its input number %d is missing", index + 1);
    return op->inputs[index];
}

struct view plus_input(const struct operation *op, struct view x, int index)
{
    return has_input(op, index) ? graph_binary(op->graph, OP_ADD, x, op->inputs[index]) : x;
}

void refuse_input(const struct operation *op, int index, const char *name)
{
    REQUIRE_SUPPORTED(op, !has_input(op, index), "its input %s is not supported", name);
}

struct view constant_input(const struct operation *op, int index)
{
    struct view view = graph_simplify_sizes(op->graph, graph_settle(op->graph, input_of(op, index)));
    REQUIRE_SUPPORTED(op, view_is_constant(&view) || !view.tensor->sizes || !graph_known_size(op->graph, &view, 0),
                      "its input '%s' must be fixed, but follows from sizes that vary", op->node->inputs.items[index]);
    REQUIRE_SUPPORTED(op, view_is_constant(&view),
                      "its input '%s' must be known when the library is built, but depends on the data",
                      op->node->inputs.items[index]);
    return view;
}

union scalar input_scalar(const struct operation *op, int index, enum dtype dtype)
{
    struct view view = constant_input(op, index);
    REQUIRE(op, shape_elements(&view.shape) == 1, "its input '%s' must be one number", op->node->inputs.items[index]);
    return op_evaluate(OP_CAST, view_dtype(&view), dtype, (union scalar[]){view_element(&view, 0)});
}

double input_number(const struct operation *op, int index)
{
    return input_scalar(op, index, DTYPE_F64).real;
}

struct integers input_integers(const struct operation *op, int index)
{
    struct view view = constant_input(op, index);
    int64_t count = shape_elements(&view.shape);
    REQUIRE_SUPPORTED(op, count <= MAX_NODES && (!count || !dtype_is_float(view_dtype(&view))),
                      "its input '%s' must be a short list of integers", op->node->inputs.items[index]);
    int64_t *items = graph_allocate(op->graph, DTYPE_I64, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = view_element(&view, i).integer;
    return (struct integers){items, (int)count, true};
}

struct size_list as_sizes(const struct operation *op, struct integers integers)
{
    struct size_list list = {ARENA_ARRAY(op->graph->arena, const struct size *, integers.count), integers.count};
    for (int i = 0; i < list.count; i++)
        list.items[i] = size_constant(op->graph->sizes, integers.items[i]);
    return list;
}

static struct size_list read_sizes(const struct operation *op, int index, bool from_data)
{
    struct view view = input_of(op, index);
    int64_t count = shape_elements(&view.shape);
    if (view_is_known(&view) || count > 2 * (int64_t)MAX_RANK || shape_varies(&view.shape))
        return as_sizes(op, input_integers(op, index));

    struct size_list list = {ARENA_ARRAY(op->graph->arena, const struct size *, count), (int)count};
    for (int i = 0; i < list.count; i++) {
        list.items[i] = (from_data ? graph_known_size : graph_derived_size)(op->graph, &view, i);
        if (!list.items[i] && from_data)
            list.items[i] = graph_size_at(op->graph, &view, i, -MAX_ELEMENTS, MAX_ELEMENTS);
        else if (!list.items[i])
            list.items[i] = size_from_data(op, &view, i);
    }
    return list;
}

struct size_list input_sizes(const struct operation *op, int index)
{
    return read_sizes(op, index, false);
}

const struct size *input_size(const struct operation *op, int index)
{
    struct view number = graph_cast(op->graph, input_of(op, index), DTYPE_I64);
    REQUIRE(op, shape_elements(&number.shape) == 1, "its input '%s' must be one number", op->node->inputs.items[index]);
    const struct size *size = graph_derived_size(op->graph, &number, 0);
    return size ? size : size_from_data(op, &number, 0);
}

struct size_list input_positions(const struct operation *op, int index)
{
    return read_sizes(op, index, true);
}

struct shape shape_of_sizes(const struct operation *op, struct size_list sizes)
{
    REQUIRE_SUPPORTED(op, sizes.count <= MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    struct shape shape = {.rank = sizes.count};
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct size *size = sizes.items[axis];
        if (!size_is_constant(size) && size->least < 0)
            graph_require_at_most(
                op->graph, size_constant(op->graph->sizes, 0), size,
                arena_printf(op->graph->arena, "the size %s is negative", size_text(op->graph->arena, size)));
        graph_set_extent(op->graph, &shape, axis, size, MAX_ELEMENTS);
    }
    return shape;
}

struct view import_as(const struct operation *op, const char *name, const struct view inputs[], int count)
{
    struct source_node node = *op->node;
    node.op = name;
    node.domain = "";
    node.inputs.count = count;
    const struct known_operator *known = find_operator(op->source->format, &node);
    assert(known);

    struct operation inner = *op;
    inner.node = &node;
    inner.variant = op->variant ? op->variant : known->variant;
    inner.inputs = inputs;
    return known->import(&inner);
}

struct view import_with(const struct operation *op, const char *name, struct view x, struct attribute attributes[],
                        int count)
{
    struct source_node node = {op->node->name, name, .domain = "", op->node->inputs, op->node->outputs};
    node.attributes.items = attributes;
    node.attributes.count = count;
    const struct known_operator *known = find_operator(op->source->format, &node);
    assert(known);
    for (int i = 0; i < count; i++)
        REQUIRE(op, is_listed(known->attributes, attributes[i].name), "%s has no parameter %s", name,
                attributes[i].name);

    struct operation inner = *op;
    inner.node = &node;
    inner.variant = 0;
    inner.was_read = ARENA_ARRAY(op->graph->arena, bool, count + 1);
    return import_as(&inner, name, &x, 1);
}

const struct attribute *find_attribute(const struct operation *op, const char *name)
{
    const struct attribute *attribute = node_attribute(op->node, name);
    if (attribute)
        op->was_read[attribute - op->node->attributes.items] = true;
    return attribute;
}

void dismiss_attributes(const struct operation *op, const char *names)
{
    for (int i = 0; i < op->node->attributes.count; i++)
        op->was_read[i] |= is_listed(names, op->node->attributes.items[i].name);
}

enum contents { AN_INTEGER = 1, A_REAL = 2, INTEGERS = 4, A_TEXT = 8, ANOTHER_THING = 16 };

/* A value in any other field than those that the caller reads would be lost. */
static const struct attribute *find_holding(const struct operation *op, const char *name, unsigned read,
                                            const char *description)
{
    const struct attribute *attribute = find_attribute(op, name);
    if (!attribute)
        return NULL;
    unsigned held = (attribute->integer ? AN_INTEGER : 0) | (attribute->real != 0 ? A_REAL : 0) |
                    (attribute->integers.count ? INTEGERS : 0) | (*attribute->text ? A_TEXT : 0) |
                    (attribute->reals.count || attribute->message.size || attribute->body ? ANOTHER_THING : 0);
    REQUIRE(op, !(held & ~read), "the attribute %s must be %s", name, description);
    return attribute;
}

int64_t attribute_integer(const struct operation *op, const char *name, int64_t otherwise)
{
    const struct attribute *attribute = find_holding(op, name, AN_INTEGER, "an integer");
    return attribute ? attribute->integer : otherwise;
}

double attribute_real(const struct operation *op, const char *name, double otherwise)
{
    const struct attribute *attribute = find_holding(op, name, AN_INTEGER | A_REAL, "a number");
    return !attribute ? otherwise : attribute->integer ? (double)attribute->integer : attribute->real;
}

struct integers attribute_integers(const struct operation *op, const char *name)
{
    const struct attribute *attribute = find_holding(op, name, INTEGERS, "a list of integers");
    return attribute ? (struct integers){attribute->integers.items, attribute->integers.count, true}
                     : (struct integers){0};
}

const char *attribute_text(const struct operation *op, const char *name)
{
    const struct attribute *attribute = find_holding(op, name, A_TEXT, "a string");
    return attribute ? attribute->text : "";
}

int attribute_choice(const struct operation *op, const char *name, const char *const choices[])
{
    const char *text = attribute_text(op, name);
    for (int i = 0; choices[i]; i++)
        if (!*text || text_equal(text, choices[i]))
            return i;
    graph_unsupported(op->graph, "the attribute %s='%s' is not supported", name, text);
}

struct integers attribute_or_input(const struct operation *op, const char *name, int index)
{
    return has_input(op, index) ? input_integers(op, index) : attribute_integers(op, name);
}

int axis_of(const struct operation *op, int64_t axis, int rank)
{
    REQUIRE(op, axis >= -rank && axis < rank, "the axis %lld is outside a tensor of %d dimensions", (long long)axis,
            rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned axes_of(const struct operation *op, struct integers axes, int rank)
{
    unsigned bits = 0;
    for (int i = 0; i < axes.count; i++)
        bits |= 1U << axis_of(op, axes.items[i], rank);
    return bits;
}

struct shape shape_of(const struct operation *op, struct integers sizes)
{
    REQUIRE_SUPPORTED(op, sizes.count <= MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    struct shape shape = {.rank = sizes.count};
    for (int i = 0; i < sizes.count; i++)
        shape.sizes[i] = sizes.items[i];
    return shape;
}

struct view per_channel(const struct operation *op, struct view vector, const struct view *x)
{
    REQUIRE(op, x->shape.rank >= 2, "its input needs a batch and a channel axis");
    vector = graph_broadcast(op->graph, vector, &(struct shape){1, {x->shape.sizes[1]}, {x->shape.varying[1]}});
    while (vector.shape.rank < x->shape.rank - 1)
        vector = graph_unsqueeze(op->graph, vector, 1);
    return vector;
}
