/* Measures what the other benchmarks are held against, and prints it as JSON: the processor's peak of multiply-adds,
 * and what the thread pool costs. */

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/runtime/cpu.h"
#include "common/runtime/pool.h"
#include "host/record/record.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { SUMS = 12, STEPS = 1 << 20, ROUNDS = 41, HAND_OFFS = 50 };

/* Enough independent sums to keep every pipe full. The empty assembly keeps the compiler from merging them. */
#define DEFINE_BURNER(name, lanes, attributes, constraint)                                                             \
    attributes static void name(void *const *captures, int32_t begin, int32_t end, int32_t thread)                     \
    {                                                                                                                  \
        (void)captures, (void)thread;                                                                                  \
        typedef float vector __attribute__((vector_size((lanes) * sizeof(float))));                                    \
        vector sums[SUMS] = {0}, factor = {0};                                                                         \
        for (int64_t step = (int64_t)(end - begin) * STEPS; step > 0; step--)                                          \
            _Pragma("unroll") for (int i = 0; i < SUMS; i++)                                                           \
            {                                                                                                          \
                sums[i] += factor * factor;                                                                            \
                __asm__ volatile("" : constraint(sums[i]), constraint(factor));                                        \
            }                                                                                                          \
    }

#if defined(__x86_64__)
DEFINE_BURNER(burn_4, 4, , "+x")
DEFINE_BURNER(burn_8, 8, __attribute__((target("avx2,fma"))), "+x")
DEFINE_BURNER(burn_16, 16, __attribute__((target("avx512f"))), "+v")
#else
DEFINE_BURNER(burn_4, 4, , "+w")
#endif

static parallel_body *widest_burner(int *lanes)
{
#if defined(__x86_64__)
    *lanes = cpu_features() & 1U << CPU_AVX512 ? 16 : cpu_features() & 1U << CPU_AVX2 ? 8 : 4;
    return *lanes == 16 ? burn_16 : *lanes == 8 ? burn_8 : burn_4;
#else
    *lanes = 4;
    return burn_4;
#endif
}

/* Returns once every thread has an item, so that the caller cannot do them all by itself. */
static void meet(void *const *captures, int32_t begin, int32_t end, int32_t thread)
{
    (void)begin, (void)end, (void)thread;
    atomic_int *missing = captures[0];
    for (--*missing; *missing > 0;)
        continue;
}

/* Times a loop with one item for each thread. */
static void time_loops(struct pool *pool, parallel_body *body, int loops, double seconds[ROUNDS])
{
    for (int round = 0; round < ROUNDS; round++) {
        double start = clock_now();
        for (int i = 0; i < loops; i++) {
            atomic_int missing = pool->thread_count;
            pool->services.parallel_for(&pool->services, body, (void *[]){&missing}, pool->thread_count,
                                        pool->thread_count);
        }
        seconds[round] = (clock_now() - start) / loops;
    }
}

/* The processor time that the pool takes in the half second after its last loop. */
static double idle_seconds(void)
{
    clock_t before = clock();
    nanosleep(&(struct timespec){.tv_nsec = 500000000}, NULL);
    return (double)(clock() - before) / CLOCKS_PER_SEC;
}

int main(int argc, char **argv)
{
    static struct pool pool;
    int64_t threads;
    if (argc != 2 || !parse_integer(argv[1], 1, POOL_MAX_THREADS, &threads) || !pool_start(&pool, (int)threads, NULL)) {
        fprintf(stderr, "usage: machine THREADS\n");
        return 2;
    }
    int lanes;
    double seconds[ROUNDS], burn = INFINITY;
    time_loops(&pool, widest_burner(&lanes), 1, seconds);
    for (int round = 0; round < ROUNDS; round++)
        burn = MIN(burn, seconds[round]);
    time_loops(&pool, meet, HAND_OFFS, seconds);
    double hand_off = median(seconds, ROUNDS);
    printf("{\"peak_flops\": %.4g, \"hand_off_seconds\": %.3g, \"idle_seconds\": %.3g}\n",
           2.0 * (double)(SUMS * STEPS * lanes) * (double)threads / burn, hand_off, idle_seconds());
    pool_stop(&pool);
    return 0;
}
