#pragma once

#include "host/record/record.h"

/* Appends to a log. Any number of processes may do so at once. */
struct log_writer {
    const char *path;
    int fd;
};

MUST_USE bool log_writer_open(struct log_writer *, const char *path, struct error *);
/* Takes `object`. On failure the file is as it was. */
MUST_USE bool log_write(const struct log_writer *, json_t *object, struct error *);
void log_writer_close(const struct log_writer *);
