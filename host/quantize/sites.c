/* Which tensors could be stored as levels, and which layers would read them.
 *
 * Importers already carry levels through pools, slices, concatenations and copies. So the model is imported once with
 * every value rounded, to scales that are really numbers of channels, and each layer is asked which of those it got. */

#include "host/graph/ops/ops.h"
#include "host/graph/strides.h"
#include "host/precision/recipe_layers.h"
#include "host/precision/roundings.h"
#include "host/quantize/subject.h"

#include <math.h>
#include <string.h>

/* Floats count exactly from here to twice this, and no model has such scales. */
enum { FIRST_TAG = 1 << 23, MOST_CHANNELS = 1 << 16 };
/* A smaller tensor that no layer reads costs nothing as floats. */
enum { LEAST_INNER_ELEMENTS = 4096 };

struct tracer {
    struct subject *subject;
    struct arena *arena;
    LIST(struct site) sites;
    LIST(struct feed) tagged; /* by tag */
    bool *is_port;            /* by site */
};

/* What the float graph says of a tensor. */
struct lineage {
    int source;        /* the layer whose epilogue could compute it */
    bool is_activated; /* so that no residual can follow */
    bool ends_epilogue;
    bool escapes; /* it reaches an output or a state with no layer between */
};

static int innermost_axis(const struct view *value)
{
    for (int axis = value->shape.rank - 1; axis >= 0; axis--)
        if (value->strides[axis] == 1 && value->shape.sizes[axis] > 1)
            return value->shape.varying[axis] ? -1 : axis;
    return -1;
}

/* A window reads the source of a padded tensor, and a cell is written more than once. */
static bool could_be_rounded(const struct view *value)
{
    const struct tensor *tensor = value->tensor;
    bool is_cell = tensor->shares || (tensor->producer && tensor->producer->kind == NODE_CONTROL);
    return view_dtype(value) == DTYPE_F32 && value->shape.rank > 1 && !view_is_known(value) && !tensor->origin &&
           !tensor->padding && !tensor->sizes && !is_cell && view_is_as_large_as_tensor(value);
}

static struct view tag_value(void *context, struct graph *graph, const char *name, struct view value)
{
    struct tracer *t = context;
    int axis = could_be_rounded(&value) ? innermost_axis(&value) : -1;
    int64_t channels = axis < 0 ? 0 : value.shape.sizes[axis];
    if (!channels || channels > MOST_CHANNELS || t->tagged.count + channels > FIRST_TAG)
        return value;

    float *tags = ARENA_ARRAY(t->arena, float, channels);
    for (int c = 0; c < channels; c++) {
        tags[c] = (float)(FIRST_TAG + t->tagged.count);
        LIST_PUSH(t->arena, t->tagged, (struct feed){t->sites.count, c});
    }
    struct site site = {.value = arena_printf(t->subject->arena, "%s", name),
                        .axis = axis,
                        .channels = channels,
                        .elements = value.tensor->count};
    LIST_PUSH(t->arena, t->sites, site);

    struct channel_grid grid = {DTYPE_I8, channels, tags, ARENA_ARRAY(t->arena, int8_t, channels)};
    return graph_expand(graph, graph_round_to_grid(graph, value, axis, &grid));
}

static const struct feed *feed_of(const struct tracer *t, const struct view *scales, int64_t index)
{
    double tag = view_number(scales, index) - (double)FIRST_TAG;
    return tag >= 0 && tag < t->tagged.count ? &t->tagged.items[(int)tag] : NULL;
}

static bool trace_layer(struct tracer *t, struct graph *graph, struct view x, struct subject_layer *layer)
{
    struct quantized q;
    int64_t channels = product_channels(&layer->task);
    if (!graph_levels_across(graph, x, ~(1U << (x.shape.rank - 1)), &q) || !q.scale.tensor ||
        !view_is_constant(&q.scale) || shape_elements(&q.scale.shape) != channels)
        return false;

    struct feed *feeds = ARENA_ARRAY(t->subject->arena, struct feed, channels);
    for (int64_t c = 0; c < channels; c++) {
        const struct feed *feed = feed_of(t, &q.scale, c);
        if (!feed)
            return false;
        feeds[c] = *feed;
    }
    layer->feeds = feeds;
    return true;
}

static void note_other_reader(struct tracer *t, const struct view *read, bool is_port)
{
    const struct origin *origin = read->tensor ? read->tensor->origin : NULL;
    if (!origin || !origin->parts.scale.tensor || !view_is_constant(&origin->parts.scale))
        return;
    struct view scales = view_without_repeats(origin->parts.scale);
    for (int64_t i = 0; i < shape_elements(&scales.shape); i++) {
        const struct feed *feed = feed_of(t, &scales, i);
        if (feed) {
            t->sites.items[feed->site].has_other_readers = true;
            t->is_port[feed->site] |= is_port;
        }
    }
}

