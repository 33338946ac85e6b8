#pragma once

#include "common/base/error.h"
#include "common/base/text.h"
#include "host/fleet/image/entry.h"
#include "host/fleet/listener.h"

struct wifi {
    const char *ssid;     /* NULL: none */
    const char *password; /* empty for an open network */
};

/* Both arguments are the user's, and may be NULL. */
MUST_USE bool wifi_read(struct arena *, const char *ssid, const char *password_file, struct wifi *out,
                        struct listener *, struct error *);

/* Adds to an initramfs a file of firmware for the Wi-Fi chip, or the Zero 2 W's files of a folder. */
MUST_USE bool add_wifi_firmware(struct arena *, const char *path, entry_list *root, struct error *);
