#pragma once

#include "agent/platform/health.h"
#include "common/trust/credential.h"

#include <limits.h>

struct agent_config {
    char credential[PATH_MAX];
    char state[PATH_MAX];           /* the folder for upgrades and revocations */
    char name[MAX_NAME_LENGTH + 1]; /* empty: the credential's */
    char pool[MAX_NAME_LENGTH + 1];
    char listen[272], tracker[272];
    char watchdog[128];
    struct sensors sensors;
    int64_t max_memory; /* 0: no cap */
    int64_t max_temperature;
    bool emulated, may_reboot, hold_clock;
};

MUST_USE bool agent_config_read(const char *path, struct agent_config *out, struct error *);
