/* hone replaces or removes a file only if the file itself shows that hone wrote it. */
#pragma once

#include "common/base/error.h"

/* What one kind of hone's files has always had in it. */
struct mark {
    const char *kind;   /* for messages, such as "a report" */
    const char *start;  /* the text at `offset`, or NULL for any */
    const char *inside; /* a text that follows, or NULL */
    int64_t offset;
    int64_t reach; /* how far beyond `offset` that text may lie; 0 is enough for any header */
};

/* False for all but a plain file, or a link to one. */
bool file_has_mark(const char *path, const struct mark *);

/* Passes if nothing is there, or an empty file, or one with the mark. Fails with ERROR_INPUT, saying what is there. */
MUST_USE bool check_replaceable(const char *path, const struct mark *, struct error *);
