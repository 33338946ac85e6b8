#pragma once

#include "host/network/network.h"

#define DEFAULT_BUILD_SECONDS 600.0

/* A network, or else one config of a user's kernel. */
struct library {
    const char *name, *folder;
    const struct network *network;
    const struct search_space *search_space;
    struct candidate candidate;
};

/* The programs that hone runs to link a library. */
extern const char *const needed_tools[];
extern const int needed_tool_count;

/* Writes NAME.h, libNAME.a, libNAME.so, and the files for CMake and pkg-config. If it fails, the folder's old ones stay
 * as they were. */
MUST_USE bool library_build(const struct library *, double limit_seconds, struct error *);
