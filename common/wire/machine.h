#pragma once

#include "common/base/base.h"
#include "common/runtime/cpu.h"

/* An instruction set with its calling convention. Blobs store these numbers. */
enum arch { ARCH_X86_64, ARCH_AARCH64, ARCH_ARMV7, ARCH_COUNT };

#if defined(__x86_64__)
#define OWN_ARCH ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCH ARCH_AARCH64
#else
#define OWN_ARCH ARCH_ARMV7
#endif

extern const char *const arch_names[ARCH_COUNT];
extern const char *const cpu_feature_names[CPU_FEATURE_COUNT];

/* The name of one feature that `needed` has and `present` lacks, or NULL. */
const char *missing_feature(uint32_t needed, uint32_t present);
