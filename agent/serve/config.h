#pragma once

#include "common/trust/credential.h"

#include <limits.h>

struct agent_config {
    char credential[PATH_MAX];
    char name[MAX_NAME_LENGTH + 1]; /* empty: the credential's */
    char pool[MAX_NAME_LENGTH + 1];
    char listen[272];
    char watchdog[128];
    char sysfs[PATH_MAX / 2];
    int64_t max_memory; /* 0: no cap */
    int64_t max_temperature;
    bool emulated;
};

MUST_USE bool agent_config_read(const char *path, struct agent_config *out, struct error *);
