#include "host/quantize/subject.h"

#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/graph/strides.h"
#include "host/precision/precision.h"
#include "host/precision/recipe_layers.h"
#include "host/precision/roundings.h"
#include "host/rewrite/optimize.h"

#include <string.h>

struct making {
    const struct subject *subject;
    const struct variant *variant;
    struct table ordinals;
};

/* No model's own name begins so. */
const char *end_port(struct arena *arena, const struct end *end)
{
    return end->value ? arena_printf(arena, "\nend %s", end->value) : end->output;
}

static struct view revise(void *context, struct graph *graph, const char *name, struct view value)
{
    const struct making *making = context;
    const struct variant *variant = making->variant;
    if (variant->recipe)
        value = recipe_revise((void *)variant->recipe, graph, name, value);
    if (variant->revise)
        value = variant->revise(variant->context, graph, name, value);

    for (int i = 0; variant->shows_ends && i < making->subject->ends.count; i++) {
        const struct end *end = &making->subject->ends.items[i];
        if (end->value && text_equal(end->value, name))
            graph_add_output(graph, end_port(graph->arena, end), value);
    }
    return value;
}

static void change_node(struct graph *graph, struct node *node, void *context)
{
    struct making *making = context;
    int layer = subject_layer_of(making->subject, &making->ordinals, node);
    if (layer != NO_LAYER)
        making->variant->change_layer(making->variant->context, graph, node, layer);
}

static void change_graph(struct graph *graph, void *context)
{
    const struct variant *variant = ((struct making *)context)->variant;
    if (variant->change_layer)
        graph_visit_with(graph, change_node, context);
    if (variant->finish)
        variant->finish(variant->context, graph);
    graph_prune(graph);
}

struct graph *import_variant(struct arena *arena, const struct subject *subject, const struct variant *variant,
                             struct error *err)
{
    struct making making = {subject, variant, {.arena = arena}};
    struct import_options options = subject->options;
    options.reviser = (struct reviser){revise, &making};
    struct graph *graph = model_import_bytes(arena, subject->file, subject->path, &options, err);
    if (!graph || !graph_try(graph, change_graph, &making, err))
        return NULL;
    graph->recipe = variant->recipe;
    return graph;
}

struct graph *optimize_variant(struct arena *arena, const struct subject *subject, const struct variant *variant,
                               struct error *err)
{
    struct graph *graph = import_variant(arena, subject, variant, err);
    return graph && graph_choose_precision(graph, PRECISION_USUAL, err) && graph_optimize(graph, err) ? graph : NULL;
}

static struct view note_value(void *context, struct graph *graph, const char *name, struct view value)
{
    struct subject *subject = context;
    *table_insert(&subject->values, name, strlen(name)) = arena_copy(graph->arena, &value, sizeof value);
    if (view_is_as_large_as_tensor(&value)) {
        void **first = table_insert(&subject->names, (const void *)&value.tensor, sizeof(void *));
        *first = *first ? *first : (void *)name;
    }
    return value;
}

const char *subject_name_of(const struct subject *subject, const struct tensor *tensor)
{
    return table_find(&subject->names, (const void *)&tensor, sizeof(void *));
}

float *subject_layer_weights(struct arena *arena, const struct subject_layer *layer)
{
    float *weights = ARENA_ARRAY(arena, float, shape_elements(&layer->w.shape));
    view_read(&layer->w, weights);
    return weights;
}

/* Weights that the model has quantized itself stay as they are. */
static bool has_float_weights(const struct node *product)
{
    const struct view *w = &product->inputs[OPERAND_W];
    const struct task *task = &product->task;
    return view_dtype(w) == DTYPE_F32 && view_is_constant(w) && !w->tensor->origin && !shape_varies(&w->shape) &&
           shape_elements(&w->shape) == task_columns(task) * task_depth(task);
}

int subject_layer_of(const struct subject *subject, struct table *ordinals, const struct node *node)
{
    if (node->kind != NODE_PRODUCT)
        return NO_LAYER;
    const char *key = product_key(ordinals->arena, node->name, next_product_ordinal(ordinals, node));
    const int *number = table_find(&subject->layer_numbers, key, strlen(key));
    return number ? *number : NO_LAYER;
}

static void find_layers(struct subject *subject)
{
    struct table ordinals = {.arena = subject->arena};
    for (int i = 0; i < subject->graph->nodes.count; i++) {
        const struct node *node = subject->graph->nodes.items[i];
        int ordinal = node->kind == NODE_PRODUCT ? next_product_ordinal(&ordinals, node) : 0;
        if (node->kind != NODE_PRODUCT || !has_float_weights(node))
            continue;

        const char *key = product_key(subject->arena, node->name, ordinal);
        *table_insert(&subject->layer_numbers, key, strlen(key)) =
            arena_copy(subject->arena, &subject->layers.count, sizeof(int));
        struct subject_layer layer = {
            .node = node->name, .ordinal = ordinal, .task = node->task, .w = node->inputs[OPERAND_W]};
        LIST_PUSH(subject->arena, subject->layers, layer);
    }
}

bool subject_open(struct subject *subject, struct error *err)
{
    subject->values.arena = subject->names.arena = subject->layer_numbers.arena = subject->arena;
    subject->graph =
        import_variant(subject->arena, subject, &(struct variant){.revise = note_value, .context = subject}, err);
    if (!subject->graph)
        return false;

    find_layers(subject);
    if (!subject->layers.count)
        return error_input(err, "there is nothing to quantize: no convolution or matrix product has constant float "
                                "weights\n'hone build' takes a model that is already quantized as it is");
    if (subject->layers.count > MAX_SUBJECT_LAYERS)
        return error_input(err, "it has %d layers with weights, and at most %d can be quantized", subject->layers.count,
                           MAX_SUBJECT_LAYERS);

    find_sites(subject);
    find_ends(subject);
    return subject->ends.count ||
           error_input(err, "no output is made of floats that follow its layers, so their error cannot be judged");
}
