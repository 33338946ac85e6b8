#pragma once

#include "host/import/model.h"
#include "host/network/network.h"

/* What a network tells its caller: the tables of common/runtime/library.h, and where an agent has its ports. */

/* Each size starts at its greatest, but a state's at 0. */
int64_t *network_first_slots(struct arena *, const struct graph *);

/* Sizes that follow from a state's can be checked only if it is known how far that has grown. */
enum state_length { STATE_EMPTY, STATE_UNKNOWN };

/* The first slots, but each size that varies takes its value from the files, which must then all agree with it. Each
 * file has the rank of its input. NULL on failure. */
int64_t *network_slots_of_files(struct arena *, const struct graph *, const struct shape_hint files[], int count,
                                enum state_length, struct error *);

struct library_tables {
    struct bytes facts, ports, sizes, states, first_slots, text;
};

struct library_tables network_tables(struct arena *, const struct network *);

/* Where each input lies in an agent's region, after the slots; or each output. One more offset is the region's size. */
const int64_t *port_offsets(struct arena *, const struct graph *, const port_list *);
