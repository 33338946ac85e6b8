/* An assembler or a linker that handles the weights holds them in memory twice. So the tools only make room for them,
 * and the weights are written into the finished files. */
#pragma once

#include "host/network/network.h"

/* Writes two objects in which `symbol` names that room. It is part of the file `object`; that of `room` exists only
 * once it is linked. */
MUST_USE bool weights_reserve(struct arena *, const struct network *, const char *symbol, const char *object,
                              const char *room, struct error *);
/* Packs the weights into an object that has the room, and copies them into a shared library that has it too. */
MUST_USE bool weights_fill(const struct network *, const char *symbol, const char *object, const char *shared,
                           struct error *);
