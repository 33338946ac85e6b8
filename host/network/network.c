#include "host/network/network.h"

#include "common/base/text.h"
#include "host/graph/view.h"
#include "host/loop/identity.h"
#include "host/network/chain/chain.h"
#include "host/network/memory_plan.h"
#include "host/network/planner.h"
#include "host/template/template.h"

#include <assert.h>
#include <string.h>

/* The one object that stands for all kernels of this structure. It has a name once it is called. */
static struct named_kernel *distinct_kernel(struct planner *p, const struct kernel *kernel)
{
    struct arena scratch = {0};
    struct bytes identity = kernel_identity(&scratch, kernel);
    void **known = table_insert(&p->distinct_kernels, identity.data, identity.size);
    arena_free(&scratch);
    if (!*known)
        *known = arena_copy(p->arena, &(struct named_kernel){.kernel = kernel}, sizeof(struct named_kernel));
    return *known;
}

static const char *kernel_name(struct planner *p, struct named_kernel *named)
{
    struct network *network = p->network;
    struct network_facts *facts = &network->facts;
    if (!named->name) {
        named->name = arena_printf(p->arena, "layer%d", network->kernels.count);
        LIST_PUSH(p->arena, network->kernels, *named);
        facts->shared_scratch_bytes = MAX(facts->shared_scratch_bytes, (uint64_t)named->kernel->shared_bytes);
        facts->thread_scratch_bytes = MAX(facts->thread_scratch_bytes, (uint64_t)named->kernel->thread_bytes);
    }
    return named->name;
}

static int add_overflow_check(struct planner *p)
{
    const char *reason = "a value passed 65504, the most that 16 bits hold; build without --precision half";
    const char *name = p->network->layers[p->layer].node->name;
    const char *text = arena_printf(p->arena, "%s (node '%.100s')", reason, name);
    int known = text_index(p->network->checks.items, p->network->checks.count, text);
    if (known >= 0)
        return known + 1;
    LIST_PUSH(p->arena, p->network->checks, text);
    return p->network->checks.count;
}

/* Returns its arguments, for the caller to aim. */
static struct place *add_call(struct planner *p, struct named_kernel *named)
{
    return add_step(p, (struct step){STEP_CALL, .kernel = kernel_name(p, named),
                                     .place_count = named->kernel->parameter_count,
                                     .number = named->kernel->reports_overflow ? add_overflow_check(p) : 0});
}

struct lowered {
    struct named_kernel *kernel, *packing;
};

static const struct lowered *lower_once(struct planner *p, const struct layer *layer)
{
    const struct search_space *space = layer->search_space;
    const struct candidate *candidate = &layer->choice.candidate;
    uint8_t key[sizeof(void *) + sizeof *candidate];
    memcpy(key, (const void *)&space, sizeof(void *));
    memcpy(key + sizeof(void *), candidate, sizeof *candidate);
    void **known = table_insert(&p->lowerings, key, sizeof key);
    if (!*known) {
        struct lowered lowered = {distinct_kernel(p, search_space_lower(p->arena, space, candidate)),
                                  distinct_kernel(p, search_space_lower_packing(p->arena, space, candidate))};
        *known = arena_copy(p->arena, &lowered, sizeof lowered);
    }
    return *known;
}

static const struct lowered *lower_as_it_is(struct planner *p, const struct node *node)
{
    struct network *network = p->network;
    const struct kernel *packing,
        *kernel = lower_untuned(p->arena, node, &network->target, (int)network->facts.threads, &packing);
    int64_t *scratch = network->plain_scratch.bytes;
    scratch[PART_SHARED] = MAX(scratch[PART_SHARED], kernel->shared_bytes);
    scratch[PART_THREAD] = MAX(scratch[PART_THREAD], kernel->thread_bytes);
    return arena_copy(p->arena, &(struct lowered){distinct_kernel(p, kernel), distinct_kernel(p, packing)},
                      sizeof(struct lowered));
}