static void trace_readers(void *context, struct graph *graph)
{
    struct tracer *t = context;
    struct table ordinals = {.arena = t->arena};
    t->is_port = ARENA_ARRAY(t->arena, bool, t->sites.count);
    for (int i = 0, count = graph->nodes.count; i < count; i++) {
        const struct node *node = graph->nodes.items[i];
        int layer = subject_layer_of(t->subject, &ordinals, node);
        if (layer != NO_LAYER && !node->output->scope &&
            trace_layer(t, graph, node->inputs[OPERAND_X], &t->subject->layers.items[layer]))
            continue;
        for (int j = 0; j < node->input_count; j++)
            note_other_reader(t, &node->inputs[j], node->kind == NODE_STORE);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        note_other_reader(t, &graph->outputs.items[i].view, true);
}

static bool is_affine(const struct node *map)
{
    enum op op;
    return map_is_binary(map, &op) && op >= OP_ADD && op <= OP_DIVIDE &&
           (view_is_constant(&map->inputs[0]) || view_is_constant(&map->inputs[1]));
}

/* The input whose epilogue could take the map in, or -1. */
static int continued_input(const struct node *map, const struct lineage lineages[])
{
    int first = -1;
    bool has_one_source = true;
    for (int i = 0; i < map->input_count; i++) {
        const struct view *input = &map->inputs[i];
        if (view_is_constant(input))
            continue;
        first = first < 0 ? i : first;
        has_one_source &= view_is_whole(input) &&
                          lineages[input->tensor->id].source == lineages[map->inputs[first].tensor->id].source;
    }
    if (has_one_source)
        return first;

    enum op op;
    for (int i = 0; map_is_binary(map, &op) && op == OP_ADD && i < map->input_count; i++) {
        const struct view *input = &map->inputs[i];
        const struct lineage *own = &lineages[input->tensor->id];
        if (view_is_whole(input) && own->source != NO_LAYER && !own->is_activated && input->tensor->readers == 1)
            return i;
    }
    return -1;
}

static void follow_epilogue(const struct node *node, int layer, struct lineage lineages[])
{
    struct lineage *own = &lineages[node->output->id];
    int continued = node->kind == NODE_MAP && !node_is_copy(node) ? continued_input(node, lineages) : -1;
    own->source = layer;
    if (continued >= 0) {
        const struct lineage *before = &lineages[node->inputs[continued].tensor->id];
        own->source = before->source;
        own->is_activated = before->is_activated || !is_affine(node);
    }
    for (int i = 0; i < node->input_count; i++) {
        struct lineage *read = node->inputs[i].tensor ? &lineages[node->inputs[i].tensor->id] : NULL;
        if (read && (continued < 0 || read->source != own->source))
            read->ends_epilogue = true;
    }
}

static const struct lineage *find_lineages(struct arena *arena, const struct subject *subject, const int layers[])
{
    const struct graph *graph = subject->graph;
    struct lineage *lineages = ARENA_ARRAY(arena, struct lineage, graph->tensor_count);
    for (int i = 0; i < graph->tensor_count; i++)
        lineages[i].source = NO_LAYER;
    for (int i = 0; i < graph->nodes.count; i++)
        follow_epilogue(graph->nodes.items[i], layers[i], lineages);

    for (int i = 0; i < graph->outputs.count; i++)
        lineages[graph->outputs.items[i].view.tensor->id].escapes = true;
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const struct node *node = graph->nodes.items[i];
        bool computes_plainly = node->kind <= NODE_POOL;
        bool passes_on = layers[i] == NO_LAYER && (!computes_plainly || lineages[node->output->id].escapes);
        for (int j = 0; passes_on && j < node->input_count; j++)
            if (node->inputs[j].tensor)
                lineages[node->inputs[j].tensor->id].escapes = true;
    }
    return lineages;
}

static bool is_convolution(const struct subject *subject, int layer)
{
    return layer != NO_LAYER && subject->layers.items[layer].task.kind == &conv2d_kind;
}

/* A grid that ends where a clamp does makes the clamp free. */
static void bound_site(struct site *site, const struct node *producer)
{
    site->most[0] = site->most[1] = INFINITY;
    const struct activation *clamp = producer && producer->kind == NODE_MAP ? &producer->map.activation : NULL;
    if (clamp && clamp->kind == ACTIVATION_RELU6)
        site->most[1] = 6;
    if (clamp && clamp->kind == ACTIVATION_CLIP) {
        site->most[0] = fmaxf(-clamp->alpha, 0);
        site->most[1] = fmaxf(clamp->beta, 0);
    }
}

/* A transformer's residual stream bears 8 bits badly, and costs little beside its dense layers. */
static bool suits_other_readers(const struct subject *subject, const struct site *site)
{
    bool suits = true;
    for (int i = 0; site->has_other_readers && i < site->readers.count; i++)
        suits &= is_convolution(subject, site->readers.items[i]);
    return suits;
}

