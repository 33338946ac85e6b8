/* Walks JSON text without building it. A log may have millions of lines, and Jansson's trees take several times as
 * long as all the rest of reading one. */
#pragma once

#include "common/base/arena.h"

/* The text of one value, within a string that ends in a NUL. Empty for a value that is absent. */
struct span {
    const char *at;
    size_t size;
};

/* A place inside an object or array. */
struct scan {
    const char *at;
    char closer;
    bool started, broken;
};

/* `opener` is '{' or '['. A value of another kind gives a broken scan. */
struct scan scan_open(struct span, char opener);
/* The next member, whose name comes without its quotes; `name` is NULL in an array. False at the end, or once broken.
 */
bool scan_next(struct scan *, struct span *name, struct span *value);

bool span_is(struct span, const char *text);
bool span_is_string(struct span);
bool span_is_integer(struct span);
/* 0 for anything but a finite number. */
double span_number(struct span);
/* A string's text, made printable; "" for anything else. */
char *span_text(struct arena *, struct span);
