#include "host/search/search.h"

static bool propose(struct search *search, struct candidate out[], int *count, struct error *err)
{
    (void)err;
    return search_take_each(search, search_take_next, out, count);
}

const struct tuner grid_tuner = {.name = "grid", .propose = propose};
