#pragma once

#include "common/base/base.h"

#define NOT_GIVEN (-1)

/* How trials are timed and limited. What the user left NOT_GIVEN follows from the task. */
struct policy {
    int64_t number, repeat, min_repeat_ms, cooldown_ms;
    double compile_seconds, run_seconds;
    double wait_seconds;
};

/* Where a long job says what is going on. Any thread may call it. */
struct listener {
    void (*note)(struct listener *, const char *text);
};

PRINTF_LIKE(2, 3) void listener_note(struct listener *, const char *format, ...);
