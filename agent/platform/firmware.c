/* Debian's kernel has neither the firmware's sysfs file nor its hwmon driver, but it has VCHIQ, and with it the
 * firmware's service for text commands. The structures are that driver's ioctl interface, which has no public header.
 */

#include "agent/platform/firmware.h"

#include "common/base/base.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct service {
    struct {
        int name;
        void *callback, *context;
        short version, least_version;
    } identity;
    int opens_at_once, is_polled;
    unsigned handle;
};

struct piece {
    const void *data;
    unsigned size;
};

struct outgoing {
    unsigned handle, count;
    const struct piece *pieces;
};

struct incoming {
    unsigned handle;
    int blocks;
    unsigned size;
    void *data;
};

enum { DRIVER = 0xC4, COMMAND_SERVICE = 'G' << 24 | 'C' << 16 | 'M' << 8 | 'D', PATIENCE_MS = 50 };
#define CONNECT ((int)_IO(DRIVER, 0))
#define OPEN_SERVICE ((int)_IOWR(DRIVER, 2, struct service))
#define SEND ((int)_IOW(DRIVER, 4, struct outgoing))
#define RECEIVE ((int)_IOWR(DRIVER, 8, struct incoming))
#define USE_SERVICE ((int)_IO(DRIVER, 12))

static long ask(int fd)
{
    static const char question[] = "get_throttled";
    struct service service = {{COMMAND_SERVICE, NULL, NULL, 1, 1}, .opens_at_once = true, .is_polled = true};
    if (ioctl(fd, CONNECT, 0UL) != 0 || ioctl(fd, OPEN_SERVICE, &service) != 0 ||
        ioctl(fd, USE_SERVICE, (unsigned long)service.handle) != 0 ||
        ioctl(fd, SEND, &(struct outgoing){service.handle, 1, &(struct piece){question, sizeof question}}) != 0)
        return 0;
    struct {
        int32_t status;
        char text[124]; /* "throttled=0x50005" */
    } answer = {0};
    for (int waited = 0; waited < PATIENCE_MS; waited++) {
        if (ioctl(fd, RECEIVE, &(struct incoming){service.handle, false, sizeof answer - 1, &answer}) >= 0)
            break;
        usleep(1000);
    }
    const char *value = strstr(answer.text, "=0x");
    return value ? strtol(value + 1, NULL, 16) : 0;
}

long firmware_throttled_word(const char *device)
{
    int fd = open(device, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long word = ask(fd);
    close(fd);
    return word;
}
