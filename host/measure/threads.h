#pragma once

#include "host/measure/executor.h"
#include "host/measure/measurers.h"

/* A driver with a thread for each executor. Compiling never uses the cores that a board of this machine measures on;
 * with no core to spare, the two alternate.
 *
 * It lays the cores out for these measurers, but takes none of them yet. NULL on failure. */
struct driver *threads_start(struct arena *, measurer_list, struct error *);
/* Ends the threads, cutting short whatever they are doing. The rest of the process is not interrupted. */
void threads_stop(struct driver *);
