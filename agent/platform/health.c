#include "agent/platform/health.h"

#include "agent/platform/firmware.h"
#include "common/base/file.h"
#include "common/base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_HWMON_DEVICES = 8,
    /* The low bits of the Raspberry Pi firmware's word tell of now; the high ones, of any time since boot. */
    FIRMWARE_UNDER_VOLTAGE = 0x1,
    FIRMWARE_SLOWED = 0x2 | 0x4 | 0x8,
};

static long read_sensor(const char *sysfs, const char *name, int base)
{
    char path[PATH_MAX], value[32];
    snprintf(path, sizeof path, "%s/%s", sysfs, name);
    return file_peek(path, value, sizeof value) ? strtol(value, NULL, base) : 0;
}

/* Mainline kernels lack the firmware's word, and some report under-voltage through hwmon. */
static bool voltage_alarm(const char *sysfs)
{
    for (int i = 0; i < MAX_HWMON_DEVICES; i++) {
        char path[PATH_MAX], name[32];
        snprintf(path, sizeof path, "%s/class/hwmon/hwmon%d/name", sysfs, i);
        if (file_peek(path, name, sizeof name) && text_starts(name, "rpi_volt")) {
            snprintf(path, sizeof path, "class/hwmon/hwmon%d/in0_lcrit_alarm", i);
            return read_sensor(sysfs, path, 10) != 0;
        }
    }
    return false;
}

void health_sample(const struct sensors *sensors, wire_Health *health)
{
    const char *sysfs = sensors->sysfs;
    int32_t temperature = (int32_t)read_sensor(sysfs, "class/thermal/thermal_zone0/temp", 10);
    uint32_t clock = (uint32_t)read_sensor(sysfs, "devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", 10);
    long firmware = read_sensor(sysfs, "devices/platform/soc/soc:firmware/get_throttled", 16) |
                    (*sensors->firmware ? firmware_throttled_word(sensors->firmware) : 0);

    health->millidegrees = MAX(health->millidegrees, temperature);
    health->clock_khz = clock; /* the latest: before a job, an idle core may be clocked down */
    health->under_voltage |= (firmware & FIRMWARE_UNDER_VOLTAGE) || voltage_alarm(sysfs);
    health->throttled |= (firmware & FIRMWARE_SLOWED) != 0;
}

bool health_spoils_timing(const wire_Health *health, int64_t max_celsius, char *why, size_t size)
{
    double celsius = health->millidegrees / 1e3;
    if (health->under_voltage)
        snprintf(why, size, "under-voltage slows it down; use a stronger power supply or a shorter cable");
    else if (health->throttled)
        snprintf(why, size, "it is too hot at %.1f C, and its firmware throttles it; add a heatsink or a fan", celsius);
    else if (celsius >= (double)max_celsius)
        snprintf(why, size,
                 "it is too hot at %.1f C, and measures only below %d C (max_temperature in agent.conf); "
                 "add a heatsink or a fan",
                 celsius, (int)max_celsius);
    else
        return false;
    return true;
}
