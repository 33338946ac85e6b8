#include "host/network/choice/prospects.h"

#include "host/candidate/footprint.h"
#include "host/graph/view.h"

#include <math.h>
#include <stdlib.h>

/* To estimate a task takes as long as to choose its config, so the heaviest stand for the rest. */
enum { MOST_TASKS_TRIED = 10 };

/* All the layers that have one task. */
struct share {
    const struct search_space *search_space;
    double cycles; /* of one, with its default config */
    double layers; /* or bands */
};

typedef LIST(struct share) share_list;
typedef struct task (*retyper)(struct task, const struct target *);

static bool has_stored_weights(const struct layer *layer)
{
    const struct node *node = layer->node;
    return layer->search_space && node_is_product(node) && node->inputs[OPERAND_W].tensor &&
           view_is_constant(&node->inputs[OPERAND_W]);
}

static bool is_quantized(const struct network *network)
{
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct node *node = network->graph->nodes.items[i];
        if (node_is_product(node) && !dtype_is_float(task_types_of(&node->task)->w))
            return true;
    }
    return network->graph->recipe != NULL;
}

static struct share *share_of(struct arena *arena, share_list *shares, const struct search_space *search_space)
{
    for (int i = 0; i < shares->count; i++)
        if (shares->items[i].search_space == search_space)
            return &shares->items[i];
    LIST_PUSH(arena, *shares, (struct share){search_space, candidate_cycles(search_space, &search_space->defaults[0])});
    return &shares->items[shares->count - 1];
}

static int heaviest_first(const void *first, const void *second)
{
    const struct share *a = first, *b = second;
    double x = a->cycles * a->layers, y = b->cycles * b->layers;
    return (x < y) - (x > y);
}

/* A dense layer usually feeds floats, and a convolution another's levels. */
static struct task in_8_bits(struct task task, const struct target *target)
{
    (void)target;
    task.type = task.kind == &dense_kind ? TYPE_I8_F32 : TYPE_I8;
    task.w_max = INT8_MAX;
    task.prologue = NULL;

    struct error ignored;
    if (!task_check(&task, &ignored)) /* some activations become a table of levels, which costs little */
        task.epilogue.activation = task.follower.epilogue.activation = (struct activation){0};
    return task;
}

static struct task in_half(struct task task, const struct target *target)
{
    task.type = target_computes_in_halves(target) ? TYPE_F16 : TYPE_HALF;
    return task;
}

/* A layer that cannot have the type, or is no faster in it, stays as it is. */
static double cycles_as(const struct share *share, retyper retype)
{
    const struct search_space *wide = share->search_space, *narrow = NULL;
    struct arena scratch = {0};
    struct error ignored;
    struct task task = retype(*wide->tunable.task, &wide->target);
    if (task.type != wide->tunable.task->type && task_check(&task, &ignored)) {
        struct tunable tunable = tunable_of_task(&scratch, &task);
        narrow = search_space_create(&scratch, &tunable, &wide->target, wide->problem.threads, &ignored);
    }
    double cycles = narrow ? fmin(share->cycles, candidate_cycles(narrow, &narrow->defaults[0])) : share->cycles;
    arena_free(&scratch);
    return cycles;
}

static double gain_as(const share_list *products, double other_cycles, retyper retype)
{
    int tried = MIN(products->count, MOST_TASKS_TRIED);
    double before = other_cycles, after = other_cycles, usual_ratio = 0;
    for (int i = 0; i < products->count; i++) {
        const struct share *share = &products->items[i];
        double ratio = i < tried ? cycles_as(share, retype) / share->cycles : usual_ratio;
        usual_ratio += i < tried ? ratio / tried : 0;
        before += share->cycles * share->layers;
        after += share->cycles * share->layers * ratio;
    }
    return before / after;
}

/* Of the size classes of a layer, or the arms of a branch, a run takes only one; here each counts. */
struct prospects network_prospects(const struct network *network)
{
    struct prospects prospects = {.quantized = 1, .half = 1};
    if (network->graph->precision == PRECISION_EXACT || is_quantized(network))
        return prospects;

    struct arena scratch = {0};
    share_list products = {0}, others = {0};
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct layer *layer = &network->layers[i];
        if (layer->search_space && layer->node->kind == NODE_TASK)
            share_of(&scratch, has_stored_weights(layer) ? &products : &others, layer->search_space)->layers +=
                layer_repeats(layer);
    }
    double other_cycles = 0;
    for (int i = 0; i < others.count; i++)
        other_cycles += others.items[i].cycles * others.items[i].layers;

    if (products.count) {
        qsort(products.items, (size_t)products.count, sizeof *products.items, heaviest_first);
        prospects.quantized = gain_as(&products, other_cycles, in_8_bits);
        if (network->graph->precision != PRECISION_HALF)
            prospects.half = gain_as(&products, other_cycles, in_half);
    }
    arena_free(&scratch);
    return prospects;
}
