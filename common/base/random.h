#pragma once

#include "common/base/base.h"

/* SplitMix64: small, seedable, and the same on every machine. Not for keys. */
struct random {
    uint64_t state;
};

#define RANDOM_STEP 0x9E3779B97F4A7C15U

static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9U;
    value = (value ^ value >> 27) * 0x94D049BB133111EBU;
    return value ^ value >> 31;
}

static inline uint64_t random_next(struct random *random)
{
    return hash_mix(random->state += RANDOM_STEP);
}

/* In [0, bound). */
static inline int random_below(struct random *random, int bound)
{
    return (int)((random_next(random) >> 32) * (uint64_t)bound >> 32);
}

/* In [0, 1), and exact as a float. */
static inline double random_unit(struct random *random)
{
    return (double)(uint32_t)(random_next(random) >> 40) * 0x1p-24;
}

/* Unpredictable bytes from the kernel. Blocks only until its pool is first ready. */
void random_bytes(void *out, size_t size);
