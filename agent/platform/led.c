#include "agent/platform/led.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CHANGES_PER_SECOND = 8 };

struct path {
    char text[PATH_MAX];
};

static struct path file_of(const struct led *led, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", led->folder, name);
    return path;
}

static bool set(const struct led *led, const char *name, const char *value)
{
    int fd = open(file_of(led, name).text, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = write_all(fd, value, strlen(value));
    close(fd);
    return ok;
}

bool led_borrow(struct led *led, const char *sysfs, struct error *err)
{
    static const char *const names[] = {"ACT", "led0"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        snprintf(led->folder, sizeof led->folder, "%s/class/leds/%s", sysfs, names[i]);
        if (!file_peek(file_of(led, "brightness").text, led->brightness, sizeof led->brightness))
            continue;
        char triggers[4096]; /* "none timer [mmc0] heartbeat" */
        file_peek(file_of(led, "trigger").text, triggers, sizeof triggers);
        char *chosen = strchr(triggers, '[');
        TEXT_COPY(led->trigger, chosen ? text_split(&chosen, ']') + 1 : "none");
        set(led, "trigger", "none");
        return set(led, "brightness", "0") || error_errno(err, ERROR_REFUSED, "cannot switch the LED %s", led->folder);
    }
    return error_set(err, ERROR_REFUSED, "it has no LED named ACT or led0 in %s/class/leds", sysfs);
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
