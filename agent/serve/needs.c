#include "agent/serve/needs.h"

#include "agent/platform/governor.h"
#include "agent/platform/led.h"
#include "common/base/file.h"

#include <stdio.h>

static void print_if_present(const char *path)
{
    if (file_exists(path))
        puts(path);
}

void print_needs(const struct agent_config *config)
{
    print_if_present(config->watchdog);
    print_if_present(config->sensors.firmware);
    for (int core = 0; config->hold_clock && core < CPU_SETSIZE; core++)
        print_if_present(governor_path(config->sensors.sysfs, core).text);

    struct led led;
    if (led_find(&led, config->sensors.sysfs)) {
        print_if_present(sysfs_path(led.folder, "trigger").text);
        print_if_present(sysfs_path(led.folder, "brightness").text);
    }
}
