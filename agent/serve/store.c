#include "agent/serve/store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool store_open(struct store *store, struct error *err)
{
    *store = (struct store){.fd = memfd_create("hone-tensors", MFD_CLOEXEC)};
    return store->fd >= 0 || error_errno(err, ERROR_FAULT, "cannot make shared memory");
}

void store_forget(struct store *store)
{
    (void)!ftruncate(store->fd, 0);
    *store = (struct store){.fd = store->fd};
}

uint64_t store_bytes_held(const struct store *store)
{
    uint64_t total = 0;
    for (int slot = 0; slot < MAX_SLOTS; slot++)
        total += store->slots[slot].size;
    return total;
}

static void release(const struct store *store, struct tensor_place *place)
{
    if (place->size)
        fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)place->offset,
                  (off_t)padded_size(place->size));
    *place = (struct tensor_place){0};
}

/* Sets errno on failure. */
static bool renew(struct store *store, struct tensor_place *place, uint64_t size)
{
    release(store, place);
    if (ftruncate(store->fd, (off_t)(store->end + padded_size(size))) != 0)
        return false;
    *place = (struct tensor_place){.offset = store->end, .size = size};
    store->end += padded_size(size);
    return true;
}

void store_grow_spare(struct store *store, uint64_t size)
{
    if (size > store->spare.size && size <= MAX_TENSOR_SIZE)
        renew(store, &store->spare, size);
}

void store_drop_spare(struct store *store)
{
    release(store, &store->spare);
}

bool store_reserve(struct store *store, uint32_t slot, uint64_t size, struct error *err)
{
    if (!slot || slot >= MAX_SLOTS || !size || size > MAX_TENSOR_SIZE)
        return error_set(err, ERROR_REFUSED, "a tensor needs a slot from 1 to %d, and 1 byte to 2 GiB", MAX_SLOTS - 1);
    struct tensor_place *place = &store->slots[slot];
    return place->size == size || renew(store, place, size) || error_errno(err, ERROR_REFUSED, "cannot store a tensor");
}

uint8_t *store_map(const struct store *store, uint32_t slot, struct error *err)
{
    if (slot >= MAX_SLOTS || !store->slots[slot].size) {
        (void)error_set(err, ERROR_REFUSED, "slot %u holds no tensor", slot);
        return NULL;
    }
    const struct tensor_place *place = &store->slots[slot];
    uint8_t *pages =
        mmap(NULL, padded_size(place->size), PROT_READ | PROT_WRITE, MAP_SHARED, store->fd, (off_t)place->offset);
    if (pages != MAP_FAILED)
        return pages + leading_gap(place->size);
    (void)error_errno(err, ERROR_REFUSED, "cannot map a tensor");
    return NULL;
}

void store_unmap(const struct store *store, uint32_t slot, uint8_t *data)
{
    uint64_t size = store->slots[slot].size;
    munmap(data - leading_gap(size), padded_size(size));
}
