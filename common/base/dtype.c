#include "common/base/dtype.h"

#include "common/base/random.h"

#include <math.h>
#include <string.h>

const char *const dtype_names[DTYPE_COUNT] = {"f32", "f64",  "i8",  "u8",  "i16", "i32",
                                              "i64", "bool", "f16", "u16", "u32", "u64"};

union element {
    float f32;
    double f64;
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t f16;
    int32_t i32;
    int64_t i64;
};

int dtype_size(enum dtype dtype)
{
    static const int sizes[DTYPE_COUNT] = {4, 8, 1, 1, 2, 4, 8, 1, 2, 2, 4, 8};
    return sizes[dtype];
}

bool dtype_is_float(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F64 || dtype == DTYPE_F16;
}

bool dtype_is_unsigned(enum dtype dtype)
{
    return dtype == DTYPE_U8 || dtype == DTYPE_BOOL || (dtype >= DTYPE_U16 && dtype <= DTYPE_U64);
}

uint8_t dtype_poison_byte(enum dtype dtype)
{
    return dtype_is_float(dtype) ? 0xFF : 0xA5;
}

static double from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t to_half(double value)
{
    int sign = signbit(value) ? 0x8000 : 0, exponent;
    double magnitude = fabs(value);
    if (!(magnitude < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7E00 : 0x7C00));
    frexp(MAX(magnitude, 0x1p-14), &exponent);
    /* A fraction that rounds up to 2048 carries into the exponent, as it should. */
    return (uint16_t)(sign | (((exponent + 13) << 10) + (int)rint(ldexp(magnitude, 11 - exponent))));
}

void floats_to_halves(const void *floats, uint16_t out[], int64_t count)
{
    enum { DROPPED = 13, REBIAS = (127 - 15) << 23, LEAST_NORMAL = REBIAS + (1 << 23), LARGEST = 0x477FE000 };
    for (int64_t i = 0; i < count; i++) {
        union element element = {.i64 = 0};
        memcpy(&element, (const uint8_t *)floats + i * (int64_t)sizeof(float), sizeof(float));
        int32_t magnitude = element.i32 & INT32_MAX;
        if (magnitude < LEAST_NORMAL || magnitude > LARGEST) {
            out[i] = to_half(element.f32);
            continue;
        }
        int32_t to_nearest_even = (1 << (DROPPED - 1)) - 1 + (magnitude >> DROPPED & 1);
        out[i] = (uint16_t)(((uint32_t)element.i32 >> 16 & 0x8000) |
                            (uint32_t)(magnitude - REBIAS + to_nearest_even) >> DROPPED);
    }
}

union scalar dtype_load(enum dtype dtype, const void *data, int64_t index)
{
    union element element = {.i64 = 0};
    memcpy(&element, (const uint8_t *)data + index * dtype_size(dtype), (size_t)dtype_size(dtype));
    switch (dtype) {
    case DTYPE_F32:
        return (union scalar){.real = element.f32};
    case DTYPE_F64:
        return (union scalar){.real = element.f64};
    case DTYPE_F16:
        return (union scalar){.real = from_half(element.f16)};
    case DTYPE_I8:
        return (union scalar){.integer = element.i8};
    case DTYPE_I16:
        return (union scalar){.integer = element.i16};
    case DTYPE_I32:
        return (union scalar){.integer = element.i32};
    case DTYPE_BOOL:
        return (union scalar){.integer = element.u8 != 0};
    default:
        return (union scalar){.integer = element.i64};
    }
}

void dtype_store(enum dtype dtype, void *data, int64_t index, union scalar value)
{
    union element element = {.i64 = value.integer}; /* every supported machine is little-endian */
    if (dtype == DTYPE_F32)
        element.f32 = (float)value.real;
    else if (dtype == DTYPE_F16)
        element.f16 = to_half(value.real);
    memcpy((uint8_t *)data + index * dtype_size(dtype), &element, (size_t)dtype_size(dtype));
}

bool fill_valid(enum dtype dtype, double low, double high)
{
    if (dtype_is_float(dtype))
        return low <= high && low >= -1e38 && high <= 1e38;
    double bound = dtype == DTYPE_U8 ? 256 : ldexp(1, MIN(8 * dtype_size(dtype) - 1, 52));
    return low <= high && low >= (dtype == DTYPE_U8 ? 0 : -bound) && high < bound && low == rint(low) &&
           high == rint(high);
}

void fill_values(const struct fill *fill, void *data, int64_t first, int64_t end)
{
    struct random random = {hash_mix(fill->seed) + (uint64_t)first * RANDOM_STEP};
    double span = fill->high - fill->low;
    if (fill->dtype == DTYPE_F32) { /* nearly all data, so worth a loop of its own */
        for (int64_t i = first; i < end; i++)
            ((float *)data)[i] = (float)(fill->low + span * random_unit(&random));
        return;
    }
    for (int64_t i = first; i < end; i++) {
        union scalar value;
        if (dtype_is_float(fill->dtype))
            value.real = fill->low + span * random_unit(&random);
        else
            value.integer = (int64_t)fill->low + (int64_t)(random_next(&random) % ((uint64_t)span + 1));
        dtype_store(fill->dtype, data, i, value);
    }
}
