#pragma once

#include "host/candidate/search_space.h"
#include "host/network/network.h"

/* The text of NAME.h. Whatever the model or the kernel calls its tensors stays text in it. */
const char *network_header(struct arena *, const char *name, const struct network *);
const char *kernel_header(struct arena *, const char *name, const struct search_space *, const struct candidate *);
/* What that header calls a context: `name` itself, unless a standard header has it. */
const char *context_type(struct arena *, const char *name);
