#include "host/precision/halves.h"

#include "common/base/table.h"
#include "host/graph/view.h"
#include "host/precision/sensitivity.h"

#include <math.h>

#define LARGEST_HALF 65504.0
#define LEAST_NORMAL_HALF 0x1p-14
/* Below this, rounding costs a row over 0.2%. */
#define FAINT_ROW 0x1p-17
/* A target may sum in 16 bits. With these, inputs the size of 8-bit pixels leave the sums a margin of four. */
#define LARGEST_FACTOR 64.0
#define LARGEST_BIAS 0x1p12
enum { LEAST_TABLE_ELEMENTS = 16 * 1024 };

struct halver {
    struct graph *graph;
    struct table halves; /* from a constant to its copy */
    /* By tensor: the logarithm of how far layers with extreme weights have scaled it. */
    double *scalings;
    bool magnifies; /* some constant is large enough to make a faint row count */
};

/* Of a constant's rows, in the 2-norm. */
struct norms {
    double largest, usual; /* NaN if an element is */
    bool all_faint, any_faint;
};

static struct norms norms_of(const struct view *view, int64_t row_length)
{
    struct arena scratch = {0};
    int64_t rows = shape_elements(&view->shape) / row_length;
    float *values = ARENA_ARRAY(&scratch, float, rows *row_length);
    view_read(view, values);

    double total = 0, most = 0, faint = (double)row_length * FAINT_ROW * FAINT_ROW;
    bool any_faint = false;
    for (const float *row = values; row < values + rows * row_length; row += row_length) {
        double squares = 0;
        for (int64_t i = 0; i < row_length; i++)
            squares += (double)row[i] * row[i];
        total += squares;
        most = MAX(most, squares);
        any_faint |= squares > 0 && squares < faint;
    }
    arena_free(&scratch);
    double usual = sqrt(total / (double)rows);
    return (struct norms){.largest = isnan(total) ? NAN : sqrt(most),
                          .usual = usual,
                          .all_faint = usual > 0 && usual < LEAST_NORMAL_HALF * sqrt((double)row_length),
                          .any_faint = any_faint};
}

static bool is_float_constant(const struct view *view)
{
    return view->tensor && view_is_constant(view) && view_dtype(view) == DTYPE_F32 && shape_elements(&view->shape);
}

static bool is_candidate(const struct node *node)
{
    return node->may_halve && is_float_constant(&node->inputs[OPERAND_W]);
}

static bool is_large_table(const struct view *view)
{
    if (!is_float_constant(view))
        return false;
    struct view distinct = view_without_repeats(*view);
    return shape_elements(&distinct.shape) >= LEAST_TABLE_ELEMENTS;
}

static void halve_view(struct halver *h, struct view *view)
{
    const struct tensor *wide = view->tensor;
    void **half = table_insert(&h->halves, (const void *)&wide, sizeof(void *));
    if (!*half) {
        uint16_t *data = ARENA_ARRAY(h->graph->arena, uint16_t, wide->count);
        floats_to_halves(wide->data, data, wide->count);
        *half = graph_constant(h->graph, DTYPE_F16, &(struct shape){1, {wide->count}}, data).tensor;
    }
    view->tensor = *half;
}

/* Trained networks have dead channels, whose weights are faint and may go. */
static bool keeps_its_bits(const struct halver *h, const struct norms *norms)
{
    return !norms->all_faint && !(norms->any_faint && h->magnifies);
}

static bool is_in_range(const struct node *layer, const struct norms *norms)
{
    const struct view *bias = &layer->inputs[OPERAND_BIAS];
    bool large_bias = is_float_constant(bias) && view_largest_magnitude(bias) > LARGEST_BIAS;
    return norms->largest <= LARGEST_FACTOR && !large_bias;
}

static double scaling_of_inputs(const struct halver *h, const struct node *node)
{
    double farthest = 0;
    for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++)
        if (input->tensor && !view_is_constant(input) && fabs(h->scalings[input->tensor->id]) > fabs(farthest))
            farthest = h->scalings[input->tensor->id];
    return farthest;
}

static void halve_layer(struct halver *h, struct node *layer, const struct norms *norms)
{
    double *scaling = &h->scalings[layer->output->id];
    bool has_usual_input = fabs(*scaling) <= log2(LARGEST_FACTOR);
    if (norms->all_faint || norms->usual > LARGEST_FACTOR)
        *scaling += log2(norms->usual);
    if (has_usual_input && is_in_range(layer, norms) && keeps_its_bits(h, norms) && !needs_every_weight_bit(layer)) {
        layer->task.type = TYPE_HALF;
        halve_view(h, &layer->inputs[OPERAND_W]);
    }
}

