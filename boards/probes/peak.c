/* A core's peak rate of multiply-adds: enough independent sums to keep every pipe full, and no loads. */
#pragma hone arg in f32[16] x
#pragma hone arg out f32[16] y
#pragma hone arg value i32 multiply_adds MULTIPLY_ADDS

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#if defined(__x86_64__)
#define IN_REGISTER "+v"
#else
#define IN_REGISTER "+w"
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
enum { SUMS = 12 };

void kernel(const float *x, float *y, int multiply_adds)
{
#pragma clang fp contract(fast)
    vector sums[SUMS] = {0}, factor = *(const vector *)x;
    for (int step = 0; step < multiply_adds / (SUMS * LANES); step++) {
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            sums[i] += factor * factor;
            __asm__ volatile("" : IN_REGISTER(sums[i]), IN_REGISTER(factor)); /* keeps the compiler from merging them */
        }
    }
    for (int i = 0; i < 16; i++)
        y[i] = sums[i % SUMS][0];
}
