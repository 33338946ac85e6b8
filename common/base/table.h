#pragma once

#include "common/base/arena.h"

/* A hash table from byte strings to pointers. Start from {.arena = ...}. Keys are copied. */
struct table {
    struct arena *arena;
    struct table_entry *entries;
    size_t capacity, count;
};

/* Where the key's value is, until the next insertion. A new key's value is NULL. */
void **table_insert(struct table *, const void *key, size_t size);
void *table_find(const struct table *, const void *key, size_t size);
/* The same on every machine and in every release: logs hold digests that are made with it. */
uint64_t hash_text(const char *);
