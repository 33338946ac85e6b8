#pragma once

#include "common/base/error.h"

/* The board's activity LED, taken from its usual duty. */
struct led {
    char folder[1100];
    char trigger[64], brightness[16]; /* as they were */
};

bool led_find(struct led *, const char *sysfs);
MUST_USE bool led_borrow(struct led *, const char *sysfs, struct error *);
/* Blinks it for a while, then gives it back. */
void led_blink(const struct led *, int seconds);
