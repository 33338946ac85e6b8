/* A node that a user's kernel computes. Its "in" and "inout" arguments are the node's inputs in order, its "out" and
 * "inout" ones the outputs, and a value is the attribute of its name. */
#include "host/import/core/importer.h"

#include <string.h>

struct fitting {
    struct importer *importer;
    const struct replacement *replacement;
    struct operation *op;
    struct view *own_outputs; /* as hone's own operator gives them, where there is one */
};

struct replacement *find_replacement(const struct import_options *options, const struct source_node *node)
{
    for (int i = 0; i < options->replacements.count; i++) {
        struct replacement *replacement = &options->replacements.items[i];
        const struct known_operator named[] = {{.name = replacement->op}, {0}};
        if (text_equal(replacement->op, node->op) || find_in_list(named, node))
            return replacement;
    }
    return NULL;
}

/* An argument with one axis is flat memory. Axes of 1 do not count. */
static bool shapes_fit(const struct shape *argument, const struct shape *tensor)
{
    if (shape_elements(argument) != shape_elements(tensor))
        return false;
    for (int i = 0, j = 0; argument->rank > 1 && i < argument->rank; i++) {
        while (j < tensor->rank && tensor->sizes[j] == 1)
            j++;
        if (argument->sizes[i] > 1 && argument->sizes[i] != tensor->sizes[j++])
            return false;
    }
    return true;
}

static void require_fit(const struct fitting *f, const struct kernel_argument *argument, const struct value *value,
                        enum dtype dtype, const struct shape *shape)
{
    /* The graph computes a model's f16 tensors as f32, and so cannot always tell them. */
    bool is_declared = value->type && value->type->has_type;
    bool may_be_half =
        dtype == DTYPE_F32 &&
        (!is_declared || f->importer->source.format->dtype(f->op->graph, value->type->element_type) == DTYPE_F16);
    bool types_fit = argument->dtype == dtype || (argument->dtype == DTYPE_F16 && may_be_half);
    REQUIRE_SUPPORTED(f->op, types_fit && shapes_fit(&argument->shape, shape),
                      "%s: line %d has %s as %s %s, but the tensor '%s' is %s %s", f->replacement->source,
                      argument->line, argument->name, dtype_names[argument->dtype], shape_label(&argument->shape).text,
                      value->name, dtype_names[dtype], shape_label(shape).text);
}

static int count_named(const string_list *names)
{
    int count = 0;
    for (int i = 0; i < names->count; i++)
        count += *names->items[i] != '\0';
    return count;
}

static void require_counts(const struct fitting *f)
{
    const argument_list *arguments = &f->replacement->arguments;
    int read = 0, written = 0, inputs = count_named(&f->op->node->inputs), outputs = count_named(&f->op->node->outputs);
    for (int i = 0; i < arguments->count; i++) {
        read += argument_is_read(&arguments->items[i]);
        written += argument_is_written(&arguments->items[i]);
    }
    REQUIRE_SUPPORTED(f->op, read == inputs && written == outputs,
                      "%s: its arg lines read %d and write %d, but the node has %d input%s and %d output%s",
                      f->replacement->source, read, written, inputs, inputs == 1 ? "" : "s", outputs,
                      outputs == 1 ? "" : "s");
    REQUIRE_SUPPORTED(f->op, read && written, "%s: in a model, a kernel needs an input and an output",
                      f->replacement->source);
}

/* The position of the next name that is not left out. */
static int next_named(const string_list *names, int position)
{
    while (!*names->items[position])
        position++;
    return position;
}

