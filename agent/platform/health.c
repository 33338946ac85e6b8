#include "agent/platform/health.h"

#include "agent/platform/clock_loop.h"
#include "agent/platform/firmware.h"
#include "common/base/file.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <stdio.h>

enum {
    MAX_HWMON_DEVICES = 8,
    /* The low bits of the firmware's word tell of now. Their copies in the high half stick. */
    FIRMWARE_UNDER_VOLTAGE = 0x1,
    FIRMWARE_SLOWED = 0x2 | 0x4,
    FIRMWARE_SOFT_LIMIT = 0x8,
    STICKY_SHIFT = 16,
};
/* A measured clock wobbles by less than this, and no step is so small. */
#define CLOCK_WOBBLE 0.02
/* A timed loop on a sound core finds at least this share of its clock. */
#define FULL_CLOCK 0.95
#define FIRMWARE_WORD "devices/platform/soc/soc:firmware/get_throttled"

static long read_sensor(const struct sensors *sensors, const char *name, int base)
{
    return sysfs_number(sysfs_path(sensors->sysfs, name).text, base);
}

static long read_clock(const struct sensors *sensors, const char *name)
{
    return sysfs_number(sysfs_core_path(sensors->sysfs, sensors->core, name).text, 10);
}

void sensors_aim(struct sensors *sensors, const struct cores *cores)
{
    for (int i = cores->count - 1; i >= 0; i--)
        if (file_exists(sysfs_core_path(sensors->sysfs, cores->order[i], "cpufreq").text))
            sensors->core = cores->order[i];
}

/* Mainline kernels lack the firmware's word, and some report under-voltage through hwmon. */
static bool voltage_alarm(const struct sensors *sensors)
{
    for (int i = 0; i < MAX_HWMON_DEVICES; i++) {
        char file[64], name[32];
        snprintf(file, sizeof file, "class/hwmon/hwmon%d/name", i);
        if (text_starts(sysfs_text(sysfs_path(sensors->sysfs, file).text, name, sizeof name), "rpi_volt")) {
            snprintf(file, sizeof file, "class/hwmon/hwmon%d/in0_lcrit_alarm", i);
            return read_sensor(sensors, file, 10) != 0;
        }
    }
    return false;
}

/* Under these drivers the core boosts as it likes, and Linux shows an average that never stands still. */
static bool core_steers_its_clock(const struct sensors *sensors)
{
    static const char *const drivers[] = {"intel_", "amd-", "acpi-", "cppc_"};
    char driver[32];
    sysfs_text(sysfs_core_path(sensors->sysfs, sensors->core, "cpufreq/scaling_driver").text, driver, sizeof driver);
    for (int i = 0; i < COUNT_OF(drivers); i++)
        if (text_starts(driver, drivers[i]))
            return true;
    return false;
}

static void sample_clock(struct vitals *vitals, const struct sensors *sensors, uint32_t measured_hertz)
{
    wire_Health *health = &vitals->health;
    uint32_t nearest_megahertz = (measured_hertz / 1000 + 500) / 1000;
    health->clock_khz =
        measured_hertz ? 1000 * nearest_megahertz : (uint32_t)read_clock(sensors, "cpufreq/scaling_cur_freq");
    health->top_khz = (uint32_t)read_clock(sensors, "cpufreq/cpuinfo_max_freq");
    health->clock_is_set = health->clock_khz && !core_steers_its_clock(sensors);
    if (!health->clock_is_set)
        return;

    /* The count shows a step there and back between two samples. */
    long transitions = read_clock(sensors, "cpufreq/stats/total_trans");
    vitals->least_khz = vitals->least_khz ? MIN(vitals->least_khz, health->clock_khz) : health->clock_khz;
    vitals->most_khz = MAX(vitals->most_khz, health->clock_khz);
    vitals->clock_moved |= vitals->least_khz < (1 - CLOCK_WOBBLE) * vitals->most_khz;
    vitals->clock_moved |= vitals->samples && transitions != vitals->transitions;
    vitals->transitions = transitions;
}

