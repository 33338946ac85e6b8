/* How much each layer's noise moves the outputs.
 *
 * One float network has a switch for each layer and each site, so nothing is compiled again. A site's switch really
 * rounds it. A layer's adds noise of the size that its rounded weights would. */

#include "host/graph/ops/ops.h"
#include "host/graph/ops/product.h"
#include "host/graph/pass.h"
#include "host/precision/roundings.h"
#include "host/quantize/study.h"

#include <math.h>
#include <string.h>

/* For all runs together: about half a minute of a laptop's core. */
#define MOST_FLOPS 1.5e12
enum { LEAST_SAMPLES = 2, MOST_SAMPLES = 16, MOST_RUNS = 4000 };

struct switchboard {
    const struct subject *subject;
    struct view switches; /* the layers', and then the sites' */
};

/* The form whose noise is tried, or LAYER_F32 if the layer has no other. */
static enum layer_precision narrowest_form(const struct subject_layer *layer)
{
    enum layer_precision precision = LAYER_I8;
    while (!layer->forms[precision].is_offered)
        precision--;
    return precision;
}

static bool has_switch(const struct site *site)
{
    return site->may_round && site->grid.channels;
}

static struct view switch_of(struct switchboard *board, struct graph *graph, int number)
{
    struct shape all = {1, {board->subject->layers.count + board->subject->sites.count}};
    if (!board->switches.tensor)
        board->switches = graph_add_input(graph, "\nswitches", DTYPE_F32, &all);
    struct view one = view_slice(board->switches, 0, number, 1, 1);
    one.shape.rank = 0;
    return one;
}

static struct view rounded_if(struct graph *graph, struct view on, struct view x, int axis,
                              const struct channel_grid *grid)
{
    struct view rounded = graph_expand(graph, graph_round_to_grid(graph, x, axis, grid));
    struct view change = graph_binary(graph, OP_MULTIPLY, graph_binary(graph, OP_SUBTRACT, rounded, x), on);
    return graph_binary(graph, OP_ADD, x, change);
}

static struct view switch_site(void *context, struct graph *graph, const char *name, struct view value)
{
    struct switchboard *board = context;
    const struct subject *subject = board->subject;
    for (int s = 0; s < subject->sites.count; s++) {
        const struct site *site = &subject->sites.items[s];
        if (has_switch(site) && text_equal(site->value, name))
            return rounded_if(graph, switch_of(board, graph, subject->layers.count + s), value, site->axis,
                              &site->grid);
    }
    return value;
}

/* A hash of the float's own bits, spread evenly with a deviation of 1. */
static int noise_of(struct formula *f, int x)
{
    enum { FIRST_FACTOR = 0x2C1B3C6D, SECOND_FACTOR = 0x297A2D39, SHIFT = 15 };
    int bits = formula_term(f, (struct term){TERM_APPLY, DTYPE_I32, OP_REINTERPRET, {x}});
    bits = formula_with(f, OP_MULTIPLY, bits, FIRST_FACTOR);
    bits = formula_binary(f, OP_XOR, bits, formula_with(f, OP_SHIFT_RIGHT, bits, SHIFT));
    bits = formula_with(f, OP_MULTIPLY, bits, SECOND_FACTOR);
    return formula_with(f, OP_MULTIPLY, formula_cast(f, bits, DTYPE_F32), sqrt(3) / INT32_MAX);
}

/* Where x was not observed, only the noise's share of the results is known. */
static struct view noisy_if(struct graph *graph, struct view on, struct view y, const struct subject_layer *layer)
{
    int64_t columns = task_columns(&layer->task);
    struct view size =
        layer->weight_noise
            ? graph_constant(graph, DTYPE_F32, &(struct shape){columns > 1, {columns}}, layer->weight_noise)
            : graph_scalar(graph, DTYPE_F32, sqrt(layer->forms[narrowest_form(layer)].noise));
    struct formula f = {0};
    int result = formula_input(&f, 0, DTYPE_F32), noise = noise_of(&f, result);
    noise = formula_binary(&f, OP_MULTIPLY, noise, formula_input(&f, 1, DTYPE_F32));
    noise = formula_binary(&f, OP_MULTIPLY, noise, formula_input(&f, 2, DTYPE_F32));
    formula_binary(&f, OP_ADD, result, layer->weight_noise ? noise : formula_binary(&f, OP_MULTIPLY, noise, result));
    return graph_map(graph, &f, (struct view[]){y, size, on}, 3);
}

static bool rounds_own_x(const struct subject *subject, const struct subject_layer *layer)
{
    bool has_switches = true;
    for (int i = 0; i < layer->sites.count; i++)
        has_switches &= has_switch(&subject->sites.items[layer->sites.items[i]]);
    return layer->forms[LAYER_I8].is_offered && !has_switches;
}

