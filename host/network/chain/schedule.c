#include "host/network/chain/schedule.h"

#include "common/runtime/library.h"
#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/network/memory_plan.h"

#include <assert.h>
#include <limits.h>

static void note_reader(struct surroundings *s, struct tensor *tensor, int position)
{
    s->last_readers[tensor->id] = MAX(s->last_readers[tensor->id], position);
}

struct surroundings surroundings_of(struct arena *arena, const struct graph *graph)
{
    struct surroundings s = {.graph = graph,
                             .first_writers = ARENA_ARRAY(arena, int, graph->tensor_count),
                             .last_readers = ARENA_ARRAY(arena, int, graph->tensor_count),
                             .rows = ARENA_ARRAY(arena, int64_t, graph->nodes.count)};
    for (int i = 0; i < graph->tensor_count; i++)
        s.first_writers[i] = -1;
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const struct node *node = graph->nodes.items[i];
        s.rows[i] = node_rows(node);
        s.first_writers[operand_owner(node, OPERAND_Y)->id] = i;
        for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++)
            if (input->tensor && !view_is_constant(input))
                note_reader(&s, input->tensor, i);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        note_reader(&s, graph->outputs.items[i].view.tensor, INT_MAX);
    return s;
}

int64_t fewest_rows(const struct surroundings *s, int first, int end)
{
    int64_t fewest = INT64_MAX;
    for (int i = first; i < end; i++)
        fewest = s->rows[i] ? MIN(fewest, s->rows[i]) : fewest;
    return fewest;
}

struct scheduler {
    struct arena *arena;
    const struct surroundings *surroundings;
    int first, end;
    struct schedule schedule;
};

static int ribbon_of(struct scheduler *s, struct tensor *tensor)
{
    struct schedule *schedule = &s->schedule;
    int last_reader = s->surroundings->last_readers[tensor->id];
    if (s->surroundings->first_writers[tensor->id] < s->first || last_reader <= s->first || last_reader >= s->end)
        return -1;
    for (int i = 0; i < schedule->ribbons.count; i++)
        if (schedule->ribbons.items[i].tensor == tensor)
            return i;
    struct ribbon ribbon = {tensor, s->surroundings->first_writers[tensor->id],
                            .stretches = ARENA_ARRAY(s->arena, struct stretch, schedule->bands)};
    LIST_PUSH(s->arena, schedule->ribbons, ribbon);
    return schedule->ribbons.count - 1;
}

static void add_member(struct scheduler *s, int position)
{
    const struct node *node = s->surroundings->graph->nodes.items[position];
    struct use uses[OPERAND_COUNT];
    int count = 0;
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        struct tensor *tensor = operand_owner(node, operand);
        if (tensor && !tensor->data)
            uses[count++] = (struct use){operand, ribbon_of(s, tensor), node_divides(node, operand)};
    }
    struct chain_member member = {.node = node,
                                  .position = position,
                                  .uses = arena_copy(s->arena, uses, (size_t)count * sizeof *uses),
                                  .use_count = count,
                                  .rows = s->surroundings->rows[position],
                                  .done = ARENA_ARRAY(s->arena, int64_t, s->schedule.bands + 1)};
    LIST_PUSH(s->arena, s->schedule.members, member);
}

/* Of its owner's elements, those that a member touches in a band. */
static struct stretch stretch_of(const struct chain_member *member, const struct use *use, int band)
{
    int64_t first = member->done[band], end = member->done[band + 1];
    int64_t offset = operand_offset(member->node, use->operand);
    if (first == end)
        return (struct stretch){INT64_MAX, 0};
    if (!use->is_divided)
        return (struct stretch){0, operand_owner(member->node, use->operand)->count};
    struct part part = band_part(member->node, use->operand, first, end);
    return (struct stretch){offset + part.first, offset + part.end};
}

/* How far the members after this one read its result in a band; or -1 if none reads it. */
static int64_t demand_on(const struct schedule *schedule, const struct chain_member *writer, int band)
{
    const struct tensor *result = operand_owner(writer->node, OPERAND_Y);
    int64_t demand = -1;
    for (const struct chain_member *m = writer + 1; m < schedule->members.items + schedule->members.count; m++)
        for (const struct use *use = m->uses; use->operand != OPERAND_Y; use++)
            if (operand_owner(m->node, use->operand) == result)
                demand = MAX(demand, stretch_of(m, use, band).end);
    return demand;
}

/* Of those that have the most rows between them, the one nearest the middle, which is the least likely to read padding.
 */