/* Linux shows the clock that it asked for, which firmware may lower without telling it. */
static void check_clock_by_loop(struct vitals *vitals, const struct sensors *sensors)
{
    uint32_t asked = vitals->health.clock_khz, enough = (uint32_t)(FULL_CLOCK * asked);
    uint32_t found = clock_loop_khz(sensors->core, enough);
    bool governor_stepped = (uint32_t)read_clock(sensors, "cpufreq/scaling_cur_freq") != asked;
    if (found >= enough || governor_stepped)
        return;
    vitals->health.throttled = true;
    vitals->asked_khz = asked;
    vitals->slowed_khz = found;
}

/* A sticky bit that is new since the last sample tells of something that came and went in between. */
static void take_in_word(struct vitals *vitals, uint32_t word)
{
    wire_Health *health = &vitals->health;
    uint32_t past_events = word >> STICKY_SHIFT;
    uint32_t since = word | (vitals->samples ? past_events & ~vitals->past_events : 0);
    bool is_limited = word & FIRMWARE_SOFT_LIMIT;

    vitals->clock_moved |= vitals->samples && is_limited != health->soft_limit;
    vitals->clock_moved |= !is_limited && since & FIRMWARE_SOFT_LIMIT;
    vitals->past_events = past_events;
    health->soft_limit = is_limited;
    health->under_voltage |= (since & FIRMWARE_UNDER_VOLTAGE) != 0;
    health->throttled |= (since & FIRMWARE_SLOWED) != 0;
}

void vitals_sample(struct vitals *vitals, const struct sensors *sensors)
{
    wire_Health *health = &vitals->health;
    struct firmware_state firmware = {0};
    vitals->has_firmware = firmware_ask(sensors->firmware, &firmware);
    if (!vitals->has_firmware) { /* these lag by up to 2 s */
        firmware.throttled = (uint32_t)read_sensor(sensors, FIRMWARE_WORD, 16);
        health->under_voltage |= voltage_alarm(sensors);
    }
    int32_t temperature = (int32_t)read_sensor(sensors, "class/thermal/thermal_zone0/temp", 10);
    health->millidegrees = MAX(health->millidegrees, temperature);
    take_in_word(vitals, firmware.throttled);
    sample_clock(vitals, sensors, firmware.hertz);

    bool has_sensor =
        vitals->has_firmware || temperature || file_exists(sysfs_path(sensors->sysfs, FIRMWARE_WORD).text);
    if (!has_sensor && health->clock_is_set && !sensors->is_emulated)
        check_clock_by_loop(vitals, sensors);
    vitals->samples++;
}

bool vitals_spoil_timing(const struct vitals *vitals, int64_t max_celsius, char *why, size_t size)
{
    const wire_Health *health = &vitals->health;
    double celsius = health->millidegrees / 1e3;
    if (health->under_voltage)
        snprintf(why, size, "under-voltage slows it down; use a stronger power supply or a shorter cable");
    else if (vitals->asked_khz)
        snprintf(why, size,
                 "it is throttled: a timed loop shows %u MHz, where Linux asked for %u; add a heatsink or a fan, or "
                 "use a stronger power supply",
                 vitals->slowed_khz / 1000, vitals->asked_khz / 1000);
    else if (health->throttled)
        snprintf(why, size, "it is too hot at %.1f C, and its firmware throttles it; add a heatsink or a fan", celsius);
    else if (celsius >= (double)max_celsius)
        snprintf(why, size,
                 "it is too hot at %.1f C, and measures only below %d C (max_temperature in agent.conf); "
                 "add a heatsink or a fan",
                 celsius, (int)max_celsius);
    else if (vitals->clock_moved)
        snprintf(why, size,
                 "its clock keeps changing, and was seen from %u to %u MHz; set the governor 'performance', as "
                 "'hone install' does, and keep the board cool",
                 vitals->least_khz / 1000, vitals->most_khz / 1000);
    else
        return false;
    return true;
}
