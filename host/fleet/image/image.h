#pragma once

#include "common/base/own_file.h"
#include "host/fleet/image/wifi.h"
#include "host/fleet/keys.h"

/* A kind of board that an image can boot. */
struct image_target {
    const char *name;
    const char *parts, *kernel; /* as fetch.sh names them */
    const char *overlay;        /* of boards/overlays, or NULL */
    const char *overlay_alias;  /* another name by which the firmware asks for it, or NULL */
    bool has_ethernet;
};

/* NULL, with the names that there are, unless `name` is one. It may be NULL. */
const struct image_target *image_target_named(const char *name, struct error *);

struct image_plan {
    const struct image_target *target;
    const char *card, *netboot; /* the file and the folder to write; either may be NULL */
    const char *key_name, *tracker, *pool;
    struct wifi wifi;
    string_list firmware; /* the user's paths */
};

/* Of a card's image. */
extern const struct mark image_mark;

/* Writes the system, with a new key. The caller has checked that it may replace what is there. */
MUST_USE bool image_write(struct arena *, const struct keys *, const struct image_plan *, struct listener *,
                          struct error *);
