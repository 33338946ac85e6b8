#include "host/search/search.h"

static bool propose(struct search *search, struct candidate out[], int *count, struct error *err)
{
    (void)err;
    return search_take_each(search, search_take_random, out, count);
}

const struct tuner random_tuner = {.name = "random", .propose = propose};
