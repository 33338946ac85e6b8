#pragma once

#include "agent/run/buffers.h"
#include "common/runtime/services.h"

#include <ffi.h>

/* A call with its arguments in place, ready to be made many times. It must not move. */
struct call {
    ffi_cif interface;
    void (*function)(void);
    ffi_type *types[MAX_BUFFERS];
    void *addresses[MAX_BUFFERS];
    union {
        void *pointer;
        uint64_t bytes;
    } values[MAX_BUFFERS];
};

MUST_USE bool call_prepare(struct call *, const wire_Call *, const uint8_t *code, const struct buffers *,
                           struct services *);
/* Makes the call `count` times, and returns the seconds that they took together. */
double call_repeatedly(struct call *, uint32_t count);
