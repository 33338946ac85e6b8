#pragma once

#include "common/base/base.h"

/* Memory that is freed all at once. Start from {0}; one thread at a time.
 * Allocation never fails: callers bound sizes that come from outside, and exhaustion aborts with a message. */
struct arena {
    struct arena_block *blocks;
    uint8_t *next;
    size_t left;
};

/* Zeroed, and aligned for any scalar. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(struct arena *, const void *data, size_t size);
/* A terminated copy of `length` characters. */
__attribute__((returns_nonnull)) char *arena_string(struct arena *, const char *text, size_t length);
PRINTF_LIKE(2, 3) char *arena_printf(struct arena *, const char *format, ...);
void arena_free(struct arena *);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))

/* A growing array, whose items move as it grows. Start from {0}. */
#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        int count, capacity;                                                                                           \
    }
#define LIST_PUSH(arena, list, ...)                                                                                    \
    ((list).items = arena_grow(arena, (list).items, (list).count, &(list).capacity, sizeof *(list).items),             \
     (list).items[(list).count++] = (__VA_ARGS__))

__attribute__((returns_nonnull)) void *arena_grow(struct arena *, void *items, int count, int *capacity, size_t size);
