#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *separator, const char *text)
{
    size_t used = strlen(err->text);
    snprintf(err->text + used, sizeof err->text - used, "%s%s", separator, text);
}

bool(error_set)(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    err->kind = kind;
    err->is_unsupported = false;
    return false;
}

bool(error_errno)(struct error *err, enum error_kind kind, const char *format, ...)
{
    const char *cause = strerror(errno);
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append(err, ": ", cause);
    err->kind = kind;
    err->is_unsupported = false;
    return false;
}

bool(error_wrap)(struct error *err, const char *format, ...)
{
    char cause[sizeof err->text];
    memcpy(cause, err->text, strlen(err->text) + 1);
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append(err, ": ", cause);
    return false;
}

bool(error_hint)(struct error *err, const char *format, ...)
{
    char line[sizeof err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    append(err, "\n", line);
    return false;
}
