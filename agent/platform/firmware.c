/* Raspberry Pi's kernel has the firmware's mailbox. Debian's lacks it, but has VCHIQ, and with it the firmware's
 * service for text commands. The structures are those drivers' ioctl interfaces, which have no public header. */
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

enum { GET_THROTTLED = 0x30046, GET_MEASURED_CLOCK = 0x30047, ARM_CLOCK = 3 };
#define MAILBOX_CALL ((int)_IOWR(100, 0, char *))
#define MAILBOX_ANSWERED 0x80000000U

static bool ask_mailbox(int fd, struct firmware_state *out)
{
    /* A value in the first question would clear those sticky bits, which Linux reads too. */
    struct {
        uint32_t size, status;
        struct {
            uint32_t name, room, status, values[2];
        } questions[2];
        uint32_t end;
    } call = {sizeof call, 0, {{GET_THROTTLED, 8}, {GET_MEASURED_CLOCK, 8, 0, {ARM_CLOCK}}}};
    if (ioctl(fd, MAILBOX_CALL, &call) != 0 || call.status != MAILBOX_ANSWERED)
        return false;
    *out = (struct firmware_state){call.questions[0].values[0], call.questions[1].values[1]};
    return true;
}

/* Answers are like "throttled=0x50005" and "frequency(48)=1200000000". */
static bool ask_in_words(int fd, unsigned handle, const char *question, uint32_t *out)
{
    if (ioctl(fd, SEND, &(struct outgoing){handle, 1, &(struct piece){question, (unsigned)strlen(question) + 1}}) != 0)
        return false;

    struct {
        int32_t status;
        char text[124];
    } answer = {0};
    for (int waited = 0; waited < PATIENCE_MS; waited++) {
        if (ioctl(fd, RECEIVE, &(struct incoming){handle, false, sizeof answer - 1, &answer}) >= 0)
            break;
        usleep(1000);
    }
    const char *value = strchr(answer.text, '=');
    if (!value || answer.status)
        return false;
    *out = (uint32_t)strtoul(value + 1, NULL, 0);
    return true;
}

static bool ask_command_service(int fd, struct firmware_state *out)
{
    struct service service = {{COMMAND_SERVICE, NULL, NULL, 1, 1}, .opens_at_once = true, .is_polled = true};
    return ioctl(fd, CONNECT, 0UL) == 0 && ioctl(fd, OPEN_SERVICE, &service) == 0 &&
           ioctl(fd, USE_SERVICE, (unsigned long)service.handle) == 0 &&
           ask_in_words(fd, service.handle, "get_throttled", &out->throttled) &&
           ask_in_words(fd, service.handle, "measure_clock arm", &out->hertz);
}

bool firmware_ask(const char *device, struct firmware_state *out)
{
    int fd = open(device, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool answered = ask_mailbox(fd, out) || ask_command_service(fd, out);
    close(fd);
    return answered;
}
