/* What takes the place of a tensor that could not be imported, so that the nodes after it show their own obstacles.
 * A graph that has any is never built. */

#include "host/import/core/importer.h"

enum { INVENTED_SIZE = 64 };

struct request {
    const struct importer *importer;
    struct value *value;
    struct view like; /* or absent */
    enum doubt least_doubt;
};

static enum dtype dtype_of(struct graph *graph, const struct request *request)
{
    const struct declaration *type = request->value->type;
    enum dtype dtype = request->like.tensor ? view_dtype(&request->like) : DTYPE_F32;
    if (type && type->has_type)
        dtype = request->importer->source.format->dtype(graph, type->element_type);
    return dtype == DTYPE_F16 ? DTYPE_F32 : dtype;
}

/* Returns whether any size had to be invented. */
static bool fill_open_sizes(struct shape *shape)
{
    bool was_open = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        was_open |= shape->sizes[axis] < 0;
        if (shape->sizes[axis] < 0)
            shape->sizes[axis] = axis ? INVENTED_SIZE : 1;
    }
    return was_open;
}

static void make_stand_in(struct graph *graph, void *context)
{
    const struct request *request = context;
    struct value *value = request->value;
    bool has_shape = value->type && value->type->has_shape;
    struct shape shape = has_shape ? value->type->shape : request->like.shape;
    enum doubt doubt = fill_open_sizes(&shape) ? DOUBT_SIZES : DOUBT_NONE;

    value->view = graph_new_tensor(graph, dtype_of(graph, request), &shape);
    value->doubt = has_shape && value->type->has_type ? MAX(doubt, request->least_doubt) : DOUBT_ALL;
}

static void add_stand_in(struct request request, struct error *scratch)
{
    struct graph *graph = request.importer->graph;
    struct value *value = request.value;
    if (!*value->name || value->view.tensor || graph_try(graph, make_stand_in, &request, scratch))
        return;
    value->view = graph_new_tensor(graph, DTYPE_U8, &(struct shape){0}); /* for a type or size that hone lacks */
    value->doubt = DOUBT_ALL;
}

void stand_in_for_inputs(struct importer *importer, struct error *scratch)
{
    for (int i = 0; i < importer->inputs.count; i++)
        add_stand_in((struct request){importer, importer->inputs.items[i], .least_doubt = DOUBT_SIZES}, scratch);
}

void stand_in_for_outputs(struct importer *importer, const struct source_node *node, struct error *scratch)
{
    struct request request = {importer, .least_doubt = DOUBT_ALL};
    for (int i = node->inputs.count - 1; i >= 0; i--) {
        const struct value *input = find_value(importer, node->inputs.items[i]);
        const struct tensor *tensor = input->view.tensor;
        if (!tensor || tensor->data || tensor->sizes || input->doubt == DOUBT_ALL)
            request.like = request.like.tensor ? request.like : input->view;
        else /* the outputs depend on the data too, so they can be as the model declares them */
            request = (struct request){importer, .like = input->view, .least_doubt = DOUBT_NONE};
    }

    /* An operator that hone does not know most often gives floats, whatever it takes. */
    struct tensor floats = {.dtype = DTYPE_F32};
    if (request.like.tensor && !find_operator(importer->source.format, node))
        request.like.tensor = &floats;
    for (int i = 0; i < node->outputs.count; i++) {
        request.value = find_value(importer, node->outputs.items[i]);
        add_stand_in(request, scratch);
    }
}
