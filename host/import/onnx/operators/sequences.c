/* Sequences whose length is known when a library is built, and optional values. Neither exists in a run: a sequence is
 * an empty tensor that lists its members, and an optional value is itself or an empty list. */

#include "host/import/onnx/onnx.h"

#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

static struct view *new_members(struct operation *op, int64_t count)
{
    REQUIRE_SUPPORTED(op, count <= MAX_NODES, "a sequence may have at most %d tensors", MAX_NODES);
    source_spend(op->graph, op->source, (size_t)count * sizeof(struct view));
    return ARENA_ARRAY(op->graph->arena, struct view, count + 1);
}

static struct view as_sequence(struct operation *op, struct tensor_list list)
{
    struct view sequence = graph_constant(op->graph, DTYPE_U8, &(struct shape){1, {0}}, NULL);
    for (int i = 0; i < list.count; i++)
        REQUIRE(op, list.items[i].tensor && !list.items[i].tensor->members, "a sequence holds only tensors");
    sequence.tensor->members = arena_copy(op->graph->arena, &list, sizeof list);
    return sequence;
}

static const struct tensor_list *members_of(struct operation *op)
{
    const struct tensor_list *list = input_of(op, 0).tensor->members;
    REQUIRE(op, list && !list->is_absent, "its input '%s' is no sequence", op->node->inputs.items[0]);
    return list;
}

static struct view construct(struct operation *op)
{
    dismiss_attributes(op, "dtype"); /* of an empty one, which its members will tell */
    return as_sequence(op, (struct tensor_list){op->inputs, op->node->inputs.count});
}

static struct view length(struct operation *op)
{
    return integer_scalar(op->graph, members_of(op)->count);
}

/* One of `places`, from an input that may count from the end, or else the last. */
static int position_in(struct operation *op, int index, int places)
{
    int count = members_of(op)->count;
    int64_t given = has_input(op, index) ? input_scalar(op, index, DTYPE_I64).integer : places - 1;
    int64_t position = given < 0 ? given + count : given;
    REQUIRE(op, position >= 0 && position < places, "the position %lld is outside a sequence of %d", (long long)given,
            count);
    return (int)position;
}

struct view onnx_join(struct operation *op, const struct tensor_list *list, int64_t given_axis, bool is_new_axis)
{
    REQUIRE(op, list->count, "it has nothing to join");
    int axis = axis_of(op, given_axis, list->items[0].shape.rank + is_new_axis);
    struct view *pieces = new_members(op, list->count);
    for (int i = 0; i < list->count; i++) {
        REQUIRE(op, list->items[i].shape.rank == list->items[0].shape.rank,
                "its tensors differ in their number of dimensions");
        pieces[i] = is_new_axis ? graph_unsqueeze(op->graph, list->items[i], axis) : list->items[i];
    }
    return graph_concat(op->graph, pieces, list->count, axis);
}

static struct view concatenate(struct operation *op)
{
    return onnx_join(op, members_of(op), attribute_integer(op, "axis", 0), attribute_integer(op, "new_axis", 0));
}

static struct view member_at(struct operation *op)
{
    const struct tensor_list *list = members_of(op);
    struct view position = graph_simplify_sizes(op->graph, input_of(op, 1));
    if (view_is_known(&position))
        return list->items[position_in(op, 1, list->count)];

    for (int i = 0; i < list->count; i++)
        REQUIRE_SUPPORTED(op, shape_equal(&list->items[i].shape, &list->items[0].shape),
                          "picking at run time among tensors of different shapes is not supported");
    struct view stack = onnx_join(op, list, 0, true);
    return graph_take(op->graph, stack, as_scalar(op->graph, position), 0, INDICES_FROM_EITHER_END);
}

static struct view insert(struct operation *op)
{
    const struct tensor_list *list = members_of(op);
    int position = position_in(op, 2, list->count + 1);
    struct view *members = new_members(op, list->count + 1);
    for (int i = 0; i < list->count; i++)
        members[i + (i >= position)] = list->items[i];
    members[position] = input_of(op, 1);
    return as_sequence(op, (struct tensor_list){members, list->count + 1});
}

static struct view erase(struct operation *op)
{
    const struct tensor_list *list = members_of(op);
    int position = position_in(op, 1, list->count);
    struct view *members = new_members(op, list->count);
    for (int i = 0; i < list->count - 1; i++)
        members[i] = list->items[i + (i >= position)];
    return as_sequence(op, (struct tensor_list){members, list->count - 1});
}

