#pragma once

#include "common/runtime/services.h"

#include <stddef.h>

/* What a built library's runtime and its generated code know of each other. */

/* Generated code finds its memory in an array of pointers. In a library, the last two are the caller's arrays of
 * pointers. On an agent they hold the tensors themselves. */
enum {
    REGION_WEIGHTS,
    REGION_WORKSPACE,
    REGION_SCRATCH,
    REGION_TIMES,
    REGION_SLOTS,
    REGION_INPUTS,
    REGION_OUTPUTS,
    REGION_COUNT,
};
enum { REGION_ALIGNMENT = 64, MAX_PORT_RANK = 8 };

/* A slot is an int64_t that a context keeps, such as a size or a loop's counter. */
enum {
    SLOT_STATUS,  /* the number of the check that the latest run failed, or 0 */
    SLOT_STARTED, /* 0 until a run has given the state its first values */
    SLOT_SEEDED,  /* 1 if hone has made up the inputs, only to time the run. Their values then fail no check */
    FIRST_FREE_SLOT,
};

/* What a context takes beside its workspace and scratch: its header, and the pages that describe its threads. */
enum { CONTEXT_BYTES = REGION_ALIGNMENT + 16 * 1024 };

/* These four have the same layout on every architecture. */
struct network_facts {
    uint64_t workspace_bytes, shared_scratch_bytes, thread_scratch_bytes;
    uint64_t slots_offset; /* in the workspace */
    uint64_t identity;     /* a hash of the network and its weights, by which it knows its own saved state */
    uint32_t cpu_features, threads, input_count, output_count, slot_count, size_count, state_count;
    uint32_t key_slot; /* 0, or the first of two that hold the halves of a run's key to its random numbers */
};

struct port_facts {
    int32_t rank, is_empty;
    int32_t sizes[MAX_PORT_RANK];
    int32_t slots[MAX_PORT_RANK]; /* of an output: where the size is if it varies; else 0 */
};

struct size_facts {
    int32_t name; /* where it is in the text */
    int32_t slot, least, most;
    int32_t is_kept; /* it is a state's */
};

/* A state is rows, each with room for its greatest number of entries. */
struct state_facts {
    uint64_t offset; /* in the workspace */
    uint32_t rows, row_bytes, entry_bytes;
    uint32_t slot; /* which holds the number of entries; 0 if a row is always full */
};

#pragma GCC visibility push(hidden)
extern const struct network_facts hone_network_facts;
extern const struct port_facts hone_network_ports[];
extern const struct size_facts hone_network_sizes[];
extern const struct state_facts hone_network_states[];
extern const int64_t hone_network_first_slots[];
extern const char hone_network_text[]; /* the description, and then the sizes' names */
extern const uint8_t hone_network_weights[];
void hone_network_run(struct services *, void *const regions[]);
#pragma GCC visibility pop

/* `hone build` renames these to NAME_create and so on, and hides every other symbol. */
#pragma GCC visibility push(default)
struct context;
struct context *hone_library_create(int threads);
int hone_library_run(struct context *, const void *const inputs[], void *const outputs[]);
int hone_library_set_size(struct context *, const char *name, int64_t size);
int64_t hone_library_get_size(const struct context *, const char *name);
int hone_library_output_shape(const struct context *, int output, int64_t shape[]);
void hone_library_reset(struct context *);
void hone_library_seed(struct context *, uint64_t seed);
int hone_library_rewind(struct context *, const char *name, int64_t size);
size_t hone_library_save_state(const struct context *, void *bytes, size_t room);
int hone_library_load_state(struct context *, const void *bytes, size_t size);
const char *hone_library_describe(void);
void hone_library_destroy(struct context *);
#pragma GCC visibility pop
