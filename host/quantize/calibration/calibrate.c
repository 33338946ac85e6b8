/* Two passes of the float model over the samples: one for the ranges, and one for what rounding to them does. */

#include "host/graph/ops/ops.h"
#include "host/quantize/calibration/forms.h"
#include "host/quantize/calibration/ranges.h"
#include "host/quantize/study.h"

/* For all layers' covariances. A block of 576 holds 64 channels of a 3x3 window, and larger ones gain little. */
#define COVARIANCE_BYTES (512 * MIB)
enum { LARGEST_BLOCK = 576, LEAST_BLOCK = 16 };

struct calibration {
    struct study *study;
    struct arena *arena;
    const char **site_ports, **layer_ports;
    struct ranges **ranges;
    struct moments_of_x **moments; /* NULL for a layer that needs none */
    int fold;
};

static struct view show_site(void *context, struct graph *graph, const char *name, struct view value)
{
    const struct calibration *c = context;
    const struct subject *subject = c->study->subject;
    for (int s = 0; s < subject->sites.count; s++) {
        const struct site *site = &subject->sites.items[s];
        if (!site->value || !text_equal(site->value, name))
            continue;
        int order[MAX_RANK], last = value.shape.rank - 1;
        for (int axis = 0; axis < last; axis++)
            order[axis] = axis + (axis >= site->axis);
        order[last] = site->axis;
        graph_add_output(graph, c->site_ports[s], view_permute(value, order));
    }
    return value;
}

static void show_x(void *context, struct graph *graph, struct node *product, int layer)
{
    const struct calibration *c = context;
    if (c->study->subject->layers.items[layer].feeds)
        graph_add_output(graph, c->layer_ports[layer], product->inputs[OPERAND_X]);
}

/* No model's own name begins so. */
static void name_ports(struct calibration *c)
{
    const struct subject *subject = c->study->subject;
    c->layer_ports = ARENA_ARRAY(c->arena, const char *, subject->layers.count);
    c->site_ports = ARENA_ARRAY(c->arena, const char *, subject->sites.count);
    for (int l = 0; l < subject->layers.count; l++)
        c->layer_ports[l] = arena_printf(subject->arena, "\nx %d", l);
    for (int s = 0; s < subject->sites.count; s++) {
        const struct site *site = &subject->sites.items[s];
        c->site_ports[s] =
            site->value ? arena_printf(subject->arena, "\nsite %d", s) : c->layer_ports[site->readers.items[0]];
    }
}

static void observe_site(void *context, int site)
{
    const struct calibration *c = context;
    struct npy tensor = runner_output(c->study->original, c->site_ports[site]);
    ranges_observe(c->ranges[site], &tensor, c->fold);
}

static void observe_layer(void *context, int layer)
{
    const struct calibration *c = context;
    if (!c->moments[layer])
        return;
    struct npy x = runner_output(c->study->original, c->layer_ports[layer]);
    moments_observe(c->moments[layer], &x);
}

static void round_layer(void *context, int layer)
{
    const struct calibration *c = context;
    round_weights(&c->study->subject->layers.items[layer], c->moments[layer]);
}

/* Neighbours in a stream are alike, so its folds are its halves. */
static int fold_of(const struct study *study, int position)
{
    return study->subject->graph->states.count ? position * FOLDS / study->calibration.count : position % FOLDS;
}

static bool find_ranges(struct calibration *c, struct error *err)
{
    struct study *study = c->study;
    struct subject *subject = study->subject;
    c->ranges = ARENA_ARRAY(c->arena, struct ranges *, subject->sites.count);
    for (int s = 0; s < subject->sites.count; s++)
        c->ranges[s] = ranges_create(c->arena, &subject->sites.items[s]);

    for (int i = 0; i < study->calibration.count; i++) {
        c->fold = fold_of(study, i);
        if (!study_original(study, "finding ranges", i, err) ||
            !share_out(study, NULL, observe_site, c, subject->sites.count, err))
            return false;
    }
    judge_settle(study->judge);
    choose_grids(subject, c->ranges);
    return true;
}

static int largest_block(const struct subject *subject)
{
    int64_t elements = 1;
    for (int l = 0; l < subject->layers.count; l++)
        elements += task_depth(&subject->layers.items[l].task);
    return (int)MAX(MIN(COVARIANCE_BYTES / (int64_t)sizeof(float) / elements, LARGEST_BLOCK), LEAST_BLOCK);
}

static bool find_moments(struct calibration *c, struct error *err)
{
    struct study *study = c->study;
    struct subject *subject = study->subject;
    int block = largest_block(subject);
    c->moments = ARENA_ARRAY(c->arena, struct moments_of_x *, subject->layers.count);
    for (int l = 0; l < subject->layers.count; l++) {
        struct subject_layer *layer = &subject->layers.items[l];
        offer_forms(subject, study->bench.target, layer);
        if (layer->forms[LAYER_I8].is_offered)
            c->moments[l] = moments_create(c->arena, subject, layer, block, study->calibration.count);
    }

    runner_reset(study->original);
    for (int i = 0; i < study->calibration.count; i++) {
        study->onlooker->advance(study->onlooker, "studying the layers' inputs", i, study->calibration.count);
        if (!runner_run(study->original, study->calibration.items[i], err) ||
            !share_out(study, NULL, observe_layer, c, subject->layers.count, err))
            return false;
    }
    return true;
}

bool calibrate(struct study *study, struct error *err)
{
    struct arena scratch = {0};
    struct calibration c = {study, &scratch};
    divide_samples(study);
    name_ports(&c);
    study->judge = judge_create(study->subject, study->calibration.count);
    study->onlooker->advance(study->onlooker, "compiling the float model", 0, 0);
    struct variant observed = {.revise = show_site, .change_layer = show_x, .context = &c};
    study->original = runner_open(&study->bench, &observed, err);

    bool ok = study->original && find_ranges(&c, err) && find_moments(&c, err) &&
              share_out(study, "rounding weights", round_layer, &c, study->subject->layers.count, err);
    arena_free(&scratch);
    return ok;
}
