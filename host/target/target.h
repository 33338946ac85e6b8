#pragma once

#include "common/base/error.h"
#include "common/wire/machine.h"
#include "host/target/costs.h"

enum { TARGET_NAME_SIZE = 64, MAX_RELATIVES = 4 };

/* Another target that the same board can have: the one that a target refines, or one that refines it. */
struct relative {
    char name[TARGET_NAME_SIZE];
    uint32_t features, cpu_part;
};

/* A kind of processor, as a profile in boards/ describes it. Plain data, so it can be copied to a worker. */
struct target {
    char name[TARGET_NAME_SIZE];
    enum arch arch;
    char llvm_cpu[32];
    char qemu_cpu[32]; /* empty when QEMU cannot emulate it */
    uint32_t features;
    uint32_t cpu_part; /* ARM's number for the core; 0 fits any */
    int lanes;         /* floats in a vector */
    int registers;
    int multiply_adds_per_cycle;
    int cores;
    int64_t l1, l2;       /* bytes for one core, when all are busy */
    int64_t shared_cache; /* bytes of the last cache, if cores share it and it is small enough to count on; or 0 */
    bool in_order;        /* it waits for each load that misses, and cannot load a vector beside a multiply-add */
    bool large_cache;     /* a further cache holds what layers pass on, so only weights come from main memory */
    bool needs_prefetch;  /* its own prefetchers follow too few streams */
    struct costs costs;
    int megahertz, memory_mb_per_s;                /* 0 where the profile gives none */
    double memory_bytes_per_cycle, memory_latency; /* of main memory, for one core; the latter in cycles */
    char refines[TARGET_NAME_SIZE];                /* the less exact target that its boards also fit, or empty */
    struct relative relatives[MAX_RELATIVES];
    int relative_count;
};

static inline int target_vector_bytes(const struct target *target)
{
    return target->lanes * (int)sizeof(float);
}

/* Of its instructions, whatever vectors its profile prefers. */
static inline int target_widest_bytes(const struct target *target)
{
    return target->features & 1U << CPU_AVX512 ? 64 : target->features & 1U << CPU_AVX2 ? 32 : 16;
}

/* NEON multiplies by one lane of a register, so it holds x in registers; x86 spreads each element as it loads it. */
static inline bool target_holds_x(const struct target *target)
{
    return target->arch != ARCH_X86_64;
}

static inline bool target_converts_halves(const struct target *target)
{
    return target->arch != ARCH_X86_64 || target->features & 1U << CPU_AVX2;
}

static inline bool target_computes_in_halves(const struct target *target)
{
    return target->features & 1U << CPU_FP16;
}

/* What a board says of itself. */
struct processor {
    enum arch arch;
    uint32_t features, cpu_part;
    int cores;
};

/* `name` is "native", a profile in boards/, or the path of one. */
MUST_USE bool target_load(const char *name, struct target *out, struct error *);
/* Whether boards/ has a profile of that name. */
bool target_is_shipped(const char *name);
/* From the text of a profile. */
MUST_USE bool target_parse(const char *file_name, const char *profile, struct target *out, struct error *);
/* The profile that fits a processor most closely. */
MUST_USE bool target_detect(const struct processor *, struct target *out, struct error *);
/* Whether code for the target belongs on this processor; if not, says why. */
MUST_USE bool target_fits(const struct target *, const struct processor *, struct error *);
/* NULL if the target has no relative of that name. */
const struct relative *target_relative(const struct target *, const char *name);

/* LLVM's names for the features of dot instructions, each as "+name" or "-name". Returns how many. */
enum { MAX_DOT_FEATURES = 2 };
int target_dot_features(const struct target *, const char *out[MAX_DOT_FEATURES]);
/* The triple that LLVM and clang know the architecture by. */
const char *arch_triple(enum arch);

/* The profile's clock, or a usual one. */
double target_hertz(const struct target *);
/* The bytes that each of these threads can keep out of main memory. */
int64_t target_cache(const struct target *, int threads);
