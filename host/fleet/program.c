#include "host/fleet/program.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_RUN = 127, MAX_OUTPUT = 1 << 20 };

static _Noreturn void become(const struct program_call *call, int input, int output)
{
    if (call->input.size)
        dup2(input, STDIN_FILENO);
    if (call->output)
        dup2(output, STDOUT_FILENO);
    execvp(call->words[0], (char *const *)call->words);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", call->words[0], strerror(errno));
    _exit(CANNOT_RUN);
}

static bool await_end(pid_t pid, int *status, struct error *err)
{
    int wait_status = 0;
    while (waitpid(pid, &wait_status, WNOHANG) == 0) {
        if (interrupted()) {
            stop_and_reap(pid);
            break;
        }
        sleep_for(0.01);
    }
    *status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}

bool program_run(struct arena *arena, struct program_call *call, struct error *err)
{
    int input = memfd_create("input", MFD_CLOEXEC), output = memfd_create("output", MFD_CLOEXEC);
    fflush(stdout);
    pid_t pid = input >= 0 && output >= 0 && write_all(input, call->input.data, call->input.size) &&
                        lseek(input, 0, SEEK_SET) == 0
                    ? fork_dependent()
                    : -1;
    if (pid == 0)
        become(call, input, output);
    bool ok =
        pid > 0 ? await_end(pid, &call->status, err) : error_errno(err, ERROR_WORK, "cannot run %s", call->words[0]);
    if (ok && call->output) {
        *call->output = arena_alloc(arena, MAX_OUTPUT + 1, 1);
        (void)!pread(output, *call->output, MAX_OUTPUT, 0);
    }
    if (input >= 0)
        close(input);
    if (output >= 0)
        close(output);
    return ok;
}
