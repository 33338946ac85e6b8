#include "agent/serve/config.h"

#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/text.h"
#include "common/wire/machine.h"

enum { CONFIG_VERSION = 1 };

bool agent_config_read(const char *path, struct agent_config *out, struct error *err)
{
    /* A Pi slows down from 80 C; a laptop runs hotter than that by design. */
    static const int usual_limits[ARCH_COUNT] = {[ARCH_X86_64] = 100, [ARCH_AARCH64] = 80, [ARCH_ARMV7] = 80};
    *out = (struct agent_config){.max_temperature = usual_limits[OWN_ARCH], .hold_clock = true};
    TEXT_COPY(out->state, ".");
    TEXT_COPY(out->pool, DEFAULT_POOL);
    TEXT_COPY(out->sensors.sysfs, "/sys");
    TEXT_COPY(out->sensors.firmware, "/dev/vcio");
    const struct setting settings[] = {
        {TEXT_SETTING("credential", out->credential), .required = true},
        {TEXT_SETTING("state", out->state)},
        {TEXT_SETTING("name", out->name)},
        {TEXT_SETTING("pool", out->pool)},
        {ADDRESS_SETTING("listen", out->listen)},
        {ADDRESS_SETTING("tracker", out->tracker)},
        {TEXT_SETTING("watchdog", out->watchdog)},
        {TEXT_SETTING("sysfs", out->sensors.sysfs)},
        {TEXT_SETTING("firmware", out->sensors.firmware)},
        {.key = "max_memory", .type = SETTING_BYTES, .value = &out->max_memory, .min = MIB, .max = 1024 * GIB},
        {.key = "max_temperature", .type = SETTING_INTEGER, .value = &out->max_temperature, .min = 20, .max = 150},
        {.key = "emulated", .type = SETTING_BOOLEAN, .value = &out->emulated},
        {.key = "may_reboot", .type = SETTING_BOOLEAN, .value = &out->may_reboot},
        {.key = "hold_clock", .type = SETTING_BOOLEAN, .value = &out->hold_clock},
    };
    if (!settings_read(path, CONFIG_VERSION, settings, COUNT_OF(settings), err))
        return false;

    struct arena scratch = {0};
    TEXT_COPY(out->credential, arena_printf(&scratch, "%s", path_beside(&scratch, path, out->credential)));
    TEXT_COPY(out->state, arena_printf(&scratch, "%s", path_beside(&scratch, path, out->state)));
    arena_free(&scratch);
    return true;
}
