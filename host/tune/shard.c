#include "host/tune/shard.h"

#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SHARDS = 100000 };

bool shard_parse(const char *text, struct shard *out, struct error *err)
{
    char copy[64], *count = copy;
    TEXT_COPY(copy, text);
    const char *index = text_split(&count, '/');
    return (count && parse_integer(text_trim(count), 1, MAX_SHARDS, &out->count) &&
            parse_integer(index, 1, out->count, &out->index)) ||
           error_input(err, "--shard needs K/N, with K from 1 to N and N at most %d, not '%s'\nexample: --shard 1/4",
                       MAX_SHARDS, text);
}

static double work_of(const struct tunable *tunable)
{
    return MAX(tunable->flops * tunable_weight(tunable), 1);
}

static int heavier_first(const void *first, const void *second)
{
    const struct tunable *a = first, *b = second;
    return work_of(a) != work_of(b) ? (work_of(a) < work_of(b)) - (work_of(a) > work_of(b)) : strcmp(a->name, b->name);
}

/* Dealt out back and forth, heaviest first, so that hosts also get as many tasks as each other. */
tunable_list shard_select(struct arena *arena, const tunable_list *all, struct shard shard)
{
    tunable_list own = {0};
    struct tunable *sorted = arena_copy(arena, all->items, (size_t)all->count * sizeof *sorted);
    qsort(sorted, (size_t)all->count, sizeof *sorted, heavier_first);
    for (int i = 0; i < all->count; i++) {
        int64_t place = i % (2 * shard.count);
        if (MIN(place + 1, 2 * shard.count - place) == shard.index)
            LIST_PUSH(arena, own, sorted[i]);
    }
    return own;
}
