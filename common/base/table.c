#include "common/base/table.h"

#include "common/base/random.h"

#include <string.h>

struct table_entry {
    const void *key;
    size_t size;
    uint64_t hash;
    void *value;
};

static uint64_t hash_bytes(const uint8_t *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, MIN(sizeof word, size - at));
        hash = hash_mix(hash ^ word);
    }
    return hash;
}

uint64_t hash_text(const char *text)
{
    return hash_bytes((const uint8_t *)text, strlen(text));
}

static struct table_entry *probe(const struct table *table, const void *key, size_t size, uint64_t hash)
{
    for (size_t at = (size_t)hash;; at++) {
        struct table_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0))
            return entry;
    }
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->capacity = MAX(16, 2 * old.capacity);
    table->entries = ARENA_ARRAY(table->arena, struct table_entry, table->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *probe(table, old.entries[i].key, old.entries[i].size, old.entries[i].hash) = old.entries[i];
}

void **table_insert(struct table *table, const void *key, size_t size)
{
    if (2 * table->count >= table->capacity)
        grow(table);
    uint64_t hash = hash_bytes(key, size);
    struct table_entry *entry = probe(table, key, size, hash);
    if (!entry->key) {
        *entry = (struct table_entry){.key = arena_copy(table->arena, key, size), .size = size, .hash = hash};
        table->count++;
    }
    return &entry->value;
}

void *table_find(const struct table *table, const void *key, size_t size)
{
    return table->count ? probe(table, key, size, hash_bytes(key, size))->value : NULL;
}
