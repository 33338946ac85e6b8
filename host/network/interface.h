#pragma once

#include "host/network/network.h"

/* What a network tells its caller: the tables of common/runtime/library.h, and where an agent has its ports. */

/* Each size starts at its greatest, but a state's at 0. */
int64_t *network_first_slots(struct arena *, const struct graph *);

struct library_tables {
    struct bytes ports, sizes, first_slots, text;
};

struct library_tables network_tables(struct arena *, const struct network *);

/* Where each input lies in an agent's region, after the slots; or each output. One more offset is the region's size. */
const int64_t *port_offsets(struct arena *, const struct graph *, const port_list *);
