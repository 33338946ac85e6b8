#pragma once

#include "common/base/base.h"

/* Element types. The numbers travel on the wire. */
enum dtype {
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_I8,
    DTYPE_U8,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_BOOL,
    DTYPE_F16,
    DTYPE_U16, /* this and the next two are only in networks */
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_COUNT,
};

extern const char *const dtype_names[DTYPE_COUNT];

int dtype_size(enum dtype);
bool dtype_is_float(enum dtype);
bool dtype_is_unsigned(enum dtype); /* as bool is */
/* What fills an output before a kernel runs: NaNs, or an unlikely integer. */
uint8_t dtype_poison_byte(enum dtype);

/* One element, of a float type or an integer type. */
union scalar {
    double real;
    int64_t integer;
};

/* `data` may have any alignment. An integer that is stored wraps to its type. */
union scalar dtype_load(enum dtype, const void *data, int64_t index);
void dtype_store(enum dtype, void *data, int64_t index, union scalar);
/* As dtype_store() would round them, but quickly. */
void floats_to_halves(const void *floats, uint16_t out[], int64_t count);

/* Uniform values in [low, high), or [low, high] for integers. The same on every machine. */
struct fill {
    enum dtype dtype;
    uint64_t seed;
    double low, high;
};

/* Whether the range is in order, and within both the type and the integers that a double holds exactly. */
bool fill_valid(enum dtype, double low, double high);
/* Fills elements [first, end) of `data`. */
void fill_values(const struct fill *, void *data, int64_t first, int64_t end);
