/* Spends bytes where they save most time. */
#pragma once

#include "common/base/arena.h"

struct offer {
    int64_t bytes;
    double seconds;
    int number; /* the caller's */
};

/* Offers of which exactly one is taken. */
struct lot {
    LIST(struct offer) offers; /* at least one */
    const struct offer *taken; /* filled in */
};

/* Starts from each lot's smallest offer, and trades up by time saved for each byte while the total stays within `room`.
 * So the total passes `room` only if the least does. Reorders the offers, and drops those that others beat. */
void fill_knapsack(struct lot lots[], int count, int64_t room);
