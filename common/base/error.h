#pragma once

#include "common/base/base.h"

enum error_kind {
    ERROR_WORK,    /* the work itself failed */
    ERROR_INPUT,   /* a bad argument or file */
    ERROR_FAULT,   /* a board or link failed us; trying again may help */
    ERROR_REFUSED, /* a peer said no; trying again will not help */
    ERROR_INTERRUPTED,
};

struct error {
    enum error_kind kind;
    bool is_unsupported; /* of ERROR_INPUT: hone lacks a feature, or has met a limit of its own */
    char text[8192];
};

/* These always return false, so that a failing function can return their result. */
PRINTF_LIKE(3, 4) bool error_set(struct error *err, enum error_kind kind, const char *format, ...);
/* Like error_set, and appends what errno says. */
PRINTF_LIKE(3, 4) bool error_errno(struct error *err, enum error_kind kind, const char *format, ...);
/* Puts context in front: "context: cause". */
PRINTF_LIKE(2, 3) bool error_wrap(struct error *err, const char *format, ...);
/* Adds a line below, such as what to do next. */
PRINTF_LIKE(2, 3) bool error_hint(struct error *err, const char *format, ...);

/* The comma shows the result to static analysis, which does not look into variadic functions. */
#define error_set(...) (error_set(__VA_ARGS__), false)
#define error_errno(...) (error_errno(__VA_ARGS__), false)
#define error_wrap(...) (error_wrap(__VA_ARGS__), false)
#define error_hint(...) (error_hint(__VA_ARGS__), false)
#define error_input(err, ...) error_set(err, ERROR_INPUT, __VA_ARGS__)
