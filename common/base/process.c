#include "common/base/process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t fork_dependent(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(1);
    }
    return child;
}

void close_other_fds(int keep)
{
    int first_above = MAX(keep, STDERR_FILENO) + 1;
    /* close_range is newer than some boards' kernels. */
    int end = syscall(SYS_close_range, first_above, ~0U, 0) == 0 ? first_above : 1024;
    for (int fd = STDERR_FILENO + 1; fd < end; fd++)
        if (fd != keep)
            close(fd);
}

int kill_and_reap(pid_t child)
{
    int status = 0;
    kill(child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

void stop_and_reap(pid_t child)
{
    kill(child, SIGTERM);
    for (int waited_ms = 0; waited_ms < 200; waited_ms++) {
        if (waitpid(child, NULL, WNOHANG) != 0)
            return;
        usleep(1000);
    }
    kill_and_reap(child);
}

bool signal_from_outside(int number)
{
    return number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP;
}

const char *signal_name(int number)
{
    switch (number) {
    case SIGSEGV:
        return "SIGSEGV (invalid memory access)";
    case SIGBUS:
        return "SIGBUS (misaligned or invalid memory access)";
    case SIGILL:
        return "SIGILL (trap or illegal instruction)";
    case SIGTRAP:
        return "SIGTRAP (trap instruction)";
    case SIGFPE:
        return "SIGFPE (integer division by zero or overflow)";
    case SIGSYS:
        return "SIGSYS (forbidden system call)";
    case SIGABRT:
        return "SIGABRT (abort)";
    case SIGKILL:
        return "SIGKILL (killed from outside)";
    default:
        return strsignal(number);
    }
}
