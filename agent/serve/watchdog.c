#include "agent/serve/watchdog.h"

#include "common/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/watchdog.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { RESET_AFTER_SECONDS = 15 }; /* the most that a Pi's watchdog can count */

bool watchdog_open(struct watchdog *watchdog, const char *device, struct error *err)
{
    *watchdog = (struct watchdog){.fd = *device ? open(device, O_WRONLY | O_CLOEXEC) : -1};
    if (watchdog->fd < 0 && *device && errno == EBUSY)
        return error_input(err, "another program holds the watchdog %s\nif it is systemd, set RuntimeWatchdogSec=off",
                           device);
    if (watchdog->fd < 0)
        return !*device || error_errno(err, ERROR_INPUT, "cannot open the watchdog %s", device);
    int seconds = RESET_AFTER_SECONDS;
    ioctl(watchdog->fd, (int)WDIOC_SETTIMEOUT, &seconds);
    return true;
}

void watchdog_feed(struct watchdog *watchdog)
{
    if (watchdog->fd >= 0 && clock_now() - watchdog->last_fed >= 1 && write(watchdog->fd, ".", 1) == 1)
        watchdog->last_fed = clock_now();
}

void watchdog_close(struct watchdog *watchdog)
{
    if (watchdog->fd < 0)
        return;
    (void)!write(watchdog->fd, "V", 1); /* the driver's sign of an orderly close */
    close(watchdog->fd);
    watchdog->fd = -1;
}
