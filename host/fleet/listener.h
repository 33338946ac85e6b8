#pragma once

#include "common/base/base.h"

/* Where a long job says what is going on. Any thread may call it. */
struct listener {
    void (*note)(struct listener *, const char *text);
};

PRINTF_LIKE(2, 3) void listener_note(struct listener *, const char *format, ...);
