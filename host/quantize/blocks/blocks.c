/* Every matrix is first rounded to 8 bits. That model is small enough to run beside the rest, and shows which channels
 * are large. For 4 bits the weights are then rounded again, with more care for those channels. */

#include "host/quantize/blocks/blocks.h"

#include "host/graph/view.h"
#include "host/import/mapping.h"
#include "host/precision/recipe_layers.h"
#include "host/quantize/blocks/channels.h"
#include "host/quantize/blocks/rounding.h"

#include <limits.h>
#include <math.h>

enum { NIBBLE = 4, USUAL_BLOCK = 32, LEAST_TABLE_ELEMENTS = 4096 };
/* Beside layers of 4 bits, a bit less costs no accuracy, and halves the work of a core without a dot of bytes. */
enum { LARGEST_BESIDE_NIBBLES = 64 };

struct matrix {
    struct view w, x; /* a table has no x */
    int layer;        /* in the subject, or NO_LAYER for a table */
    struct layer_recipe recipe;
    const char *why_wide; /* or NULL */
    const struct matrix *tied_to;
    bool is_rounded;
    double *weight_squares; /* by channel */
    const float *importance;
};

struct blocker {
    struct study *study;
    struct arena *arena;
    int bits;
    LIST(struct matrix) matrices;
};

static int64_t block_for(int64_t depth, int64_t longest)
{
    int64_t block = longest;
    while (block >= ROUNDED_BLOCK_MULTIPLE && depth % block)
        block /= 2;
    return block >= ROUNDED_BLOCK_MULTIPLE ? block : 0;
}

/* For each tensor: whether any layer's x follows from it. */
static const bool *find_feeders(struct arena *arena, const struct graph *graph, const int layers[])
{
    bool *feeds = ARENA_ARRAY(arena, bool, graph->tensor_count);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const struct node *node = graph->nodes.items[i];
        bool passes_on = layers[i] != NO_LAYER || feeds[tensor_owner(node->output)->id];
        for (int j = 0; passes_on && j < node->input_count; j++)
            if (node->inputs[j].tensor)
                feeds[tensor_owner(node->inputs[j].tensor)->id] = true;
    }
    return feeds;
}

static void add_matrix(struct blocker *b, const char *node, int ordinal, struct matrix matrix)
{
    matrix.recipe = (struct layer_recipe){
        .node = node, .ordinal = ordinal, .columns = matrix.w.shape.sizes[1], .depth = matrix.w.shape.sizes[2]};
    LIST_PUSH(b->arena, b->matrices, matrix);
}

static void find_matrices(struct blocker *b)
{
    const struct subject *subject = b->study->subject;
    const struct graph *graph = subject->graph;
    struct table layer_ordinals = {.arena = b->arena}, table_ordinals = {.arena = b->arena};
    int *layers = ARENA_ARRAY(b->arena, int, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        layers[i] = subject_layer_of(subject, &layer_ordinals, graph->nodes.items[i]);
    const bool *feeds = find_feeders(b->arena, graph, layers);

    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        struct view table;
        if (layers[i] != NO_LAYER && node->task.kind == &dense_kind) {
            const struct subject_layer *layer = &subject->layers.items[layers[i]];
            const char *why_wide = feeds[tensor_owner(node->output)->id] ? NULL : "its errors go straight to an output";
            add_matrix(b, layer->node, layer->ordinal,
                       (struct matrix){layer->w, node->inputs[OPERAND_X], layers[i], .why_wide = why_wide});
        } else if (node_looks_up_table(node, &table)) {
            int ordinal = next_product_ordinal(&table_ordinals, node);
            if (shape_elements(&table.shape) >= LEAST_TABLE_ELEMENTS)
                add_matrix(b, node->name, ordinal,
                           (struct matrix){table, .layer = NO_LAYER, .why_wide = "an embedding"});
        }
    }
}

static void find_ties(struct blocker *b)
{
    struct matrix *begin = b->matrices.items;
    for (int t = 0; t < b->matrices.count; t++) {
        for (int l = 0; begin[t].layer == NO_LAYER && !begin[t].tied_to && l < b->matrices.count; l++) {
            if (begin[l].layer == NO_LAYER || !weights_are_equal(&begin[t].w, &begin[l].w))
                continue;
            begin[t].tied_to = &begin[l];
            begin[t].why_wide = "an embedding that shares a layer's weights";
            begin[l].why_wide = begin[l].why_wide ? begin[l].why_wide : "it shares an embedding's weights";
        }
        release_mapped_pages();
    }
}