static bool loses_nothing(const struct view *table)
{
    const uint8_t *data = table->tensor->data;
    for (int64_t i = 0; i < table->tensor->count; i++) {
        uint16_t half;
        floats_to_halves(data + i * (int64_t)sizeof(float), &half, 1);
        if (dtype_load(DTYPE_F16, &half, 0).real != dtype_load(DTYPE_F32, data, i).real)
            return false;
    }
    return true;
}

static bool may_round(const struct halver *h, const struct view *table, int64_t row_length, double largest)
{
    if (h->graph->precision != PRECISION_HALF || table->tensor->sensitivity)
        return false;
    struct view distinct = view_without_repeats(*table);
    struct norms norms = norms_of(&distinct, row_length);
    return norms.largest <= largest && keeps_its_bits(h, &norms);
}

static void halve_gathered(struct halver *h, struct node *gather)
{
    struct view *table = &gather->inputs[0];
    if (!is_large_table(table) ||
        !(may_round(h, table, gather->gather.split.inner, LARGEST_HALF) || loses_nothing(table)))
        return;
    struct formula *widening = ARENA_NEW(h->graph->arena, struct formula);
    formula_cast(widening, formula_input(widening, 0, DTYPE_F16), DTYPE_F32);
    gather->prologue = widening;
    halve_view(h, table);
}

/* The formula, with a cast after each read of that input. False if it would be too long. */
static bool read_as_half(const struct formula *formula, int input, struct formula *out)
{
    int moved[MAX_TERMS] = {0};
    out->count = 0;
    for (int i = 0; i < formula->count; i++) {
        struct term term = formula->terms[i];
        if (out->count + 2 > MAX_TERMS)
            return false;
        for (int j = 0; term.kind == TERM_APPLY && j < op_arity(term.op); j++)
            term.operands[j] = moved[term.operands[j]];
        if (term.kind == TERM_INPUT && term.operands[0] == input)
            moved[i] = formula_cast(out, formula_input(out, input, DTYPE_F16), DTYPE_F32);
        else
            moved[i] = formula_term(out, term);
    }
    return true;
}

/* Large values may be offsets or phases, whose absolute error counts. */
static void halve_mapped(struct halver *h, struct node *map)
{
    for (int i = 0; i < map->input_count; i++) {
        struct view *table = &map->inputs[i];
        struct formula formula;
        if (!is_large_table(table) || !may_round(h, table, 1, LARGEST_FACTOR) ||
            !read_as_half(map->map.formula, i, &formula))
            continue;
        map->map.formula = arena_copy(h->graph->arena, &formula, sizeof formula);
        halve_view(h, table);
    }
}

static bool is_magnifying_map(const struct node *node)
{
    if (node->kind != NODE_MAP)
        return false;
    for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++)
        if (is_float_constant(input) && view_largest_magnitude(input) > LARGEST_FACTOR)
            return true;
    return false;
}

/* By node: the norms of the weights of each layer that may be halved. */
static struct norms *survey(struct halver *h)
{
    const struct graph *graph = h->graph;
    struct norms *norms = ARENA_ARRAY(h->halves.arena, struct norms, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (is_candidate(node))
            norms[i] = norms_of(&node->inputs[OPERAND_W], task_depth(&node->task));
        h->magnifies |= norms[i].largest > LARGEST_FACTOR || is_magnifying_map(node);
    }
    return norms;
}

void halve_constants(struct graph *graph)
{
    struct arena scratch = {0};
    struct halver h = {graph, {.arena = &scratch}, ARENA_ARRAY(&scratch, double, graph->tensor_count), false};
    const struct norms *norms = graph->precision == PRECISION_HALF || graph->recipe ? survey(&h) : NULL;
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        h.scalings[node->output->id] = scaling_of_inputs(&h, node);
        if (norms && is_candidate(node))
            halve_layer(&h, node, &norms[i]);
        else if (node->kind == NODE_GATHER)
            halve_gathered(&h, node);
        else if (node->kind == NODE_MAP)
            halve_mapped(&h, node);
    }
    arena_free(&scratch);
}
