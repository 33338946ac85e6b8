/* The shapes of a model's inputs: what the file declares, with the user's hints for what it leaves open. */

#include "common/base/text.h"
#include "host/graph/flow/varying.h"
#include "host/import/core/importer.h"

#include <math.h>
#include <string.h>

static const char *input_names(const struct importer *importer)
{
    struct text names = {.arena = importer->graph->arena};
    for (int i = 0; i < MIN(importer->inputs.count, MAX_PORTS); i++)
        text_join(&names, ", ", importer->inputs.items[i]->name);
    return text_string(&names);
}

static bool is_hinted(const struct import_options *options, int input, bool is_file)
{
    for (int i = 0; i < options->hints.count; i++)
        if (options->hints.items[i].input == input && options->hints.items[i].is_file == is_file)
            return true;
    return false;
}

static _Noreturn void refuse_hint(struct importer *importer, const struct shape_hint *hint, const string_list *sizes)
{
    struct text names = {.arena = importer->graph->arena};
    for (int i = 0; !hint->is_file && i < MIN(sizes->count, MAX_PORTS); i++)
        text_join(&names, ", ", sizes->items[i]);
    graph_fail(importer->graph, "%s: the model has no %s; its inputs are: %s%s%s", hint->source,
               hint->name ? "input of that name" : "input left for it", input_names(importer),
               names.length ? "; their open sizes are: " : "", text_string(&names));
}

/* Hints with names go first, and the others fill the remaining inputs in order. */
static void assign_hints(struct importer *importer, const string_list *sizes)
{
    struct import_options *options = importer->options;
    struct shape_hint *hints = options->hints.items;
    for (int i = 0; i < options->hints.count; i++)
        hints[i].input = -1;
    for (int named = 1; named >= 0; named--) {
        for (int i = 0; i < options->hints.count; i++) {
            struct shape_hint *hint = &hints[i];
            if ((hint->name != NULL) != named)
                continue;
            const struct value *value = named ? find_typed_value(importer, hint->name) : NULL;
            int input = 0;
            while (input < importer->inputs.count &&
                   (named ? importer->inputs.items[input] != value : is_hinted(options, input, hint->is_file)))
                input++;
            if (input == importer->inputs.count && value && !hint->is_file && options->from.count)
                continue; /* it shapes the part before --from */
            if (input == importer->inputs.count && names_a_size(sizes, hint))
                continue;
            if (input == importer->inputs.count)
                refuse_hint(importer, hint, sizes);
            GRAPH_REQUIRE(importer->graph, !is_hinted(options, input, hint->is_file), "%s: that input is given twice",
                          hint->source);
            GRAPH_REQUIRE(importer->graph, !hint->is_file || !importer->inputs.items[input]->state,
                          "%s: '%s' is a state, which the library feeds itself", hint->source,
                          importer->inputs.items[input]->name);
            hint->input = input;
        }
    }
}

/* False if a size is left open. An open batch is 1. */
static bool settle_shape(struct importer *importer, const struct value *input, const struct shape_hint *given,
                         struct shape *out)
{
    if (!given && (!input->type || !input->type->has_shape))
        return false;

    *out = (struct shape){given ? given->shape.rank : input->type->shape.rank};
    for (int axis = 0; axis < out->rank; axis++) {
        const struct size *size = size_of_axis(importer, input, given, axis);
        if (!size && axis)
            return false;
        graph_set_extent(importer->graph, out, axis, size ? size : size_constant(importer->graph->sizes, 1),
                         MAX_ELEMENTS);
    }
    return true;
}

/* A flag goes before a file, which must fit it. */
static const struct shape_hint *hint_for(const struct importer *importer, int position)
{
    const struct shape_hint *given[2] = {0};
    for (int i = 0; i < importer->options->hints.count; i++)
        if (importer->options->hints.items[i].input == position)
            given[importer->options->hints.items[i].is_file] = &importer->options->hints.items[i];

    const struct shape_hint *flag = given[0], *file = given[1];
    if (!flag || !file)
        return flag ? flag : file;
    GRAPH_REQUIRE(importer->graph, hint_admits(flag, &file->shape), "%s has the shape %s, but %s has %s", flag->source,
                  shape_label(&flag->shape).text, file->source, shape_label(&file->shape).text);
    return flag;
}

static bool is_made(const struct importer *importer, const struct value *input)
{
    return input->producer >= 0 || table_find(&importer->source.constants, input->name, strlen(input->name));
}

