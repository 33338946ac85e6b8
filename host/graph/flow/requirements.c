/* What a model requires of its sizes, and what follows from that. */

#include "common/base/text.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"

#include <string.h>

enum { LONGEST_PERIOD = 4096, PERIODS_TRIED = 4, MOST_SLOTS_NAMED = 8 };

void graph_require_fixed(struct graph *graph, const struct shape *shape, int axis)
{
    GRAPH_REQUIRE_SUPPORTED(graph, !shape->varying[axis], "it needs a fixed size along axis %d, and that is %s here",
                            axis, size_text(graph->arena, shape->varying[axis]));
}

void graph_require_at_most(struct graph *graph, const struct size *a, const struct size *b, const char *reason)
{
    if (size_is_at_most(graph->sizes, a, b))
        return;
    const struct size *room = size_step(graph->sizes, b, a, -1);
    GRAPH_REQUIRE(graph, room->most >= 0, "%s", reason);
    graph_add_check(graph, room, reason);
}

/* A difference of two sizes that is 0 again and again, as the slots in it grow. */
struct rhythm {
    const struct size *difference;
    struct size *slots[MOST_SLOTS_NAMED];
    int64_t periods[MOST_SLOTS_NAMED];
    int count;
    int64_t *values; /* of all slots */
};

/* With each slot at that remainder of its period, but for one that is `shift` further on. */
static bool vanishes(const struct rhythm *r, int64_t remainder, int shifted, int64_t shift)
{
    for (int turn = 0; turn < PERIODS_TRIED; turn++) {
        for (int i = 0; i < r->count; i++) {
            int64_t periods = divide_up(r->slots[i]->least, r->periods[i]) + 1 + (int64_t)turn * (i + 1);
            r->values[r->slots[i]->constant] = periods * r->periods[i] + remainder + (i == shifted ? shift : 0);
        }
        if (size_value(r->difference, r->values))
            return false;
    }
    return true;
}

static bool matters(const struct rhythm *r, int64_t remainder, int slot)
{
    for (int64_t shift = 1; shift < r->periods[slot]; shift++)
        if (!vanishes(r, remainder, slot, shift))
            return true;
    return false;
}

/* The remainder that all its slots may have, or -1. */
static int64_t find_rhythm(struct graph *graph, struct rhythm *r)
{
    int64_t longest = 1;
    for (int i = 0; i < graph->named_sizes.count; i++) {
        struct size *slot = graph->sizes->slots.items[graph->named_sizes.items[i]->constant];
        if (!size_contains(r->difference, slot))
            continue;
        if (r->count == MOST_SLOTS_NAMED || slot->is_kept)
            return -1;
        int64_t period = size_period(r->difference, slot);
        longest = MAX(longest, period);
        r->periods[r->count] = period;
        r->slots[r->count++] = slot;
    }
    if (r->difference->from_data || longest == 1 || longest > LONGEST_PERIOD)
        return -1;

    r->values = ARENA_ARRAY(graph->arena, int64_t, graph->sizes->slots.count);
    for (int64_t remainder = 0; remainder < longest; remainder++)
        if (vanishes(r, remainder, -1, 0))
            return remainder;
    return -1;
}

static const char *remainder_text(struct arena *arena, const struct size *slot, int64_t period, int64_t remainder)
{
    const char *excess = remainder ? arena_printf(arena, "%lld more than ", (long long)remainder) : "";
    return arena_printf(arena, "%s must be %sa multiple of %lld", slot->name, excess, (long long)period);
}

const char *multiple_text(struct arena *arena, const struct size *slot)
{
    return remainder_text(arena, slot, slot->multiple, 0);
}

/* Earlier checks then ask for the whole multiple too, so that one failure tells it. */
static void raise_multiple(struct graph *graph, struct size *slot, int64_t period)
{
    const char *old = arena_printf(graph->arena, "%s (", multiple_text(graph->arena, slot));
    int64_t known = MAX(slot->multiple, 1);
    slot->multiple = MIN(known / common_divisor(known, period) * period, MAX_ELEMENTS);
    for (int i = 0; i < graph->checks.count; i++) {
        struct check *check = &graph->checks.items[i];
        if (text_starts(check->reason, old))
            check->reason =
                arena_printf(graph->arena, "%s (%s", multiple_text(graph->arena, slot), check->reason + strlen(old));
    }
}

