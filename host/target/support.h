#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* The path of a file or folder that ships with hone, such as "boards". NULL if it is missing. */
const char *support_path(struct arena *, const char *name, struct error *);
