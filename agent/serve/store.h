#pragma once

#include "agent/run/order.h"

/* A session's tensors. They live in shared memory that kernels can only read, so they outlast a crash. */
struct store {
    int fd;
    uint64_t end;
    struct tensor_place slots[MAX_SLOTS];
    /* Pages for jobs' scratch. Getting fresh ones from Linux for each job can take longer than timing it. */
    struct tensor_place spare;
};

MUST_USE bool store_open(struct store *, struct error *);
void store_forget(struct store *);
uint64_t store_bytes_held(const struct store *);

/* Makes room for `size` bytes in `slot`, dropping what it held. */
MUST_USE bool store_reserve(struct store *, uint32_t slot, uint64_t size, struct error *);
/* If there is no room for that much, the spare stays empty. */
void store_grow_spare(struct store *, uint64_t size);
void store_drop_spare(struct store *);
/* Returns the tensor's bytes, or NULL. */
uint8_t *store_map(const struct store *, uint32_t slot, struct error *);
void store_unmap(const struct store *, uint32_t slot, uint8_t *data);
