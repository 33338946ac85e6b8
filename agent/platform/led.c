#include "agent/platform/led.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

enum { CHANGES_PER_SECOND = 8 };

static bool set(const struct led *led, const char *name, const char *value)
{
    return sysfs_write(sysfs_path(led->folder, name).text, value);
}

bool led_find(struct led *led, const char *sysfs)
{
    static const char *const names[] = {"ACT", "led0"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        snprintf(led->folder, sizeof led->folder, "%s/class/leds/%s", sysfs, names[i]);
        if (file_peek(sysfs_path(led->folder, "brightness").text, led->brightness, sizeof led->brightness))
            return true;
    }
    return false;
}

bool led_borrow(struct led *led, const char *sysfs, struct error *err)
{
    if (!led_find(led, sysfs))
        return error_set(
            err, ERROR_REFUSED,
            "it cannot blink: its Linux has no LED named ACT or led0 in %s/class/leds\n"
            "the kernel of hone's image for the Pi 5 does not drive that board's LED; to find a board, unplug its "
            "cable and see which one 'hone boards' shows as lost",
            sysfs);

    char triggers[4096]; /* "none timer [mmc0] heartbeat" */
    file_peek(sysfs_path(led->folder, "trigger").text, triggers, sizeof triggers);
    char *chosen = strchr(triggers, '[');
    TEXT_COPY(led->trigger, chosen ? text_split(&chosen, ']') + 1 : "none");
    bool was_freed = set(led, "trigger", "none") || text_equal(led->trigger, "none");
    if (was_freed && set(led, "brightness", "0"))
        return true;
    (void)error_errno(err, ERROR_REFUSED, "it cannot blink: its agent cannot switch the LED %s", led->folder);
    set(led, "trigger", led->trigger);
    return error_hint(err, "'hone install' lets it");
}

void led_blink(const struct led *led, int seconds)
{
    for (int change = 0; change < seconds * CHANGES_PER_SECOND; change++) {
        set(led, "brightness", change % 2 ? "0" : "255");
        sleep_for(1 / (double)CHANGES_PER_SECOND);
    }
    set(led, "brightness", led->brightness);
    set(led, "trigger", led->trigger);
}
