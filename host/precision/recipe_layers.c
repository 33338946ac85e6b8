#include "host/precision/recipe_layers.h"

#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"
#include "host/graph/ops/product.h"
#include "host/graph/pass.h"
#include "host/precision/roundings.h"
#include "host/precision/typing.h"

#include <string.h>

/* An x that a layer has rounded for itself, and that others may share. */
struct rounded_x {
    struct view original, steps;
    const struct layer_recipe *layer;
};

struct application {
    struct table ordinals, layers, table_ordinals, tables;
    LIST(struct rounded_x) rounded;
};

int next_product_ordinal(struct table *counts, const struct node *product)
{
    void **count = table_insert(counts, product->name, strlen(product->name));
    if (!*count)
        *count = ARENA_NEW(counts->arena, int);
    return (*(int *)*count)++;
}

int64_t product_channels(const struct task *task)
{
    return task->kind == &dense_kind ? task->dense.k : task->conv.channels;
}

int64_t channels_per_column(const struct task *task)
{
    return task->kind == &dense_kind ? task->dense.k : task->conv.channels / task->conv.groups;
}

int64_t first_channel_of(const struct task *task, int64_t column)
{
    if (task->kind == &dense_kind)
        return 0;
    return column / (task->conv.filters / task->conv.groups) * channels_per_column(task);
}

bool product_may_pad(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    return task->kind == &conv2d_kind && (conv_is_padded(conv) || conv->vertical.size * conv->horizontal.size > 1);
}

static bool has_one_zero(const struct channel_grid *grid)
{
    return grid->channels < 2 || memcmp(grid->zeros, grid->zeros + 1, (size_t)grid->channels - 1) == 0;
}

static bool same_grid(const struct channel_grid *a, const struct channel_grid *b)
{
    return a->dtype == b->dtype && a->channels == b->channels && memcmp(a->zeros, b->zeros, (size_t)a->channels) == 0 &&
           memcmp((const void *)a->scales, (const void *)b->scales, (size_t)a->channels * sizeof *a->scales) == 0;
}

/* Whether x already has levels on the grid, as it does if the values that it is made of were rounded. */
static bool find_levels(struct graph *graph, struct view x, const struct channel_grid *grid, struct view *levels)
{
    struct quantized q;
    unsigned pixels = ~(1U << (x.shape.rank - 1));
    if (!graph_levels_across(graph, x, pixels, &q) || !q.scale.tensor || !view_is_constant(&q.scale) ||
        !view_is_constant(&q.zero) || view_dtype(&q.levels) != grid->dtype)
        return false;
    for (int64_t c = 0; c < grid->channels; c++)
        if (view_number(&q.scale, c % shape_elements(&q.scale.shape)) != grid->scales[c] ||
            view_number(&q.zero, c % shape_elements(&q.zero.shape)) != grid->zeros[c])
            return false;
    *levels = q.levels;
    return true;
}

/* Zero points that differ by channel are left in, for the bias to take off. */
static struct view steps_on_grid(struct graph *graph, struct view x, const struct channel_grid *grid)
{
    struct quantized steps = {.scale = graph_scalar(graph, DTYPE_F32, 1),
                              .zero = graph_scalar(graph, grid->dtype, has_one_zero(grid) ? grid->zeros[0] : 0),
                              .dtype = DTYPE_F32};
    if (!find_levels(graph, x, grid, &steps.levels))
        steps.levels = graph_round_to_grid(graph, x, x.shape.rank - 1, grid).levels;
    return graph_expand(graph, steps);
}

static struct view inverse_scales(struct graph *graph, const struct channel_grid *grid)
{
    struct view scales = graph_constant(graph, DTYPE_F32, &(struct shape){1, {grid->channels}}, grid->scales);
    return graph_binary(graph, OP_DIVIDE, graph_scalar(graph, DTYPE_F32, 1), scales);
}

static struct view steps_by_row(struct graph *graph, struct view x, const struct channel_grid *grid)
{
    return graph_expand(graph, graph_quantize_rows_coarsely(graph, x, inverse_scales(graph, grid)));
}