static int find_usual_band(const struct chain_member *member, int bands)
{
    int usual = 0;
    int64_t most = 0;
    for (int band = 0; band < bands; band++) {
        int64_t rows = member_band_rows(member, band), alike = 0;
        for (int other = 0; other < bands; other++)
            alike += member_band_rows(member, other) == rows ? rows : 0;
        if (alike > most || (alike == most && band <= bands / 2)) {
            most = alike;
            usual = band;
        }
    }
    return usual;
}

/* A layer computes what its readers need, and no row twice. One without readers in the chain keeps an even pace. The
 * first band has the rows that are left over, since it must also fill every window. */
static void pace_members(struct scheduler *s, int64_t height)
{
    const struct schedule *schedule = &s->schedule;
    int64_t fewest = fewest_rows(s->surroundings, s->first, s->end);
    for (int i = schedule->members.count - 1; i >= 0; i--) {
        struct chain_member *member = &schedule->members.items[i];
        int64_t rows = member->rows, offset = operand_offset(member->node, OPERAND_Y);
        int64_t step = rows > 1 ? band_part(member->node, OPERAND_Y, 1, 2).first : 1;
        for (int band = 0; band + 1 < schedule->bands; band++) {
            int64_t demand = demand_on(schedule, member, band);
            int64_t paced = rows - (schedule->bands - 1 - band) * height * rows / fewest;
            int64_t wanted = demand < 0 ? paced : divide_up(MAX(demand - offset, 0), step);
            member->done[band + 1] = MIN(MAX(wanted, member->done[band]), rows);
        }
        member->done[schedule->bands] = rows;
        member->usual = find_usual_band(member, schedule->bands);
    }
}

/* A ribbon holds all that has been written and will be used again. It begins on the same boundary as a whole tensor or,
 * where a width varies, holds whole rows. */
static void stretch_ribbon(const struct schedule *schedule, int number, struct allocation *allocation)
{
    const struct ribbon *ribbon = &schedule->ribbons.items[number];
    int64_t size = dtype_size(ribbon->tensor->dtype), first = ribbon->tensor->count, end = 0;
    int64_t unit = tensor_varying_unit(ribbon->tensor);
    *allocation = (struct allocation){.first = INT_MAX};
    for (int band = schedule->bands - 1; band >= 0; band--) {
        for (int i = 0; i < schedule->members.count; i++) {
            const struct chain_member *member = &schedule->members.items[i];
            for (const struct use *use = member->uses; use < member->uses + member->use_count; use++) {
                if (use->ribbon != number)
                    continue;
                struct stretch touched = stretch_of(member, use, band);
                first = MIN(first, touched.first);
                ribbon->stretches[band].end = MAX(ribbon->stretches[band].end, touched.end);
                allocation->first = MIN(allocation->first, i);
                allocation->last = MAX(allocation->last, i);
            }
        }
        ribbon->stretches[band].first = first - first % (unit > 1 ? unit : REGION_ALIGNMENT / size);
    }

    for (struct stretch *stretch = ribbon->stretches; stretch < ribbon->stretches + schedule->bands; stretch++) {
        if (end > stretch->first) { /* it lasts from one band into the next */
            allocation->first = 0;
            allocation->last = schedule->members.count;
        }
        stretch->end = end = MAX(end, round_up(stretch->end, unit));
        allocation->bytes = MAX(allocation->bytes, (end - stretch->first) * size);
    }
}

int64_t ribbon_moved(const struct ribbon *ribbon, int band)
{
    const struct stretch *now = &ribbon->stretches[band];
    return band && now->first > now[-1].first ? MAX(now[-1].end - now->first, 0) : 0;
}

struct schedule schedule_chain(struct arena *arena, const struct surroundings *surroundings, int first, int end,
                               int64_t height)
{
    struct scheduler s = {.arena = arena, .surroundings = surroundings, .first = first, .end = end};
    struct schedule *schedule = &s.schedule;
    schedule->height = height;
    schedule->bands = (int)divide_up(fewest_rows(surroundings, first, end), height);
    assert(schedule->bands <= MAX_BANDS);
    for (int position = first; position < end; position++)
        if (surroundings->rows[position])
            add_member(&s, position);
    pace_members(&s, height);

    struct allocation *allocations = ARENA_ARRAY(arena, struct allocation, schedule->ribbons.count);
    for (int i = 0; i < schedule->ribbons.count; i++)
        stretch_ribbon(schedule, i, &allocations[i]);
    schedule->bytes = plan_memory(allocations, schedule->ribbons.count);
    for (int i = 0; i < schedule->ribbons.count; i++) {
        schedule->ribbons.items[i].offset = allocations[i].offset;
        schedule->ribbons.items[i].bytes = allocations[i].bytes;
    }
    return *schedule;
}
