/* Every kind of argument, libm, memcpy, intrinsics, and data that holds pointers. */
#pragma hone knob STEP 1 2 4
#pragma hone knob REAL float double
#pragma hone require STEP < 4
#pragma hone arg value i8 small - 3
#pragma hone arg in f32[64] x range 0.5 2
#pragma hone arg value f64 precise 0.125
#pragma hone arg in u8[64] order range 0 63
#pragma hone arg value i64 large 6000000000
#pragma hone arg inout f64[64] total
#pragma hone arg value f32 gain 1.5
#pragma hone arg out i16[64] copy
#pragma hone arg value u8 byte 200

#include <math.h>
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#define FIRST_OF_DOUBLED(p) _mm_cvtss_f32(_mm_add_ps(_mm_loadu_ps(p), _mm_loadu_ps(p)))
#else
#include <arm_neon.h>
#define FIRST_OF_DOUBLED(p) vgetq_lane_f32(vaddq_f32(vld1q_f32(p), vld1q_f32(p)), 0)
#endif

float (*volatile functions[])(float) = {expf, logf, sinf, tanhf};
static int16_t staging[64];

void kernel(int8_t small, const float *x, double precise, const uint8_t *order, int64_t large, double *total,
            float gain, int16_t *copy, uint8_t byte)
{
    for (int start = 0; start < STEP; start++) {
        for (int i = start; i < 64; i += STEP) {
            total[i] += (REAL)(gain * functions[i % 4](x[order[i]])) + precise + FIRST_OF_DOUBLED(x);
            staging[i] = (int16_t)(small * byte + large / (100000000 + order[i]));
        }
    }
    memcpy(copy, staging, (size_t)(byte - 72));
}

/* The scalars are spelled out here, so that one that arrives wrong shows. */
void reference(int8_t small, const float *x, double precise, const uint8_t *order, int64_t large, double *total,
               float gain, int16_t *copy, uint8_t byte)
{
    (void)small, (void)precise, (void)large, (void)gain, (void)byte;
    for (int i = 0; i < 64; i++) {
        double value = x[order[i]];
        total[i] += 1.5 * (i % 4 == 0   ? exp(value)
                           : i % 4 == 1 ? log(value)
                           : i % 4 == 2 ? sin(value)
                                        : tanh(value)) +
                    0.125 + 2 * x[0];
        copy[i] = (int16_t)(order[i] ? -541 : -540);
    }
}