static struct view steps_as_floats(struct graph *graph, struct view x, const struct channel_grid *grid)
{
    struct view inverses = inverse_scales(graph, grid);
    return view_is_all(&inverses, 1) ? x : graph_binary(graph, OP_MULTIPLY, x, inverses);
}

static struct view steps_of(struct graph *graph, struct application *a, struct view x, const struct layer_recipe *layer)
{
    if (!has_x_grid(layer->precision))
        return x;
    for (int i = 0; i < a->rounded.count; i++) {
        const struct rounded_x *known = &a->rounded.items[i];
        if (view_equal(&known->original, &x) && known->layer->precision == layer->precision &&
            same_grid(&known->layer->x, &layer->x))
            return known->steps;
    }

    struct view steps = has_blocks(layer->precision)     ? steps_as_floats(graph, x, &layer->x)
                        : layer->precision == LAYER_ROWS ? steps_by_row(graph, x, &layer->x)
                                                         : steps_on_grid(graph, x, &layer->x);
    if (!graph->scope) /* what a loop or branch makes is gone after it */
        LIST_PUSH(graph->arena, a->rounded, (struct rounded_x){x, steps, layer});
    return steps;
}

static struct view weights_in_blocks(struct graph *graph, const struct layer_recipe *layer)
{
    struct shape blocks = {4, {1, layer->columns, layer->depth / layer->block, layer->block}}, scales = blocks;
    scales.sizes[3] = 1;
    struct view w =
        graph_expand(graph, (struct quantized){.levels = graph_constant(graph, DTYPE_I8, &blocks, layer->weights),
                                               .scale = graph_constant(graph, DTYPE_F32, &scales, layer->scales),
                                               .zero = graph_scalar(graph, DTYPE_I8, 0),
                                               .dtype = DTYPE_F32});
    w.tensor->origin->lets_x_be_rounded = true;
    return graph_relabel(graph, w, (struct shape){3, {1, layer->columns, layer->depth}});
}

static struct view weights_of(struct graph *graph, const struct node *product, const struct layer_recipe *layer)
{
    if (has_blocks(layer->precision))
        return weights_in_blocks(graph, layer);
    const struct shape *shape = &product->inputs[OPERAND_W].shape;
    struct shape by_column = product->task.kind == &dense_kind ? (struct shape){3, {1, layer->columns, 1}}
                                                               : (struct shape){4, {layer->columns, 1, 1, 1}};
    return graph_expand(graph, (struct quantized){.levels = graph_constant(graph, DTYPE_I8, shape, layer->weights),
                                                  .scale = graph_constant(graph, DTYPE_F32, &by_column, layer->scales),
                                                  .zero = graph_scalar(graph, DTYPE_I8, 0),
                                                  .dtype = DTYPE_F32});
}

static struct view bias_of(struct graph *graph, const struct task *task, const struct layer_recipe *layer)
{
    bool takes_off_zeros = layer->precision == LAYER_I8 && !has_one_zero(&layer->x);
    GRAPH_REQUIRE(graph, !takes_off_zeros || !product_may_pad(task),
                  "the layer '%.100s' pads its input, which must then have one zero point", layer->node);

    float *bias = ARENA_ARRAY(graph->arena, float, layer->columns);
    for (int64_t column = 0; column < layer->columns; column++) {
        int64_t sum = 0;
        if (takes_off_zeros) {
            const int8_t *weights = layer->weights + column * layer->depth;
            const int8_t *zeros = layer->x.zeros + first_channel_of(task, column);
            for (int64_t i = 0; i < layer->depth; i++)
                sum += (int64_t)weights[i] * zeros[i];
        }
        bias[column] = (float)(layer->bias[column] - (double)sum * layer->scales[column]);
    }
    return graph_constant(graph, DTYPE_F32, &(struct shape){layer->columns > 1, {layer->columns}}, bias);
}

