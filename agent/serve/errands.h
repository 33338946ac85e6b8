#pragma once

#include "agent/serve/session.h"

/* The requests that an operator of any version may make. NULL for any other. */
const struct handler *errand_handler(pb_size_t tag);