/* Of one size, but for the last. Where sizes vary, each run must have as many parts as the greatest sizes give. */
static struct size_list equal_parts(struct operation *op, const struct size *whole, const struct size *part)
{
    struct sizes *sizes = op->graph->sizes;
    REQUIRE(op, part->most > 0, "its parts need a positive size");
    int64_t count = divide_up(whole->most, part->most);
    REQUIRE_SUPPORTED(op, count <= MAX_NODES, "a sequence may have at most %d tensors", MAX_NODES);
    REQUIRE_SUPPORTED(op, !size_is_constant(part) || divide_up(whole->least, part->most) == count,
                      "a sequence whose length varies, as %s does, is not supported",
                      size_text(op->graph->arena, whole));

    struct size_list parts = {ARENA_ARRAY(op->graph->arena, const struct size *, count + 1), (int)count};
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = part;
    if (count) {
        const char *reason = arena_printf(op->graph->arena, "it was built to make %d parts", parts.count);
        const struct size *last = parts.items[count - 1] = size_step(sizes, whole, part, 1 - count);
        graph_require_at_most(op->graph, size_constant(sizes, 1), last, reason);
        graph_require_at_most(op->graph, last, part, reason);
    }
    return parts;
}

static struct view split_to_sequence(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank);
    bool drops_axis = !attribute_integer(op, "keepdims", 1) && !has_input(op, 1);

    const struct size *whole = graph_extent(graph, &x.shape, axis);
    struct size_list parts = !has_input(op, 1)           ? equal_parts(op, whole, size_constant(graph->sizes, 1))
                             : !op->inputs[1].shape.rank ? equal_parts(op, whole, input_size(op, 1))
                                                         : input_sizes(op, 1);
    struct view *members = new_members(op, parts.count);
    split_into(op, x, axis, parts, members);
    for (int i = 0; drops_axis && i < parts.count; i++)
        members[i] = without_axes(graph, members[i], 1U << axis);
    return as_sequence(op, (struct tensor_list){members, parts.count});
}

/* An input that is a tensor goes to every call of the body. */
static struct view map_sequence(struct operation *op)
{
    const struct source *body = attribute_body(op, "body");
    int count = members_of(op)->count, inputs = op->node->inputs.count, outputs = op->node->outputs.count;
    REQUIRE(op, body->outputs.count == outputs, "its outputs do not fit those of its body");

    struct view *arguments = new_members(op, inputs), *results = new_members(op, (int64_t)outputs * count);
    for (int member = 0; member < count; member++) {
        for (int i = 0; i < inputs; i++) {
            const struct tensor_list *list = input_of(op, i).tensor->members;
            REQUIRE(op, !list || list->count == count, "its sequences differ in length");
            arguments[i] = list ? list->items[member] : op->inputs[i];
        }
        const struct view *own = import_body(op, body, arguments, inputs);
        for (int i = 0; i < outputs; i++)
            results[i * count + member] = own[i];
    }
    for (int i = 0; i < outputs; i++)
        op->outputs[i] = as_sequence(op, (struct tensor_list){results + (ptrdiff_t)i * count, count});
    return op->outputs[0];
}

static bool is_present(const struct operation *op)
{
    return has_input(op, 0) && !(op->inputs[0].tensor->members && op->inputs[0].tensor->members->is_absent);
}

static struct view make_optional(struct operation *op)
{
    dismiss_attributes(op, "type"); /* of a value that it lacks */
    return has_input(op, 0) ? op->inputs[0] : as_sequence(op, (struct tensor_list){.is_absent = true});
}

static struct view has_element(struct operation *op)
{
    return graph_scalar(op->graph, DTYPE_BOOL, is_present(op));
}

static struct view get_element(struct operation *op)
{
    REQUIRE(op, is_present(op), "its optional input has no value");
    return op->inputs[0];
}

const struct known_operator onnx_sequences[] = {
    {"ConcatFromSequence", concatenate, 0, "axis new_axis"},
    {"Optional", make_optional, 0, "type"},
    {"OptionalGetElement", get_element, 0, ""},
    {"OptionalHasElement", has_element, 0, ""},
    {"SequenceAt", member_at, 0, ""},
    {"SequenceConstruct", construct, 0, ""},
    {"SequenceEmpty", construct, 0, "dtype"},
    {"SequenceErase", erase, 0, ""},
    {"SequenceInsert", insert, 0, ""},
    {"SequenceLength", length, 0, ""},
    {"SequenceMap", map_sequence, 0, "body"},
    {"SplitToSequence", split_to_sequence, 0, "axis keepdims"},
    {0},
};
