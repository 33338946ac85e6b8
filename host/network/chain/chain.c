#include "host/network/chain/chain.h"

#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/rewrite/draft.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"

struct chainer {
    struct chooser *chooser;
    struct chain *chain;
    const struct layer *layers;
};

static struct node *with_task(struct arena *arena, const struct node *whole, struct task task)
{
    struct node *node = arena_copy(arena, whole, sizeof *node);
    node->task = task;
    if (node_is_expression(node) && !node->is_untuned)
        node->is_untuned = !is_worth_tuning(&node->task, shape_elements(&node->task.expression->shape));
    return node;
}

static struct node *band_of(struct arena *arena, const struct chain_member *member, int band)
{
    return with_task(arena, member->node, band_task(arena, member->node, member->done[band], member->done[band + 1]));
}

const struct node *greatest_usual_band(struct arena *arena, const struct chain_member *member)
{
    const int64_t *rows = &member->done[member->usual];
    return with_task(arena, member->node, greatest_band_task(arena, member->node, rows[0], rows[1]));
}

const struct node *usual_band(struct arena *arena, const struct chain_member *member)
{
    return band_of(arena, member, member->usual);
}

double usual_band_count(const struct chain_member *member)
{
    return (double)member->rows / (double)member_band_rows(member, member->usual);
}

/* A tensor that is only a place in another. */
static struct tensor *piece_of(struct arena *arena, const struct tensor *whole, int64_t offset)
{
    return arena_copy(arena, &(struct tensor){.whole = whole, .offset_in_whole = offset}, sizeof(struct tensor));
}

/* A library stores a constant's elements in the view's order. The band gets those that it reads. */
static struct view part_of_constant(struct arena *arena, const struct view *whole, int64_t first, int64_t count)
{
    enum dtype dtype = view_dtype(whole);
    void *data = arena_alloc(arena, (size_t)count, (size_t)dtype_size(dtype));
    for (int64_t i = 0; i < count; i++)
        dtype_store(dtype, data, i, view_element(whole, first + i));
    struct tensor part = {.dtype = dtype, .count = count, .shape = {1, {count}}, .data = data};
    return view_contiguous(arena_copy(arena, &part, sizeof part), &part.shape);
}

static void aim_constants(struct arena *arena, const struct chain_member *member, int band, struct node *node)
{
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        struct view *input = &node->inputs[operand];
        if (!input->tensor || !view_is_constant(input) || !node_divides(member->node, operand))
            continue;
        struct part part = band_part(member->node, operand, member->done[band], member->done[band + 1]);
        *input = part_of_constant(arena, input, part.origin, part.end - part.origin);
    }
}

static void aim_band(const struct chainer *c, const struct chain_member *member, int band, struct node *node)
{
    struct arena *arena = c->chooser->arena;
    node->inputs = arena_copy(arena, node->inputs, OPERAND_Y * sizeof *node->inputs);
    aim_constants(arena, member, band, node);
    for (const struct use *use = member->uses; use < member->uses + member->use_count; use++) {
        int64_t origin = operand_offset(member->node, use->operand);
        if (use->is_divided)
            origin += band_part(member->node, use->operand, member->done[band], member->done[band + 1]).origin;
        if (use->ribbon >= 0)
            origin -= c->chain->schedule.ribbons.items[use->ribbon].stretches[band].first;

        if (use->operand == OPERAND_Y)
            node->output = piece_of(arena, operand_owner(member->node, OPERAND_Y), origin);
        else
            node->inputs[use->operand].offset = origin;
    }
}

/* A band at an edge is a task of its own. It follows the usual band's config, so as to share its packed weights. */
static void follow_config(const struct layer *usual, struct layer *edge)
{
    if (!usual->search_space || !edge->search_space)
        return;
    edge->choice.candidate = usual->choice.candidate;
    if (edge->search_space == usual->search_space)
        return;
    struct arena scratch = {0};
    struct record record = {0};
    search_space_describe(&scratch, usual->search_space, &usual->choice.candidate, &record);
    if (!search_space_adapt(edge->search_space, &record, NULL, &edge->choice.candidate))
        edge->choice.candidate = edge->search_space->defaults[0];
    arena_free(&scratch);
}

static bool add_band(const struct chainer *c, const struct chain_member *member, int band, struct error *err)
{
    struct arena *arena = c->chooser->arena;
    struct chain_call call = {.position = member->position};
    struct node *node = band_of(arena, member, band);
    aim_band(c, member, band, node);
    if (!choose_layer(c->chooser, node, &call.layer, err))
        return false;
    follow_config(&c->layers[member->position], &call.layer);
    LIST_PUSH(arena, c->chain->calls, call);
    return true;
}

static struct node *copy_node(struct arena *arena, struct view from, int64_t count, struct tensor *to)
{
    struct expression copy = expression_of_conversion(NULL, view_dtype(&from));
    copy.shape.sizes[0] = count;
    expression_plain_strides(&copy, copy.strides[0]);
    struct node node = {.kind = NODE_TASK,
                        .inputs = ARENA_ARRAY(arena, struct view, OPERAND_Y),
                        .input_count = OPERAND_Y,
                        .output = to,
                        .is_untuned = true,
                        .task = {&expression_kind, .expression = arena_copy(arena, &copy, sizeof copy)}};
    node.inputs[OPERAND_X] = from;
    task_set_box(arena, &node.task, (const struct size *[]){tensor_distance(from.tensor, count), NULL});
    return arena_copy(arena, &node, sizeof node);
}

/* Moves what a ribbon keeps to its start, in copies that are too short to overlap. */
static void add_slide(const struct chainer *c, int number, int band)
{
    struct arena *arena = c->chooser->arena;
    const struct ribbon *ribbon = &c->chain->schedule.ribbons.items[number];
    int64_t kept = ribbon_moved(ribbon, band), first = ribbon->stretches[band].first;
    int64_t distance = kept ? first - ribbon->stretches[band - 1].first : 0;
    for (int64_t done = 0; done < kept; done += distance) {
        struct view from = {ribbon->tensor, .offset = distance + done};
        struct tensor *to = piece_of(arena, ribbon->tensor, done);
        struct chain_call call = {{copy_node(arena, from, MIN(distance, kept - done), to)}, ribbon->writer};
        LIST_PUSH(arena, c->chain->calls, call);
    }
}

static bool choose_member(struct chooser *chooser, const struct chain_member *member, struct layer *layer,
                          struct error *err)
{
    if (!choose_layer(chooser, usual_band(chooser->arena, member), layer, err))
        return false;
    layer->node = member->node;
    layer->repeats = usual_band_count(member);
    layer->choice.seconds *= layer->repeats;
    return true;
}

bool chain_layers(struct chooser *chooser, const struct schedule *schedule, struct layer layers[], struct error *err)
{
    struct chainer c = {chooser, ARENA_NEW(chooser->arena, struct chain), layers};
    const struct chain_member *members = schedule->members.items, *end = members + schedule->members.count;
    c.chain->schedule = *schedule;
    for (const struct chain_member *member = members; member < end; member++) {
        if (!choose_member(chooser, member, &layers[member->position], err))
            return false;
        layers[member->position].chain = c.chain;
    }

    for (int band = 0; band < schedule->bands; band++) {
        for (int i = 0; i < schedule->ribbons.count; i++)
            add_slide(&c, i, band);
        for (const struct chain_member *member = members; member < end; member++)
            if (member_band_rows(member, band) && !add_band(&c, member, band, err))
                return false;
    }
    return true;
}