static bool has_sure_shape(const struct value *inferred)
{
    return is_imported(inferred) && !inferred->guessed && !shape_varies(&inferred->view.shape);
}

/* Of a tensor within the model that declares none. */
static enum dtype type_of_cut(struct importer *importer, int position, const struct value *inferred)
{
    if (inferred->view.tensor && inferred->doubt < DOUBT_ALL)
        return view_dtype(&inferred->view);
    for (int i = 0; i < importer->options->hints.count; i++)
        if (importer->options->hints.items[i].input == position && importer->options->hints.items[i].is_file)
            return importer->options->hints.items[i].dtype;

    importer->has_guessed_type = true;
    if (importer->cut_type)
        return *importer->cut_type;
    return inferred->view.tensor ? view_dtype(&inferred->view) : DTYPE_F32;
}

static void add_input(struct importer *importer, int position)
{
    struct graph *graph = importer->graph;
    struct value *input = importer->inputs.items[position];
    const struct shape_hint *given = hint_for(importer, position);
    bool has_type = input->type && input->type->has_type;
    GRAPH_REQUIRE(graph, has_type || input->is_cut || !input->type, "the input '%s' is not a tensor", input->name);
    struct value inferred =
        is_made(importer, input) && (!given || !has_type) ? infer_value(importer, input->name) : (struct value){0};
    enum dtype dtype = has_type ? importer->source.format->dtype(graph, input->type->element_type)
                                : type_of_cut(importer, position, &inferred);
    struct shape shape;
    if (!given && has_sure_shape(&inferred))
        shape = inferred.view.shape;
    else if (!settle_shape(importer, input, given, &shape))
        ask_for_shape(importer, input);
    graph->name = input->name;
    graph->label = "Cast";
    input->view =
        input->state ? add_state(importer, input, dtype, &shape) : graph_add_input(graph, input->name, dtype, &shape);
    if (has_type && input->type->is_quantized && isnormal(input->type->scale) && input->type->scale > 0)
        input->view.tensor->meaning = (struct meaning){input->type->scale, (int)input->type->zero_point};
    if (dtype == DTYPE_F16)
        input->view = graph_f32(graph, input->view);
}

static const char *flag_for_size(const struct import_options *options, const char *name)
{
    for (int i = 0; name && i < options->hints.count; i++)
        if (options->hints.items[i].name && text_equal(options->hints.items[i].name, name))
            return options->hints.items[i].source;
    return NULL;
}

static struct open_input describe_input(struct importer *importer, const string_list *sizes, int position)
{
    const struct value *input = importer->inputs.items[position];
    const struct shape_hint *given = hint_for(importer, position);
    struct open_input open = {input->name, .flag = given ? given->source : NULL, .is_state = input->state, .rank = -1};

    struct value inferred = is_made(importer, input) && !given ? infer_value(importer, input->name) : (struct value){0};
    if (has_sure_shape(&inferred)) {
        const struct shape *shape = &inferred.view.shape;
        open.rank = shape->rank;
        for (int axis = 0; axis < open.rank; axis++)
            open.axes[axis] = (struct open_axis){AXIS_KNOWN, .least = shape->sizes[axis], .most = shape->sizes[axis]};
        return open;
    }

    if (given || (input->type && input->type->has_shape))
        open.rank = given ? given->shape.rank : input->type->shape.rank;
    for (int axis = 0; axis < open.rank; axis++) {
        open.axes[axis] = describe_axis(importer, sizes, input, given, axis);
        open.flag = open.flag ? open.flag : flag_for_size(importer->options, open.axes[axis].name);
    }
    return open;
}

static void consult_shaper(struct importer *importer, const string_list *sizes)
{
    const struct shaper *shaper = &importer->options->shaper;
    struct open_input *inputs = ARENA_ARRAY(importer->graph->arena, struct open_input, importer->inputs.count);
    for (int i = 0; i < importer->inputs.count; i++)
        inputs[i] = describe_input(importer, sizes, i);

    shaper->add_hints(shaper->context, importer->graph, inputs, importer->inputs.count);
    assign_hints(importer, sizes);
    bind_symbols(importer, sizes);
}

void add_inputs(struct importer *importer)
{
    string_list sizes = size_names(importer);
    assign_hints(importer, &sizes);
    add_default_shapes(importer);
    bind_symbols(importer, &sizes);
    if (importer->options->shaper.add_hints)
        consult_shaper(importer, &sizes);
    for (int i = 0; i < importer->inputs.count; i++)
        add_input(importer, i);
}
