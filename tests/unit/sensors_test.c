#include "agent/platform/health.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "tests/unit/unit.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#define TEMPERATURE "class/thermal/thermal_zone0/temp"
#define WORD "devices/platform/soc/soc:firmware/get_throttled"
#define CLOCK "devices/system/cpu/cpu0/cpufreq/"

/* What stands in for the driver of /dev/vcio, while `is_present`. */
static struct {
    bool is_present;
    uint32_t word, hertz;
} mailbox;

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's names */
int __real_ioctl(int fd, unsigned long request, ...);
int __wrap_ioctl(int fd, unsigned long request, ...);

int __wrap_ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    uint32_t *call = va_arg(rest, uint32_t *);
    va_end(rest);
    if (!mailbox.is_present || (unsigned)request != _IOWR(100, 0, char *))
        return __real_ioctl(fd, request, call);

    uint32_t *tag = call + 2;
    for (; *tag; tag += 3 + tag[1] / 4) {
        if (*tag == 0x30046 && tag[3] == 0)
            tag[3] = mailbox.word;
        else if (*tag == 0x30047 && tag[3] == 3)
            tag[4] = mailbox.hertz;
        else
            fail_msg("the firmware has no answer to the tag %x", *tag);
    }
    assert_int_equal(call[0], (tag + 1 - call) * 4);
    call[1] = 0x80000000;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static struct vitals vitals;

/* Takes one more sample, after the sensor has changed. */
static const char *trouble_after(const char *sensor, const char *value)
{
    static char why[256];
    const char *name = arena_printf(&test_arena, "sys/%s", sensor);
    assert_ok(make_folders(path_folder(&test_arena, test_path(name)), 0700, &test_error));
    test_file(name, value);
    struct sensors sensors = {.firmware = "/dev/null"};
    TEXT_COPY(sensors.sysfs, test_path("sys"));
    vitals_sample(&vitals, &sensors);
    return vitals_spoil_timing(&vitals, 80, why, sizeof why) ? why : "none";
}

static const char *trouble_with(const char *sensor, const char *value)
{
    vitals = (struct vitals){0};
    return trouble_after(sensor, value);
}

TEST(each_sensor_can_spoil_a_timing)
{
    assert_contains(trouble_with(TEMPERATURE, "81500\n"), "too hot at 81.5 C");
    assert_string_equal(trouble_with(TEMPERATURE, "61000\n"), "none");
    assert_contains(trouble_with(WORD, "60006\n"), "firmware throttles");
    assert_contains(trouble_with(WORD, "50005\n"), "under-voltage");
    assert_string_equal(trouble_with(WORD, "f0000\n"), "none"); /* only in the past */
    assert_string_equal(trouble_with("class/hwmon/hwmon1/name", "rpi_volt\n"), "none");
    assert_contains(trouble_with("class/hwmon/hwmon1/in0_lcrit_alarm", "1\n"), "under-voltage");
    assert_string_equal(trouble_with("class/hwmon/hwmon1/in0_lcrit_alarm", "0\n"), "none");
}

TEST(the_soft_limit_spoils_a_timing_only_as_it_comes_or_goes)
{
    assert_string_equal(trouble_with(WORD, "80008"), "none");
    assert_string_equal(trouble_after(WORD, "80008"), "none");
    assert_true(vitals.health.soft_limit);
    assert_contains(trouble_after(WORD, "80000"), "clock keeps changing");
    assert_string_equal(trouble_with(WORD, "80000"), "none");
    assert_contains(trouble_after(WORD, "80008"), "clock keeps changing");
}

TEST(a_new_sticky_bit_shows_what_happened_between_two_samples)
{
    static const char *const cases[][2] = {
        {"10000", "under-voltage"}, {"20000", "throttles"}, {"40000", "throttles"}, {"80000", "clock keeps changing"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(trouble_with(WORD, "0"), "none");
        assert_contains(trouble_after(WORD, cases[i][0]), cases[i][1]);
        assert_string_equal(trouble_with(WORD, cases[i][0]), "none");
        assert_string_equal(trouble_after(WORD, cases[i][0]), "none");
        assert_string_equal(trouble_after(WORD, "0"), "none"); /* as when Linux clears them */
    }
}

TEST(a_clock_that_moves_spoils_a_timing_unless_the_core_steers_it)
{
    assert_string_equal(trouble_with(CLOCK "scaling_cur_freq", "600000"), "none");
    assert_contains(trouble_after(CLOCK "scaling_cur_freq", "1800000"), "from 600 to 1800 MHz");
    assert_string_equal(trouble_with(CLOCK "stats/total_trans", "7"), "none");
    assert_contains(trouble_after(CLOCK "stats/total_trans", "9"), "clock keeps changing");

    assert_string_equal(trouble_with(CLOCK "scaling_driver", "intel_pstate\n"), "none");
    assert_string_equal(trouble_after(CLOCK "scaling_cur_freq", "3912345"), "none");
    assert_false(vitals.health.clock_is_set);
    assert_string_equal(trouble_with(CLOCK "scaling_driver", "cpufreq-dt\n"), "none");
}

TEST(the_firmware_is_believed_before_stale_files)
{
    mailbox.is_present = true;
    mailbox.word = 0x80008;
    mailbox.hertz = 1200002000;
    assert_string_equal(trouble_with(WORD, "50005"), "none");
    assert_true(vitals.has_firmware && vitals.health.soft_limit);
    assert_int_equal(vitals.health.clock_khz, 1200000);
    mailbox.hertz = 1199998000;
    assert_string_equal(trouble_after(WORD, "0"), "none");
    mailbox.word |= 0x10000;
    assert_contains(trouble_after(WORD, "0"), "under-voltage");
    mailbox.is_present = false;
}

TEST(with_no_sensor_a_loop_finds_a_clock_that_is_lower_than_linux_asked_for)
{
    remove_tree(test_path("sys"));
    assert_string_equal(trouble_with(CLOCK "scaling_cur_freq", "100000"), "none");
    assert_contains(trouble_with(CLOCK "scaling_cur_freq", "50000000"), "where Linux asked for 50000");
    assert_true(vitals.health.throttled);
    assert_string_equal(trouble_with(CLOCK "scaling_driver", "intel_pstate"), "none");
    assert_contains(trouble_with(CLOCK "scaling_driver", "cpufreq-dt"), "it is throttled");
    assert_string_equal(trouble_with(TEMPERATURE, "50000"), "none");
}

int run_sensor_tests(void)
{
    const struct CMUnitTest sensors[] = {
        UNIT_TEST(each_sensor_can_spoil_a_timing),
        UNIT_TEST(the_soft_limit_spoils_a_timing_only_as_it_comes_or_goes),
        UNIT_TEST(a_new_sticky_bit_shows_what_happened_between_two_samples),
        UNIT_TEST(a_clock_that_moves_spoils_a_timing_unless_the_core_steers_it),
        UNIT_TEST(the_firmware_is_believed_before_stale_files),
        UNIT_TEST(with_no_sensor_a_loop_finds_a_clock_that_is_lower_than_linux_asked_for),
    };
    return cmocka_run_group_tests(sensors, NULL, NULL);
}
