#include "agent/platform/clock_loop.h"

#include "common/base/clock.h"
#include "common/base/cores.h"

enum { ADDITIONS = 65536, TRIES = 40 };

/* A round hides the loop's own instructions. That takes more on ARM, where some cores issue in order. */
#define FOUR(text) text text text text
#if defined(__x86_64__)
#define ROUND FOUR(FOUR("add %1, %0\n"))
enum { ADDITIONS_A_ROUND = 16 };
#else
#define ROUND FOUR(FOUR(FOUR(FOUR("add %0, %0, %1\n"))))
enum { ADDITIONS_A_ROUND = 256 };
#endif

/* Each addition waits for the last, and takes one cycle. Both terms are registers, since some cores fold constants. */
static double time_additions(void)
{
    unsigned long sum = 0, term = 3;
    __asm__ volatile("" : "+r"(term));
    double start = clock_now();
    for (int round = 0; round < ADDITIONS / ADDITIONS_A_ROUND; round++)
        __asm__ volatile(ROUND : "+r"(sum) : "r"(term) : "cc", "memory");
    return clock_now() - start;
}

uint32_t clock_loop_khz(int core, uint32_t enough_khz)
{
    cpu_set_t before;
    sched_getaffinity(0, sizeof before, &before);
    pin_to_core(core);

    double best_khz = 0;
    for (int try = 0; try < TRIES && best_khz < enough_khz; try++) {
        double seconds = time_additions();
        double khz = (double)ADDITIONS / MAX(seconds, 1e-9) / 1e3;
        best_khz = MAX(best_khz, khz);
    }
    sched_setaffinity(0, sizeof before, &before);
    return (uint32_t)MIN(best_khz, UINT32_MAX);
}
