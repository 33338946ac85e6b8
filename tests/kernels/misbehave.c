/* Each value of FAULT but 0 goes wrong in a way of its own; tests/verdicts.py says how hone must report it. */
#pragma hone knob FAULT 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14
#pragma hone arg in i32[1000] input range 0 99
#pragma hone arg out i32[1000] doubled
#pragma hone arg value i32 count 1000

#include <assert.h>
#include <stdio.h>

static void open_a_socket(void)
{
#if defined(__x86_64__)
    __asm__ volatile("mov $41, %%eax; syscall" ::: "rax", "rcx", "r11");
#elif defined(__aarch64__)
    __asm__ volatile("mov x8, #198; svc #0" ::: "x0", "x8");
#else
    __asm__ volatile("movw r7, #281; svc #0" ::: "r0", "r7");
#endif
}

static int descend(int depth)
{
    volatile char frame[4096];
    frame[0] = (char)depth;
    return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

void kernel(const int *input, int *doubled, int count)
{
    volatile int *out = doubled;
    for (int i = FAULT == 1; i < count; i++)
        out[i] = 2 * input[i] + (FAULT == 2 && i == 500);
    if (FAULT == 3 || FAULT == 4)
        out[FAULT == 3 ? count : count + 100] = 0;
    if (FAULT == 5 || FAULT == 6)
        out[FAULT == 5 ? -1 : -5000] = 0;
    if (FAULT == 7)
        *(volatile int *)input = 1;
    if (FAULT == 8)
        out[0] = ((const volatile int *)input)[count + 100];
    while (FAULT == 9)
        out[0] = 0;
    if (FAULT == 10)
        open_a_socket();
    if (FAULT == 11)
        out[0] = descend(0);
    assert(FAULT != 12);
#if FAULT == 13
    printf("%d", count);
#elif FAULT == 14
    no_such_variable = 1;
#endif
}