/* A quantized tensor comes as its levels if the argument has their type, and otherwise as floats. */
static struct view take_input(const struct fitting *f, const struct kernel_argument *argument, int position)
{
    struct graph *graph = f->op->graph;
    const struct value *value = find_value(f->importer, f->op->node->inputs.items[position]);
    struct view x = view_dtype(&value->view) == argument->dtype ? value->view : f->op->inputs[position];
    REQUIRE_SUPPORTED(f->op, !shape_varies(&x.shape), "%s: a kernel needs fixed sizes, and those of '%s' vary",
                      f->replacement->source, value->name);
    require_fit(f, argument, value, view_dtype(&x), &x.shape);
    return graph_contiguous(graph, graph_cast(graph, x, argument->dtype));
}

static bool is_fully_declared(const struct declaration *type)
{
    for (int axis = 0; type && axis < type->shape.rank; axis++)
        if (type->shape.sizes[axis] < 0)
            return false;
    return type && type->has_type && type->has_shape;
}

/* By the model, by hone's own operator, or else by the argument, which if flat is shaped as the first input. */
static struct shape output_shape(const struct fitting *f, const struct kernel_argument *argument, int position,
                                 const struct view *first_input)
{
    const struct value *value = find_value(f->importer, f->op->node->outputs.items[position]);
    const struct view *own = &f->own_outputs[position];
    bool is_like_input = argument->shape.rank == 1 && shapes_fit(&argument->shape, &first_input->shape);
    struct shape shape = own->tensor                      ? own->shape
                         : is_fully_declared(value->type) ? value->type->shape
                         : is_like_input                  ? first_input->shape
                                                          : argument->shape;
    enum dtype dtype = own->tensor ? view_dtype(own) : argument->dtype;
    if (value->type && value->type->has_type) {
        dtype = f->importer->source.format->dtype(f->op->graph, value->type->element_type);
        bool may_be_f32 = dtype == DTYPE_F16 || value->type->is_quantized;
        dtype = may_be_f32 && argument->dtype == DTYPE_F32 ? DTYPE_F32 : dtype;
    }
    require_fit(f, argument, value, dtype, &shape);
    return shape;
}

static void import_own(struct graph *graph, void *context)
{
    struct fitting *f = context;
    const struct known_operator *known = find_operator(f->importer->source.format, f->op->node);
    struct operation op = *f->op;
    (void)graph;
    op.outputs = f->own_outputs;
    if (known)
        op.outputs[0] = known->import(&op);
}

static const struct kernel_argument *value_named(const argument_list *arguments, const char *name)
{
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].role == ARGUMENT_VALUE && text_equal(arguments->items[i].name, name))
            return &arguments->items[i];
    return NULL;
}

static union scalar value_of(const struct fitting *f, const struct kernel_argument *argument)
{
    const struct attribute *given =
        argument->role == ARGUMENT_VALUE ? node_attribute(f->op->node, argument->name) : NULL;
    if (!given)
        return argument->value;
    bool is_number =
        !(given->text && *given->text) && !given->integers.count && !given->reals.count && !given->message.size;
    if (is_number && dtype_is_float(argument->dtype))
        return (union scalar){.real = given->real != 0 ? given->real : (double)given->integer};
    union scalar whole = {.integer = given->integer};
    bool fits = is_number && given->real == 0 &&
                op_evaluate(OP_CAST, DTYPE_I64, argument->dtype, &whole).integer == whole.integer;
    REQUIRE_SUPPORTED(f->op, fits, "%s: line %d has %s as %s, which the attribute of that name is not",
                      f->replacement->source, argument->line, argument->name, dtype_names[argument->dtype]);
    return whole;
}

static bool same_items(const void *a, size_t a_size, const void *b, size_t b_size)
{
    return a_size == b_size && (!a_size || memcmp(a, b, a_size) == 0);
}

static bool same_attribute(const struct attribute *a, const struct attribute *b)
{
    return b && a->integer == b->integer && same_items(&a->real, sizeof a->real, &b->real, sizeof b->real) &&
           text_equal(a->text ? a->text : "", b->text ? b->text : "") &&
           same_items(a->integers.items, (size_t)a->integers.count * sizeof(int64_t), b->integers.items,
                      (size_t)b->integers.count * sizeof(int64_t)) &&
           same_items(a->reals.items, (size_t)a->reals.count * sizeof(float), b->reals.items,
                      (size_t)b->reals.count * sizeof(float)) &&
           same_items(a->message.data, a->message.size, b->message.data, b->message.size);
}

