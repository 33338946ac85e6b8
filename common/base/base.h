#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define KIB ((int64_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline int64_t divide_up(int64_t value, int64_t step)
{
    return (value + step - 1) / step;
}

static inline int64_t round_up(int64_t value, int64_t step)
{
    return divide_up(value, step) * step;
}

/* For sizes that come from outside: a product that overflows sticks at INT64_MAX, which every limit refuses. */
static inline int64_t checked_product(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* Whether `size` bytes at `offset` lie inside `total`. */
static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t total)
{
    return offset <= total && size <= total - offset;
}
