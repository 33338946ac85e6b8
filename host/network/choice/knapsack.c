#include "host/network/choice/knapsack.h"

#include <stdlib.h>

struct trade {
    struct lot *lot;
    const struct offer *from, *to;
    double worth; /* seconds saved for each byte */
    int order;
};

static int smaller_first(const void *first, const void *second)
{
    const struct offer *a = first, *b = second;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return a->seconds != b->seconds ? (a->seconds > b->seconds) - (a->seconds < b->seconds) : a->number - b->number;
}

static int worthier_first(const void *first, const void *second)
{
    const struct trade *a = first, *b = second;
    return a->worth != b->worth ? (a->worth < b->worth) - (a->worth > b->worth) : a->order - b->order;
}

/* Afterwards each offer is larger and faster than the one before. */
static void drop_beaten(struct lot *lot)
{
    struct offer *offers = lot->offers.items;
    qsort(offers, (size_t)lot->offers.count, sizeof *offers, smaller_first);
    int kept = 1;
    for (int i = 1; i < lot->offers.count; i++)
        if (offers[i].seconds < offers[kept - 1].seconds)
            offers[kept++] = offers[i];
    lot->offers.count = kept;
}

void fill_knapsack(struct lot lots[], int count, int64_t room)
{
    struct arena scratch = {0};
    LIST(struct trade) trades = {0};
    for (struct lot *lot = lots; lot < lots + count; lot++) {
        drop_beaten(lot);
        lot->taken = lot->offers.items;
        room -= lot->taken->bytes;
        for (const struct offer *to = lot->taken; to < lot->taken + lot->offers.count; to++) {
            for (const struct offer *from = lot->taken; from < to; from++) {
                double worth = (from->seconds - to->seconds) / (double)(to->bytes - from->bytes);
                struct trade trade = {lot, from, to, worth, trades.count};
                LIST_PUSH(&scratch, trades, trade);
            }
        }
    }
    if (trades.count)
        qsort(trades.items, (size_t)trades.count, sizeof *trades.items, worthier_first);

    for (int i = 0; i < trades.count; i++) {
        const struct trade *trade = &trades.items[i];
        int64_t price = trade->to->bytes - trade->from->bytes;
        if (trade->lot->taken == trade->from && price <= room) {
            trade->lot->taken = trade->to;
            room -= price;
        }
    }
    arena_free(&scratch);
}
