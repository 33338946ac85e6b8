#include "agent/run/sandbox.h"

#include "common/base/file.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#define OWN_AUDIT_ARCH AUDIT_ARCH_ARM
#endif

#define STACK_ALLOWANCE (8 * MIB)

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), RETURN(SECCOMP_RET_ALLOW)

static struct sock_filter rules[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_AUDIT_ARCH, 1, 0),
    RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),
    ALLOW(SYS_futex),
#if defined(__arm__)
    ALLOW(SYS_clock_gettime32),
    ALLOW(SYS_clock_gettime64),
#else
    ALLOW(SYS_clock_gettime),
#endif
    ALLOW(SYS_restart_syscall),
    ALLOW(SYS_rt_sigreturn),
    ALLOW(SYS_exit_group),
    RETURN(SECCOMP_RET_TRAP),
};

static void set_limit(int resource, rlim_t value)
{
    setrlimit(resource, &(struct rlimit){value, value});
}

bool sandbox_available(void)
{
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL) != 0 && errno == EFAULT;
}

bool sandbox_enter(void)
{
    char pages[64];
    if (file_peek("/proc/self/statm", pages, sizeof pages))
        set_limit(RLIMIT_AS, strtoull(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + STACK_ALLOWANCE);
    set_limit(RLIMIT_CORE, 0);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(STDERR_FILENO); /* under systemd, this is a socket */
    if (!sandbox_available())
        return true; /* the greeting has said so */

    struct sock_fprog program = {.len = COUNT_OF(rules), .filter = rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0;
}