static bool wants_nibbles(const struct blocker *b, const struct matrix *matrix)
{
    return b->bits == NIBBLE && !matrix->why_wide;
}

static void make_room(struct blocker *b, struct matrix *matrix)
{
    struct layer_recipe *recipe = &matrix->recipe;
    recipe->precision = LAYER_BLOCKS8;
    recipe->block = block_for(recipe->depth, matrix->why_wide ? 2 * USUAL_BLOCK : USUAL_BLOCK);
    if (!recipe->block || matrix->tied_to)
        return;
    recipe->weights = ARENA_ARRAY(b->arena, int8_t, recipe->columns * recipe->depth);
    recipe->scales = ARENA_ARRAY(b->arena, float, recipe->columns * recipe->depth / recipe->block);
    float *scales = ARENA_ARRAY(b->arena, float, recipe->depth);
    for (int64_t c = 0; c < recipe->depth; c++)
        scales[c] = 1;
    recipe->x = (struct channel_grid){DTYPE_I8, recipe->depth, scales, ARENA_ARRAY(b->arena, int8_t, recipe->depth)};
    matrix->weight_squares = ARENA_ARRAY(b->arena, double, recipe->depth);
}

static void round_to_bytes(void *context, int number)
{
    const struct blocker *b = context;
    struct matrix *matrix = &b->matrices.items[number];
    int largest = b->bits == NIBBLE ? LARGEST_BESIDE_NIBBLES : INT8_MAX;
    if (!matrix->recipe.weights)
        return;
    matrix->is_rounded = round_in_blocks(&matrix->w, NULL, -largest, largest, &matrix->recipe);
    if (wants_nibbles(b, matrix))
        add_channel_squares(&matrix->w, matrix->weight_squares);
    release_mapped_pages();
}

static void round_to_nibbles(void *context, int number)
{
    const int lowest = -(1 << (NIBBLE - 1));
    const struct blocker *b = context;
    struct matrix *matrix = &b->matrices.items[number];
    if (!matrix->is_rounded || !wants_nibbles(b, matrix))
        return;
    matrix->recipe.precision = LAYER_BLOCKS4;
    matrix->is_rounded = round_in_blocks(&matrix->w, matrix->importance, lowest, -lowest - 1, &matrix->recipe);
    release_mapped_pages();
}

/* As shares of their mean, none of which is negligible. */
static void normalize(double values[], int64_t count)
{
    const double least_share = 1.0 / 64;
    double logarithms = 0, total = 1e-300;
    for (int64_t i = 0; i < count; i++)
        total += values[i];
    for (int64_t i = 0; i < count; i++)
        logarithms += log(values[i] / total + 1e-6 / (double)count);
    for (int64_t i = 0; i < count; i++)
        values[i] = fmax(values[i] / total / exp(logarithms / (double)count), least_share);
}

/* A weight's error counts by its channel of x, and its size sets the steps of its whole block. Moving a factor from x
 * to the weights balances the two, as in AWQ. Layers of one x get the same factors, so that it is scaled only once. */
static void balance(struct blocker *b, struct matrix *matrix, const double x_squares[])
{
    int64_t depth = matrix->recipe.depth;
    double *of_x = arena_copy(b->arena, x_squares, (size_t)depth * sizeof *x_squares);
    double *of_weights = ARENA_ARRAY(b->arena, double, depth);
    for (const struct matrix *other = b->matrices.items; other < b->matrices.items + b->matrices.count; other++)
        for (int64_t c = 0; other->is_rounded && other->x.tensor && view_equal(&other->x, &matrix->x) && c < depth; c++)
            of_weights[c] += other->weight_squares[c];
    normalize(of_x, depth);
    normalize(of_weights, depth);

    float *scales = (float *)matrix->recipe.x.scales, *importance = ARENA_ARRAY(b->arena, float, depth);
    for (int64_t c = 0; c < depth; c++) {
        scales[c] = (float)sqrt(sqrt(of_x[c] / of_weights[c]));
        importance[c] = (float)(of_x[c] / scales[c] / scales[c]);
    }
    matrix->importance = importance;
}

static struct recipe recipe_of(const struct blocker *b)
{
    struct recipe recipe = {0};
    for (int i = 0; i < b->matrices.count; i++) {
        const struct matrix *matrix = &b->matrices.items[i], *source = matrix->tied_to ? matrix->tied_to : matrix;
        struct layer_recipe own = source->recipe;
        own.node = matrix->recipe.node;
        own.ordinal = matrix->recipe.ordinal;
        if (source->is_rounded && matrix->layer == NO_LAYER)
            LIST_PUSH(b->arena, recipe.tables, own);
        else if (source->is_rounded)
            LIST_PUSH(b->arena, recipe.layers, own);
    }
    return recipe;
}