/* Weights that are only known at run time are packed then. */
static struct place plan_packing(struct planner *p, const struct node *node, struct named_kernel *packing,
                                 struct place box)
{
    struct view sources[OPERAND_COUNT];
    int count = 0;
    bool known = true;
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        if (task_packs(&node->task, operand)) {
            sources[count++] = node->inputs[operand];
            known &= operand != OPERAND_BOX && view_is_constant(&node->inputs[operand]);
        }
    }
    p->network->packed_sizes[p->layer] = packed_bytes(packing->kernel);
    if (known) {
        p->network->weight_sources[p->layer] = originals_source(p->network->weights.originals, sources, count);
        return add_weight(p, sources, packing->kernel);
    }

    struct place packed = add_allocation(p, packed_bytes(packing->kernel)), *arguments = add_call(p, packing);
    for (enum operand operand = 0; operand < OPERAND_Y; operand++)
        if (operand == OPERAND_BOX && task_packs(&node->task, operand))
            aim(p, arguments++, box, 0);
        else if (task_packs(&node->task, operand))
            aim_at_input(p, arguments++, node, (int)operand);
    aim(p, arguments, packed, 0);
    return packed;
}

static void plan_task(struct planner *p, const struct layer *layer)
{
    const struct node *node = layer->node;
    const struct lowered *lowered = layer->search_space ? lower_once(p, layer) : lower_as_it_is(p, node);
    struct place made[OPERAND_Y] = {0}; /* the operands that are not inputs as they are */
    if (node->task.box)
        made[OPERAND_BOX] = add_box(p, node->task.box);
    if (node->inputs[OPERAND_W].tensor)
        made[OPERAND_W] = plan_packing(p, node, lowered->packing, made[OPERAND_BOX]);

    struct place *argument = add_call(p, lowered->kernel);
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        if (node->inputs[operand].tensor && task_absorbs(&node->task, operand))
            aim(p, argument++, made[OPERAND_W], 0);
        else if (operand != OPERAND_W && node->inputs[operand].tensor)
            aim_at_input(p, argument++, node, (int)operand);
        else if (task_elements(&node->task, operand))
            aim(p, argument++, made[operand], 0);
    }
    aim_at_output(p, argument, node);
}

static const char *user_symbol(struct planner *p, const struct layer *layer)
{
    struct network *network = p->network;
    const struct user_kernel *kernel = layer->node->user.kernel;
    struct user_call call = {{kernel, &layer->search_space->target, &layer->choice.candidate.config},
                             layer->node->user.values,
                             arena_printf(p->arena, "hone_user%d", network->user_calls.count)};
    for (int i = 0; i < network->user_calls.count; i++) {
        const struct user_call *known = &network->user_calls.items[i];
        if (known->code.kernel == kernel &&
            memcmp(known->code.config, call.code.config, sizeof *call.code.config) == 0 &&
            memcmp((const void *)known->values, (const void *)call.values,
                   (size_t)kernel->arguments.count * sizeof *call.values) == 0)
            return known->symbol;
    }
    LIST_PUSH(p->arena, network->user_calls, call);
    return call.symbol;
}

static void plan_user(struct planner *p, const struct layer *layer)
{
    const struct node *node = layer->node;
    struct network_facts *facts = &p->network->facts;
    struct place *arguments =
        add_step(p, (struct step){STEP_CALL, .kernel = user_symbol(p, layer), .place_count = node->input_count + 1});
    facts->shared_scratch_bytes =
        MAX(facts->shared_scratch_bytes, (uint64_t)user_call_scratch_bytes(node->user.kernel));
    for (int i = 0; i < node->input_count; i++)
        aim_at_input(p, &arguments[i], node, i);
    aim_at_output(p, &arguments[node->input_count], node);
}

static void plan_chain(struct planner *p, const struct chain *chain)
{
    int first = p->layer;
    struct place memory = add_allocation(p, chain->schedule.bytes);
    for (int i = 0; i < chain->schedule.ribbons.count; i++) {
        const struct ribbon *ribbon = &chain->schedule.ribbons.items[i];
        p->homes[ribbon->tensor->id] = memory;
        p->insets[ribbon->tensor->id] = ribbon->offset;
    }

    for (int i = 0; i < chain->calls.count; i++) {
        p->layer = chain->calls.items[i].position;
        plan_task(p, &chain->calls.items[i].layer);
    }
    p->layer = first;
}

