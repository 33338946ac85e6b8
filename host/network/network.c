#include "host/network/network.h"

#include "host/graph/view.h"
#include "host/loop/identity.h"
#include "host/network/memory_plan.h"
#include "host/network/planner.h"
#include "host/template/plain/plain.h"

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
    LIST_PUSH(p->arena, p->network->checks, arena_printf(p->arena, "%s (node '%.100s')", reason, name));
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

/* Weights that are only known at run time are packed then. */
static struct place plan_packing(struct planner *p, const struct node *node, struct named_kernel *packing)
{
    struct view sources[OPERAND_COUNT];
    int count = 0;
    bool known = true;
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        if (task_packs(&node->task, operand)) {
            sources[count++] = node->inputs[operand];
            known &= view_is_constant(&node->inputs[operand]);
        }
    }
    p->network->packed_sizes[p->layer] = packed_bytes(packing->kernel);
    if (known) {
        p->network->weight_sources[p->layer] = originals_source(p->network->weights.originals, sources, count);
        return add_weight(p, sources, packing->kernel);
    }

    struct place packed = add_tenancy(p, packed_bytes(packing->kernel)), *arguments = add_call(p, packing);
    for (enum operand operand = 0; operand < OPERAND_Y; operand++)
        if (task_packs(&node->task, operand))
            aim_at_input(p, arguments++, node, (int)operand);
    aim(p, arguments, packed, 0);
    return packed;
}

static void plan_task(struct planner *p, const struct layer *layer)
{
    const struct node *node = layer->node;
    const struct lowered *lowered = lower_once(p, layer);
    struct place made[OPERAND_Y] = {0}; /* the operands that are not inputs as they are */
    if (node->inputs[OPERAND_W].tensor)
        made[OPERAND_W] = plan_packing(p, node, lowered->packing);
    if (task_elements(&node->task, OPERAND_LIVE_ROWS))
        made[OPERAND_LIVE_ROWS] = add_size(p, node->repetition->live_rows);
    if (task_elements(&node->task, OPERAND_LIVE_COLUMNS))
        made[OPERAND_LIVE_COLUMNS] = add_size(p, node->repetition->live_columns);

    struct place *argument = add_call(p, lowered->kernel);
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        if (operand != OPERAND_W && node->inputs[operand].tensor)
            aim_at_input(p, argument++, node, (int)operand);
        else if (task_elements(&node->task, operand))
            aim(p, argument++, made[operand], 0);
    }
    aim_at_output(p, argument, node->output, 0);
    shift_place(argument, node, OPERAND_Y);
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
    aim_at_output(p, &arguments[node->input_count], node->output, 0);
}

/* The same view of a tensor that is only as long as the view reaches. Kernels that differ in where they start are
 * then equal. Returns the first element of the original that is kept. */
static int64_t trim(struct arena *arena, struct view *view, enum dtype dtype)
{
    struct reach reach = view_reach(view);
    struct tensor part = {.dtype = dtype, .count = reach.end - reach.first};
    view->tensor = arena_copy(arena, &part, sizeof part);
    view->offset -= reach.first;
    return reach.first;
}

/* Of a constant, only the elements that the node reads are stored, in the order in which it reads them. */
static struct place store_constant(struct planner *p, struct view *input)
{
    struct view distinct = view_without_repeats(*input);
    struct view stored = view_contiguous(input->tensor, &distinct.shape);
    for (int axis = 0; axis < input->shape.rank; axis++)
        stored.strides[axis] = input->strides[axis] ? stored.strides[axis] : 0;
    stored.shape = input->shape;
    *input = stored;
    return add_weight(p, &distinct, NULL);
}