static bool round_with_care(struct blocker *b, struct error *err)
{
    struct study *study = b->study;
    struct recipe in_bytes = recipe_of(b);
    const double **squares = ARENA_ARRAY(b->arena, const double *, study->subject->layers.count);
    if (!observe_channels(study, &in_bytes, squares, err))
        return false;
    for (struct matrix *matrix = b->matrices.items; matrix < b->matrices.items + b->matrices.count; matrix++)
        if (matrix->is_rounded && wants_nibbles(b, matrix) && squares[matrix->layer])
            balance(b, matrix, squares[matrix->layer]);
    return share_out(study, "rounding to 4 bits", round_to_nibbles, b, b->matrices.count, err);
}

static void describe_matrix(const struct blocker *b, const struct matrix *matrix, struct block_result *out)
{
    const struct matrix *source = matrix->tied_to ? matrix->tied_to : matrix;
    int64_t weights = matrix->tied_to ? 0 : shape_elements(&matrix->w.shape);
    struct block_outcome outcome = {matrix->recipe.node, source->recipe.precision, ""};
    int64_t bytes = weights * (int64_t)sizeof(float);
    out->float_bytes += bytes;
    if (!source->is_rounded) {
        outcome.precision = LAYER_F32;
        outcome.reason =
            source->recipe.block ? "its weights are infinite, or too large" : "its depth is no multiple of 16";
    } else {
        int bits = outcome.precision == LAYER_BLOCKS4 ? NIBBLE : CHAR_BIT;
        bytes = weights * bits / CHAR_BIT + weights / source->recipe.block * (int64_t)sizeof(int16_t);
        outcome.reason = bits > b->bits ? matrix->why_wide : "";
    }
    out->bytes += bytes;
    LIST_PUSH(b->arena, out->outcomes, outcome);
}

static void describe(const struct blocker *b, struct block_result *out)
{
    const struct subject *subject = b->study->subject;
    *out = (struct block_result){.recipe = recipe_of(b)};
    for (int i = 0; i < b->matrices.count; i++)
        describe_matrix(b, &b->matrices.items[i], out);
    for (int l = 0; l < subject->layers.count; l++) {
        const struct subject_layer *layer = &subject->layers.items[l];
        if (layer->task.kind == &dense_kind)
            continue;
        LIST_PUSH(b->arena, out->outcomes, (struct block_outcome){layer->node, LAYER_F32, "a convolution"});
        out->bytes += view_bytes(&layer->w);
        out->float_bytes += view_bytes(&layer->w);
    }
}

static bool measure_error(struct study *study, struct block_result *result, struct error *err)
{
    study->onlooker->advance(study->onlooker, "compiling the float model", 0, 0);
    study->judge = judge_create(study->subject, study->calibration.count);
    study->original = runner_open(&study->bench, &(struct variant){0}, err);
    for (int i = 0; study->original && i < study->calibration.count; i++)
        if (!study_original(study, "running the float model", i, err))
            return false;
    if (!study->original)
        return false;
    judge_settle(study->judge);
    study->onlooker->advance(study->onlooker, "measuring the error on the held-out samples", 0, 0);
    return judge_recipe(study, &result->recipe, &result->findings, err);
}

bool quantize_in_blocks(struct study *study, int bits, struct block_result *out, struct error *err)
{
    struct blocker b = {study, study->subject->arena, bits};
    if (study->bench.samples)
        divide_samples(study);
    find_matrices(&b);
    find_ties(&b);
    for (int i = 0; i < b.matrices.count; i++)
        make_room(&b, &b.matrices.items[i]);
    if (!share_out(study, "rounding to 8 bits", round_to_bytes, &b, b.matrices.count, err))
        return false;
    if (!recipe_of(&b).layers.count)
        return error_input(err,
                           "%s: --weight-bits needs a dense layer whose depth is a multiple of %d\n"
                           "without that flag, 'hone quantize' takes any layer",
                           study->subject->path, ROUNDED_BLOCK_MULTIPLE);
    if (bits == NIBBLE && !round_with_care(&b, err))
        return false;
    describe(&b, out);
    return !study->bench.samples || measure_error(study, out, err);
}