static void plan_layer(struct planner *p, const struct layer *layer)
{
    const struct node *node = layer->node;
    p->moment = p->layer;
    if (layer->chain) {
        if (layer->chain->schedule.members.items[0].position == p->layer)
            plan_chain(p, layer->chain);
        return;
    }
    begin_calls(p, node);
    if (node->kind == NODE_CONTROL)
        plan_control(p, node);
    else if (node->kind == NODE_USER)
        plan_user(p, layer);
    else
        plan_task(p, layer);
    end_calls(p, node);
}

static uint32_t needed_features(const struct network *network)
{
    uint32_t needed = network->user_calls.count ? UINT32_MAX : ~CPU_DOT_FEATURES; /* clang may use any */
    for (int i = 0; i < network->kernels.count; i++)
        needed |= network->kernels.items[i].kernel->dot_features;
    return network->target.features & needed;
}

struct network *network_lay_out(struct arena *arena, const struct chooser *chooser, const struct graph *graph,
                                const struct layer layers[])
{
    struct network *network = ARENA_NEW(arena, struct network);
    *network = (struct network){
        .graph = graph,
        .layers = layers,
        .weights = {.originals = chooser->originals, .offsets.arena = arena},
        .packed_sizes = ARENA_ARRAY(arena, int64_t, graph->nodes.count),
        .weight_sources = ARENA_ARRAY(arena, const void *, graph->nodes.count),
        .target = *chooser->target,
        .facts = {.threads = (uint32_t)chooser->threads,
                  .input_count = (uint32_t)graph->inputs.count,
                  .output_count = (uint32_t)graph->outputs.count,
                  .slot_count = (uint32_t)graph->sizes->slots.count,
                  .size_count = (uint32_t)graph->named_sizes.count},
    };
    struct planner p = {.arena = arena, .network = network, .distinct_kernels.arena = arena, .lowerings.arena = arena};
    begin_steps(&p);
    for (; p.layer < graph->nodes.count; p.layer++)
        plan_layer(&p, &network->layers[p.layer]);
    network->facts.cpu_features = needed_features(network);
    finish_steps(&p);
    return network;
}

int64_t network_context_bytes(const struct network *network)
{
    const struct network_facts *facts = &network->facts;
    uint64_t scratch = facts->shared_scratch_bytes + facts->threads * facts->thread_scratch_bytes;
    return (int64_t)(CONTEXT_BYTES + facts->workspace_bytes + scratch);
}

int64_t network_bytes(const struct network *network)
{
    return network->weights.bytes + network_context_bytes(network);
}

bool network_has_float_weights(const struct network *network)
{
    for (int i = 0; i < network->graph->nodes.count; i++)
        if (network->weight_sources[i] && network->layers[i].node->task.type == TYPE_F32)
            return true;
    return false;
}

static double layer_work(const struct layer *layer)
{
    enum { FLOPS_FOR_A_PLAIN_ELEMENT = 20, FLOPS_FOR_A_USERS_KERNEL = 500000000 };
    const struct node *node = layer->node;
    if (node->kind == NODE_USER)
        return FLOPS_FOR_A_USERS_KERNEL;
    return task_flops(&node->task) * (node->is_untuned ? FLOPS_FOR_A_PLAIN_ELEMENT / 2 : 1);
}

double *graph_usual_trips(struct arena *arena, const struct graph *graph)
{
    enum { USUAL_TRIPS = 1000 }; /* of a loop that ends when its data says so */
    double *of_nodes = ARENA_ARRAY(arena, double, graph->nodes.count), trips[MAX_NESTING + 1] = {1};
    int depth = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node_is_control(node, CONTROL_BEGIN)) {
            int64_t most = node->control.value->most;
            trips[depth + 1] =
                trips[depth] * (double)(node->input_count || most >= MAX_ELEMENTS ? MIN(most, USUAL_TRIPS) : most);
            depth++;
        } else if (depth && node_is_control(node, CONTROL_END)) {
            depth--;
        }
        of_nodes[i] = trips[depth];
    }
    return of_nodes;
}

double network_flops(const struct network *network)
{
    struct arena scratch = {0};
    const double *trips = graph_usual_trips(&scratch, network->graph);
    double flops = 0;
    for (int i = 0; i < network->graph->nodes.count; i++)
        if (network->layers[i].node->kind != NODE_CONTROL)
            flops += trips[i] * layer_work(&network->layers[i]);
    arena_free(&scratch);
    return flops;
}
