#include "agent/run/crash.h"

#include "common/base/process.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { NULL_PAGE_SIZE = 64 * 1024, STACK_REACH = 64 << 20 };

static struct report *crash_report;
static const struct buffers *crash_buffers;
static uintptr_t stack_top;

static void explain_address(uintptr_t address, char *out, size_t size)
{
    if (buffers_locate(crash_buffers, address, out, size))
        return;
    const char *guess = address < NULL_PAGE_SIZE            ? "through a null pointer"
                        : stack_top - address < STACK_REACH ? "a stack overflow: the stack holds 8 MiB"
                                                            : "far from every buffer";
    snprintf(out, size, "at address 0x%zx, %s", (size_t)address, guess);
}

/* Formatting is safe here: the interrupted code is a kernel, which holds none of libc's locks. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&taken))
        continue; /* another thread crashed first, and is about to end the process */

    char detail[160] = "";
    if (number == SIGSYS)
        snprintf(detail, sizeof detail, "number %d; a kernel may only compute", info->si_syscall);
    else if (info->si_code == SI_KERNEL && number == SIGSEGV)
        snprintf(detail, sizeof detail, "a wild pointer, a misaligned vector or a privileged instruction");
    else if (number == SIGSEGV || number == SIGBUS)
        explain_address((uintptr_t)info->si_addr, detail, sizeof detail);
    verdict_set(&crash_report->verdict, wire_Verdict_Outcome_CRASHED, "%s%s%s", signal_name(number),
                *detail ? ": " : "", detail);
    crash_report->finished = true;
    _exit(0);
}

void report_crashes(struct report *report, const struct buffers *buffers)
{
    static uint8_t handler_stack[64 * 1024];
    crash_report = report;
    crash_buffers = buffers;
    stack_top = (uintptr_t)__builtin_frame_address(0);
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);

    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGSYS};
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (int i = 0; i < COUNT_OF(fatal); i++)
        sigaction(fatal[i], &action, NULL);
}
