#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* The path of a file or folder that ships with hone, such as "boards". NULL if it is missing. */
const char *support_path(struct arena *, const char *name, struct error *);
/* What to run for `program`: hone's own copy, where it was packed with one, and else the system's. */
const char *support_program(struct arena *, const char *program);