static void switch_layer(void *context, struct graph *graph, struct node *product, int number)
{
    struct switchboard *board = context;
    const struct subject_layer *layer = &board->subject->layers.items[number];
    struct view on = switch_of(board, graph, number), x = product->inputs[OPERAND_X];
    if (narrowest_form(layer) == LAYER_F32)
        return;
    if (rounds_own_x(board->subject, layer))
        x = rounded_if(graph, on, x, x.shape.rank - 1, &layer->forms[LAYER_I8].recipe.x);
    struct view y = graph_add_product(graph, &product->task, x, product->inputs[OPERAND_W], &product->output->shape);
    graph_replace(graph, product, noisy_if(graph, on, y, layer).tensor->producer);
}

/* A layer in 8 bits brings about the rounding of its x, and of a result that no layer reads. */
static void turn_on(const struct subject *subject, int number, float switches[])
{
    const struct subject_layer *layer = &subject->layers.items[number];
    float *of_sites = switches + subject->layers.count;
    memset(switches, 0, (size_t)(subject->layers.count + subject->sites.count) * sizeof *switches);
    switches[number] = 1;
    for (int i = 0; !rounds_own_x(subject, layer) && i < layer->sites.count; i++)
        of_sites[layer->sites.items[i]] = 1;
    for (int s = 0; s < subject->sites.count; s++)
        if (subject->sites.items[s].source == number && !subject->sites.items[s].readers.count)
            of_sites[s] = 1;
}

/* A stream is tried from its beginning, and other samples from all over. */
static sample_list choose_samples(struct arena *arena, const struct study *study, const struct runner *runner)
{
    int layers = study->subject->layers.count, all = study->calibration.count;
    bool is_stream = study->subject->graph->states.count;
    double affordable = fmin(MOST_FLOPS / (runner_flops(runner) * layers), (double)MOST_RUNS / layers);
    int count = MIN((int)fmax(is_stream ? affordable : fmin(affordable, MOST_SAMPLES), LEAST_SAMPLES), all);

    sample_list chosen = {0};
    for (int i = 0; i < count; i++)
        LIST_PUSH(arena, chosen, study->calibration.items[is_stream ? i : (int64_t)i * all / count]);
    return chosen;
}

/* By sample, and then by end. NULL on failure. */
static struct npy **run_undisturbed(struct arena *arena, const struct study *study, struct runner *runner,
                                    const sample_list *samples, struct error *err)
{
    struct npy **results = ARENA_ARRAY(arena, struct npy *, samples->count);
    for (int i = 0; i < samples->count; i++) {
        if (!runner_run(runner, samples->items[i], err))
            return NULL;
        results[i] = runner_ends(arena, runner);
        for (struct npy *end = results[i]; end < results[i] + study->subject->ends.count; end++)
            end->data = arena_copy(arena, end->data, (size_t)(shape_elements(&end->shape) * dtype_size(end->dtype)));
    }
    return results;
}

/* A run that the noise makes fail a check is as bad as can be. */
static bool measure_layer(struct study *study, struct runner *runner, const sample_list *samples,
                          struct npy *const wanted[], int number, struct error *err)
{
    struct subject_layer *layer = &study->subject->layers.items[number];
    struct arena scratch = {0};
    struct tally_of_errors *tally = tally_create(&scratch, study->judge);
    turn_on(study->subject, number, runner_last_input(runner));
    runner_reset(runner);

    bool ran = true;
    for (int i = 0; ran && i < samples->count; i++) {
        ran = runner_run(runner, samples->items[i], err);
        if (ran)
            tally_compare(tally, wanted[i], runner_ends(&scratch, runner));
    }
    double error = ran ? tally_findings(&scratch, tally).error : INFINITY;
    layer->influence = pow(fmin(error, 1), 2) / fmax(layer->forms[narrowest_form(layer)].noise, 1e-30);
    arena_free(&scratch);
    return ran || err->kind != ERROR_INTERRUPTED;
}

bool measure_influences(struct study *study, struct error *err)
{
    const struct subject *subject = study->subject;
    struct switchboard board = {subject};
    struct variant switched = {.revise = switch_site, .change_layer = switch_layer, .context = &board};
    study->onlooker->advance(study->onlooker, "weighing the layers", 0, subject->layers.count);
    struct runner *runner = runner_open(&study->bench, &switched, err);
    if (!runner)
        return false;

    struct arena scratch = {0};
    sample_list samples = choose_samples(&scratch, study, runner);
    struct npy **wanted = run_undisturbed(&scratch, study, runner, &samples, err);
    bool ok = wanted != NULL;
    for (int l = 0; ok && l < subject->layers.count; l++) {
        study->onlooker->advance(study->onlooker, "weighing the layers", l, subject->layers.count);
        if (narrowest_form(&subject->layers.items[l]) != LAYER_F32)
            ok = measure_layer(study, runner, &samples, wanted, l, err);
    }
    arena_free(&scratch);
    runner_close(runner);
    return ok;
}
