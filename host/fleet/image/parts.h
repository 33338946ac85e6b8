#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "host/fleet/listener.h"

/* The folder with an image's parts from Debian, as boards/image/fetch.sh lays them out; or NULL. `kernel` is "stable"
 * or "backports". They are downloaded into the cache, and again when they are a month old, for the security updates. */
const char *fetch_parts(struct arena *, const char *kernel, struct listener *, struct error *);
