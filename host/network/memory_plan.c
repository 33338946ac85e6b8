#include "host/network/memory_plan.h"

#include "common/runtime/library.h"

#include <stdlib.h>
#include <string.h>

static int largest_first(const void *a, const void *b)
{
    const struct allocation *x = *(struct allocation *const *)a, *y = *(struct allocation *const *)b;
    return x->bytes != y->bytes ? (x->bytes < y->bytes) - (x->bytes > y->bytes) : (x > y) - (x < y);
}

/* From the largest down, each takes the lowest gap that fits. */
int64_t plan_memory(struct allocation allocations[], int count)
{
    struct arena scratch = {0};
    struct allocation **by_size = ARENA_ARRAY(&scratch, struct allocation *, count),
                      **by_offset = ARENA_ARRAY(&scratch, struct allocation *, count);
    for (int i = 0; i < count; i++)
        by_size[i] = &allocations[i];
    qsort((void *)by_size, (size_t)count, sizeof *by_size, largest_first);

    int64_t total = 0;
    for (int placed = 0; placed < count; placed++) {
        struct allocation *next = by_size[placed];
        next->offset = 0;
        for (int i = 0; i < placed && by_offset[i]->offset < next->offset + next->bytes; i++)
            if (by_offset[i]->first <= next->last && next->first <= by_offset[i]->last)
                next->offset =
                    MAX(next->offset, round_up(by_offset[i]->offset + by_offset[i]->bytes, REGION_ALIGNMENT));
        int position = placed;
        for (; position > 0 && by_offset[position - 1]->offset > next->offset; position--)
            by_offset[position] = by_offset[position - 1];
        by_offset[position] = next;
        total = MAX(total, round_up(next->offset + next->bytes, REGION_ALIGNMENT));
    }
    arena_free(&scratch);
    return total;
}
