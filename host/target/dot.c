#include "host/target/dot.h"

#include <assert.h>
#include <string.h>

#define NEEDS(feature) .features = 1U << (feature)
#define PMADDWD                                                                                                        \
    NEEDS(CPU_SSE42), .temporaries = 1, .cost = 1.25, .form = DOT_THEN_ADD,                                            \
        .intrinsics = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.pmaddw.d.512"}

#define VNNI(name)                                                                                                     \
    .cost = 1, .form = DOT_INTO_SUM,                                                                                   \
    .intrinsics = {"llvm.x86.avx512." name ".128", "llvm.x86.avx512." name ".256", "llvm.x86.avx512." name ".512"}

enum { CORTEX_A72 = 0xD08 };

/* The first that fits wins. */
static const struct dot dots[] = {
    {"fmla.f16", DTYPE_F16, DTYPE_F16, DTYPE_F16, 1, NEEDS(CPU_FP16), .cost = 1},
    {"fma", DTYPE_F32, DTYPE_F32, DTYPE_F32, 1, .cost = 1},
    {"vpdpbusd", DTYPE_U8, DTYPE_I8, DTYPE_I32, 4, NEEDS(CPU_AVX512_VNNI), VNNI("vpdpbusd")},
    {"vpdpbusd", DTYPE_U8, DTYPE_I8, DTYPE_I32, 4, NEEDS(CPU_AVX_VNNI), VNNI("vpdpbusd")},
    {"pmaddubsw", DTYPE_U8, DTYPE_I8, DTYPE_I32, 4, .b_max = 64, NEEDS(CPU_SSE42), .temporaries = 2, .cost = 2,
     .form = DOT_IN_HALVES,
     .intrinsics = {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx512.pmaddubs.w.512"}},
    {"vpdpwssd", DTYPE_I16, DTYPE_I16, DTYPE_I32, 2, NEEDS(CPU_AVX512_VNNI), VNNI("vpdpwssd")},
    {"vpdpwssd", DTYPE_I16, DTYPE_I16, DTYPE_I32, 2, NEEDS(CPU_AVX_VNNI), VNNI("vpdpwssd")},
    {"pmaddwd", DTYPE_I16, DTYPE_I16, DTYPE_I32, 2, PMADDWD},
    /* b is extended with zeros, so the high half of a, which holds only its sign, drops out. */
    {"vpdpwssd.half", DTYPE_I32, DTYPE_I16, DTYPE_I32, 1, NEEDS(CPU_AVX512_VNNI), VNNI("vpdpwssd")},
    {"vpdpwssd.half", DTYPE_I32, DTYPE_I16, DTYPE_I32, 1, NEEDS(CPU_AVX_VNNI), VNNI("vpdpwssd")},
    {"pmaddwd.half", DTYPE_I32, DTYPE_I16, DTYPE_I32, 1, PMADDWD},
    {"sdot", DTYPE_I8, DTYPE_I8, DTYPE_I32, 4, NEEDS(CPU_DOTPROD), .cost = 1, .form = DOT_INTO_SUM,
     .intrinsics = {"llvm.aarch64.neon.sdot"}},
    /* These multiply on one pipe and add on the other. */
    {"smull+smlal", DTYPE_I8, DTYPE_I8, DTYPE_I32, 2, .b_max = INT8_MAX, NEEDS(CPU_NEON), CORTEX_A72, .temporaries = 10,
     .cost = 1.05, .form = DOT_TWO_STEPS, .intrinsics = {"llvm.aarch64.neon.saddlp"}},
    {"smull+sadalp", DTYPE_I8, DTYPE_I8, DTYPE_I32, 2, NEEDS(CPU_NEON), CORTEX_A72, .temporaries = 3, .cost = 1.75,
     .form = DOT_PAIRWISE, .intrinsics = {"llvm.aarch64.neon.saddlp"}},
    {"smlal", DTYPE_I16, DTYPE_I16, DTYPE_I32, 1, .cost = 1},
};

static const struct dot x86_shorts = {
    "pmaddubsw.short",
    DTYPE_U8,
    DTYPE_I8,
    DTYPE_I16,
    2,
    NEEDS(CPU_SSE42),
    .cost = 1,
    .form = DOT_THEN_ADD,
    .intrinsics = {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx512.pmaddubs.w.512"}};
static const struct dot neon_shorts = {"smlal.short", DTYPE_I8, DTYPE_I8, DTYPE_I16, 1, .cost = 2};

const struct dot *dot_into_shorts(const struct target *target)
{
    return target->arch == ARCH_X86_64 ? &x86_shorts : &neon_shorts;
}

static bool has_features(const struct target *target, uint32_t features)
{
    return (target->features & features) == features;
}

static bool meets(const struct dot *dot, struct dot_need need)
{
    return dtype_is_float(dot->b) == dtype_is_float(need.operands) && dtype_size(dot->b) >= dtype_size(need.operands) &&
           (dot->products == 1 || !need.one_product) && (!dot->b_max || (need.b_max && need.b_max <= dot->b_max));
}

static bool suits(const struct dot *dot, const struct target *target)
{
    bool right_core = !dot->cpu_part || (dot->cpu_part == target->cpu_part && target->arch == ARCH_AARCH64);
    return right_core && has_features(target, dot->features);
}

const struct dot *dot_find(const struct target *target, struct dot_need need)
{
    const struct dot *dot = dots;
    for (; dot < dots + COUNT_OF(dots) - 1; dot++)
        if (meets(dot, need) && suits(dot, target))
            break;
    assert(meets(dot, need));
    return dot;
}

const struct dot *dot_named(const char *name)
{
    const struct dot *dot = dots;
    while (strcmp(dot->name, name) != 0)
        dot++;
    return dot;
}

bool dots_are_alike(const struct target *target, const struct relative *relative, enum dtype operands)
{
    struct target other = {.arch = target->arch, .features = relative->features, .cpu_part = relative->cpu_part};
    for (const struct dot *dot = dots; dot < dots + COUNT_OF(dots); dot++)
        if (meets(dot, (struct dot_need){.operands = operands}) && suits(dot, target) != suits(dot, &other))
            return false;
    return true;
}

bool dot_is_native(const struct dot *dot, const struct target *target, int vector_bytes)
{
    return has_features(target, dot->features) && vector_bytes >= 16 && vector_bytes <= target_widest_bytes(target);
}
