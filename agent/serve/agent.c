#include "agent/serve/agent.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

/* A session that has just lost its tuner needs a moment to end. */
#define HANDOVER_SECONDS 0.5

void agent_log(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    text_make_printable(line);
    fprintf(stderr, "hone-agent: %s\n", line);
}

bool agent_share_state(struct agent *agent, struct error *err)
{
    agent->shared = mmap(NULL, sizeof *agent->shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    agent->lock_fd = memfd_create("hone-lock", MFD_CLOEXEC);
    return (agent->shared != MAP_FAILED && agent->lock_fd >= 0) ||
           error_errno(err, ERROR_WORK, "cannot make shared memory");
}

bool agent_take_board(struct agent *agent, uint64_t run, const char *holder, struct error *err)
{
    struct shared_state *shared = agent->shared;
    for (double deadline = clock_now() + HANDOVER_SECONDS; clock_now() < deadline; sleep_for(0.005)) {
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(agent->lock_fd, F_SETLK, &lock) == 0) {
            shared->holder_run = run;
            TEXT_COPY(shared->holder, holder);
            return true;
        }
        if (run && run == shared->holder_run && fcntl(agent->lock_fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
            lock.l_pid > 0)
            kill(lock.l_pid, SIGKILL);
    }
    return error_set(err, ERROR_FAULT, "it is in use by %s", shared->holder);
}