/* `node` writes to `output` from the element `start` on. */
static void plan_plain(struct planner *p, struct node node, struct tensor *output, int64_t start)
{
    struct place *homes = ARENA_ARRAY(p->arena, struct place, node.input_count);
    int64_t *offsets = ARENA_ARRAY(p->arena, int64_t, node.input_count);
    node.inputs = arena_copy(p->arena, node.inputs, (size_t)node.input_count * sizeof *node.inputs);
    for (int i = 0; i < node.input_count; i++) {
        struct view *input = &node.inputs[i];
        enum dtype dtype = view_dtype(input);
        homes[i] = view_is_constant(input) ? store_constant(p, input) : home_of(p, input->tensor);
        offsets[i] = trim(p->arena, input, dtype) * dtype_size(dtype);
    }

    const struct kernel *kernel = plain_lower(p->arena, &node, &p->network->target);
    int64_t *scratch = p->network->plain_scratch.bytes;
    scratch[PART_SHARED] = MAX(scratch[PART_SHARED], kernel->shared_bytes);
    scratch[PART_THREAD] = MAX(scratch[PART_THREAD], kernel->thread_bytes);
    struct place *arguments = add_call(p, distinct_kernel(p, kernel));
    for (int i = 0; i < node.input_count; i++)
        aim(p, &arguments[i], homes[i], offsets[i]);
    aim_at_output(p, &arguments[node.input_count], output, start);
    for (int i = 0; i <= node.input_count; i++)
        shift_place(&arguments[i], &node, i);
}

/* A call for each piece that is not yet in place, so that like pieces share a kernel. */
static void plan_pieces(struct planner *p, const struct node *concat)
{
    for (int i = 0; i < concat->input_count; i++) {
        if (concat->inputs[i].tensor->whole)
            continue;
        struct view place = concat->places[i];
        int64_t start = trim(p->arena, &place, concat->output->dtype);
        struct node piece = {NODE_CONCAT, .inputs = &concat->inputs[i], .input_count = 1, .output = place.tensor,
                             .places = &place};
        plan_plain(p, piece, concat->output, start);
    }
}

static void plan_store(struct planner *p, struct node store)
{
    struct tensor *cell = store.output;
    struct view place = *store.store.place;
    int64_t start = trim(p->arena, &place, cell->dtype);
    store.output = place.tensor;
    store.store.place = &place;
    plan_plain(p, store, cell, start);
}

static void plan_layer(struct planner *p, const struct layer *layer)
{
    const struct node *node = layer->node;
    begin_repetition(p, node);
    if (node->kind == NODE_CONTROL)
        plan_control(p, node);
    else if (node->kind == NODE_USER)
        plan_user(p, layer);
    else if (layer->search_space)
        plan_task(p, layer);
    else if (node->kind == NODE_CONCAT && !concat_interleaves(node))
        plan_pieces(p, node);
    else if (node->kind == NODE_STORE)
        plan_store(p, *node);
    else
        plan_plain(p, *node, node->output, 0);
    end_repetition(p, node);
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
    if (layer->search_space)
        return node->kind == NODE_USER ? (double)FLOPS_FOR_A_USERS_KERNEL : layer->search_space->tunable.flops;

    int64_t elements = node->kind == NODE_STORE ? 0 : node->output->count;
    if (node->kind == NODE_POOL)
        elements *= node->pool.vertical.size * node->pool.horizontal.size;
    else if (node->input_count && node->kind != NODE_GATHER)
        elements = MAX(elements, shape_elements(&node->inputs[0].shape));
    return (double)(FLOPS_FOR_A_PLAIN_ELEMENT * elements);
}

double network_flops(const struct network *network)
{
    enum { USUAL_TRIPS = 1000 }; /* of a loop that ends when its data says so */
    double flops = 0, trips[MAX_NESTING + 1] = {1};
    int depth = 0;
    for (const struct layer *layer = network->layers; layer < network->layers + network->graph->nodes.count; layer++) {
        const struct node *node = layer->node;
        if (node_is_control(node, CONTROL_BEGIN)) {
            int64_t most = node->control.value->most;
            trips[depth + 1] =
                trips[depth] * (double)(node->input_count || most >= MAX_ELEMENTS ? MIN(most, USUAL_TRIPS) : most);
            depth++;
        } else if (depth && node_is_control(node, CONTROL_END)) {
            depth--;
        } else if (node->kind != NODE_CONTROL) {
            flops += trips[depth] * (node->repetition ? (double)node->repetition->most_calls : 1) * layer_work(layer);
        }
    }
    return flops;
}
