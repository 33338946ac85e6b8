#include "common/base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each allocation is a block of its own, so that overruns show. */
#ifdef HONE_SANITIZED
enum { SHARED_BLOCK_SIZE = 0 };
#else
enum { SHARED_BLOCK_SIZE = 32 * 1024 };
#endif

struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

static _Noreturn void out_of_memory(size_t count, size_t size)
{
    fprintf(stderr, "hone: out of memory: cannot allocate %zu x %zu bytes\n", count, size);
    abort();
}

static void *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        out_of_memory(1, size);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2)
        out_of_memory(count, size);
    if (total >= SHARED_BLOCK_SIZE / 4)
        return add_block(arena, total);

    total = (size_t)round_up((int64_t)MAX(total, 1), _Alignof(max_align_t));
    if (total > arena->left) {
        arena->next = add_block(arena, SHARED_BLOCK_SIZE);
        arena->left = SHARED_BLOCK_SIZE;
    }
    void *memory = arena->next;
    arena->next += total;
    arena->left -= total;
    return memory;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);

    char *text = arena_alloc(arena, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void *arena_grow(struct arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = MAX(8, count * 2);
    void *larger = arena_alloc(arena, (size_t)*capacity, size);
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    *arena = (struct arena){0};
}