static void add_reader(struct arena *arena, struct site *site, int layer)
{
    if (!site->readers.count || site->readers.items[site->readers.count - 1] != layer)
        LIST_PUSH(arena, site->readers, layer);
}

/* Keeps the sites that layers read, and those between convolutions that would otherwise be large floats. */
static void keep_useful_sites(struct tracer *t, const struct lineage lineages[])
{
    struct subject *subject = t->subject;
    for (int l = 0; l < subject->layers.count; l++) {
        const struct subject_layer *layer = &subject->layers.items[l];
        for (int64_t c = 0; layer->feeds && c < product_channels(&layer->task); c++)
            add_reader(subject->arena, &t->sites.items[layer->feeds[c].site], l);
    }

    int *numbers = ARENA_ARRAY(t->arena, int, t->sites.count);
    for (int i = 0; i < t->sites.count; i++) {
        struct site site = t->sites.items[i];
        const struct view *value = table_find(&subject->values, site.value, strlen(site.value));
        const struct lineage *lineage = &lineages[value->tensor->id];
        bool is_inner = is_convolution(subject, lineage->source) && lineage->ends_epilogue && !lineage->escapes &&
                        site.elements >= LEAST_INNER_ELEMENTS;
        if (!site.readers.count && !is_inner)
            continue;
        site.source = lineage->source;
        site.may_round = !t->is_port[i] && suits_other_readers(subject, &site);
        bound_site(&site, value->tensor->producer);
        numbers[i] = subject->sites.count;
        LIST_PUSH(subject->arena, subject->sites, site);
    }

    for (int l = 0; l < subject->layers.count; l++) {
        struct subject_layer *layer = &subject->layers.items[l];
        struct feed *feeds = (struct feed *)layer->feeds;
        for (int64_t c = 0; feeds && c < product_channels(&layer->task); c++)
            feeds[c].site = numbers[feeds[c].site];
    }
}

/* For a layer that no value's levels reach. Layers of one x share it. */
static void add_own_site(struct subject *subject, const struct view *inputs[], int number)
{
    struct subject_layer *layer = &subject->layers.items[number];
    for (int l = 0; l < number && !layer->feeds; l++)
        if (inputs[l] && view_equal(inputs[l], inputs[number]))
            layer->feeds = subject->layers.items[l].feeds;
    if (!layer->feeds) {
        struct site site = {.channels = product_channels(&layer->task),
                            .elements = shape_elements(&inputs[number]->shape),
                            .source = NO_LAYER};
        bound_site(&site, inputs[number]->tensor->producer);
        struct feed *feeds = ARENA_ARRAY(subject->arena, struct feed, site.channels);
        for (int c = 0; c < site.channels; c++)
            feeds[c] = (struct feed){subject->sites.count, c};
        layer->feeds = feeds;
        LIST_PUSH(subject->arena, subject->sites, site);
    }
    add_reader(subject->arena, &subject->sites.items[layer->feeds[0].site], number);
}

static void add_own_sites(struct arena *scratch, struct subject *subject, const int layers[])
{
    const struct view **inputs = ARENA_ARRAY(scratch, const struct view *, subject->layers.count);
    for (int i = 0; i < subject->graph->nodes.count; i++) {
        const struct node *node = subject->graph->nodes.items[i];
        if (layers[i] == NO_LAYER || node->output->scope || subject->layers.items[layers[i]].feeds)
            continue;
        inputs[layers[i]] = &node->inputs[OPERAND_X];
        add_own_site(subject, inputs, layers[i]);
    }
}

void find_sites(struct subject *subject)
{
    struct arena scratch = {0};
    struct table ordinals = {.arena = &scratch};
    int *layers = ARENA_ARRAY(&scratch, int, subject->graph->nodes.count);
    for (int i = 0; i < subject->graph->nodes.count; i++)
        layers[i] = subject_layer_of(subject, &ordinals, subject->graph->nodes.items[i]);

    /* With every value rounded, a model may pass a limit. Each layer then rounds its own x. */
    struct tracer tracer = {subject, &scratch};
    struct variant tagged = {.revise = tag_value, .finish = trace_readers, .context = &tracer};
    struct error ignored;
    if (import_variant(&scratch, subject, &tagged, &ignored))
        keep_useful_sites(&tracer, find_lineages(&scratch, subject, layers));
    else
        for (int l = 0; l < subject->layers.count; l++)
            subject->layers.items[l].feeds = NULL;
    add_own_sites(&scratch, subject, layers);

    for (int s = 0; s < subject->sites.count; s++)
        for (int i = 0; i < subject->sites.items[s].readers.count; i++)
            LIST_PUSH(subject->arena, subject->layers.items[subject->sites.items[s].readers.items[i]].sites, s);
    arena_free(&scratch);
}
