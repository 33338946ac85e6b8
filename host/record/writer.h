#pragma once

#include "host/record/record.h"

/* Appends to a log. Any number of processes may do so at once. */
struct log_writer {
    const char *path;
    int fd;
    double start;    /* of the run, by clock_now(); or 0 */
    int64_t started; /* the same, since 1970 */
};

MUST_USE bool log_writer_open(struct log_writer *, const char *path, struct error *);
/* From now on, each line says how long the run has taken. */
void log_writer_time_run(struct log_writer *, double start);
/* Takes `object`. On failure the file is as it was. */
MUST_USE bool log_write(const struct log_writer *, json_t *object, struct error *);
void log_writer_close(const struct log_writer *);