static void check_fit(struct graph *graph, const struct node *product, const struct layer_recipe *layer)
{
    const struct task *task = &product->task;
    const struct view *w = &product->inputs[OPERAND_W];
    bool fits = product->output->dtype == DTYPE_F32 && view_is_known(w) && !shape_varies(&w->shape) &&
                layer->columns == task_columns(task) && layer->depth == task_depth(task) &&
                shape_elements(&w->shape) == layer->columns * layer->depth &&
                (!has_x_grid(layer->precision) || layer->x.channels == product_channels(task)) &&
                ((layer->precision != LAYER_ROWS && !has_blocks(layer->precision)) || task->kind == &dense_kind);
    GRAPH_REQUIRE(graph, fits,
                  "the layer '%.100s' is not as it was when it was quantized; quantize it with these flags",
                  layer->node);
}

const char *product_key(struct arena *arena, const char *node, int ordinal)
{
    return arena_printf(arena, "%d %s", ordinal, node);
}

bool node_looks_up_table(const struct node *node, struct view *table)
{
    if (node->kind != NODE_GATHER || node->input_count != 2)
        return false;
    const struct axis_split *split = &node->gather.split;
    const struct view *data = node->inputs;
    return view_dtype(data) == DTYPE_F32 && view_is_constant(data) && !data->tensor->origin && split->outer == 1 &&
           !shape_varies(&data->shape) &&
           view_reshape(data, &(struct shape){3, {1, split->length, split->inner}}, table);
}

static void apply_to_table(struct graph *graph, struct node *gather, const struct view *table,
                           const struct layer_recipe *recipe)
{
    GRAPH_REQUIRE(graph, table->shape.sizes[1] == recipe->columns && table->shape.sizes[2] == recipe->depth,
                  "the embedding '%.100s' is not as it was when it was quantized; quantize it with these flags",
                  recipe->node);
    struct view rows = graph_look_up_blocks(graph, weights_in_blocks(graph, recipe), gather->inputs[1]);
    graph_replace(graph, gather, steps_as_floats(graph, rows, &recipe->x).tensor->producer);
}

static const struct layer_recipe *recipe_for(const struct node *node, struct table *ordinals,
                                             const struct table *recipes)
{
    const char *key = product_key(ordinals->arena, node->name, next_product_ordinal(ordinals, node));
    return table_find(recipes, key, strlen(key));
}

static void apply(struct graph *graph, struct node *node, void *context)
{
    struct application *a = context;
    struct view table;
    const struct layer_recipe *layer =
        node_looks_up_table(node, &table) ? recipe_for(node, &a->table_ordinals, &a->tables) : NULL;
    if (layer)
        apply_to_table(graph, node, &table, layer);
    layer = node->kind == NODE_PRODUCT ? recipe_for(node, &a->ordinals, &a->layers) : NULL;
    if (!layer)
        return;
    node->may_halve = layer->precision == LAYER_HALF;
    if (!has_integer_weights(layer->precision))
        return;

    check_fit(graph, node, layer);
    struct view x = steps_of(graph, a, node->inputs[OPERAND_X], layer);
    struct view y = graph_add_product(graph, &node->task, x, weights_of(graph, node, layer), &node->output->shape);
    if (!has_blocks(layer->precision))
        y = graph_binary(graph, OP_ADD, y, bias_of(graph, &node->task, layer));
    graph_replace(graph, node, y.tensor->producer);
}

static struct table by_key(struct arena *arena, struct layer_recipe recipes[], int count)
{
    struct table table = {.arena = arena};
    for (int i = 0; i < count; i++) {
        const char *key = product_key(arena, recipes[i].node, recipes[i].ordinal);
        *table_insert(&table, key, strlen(key)) = &recipes[i];
    }
    return table;
}

void apply_layer_recipes(struct graph *graph)
{
    const struct recipe *recipe = graph->recipe;
    struct application a = {.ordinals.arena = graph->arena,
                            .layers = by_key(graph->arena, recipe->layers.items, recipe->layers.count),
                            .table_ordinals.arena = graph->arena,
                            .tables = by_key(graph->arena, recipe->tables.items, recipe->tables.count)};
    graph_visit_with(graph, apply, &a);
    graph_prune(graph);
}
