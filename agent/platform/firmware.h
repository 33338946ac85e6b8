#pragma once

#include "common/base/base.h"

/* What a Raspberry Pi's firmware knows, and Linux does not. */
struct firmware_state {
    uint32_t throttled; /* the word that "vcgencmd get_throttled" prints */
    uint32_t hertz;     /* as measured, which is less than Linux has asked for when the firmware slows the cores */
};

/* `device` is the mailbox, /dev/vcio, or /dev/vchiq. False without an answer. */
bool firmware_ask(const char *device, struct firmware_state *out);
