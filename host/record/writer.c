#include "host/record/writer.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_PATIENCE_SECONDS 2.0

bool log_writer_open(struct log_writer *writer, const char *path, struct error *err)
{
    *writer = (struct log_writer){path, open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
    return writer->fd >= 0 || error_errno(err, ERROR_INPUT, "cannot write the log %s", path);
}

void log_writer_time_run(struct log_writer *writer, double start)
{
    writer->start = start;
    writer->started = time(NULL) - llround(clock_now() - start);
}

/* A writer that was stopped while it held the lock must not stop this one. One appending write is safe without it. */
static bool lock(int fd)
{
    for (double deadline = clock_now() + LOCK_PATIENCE_SECONDS; flock(fd, LOCK_EX | LOCK_NB) != 0; sleep_for(0.001))
        if (errno != EWOULDBLOCK || clock_now() > deadline || interrupted())
            return false;
    return true;
}

static void add_run_time(const struct log_writer *writer, json_t *object)
{
    if (writer->start <= 0)
        return;
    json_object_set_new(object, "started", json_integer(writer->started));
    json_object_set_new(object, "elapsed", json_real(round(10 * (clock_now() - writer->start)) / 10));
}

bool log_write(const struct log_writer *writer, json_t *object, struct error *err)
{
    struct arena scratch = {0};
    add_run_time(writer, object);
    char *json = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(7)), last = '\n';
    bool locked = lock(writer->fd);
    off_t size = lseek(writer->fd, 0, SEEK_END);
    if (size > 0)
        (void)!pread(writer->fd, &last, 1, size - 1);
    const char *line = arena_printf(&scratch, "%s%s\n", last == '\n' ? "" : "\n", json ? json : "");

    bool ok = json && write_all(writer->fd, line, strlen(line));
    if (!ok) {
        (void)error_errno(err, ERROR_WORK, "cannot write the log %s", writer->path);
        (void)error_hint(err, "earlier trials are safe: make room, and run the same command to resume");
        if (locked && size >= 0)
            (void)!ftruncate(writer->fd, size);
    }
    flock(writer->fd, LOCK_UN);
    free(json);
    json_decref(object);
    arena_free(&scratch);
    return ok;
}

void log_writer_close(const struct log_writer *writer)
{
    close(writer->fd);
}
