#include "host/target/costs.h"

#include "common/base/text.h"

#include <stddef.h>

enum core { CORE_X86, CORE_ARM, CORE_IN_ORDER, CORE_COUNT };

#define COST(key, field, most) key, offsetof(struct costs, field), most

static const struct cost {
    const char *key;
    size_t offset;
    double most;
    double usual[CORE_COUNT];
} costs[] = {
    {COST("sums_in_flight", sums_in_flight, 32), {8, 8, 8}},
    {COST("simple_operation_cycles", simple_operation, 100), {0.35, 0.5, 1}},
    {COST("slow_operation_cycles", slow_operation, 100), {0.5, 1, 1}},
    /* An in-order core moves half a vector a cycle, and does no arithmetic meanwhile. */
    {COST("load_cycles", load, 100), {0.5, 0.5, 2}},
    {COST("store_cycles", store, 100), {1, 1, 2}},
    {COST("tile_load_cycles", tile_load, 100), {0.05, 0.5, 2}},
    {COST("streamed_load_cost", streamed_load, 100), {0.3, 1, 1}},
    {COST("l1_miss_cycles", l1_miss, 1000), {0.16, 2, 2}},
    /* What misses an ARM board's L2 is counted on its bus. */
    {COST("l2_miss_cycles", l2_miss, 1000), {1, 0, 0}},
    {COST("hand_off_cycles", hand_off, 1e6), {2000, 2000, 2000}},
    /* One core of a Pi takes all that its memory gives. A PC's memory can feed several. */
    {COST("bus_growth", bus_growth, 1), {0.5, 0, 0}},
    /* Small boards have the least memory to spend. */
    {COST("added_byte_cycles", added_byte, 1000), {0.25, 0.2, 0.3}},
};
_Static_assert(COUNT_OF(costs) == COST_COUNT, "every cost has a row");

void costs_declare(struct cost_texts *texts, struct setting out[COST_COUNT])
{
    for (int i = 0; i < COST_COUNT; i++)
        out[i] = (struct setting){TEXT_SETTING(costs[i].key, texts->values[i])};
}

bool costs_resolve(enum arch arch, bool in_order, const struct cost_texts *texts, struct costs *out, struct error *err)
{
    enum core core = in_order ? CORE_IN_ORDER : arch == ARCH_X86_64 ? CORE_X86 : CORE_ARM;
    for (int i = 0; i < COST_COUNT; i++) {
        const struct cost *cost = &costs[i];
        const char *text = texts->values[i];
        double *value = (double *)((char *)out + cost->offset);
        *value = cost->usual[core];
        if (*text && !(parse_number(text, value) && *value >= 0 && *value <= cost->most))
            return error_input(err, "%s must be a number from 0 to %.0f, not '%s'", cost->key, cost->most, text);
    }
    return true;
}
