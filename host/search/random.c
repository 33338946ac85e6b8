#include "host/search/search.h"

static bool propose(struct search *search, struct candidate out[], int *count, struct error *err)
{
    (void)err;
    int taken = 0;
    while (taken < *count && search_take_random(search, &out[taken]))
        taken++;
    *count = taken;
    return true;
}

const struct tuner random_tuner = {.name = "random", .propose = propose};
