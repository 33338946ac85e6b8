#pragma once

#include "host/fleet/keys.h"

struct image_plan {
    const char *target; /* "rpi3" or "rpi4" */
    const char *path;
    const char *key_name, *tracker, *pool;
};

/* Writes an SD card's image, with a new key. The first call downloads Debian's parts into the cache. */
MUST_USE bool image_write(struct arena *, const struct keys *, const struct image_plan *, struct listener *,
                          struct error *);