/* NULL unless the difference is 0 at multiples of the user's sizes, or at a fixed distance from those. */
static const char *ask_for_multiples(struct graph *graph, const struct size *difference)
{
    struct rhythm r = {.difference = difference};
    int64_t remainder = find_rhythm(graph, &r);
    struct text text = {.arena = graph->arena};
    for (int i = 0; remainder >= 0 && i < r.count; i++) {
        if (!matters(&r, remainder, i))
            continue;
        bool always = !remainder && !graph->scope;
        if (always)
            raise_multiple(graph, r.slots[i], r.periods[i]);
        int64_t period = MAX(always ? r.slots[i]->multiple : r.periods[i], 1);
        text_join(&text, ", and ", remainder_text(graph->arena, r.slots[i], period, remainder % period));
    }
    return text.length ? text_string(&text) : NULL;
}

static bool can_stand_for(const struct size *size, const struct size *slot)
{
    return slot->kind == SIZE_SLOT && !slot->is_kept && !size_contains(size, slot) && size->depth <= slot->depth &&
           size->from_data <= slot->from_data;
}

/* The term that divides least is then given by the others, as h / 8 is by 2 * (h / 16), or h by 32 * (h / 32). */
static void equate_finest(struct graph *graph, const struct size *difference)
{
    const struct size_term *finest = NULL;
    int64_t least_divisor = INT64_MAX;
    for (const struct size_term *term = difference->terms; term < difference->terms + difference->count; term++) {
        const struct size *part = term->size;
        if (part->kind != SIZE_SLOT && part->kind != SIZE_QUOTIENT)
            return;
        int64_t divisor = part->kind == SIZE_SLOT ? 1 : part->terms[1].size->most;
        finest = divisor < least_divisor ? term : finest;
        least_divisor = MIN(least_divisor, divisor);
    }
    if (!finest)
        return;

    int64_t sign = finest->factor < 0 ? 1 : -1;
    const struct size *others = size_step(graph->sizes, difference, finest->size, -finest->factor);
    graph_equate(graph, finest->size,
                 size_divide(graph->sizes, size_scale(graph->sizes, others, sign), -sign * finest->factor));
}

void graph_require_equal(struct graph *graph, const struct size *a, const struct size *b)
{
    struct sizes *sizes = graph->sizes;
    a = size_resolve(sizes, a);
    b = size_resolve(sizes, b);
    if (a == b)
        return;

    const struct size *difference = size_step(sizes, a, b, -1);
    const char *reason = ask_for_multiples(graph, difference);
    if (reason) {
        const struct size *room = size_lesser(sizes, difference, size_scale(sizes, difference, -1));
        graph_require_at_most(graph, size_constant(sizes, 0), room, reason);
        if (difference->kind == SIZE_SUM)
            equate_finest(graph, difference);
        return;
    }

    reason = arena_printf(graph->arena, "the sizes %s and %s must be equal", size_text(graph->arena, a),
                          size_text(graph->arena, b));
    graph_require_at_most(graph, a, b, reason);
    graph_require_at_most(graph, b, a, reason);
    if (can_stand_for(b, a))
        graph_equate(graph, a, b);
    else if (can_stand_for(a, b))
        graph_equate(graph, b, a);
}

/* A size from data may be equal to another only from its check on. */
static void resolve_shape(struct graph *graph, struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!shape->varying[axis] || shape->varying[axis]->from_data)
            continue;
        const struct size *size = graph_extent(graph, shape, axis);
        shape->varying[axis] = size_is_constant(size) ? shape->varying[axis] : size;
    }
}

void graph_resolve_sizes(struct graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        resolve_shape(graph, &node->output->shape);
        for (int j = 0; j < node->input_count; j++)
            resolve_shape(graph, &node->inputs[j].shape);
        if (node->kind == NODE_STORE)
            resolve_shape(graph, (struct shape *)&node->places->shape);
    }
}
