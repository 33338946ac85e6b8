#pragma once

#include "common/base/cores.h"
#include "common/wire/protocol.h"

/* What a session, the launcher and a runner share about one job. */

/* A tensor in the store, which is one shared-memory file. */
struct tensor_place {
    uint64_t offset; /* of its first page */
    uint64_t size;   /* 0 in an empty slot */
};

enum { BUFFER_ALIGNMENT = 64, ORDER_OFFSET = 64 * 1024 };

/* Data ends as near the end of its pages as alignment allows, so that an overrun soon meets a guard page. */
size_t padded_size(uint64_t size);
size_t leading_gap(uint64_t size);

/* At the start of the job's file. A kernel can write here, so readers trust nothing in it. */
struct report {
    wire_Verdict verdict;
    bool finished;
};

/* At ORDER_OFFSET in the job's file, and read-only to the runner. The session has checked all of it. */
struct order {
    wire_Job job;
    struct tensor_place slots[MAX_SLOTS];
    struct tensor_place spare; /* in the store, for as many of the scratch buffers as fit */
    struct cores cores;
    size_t blob_size;
    uint8_t blob[];
};

/* Whether every index and size in the job makes sense. */
MUST_USE bool order_check(const wire_Job *, const struct tensor_place slots[], uint32_t entry_count, struct error *);

/* Sets a verdict's outcome and message. Returns false. */
PRINTF_LIKE(3, 4) bool verdict_set(wire_Verdict *, wire_Verdict_Outcome, const char *format, ...);
