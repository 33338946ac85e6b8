#include "host/network/weights.h"

#include "common/base/random.h"
#include "common/runtime/library.h"
#include "host/graph/view.h"
#include "host/import/mapping.h"
#include "host/template/template.h"

#include <string.h>

struct originals originals_create(struct arena *arena)
{
    return (struct originals){.by_contents.arena = arena, .by_tensor.arena = arena, .sources.arena = arena};
}

static struct bytes contents_of(const struct tensor *tensor)
{
    return (struct bytes){tensor->data, (size_t)(tensor->count * dtype_size(tensor->dtype))};
}

/* Four streams, so that it runs at the speed of memory. */
static uint64_t hash_contents(struct bytes contents)
{
    uint64_t streams[4] = {contents.size}, hash = 0;
    for (size_t at = 0; at < contents.size; at += sizeof streams) {
        uint64_t words[COUNT_OF(streams)] = {0};
        memcpy(words, contents.data + at, MIN(sizeof words, contents.size - at));
        for (int i = 0; i < COUNT_OF(streams); i++)
            streams[i] = hash_mix(streams[i] ^ words[i]) + RANDOM_STEP;
    }
    for (int i = 0; i < COUNT_OF(streams); i++)
        hash = hash_mix(hash ^ streams[i]);
    return hash;
}

static bool same_contents(const struct tensor *a, const struct tensor *b)
{
    return a->dtype == b->dtype && a->count == b->count && memcmp(a->data, b->data, contents_of(a).size) == 0;
}

/* The first tensor that had these values. Converters and folding both make copies. */
static const struct tensor *original_of(struct originals *originals, const struct tensor *tensor)
{
    void **original = table_insert(&originals->by_tensor, (const void *)&tensor, sizeof(void *));
    if (!*original) {
        uint64_t hash = hash_contents(contents_of(tensor));
        void **first = table_insert(&originals->by_contents, &hash, sizeof hash);
        *first = *first ? *first : (void *)tensor;
        *original = same_contents(*first, tensor) ? *first : (void *)tensor;
        release_mapped_pages();
    }
    return *original;
}

struct view_key {
    const struct tensor *original;
    int64_t offset, sizes[MAX_RANK], strides[MAX_RANK];
};

static struct view_key key_of(struct originals *originals, const struct view *view)
{
    struct view_key key = {.original = original_of(originals, view->tensor), .offset = view->offset};
    for (int axis = 0, used = 0; axis < view->shape.rank; axis++) {
        if (view->shape.sizes[axis] == 1)
            continue;
        key.sizes[used] = view->shape.sizes[axis];
        key.strides[used++] = view->strides[axis];
    }
    return key;
}

const void *originals_source(struct originals *originals, const struct view views[], int count)
{
    struct view_key keys[OPERAND_COUNT];
    for (int i = 0; i < count; i++)
        keys[i] = key_of(originals, &views[i]);
    void **token = table_insert(&originals->sources, keys, (size_t)count * sizeof *keys);
    if (!*token)
        *token = ARENA_NEW(originals->sources.arena, char);
    return *token;
}

uint64_t weights_hash(const struct weights *weights)
{
    uint64_t hash = 0;
    for (int i = 0; i < weights->list.count; i++) {
        const struct weight *weight = &weights->list.items[i];
        for (int j = 0; j < weight->view_count; j++)
            hash = hash_mix(hash ^ hash_contents(contents_of(weight->views[j].tensor))) +
                   (uint64_t)weight->views[j].offset;
        release_mapped_pages();
    }
    return hash;
}

int64_t weights_add(struct weights *weights, const struct view views[], const struct kernel *packing)
{
    struct arena *arena = weights->offsets.arena;
    int count = packing ? packing->parameter_count - 1 : 1;
    const void *key[] = {packing, originals_source(weights->originals, views, count)};
    void **offset = table_insert(&weights->offsets, (const void *)key, sizeof key);
    if (!*offset) {
        const struct view *kept = arena_copy(arena, views, (size_t)count * sizeof *views);
        *offset = arena_copy(arena, &weights->bytes, sizeof weights->bytes);
        LIST_PUSH(arena, weights->list, (struct weight){kept, count, packing, weights->bytes});
        int64_t bytes = round_up(packing ? packed_bytes(packing) : view_bytes(views), REGION_ALIGNMENT);
        weights->bytes += bytes;
        weights->plain_bytes += packing ? 0 : bytes;
    }
    return *(const int64_t *)*offset;
}