/* The kernel cannot be right for nodes that differ in an attribute which it is not told. */
static void require_like_nodes(const struct fitting *f)
{
    void **first = table_insert(&f->importer->first_replaced, (const void *)&f->replacement, sizeof(void *));
    *first = *first ? *first : (void *)f->op->node;
    const struct source_node *nodes[] = {*first, f->op->node};
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < nodes[side]->attributes.count; i++) {
            const struct attribute *own = &nodes[side]->attributes.items[i];
            REQUIRE_SUPPORTED(
                f->op,
                value_named(&f->replacement->arguments, own->name) ||
                    same_attribute(own, node_attribute(nodes[1 - side], own->name)),
                "%s: its attribute %.200s differs from that of the node '%.200s', and the kernel has no value of "
                "that name",
                f->replacement->source, own->name, nodes[0]->name);
        }
    }
}

/* Finds the elements of the node's one tensor, and their type. */
static int64_t size_outputs(const struct fitting *f, enum dtype *dtype)
{
    const argument_list *arguments = &f->replacement->arguments;
    int64_t start = 0, end = 0;
    for (const struct kernel_argument *a = arguments->items; a < arguments->items + arguments->count; a++) {
        if (!argument_is_written(a))
            continue;
        REQUIRE_SUPPORTED(f->op, !end || a->dtype == *dtype, "%s: in a model, a kernel's outputs must have one type",
                          f->replacement->source);
        *dtype = a->dtype;
        end = start + argument_bytes(a);
        start += argument_room(a);
    }
    return end / dtype_size(*dtype);
}

struct view import_replaced(struct importer *importer, struct replacement *replacement, struct operation *op)
{
    struct graph *graph = op->graph;
    const argument_list *arguments = &replacement->arguments;
    struct fitting f = {importer, replacement, op, ARENA_ARRAY(graph->arena, struct view, op->node->outputs.count + 3)};
    struct error ignored; /* the user's kernel may do what hone's own cannot */
    replacement->uses++;
    require_counts(&f);
    require_like_nodes(&f);
    if (!graph_try(graph, import_own, &f, &ignored))
        memset(f.own_outputs, 0, (size_t)op->node->outputs.count * sizeof *f.own_outputs);
    graph->label = op->node->op;

    union scalar *values = ARENA_ARRAY(graph->arena, union scalar, arguments->count);
    struct node node = {NODE_USER, .inputs = ARENA_ARRAY(graph->arena, struct view, arguments->count),
                        .user = {replacement->kernel, values}};
    for (int i = 0, position = 0; i < arguments->count; i++) {
        values[i] = value_of(&f, &arguments->items[i]);
        if (argument_is_read(&arguments->items[i])) {
            position = next_named(&op->node->inputs, position);
            node.inputs[node.input_count++] = take_input(&f, &arguments->items[i], position++);
        }
    }

    enum dtype dtype = DTYPE_F32;
    struct shape all = {1, {size_outputs(&f, &dtype)}};
    struct tensor *outputs = graph_add_node(graph, &node, dtype, &all).tensor;
    int64_t start = 0;
    for (int i = 0, position = 0; i < arguments->count; i++) {
        if (!argument_is_written(&arguments->items[i]))
            continue;
        position = next_named(&op->node->outputs, position);
        struct shape shape = output_shape(&f, &arguments->items[i], position, &node.inputs[0]);
        struct view y = view_contiguous(outputs, &shape);
        y.offset = start / dtype_size(dtype);
        op->outputs[position++] = dtype == DTYPE_F16 ? graph_f32(graph, y) : y;
        start += argument_room(&arguments->items[i]);
    }
    return op->outputs[0];
}
