#include "host/fleet/local_agent.h"

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define READY_WORDS " listening on "
#define START_SECONDS 10.0

static _Noreturn void become_agent(const struct local_agent *agent, int output)
{
    setpgid(0, 0); /* Ctrl-C is for the tuner, which then ends the agent */
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    close_other_fds(-1);
    execvp(agent->command[0], (char *const *)agent->command);
    dprintf(STDERR_FILENO, "cannot run %s: %s%s\n", agent->command[0], strerror(errno),
            text_starts(agent->command[0], "qemu") ? "; install the package qemu-user" : "");
    _exit(127);
}

static bool read_address(int fd, struct address *out, struct error *err)
{
    char output[4096] = "";
    size_t length = 0;
    for (double deadline = clock_now() + START_SECONDS; wait_for_fd(fd, POLLIN, deadline, err);) {
        ssize_t got = read(fd, output + length, sizeof output - 1 - length);
        if (got <= 0) /* silence means that it was killed, and may do better next time */
            return error_set(err, length ? ERROR_REFUSED : ERROR_FAULT, "its agent ended at once: %s",
                             text_trim(output));
        length += (size_t)got;
        char *ready = strstr(output, READY_WORDS);
        if (ready && strchr(ready, '\n')) {
            ready += strlen(READY_WORDS);
            return address_parse(text_split(&ready, '\n'), out, err);
        }
    }
    return error_wrap(err, "its agent did not start");
}

bool local_agent_start(struct local_agent *agent, struct address *out, struct error *err)
{
    int ends[2];
    local_agent_stop(agent);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(err, ERROR_FAULT, "cannot start an agent");
    pid_t pid = fork_dependent();
    if (pid == 0)
        become_agent(agent, ends[1]);
    bool ok = pid > 0 || error_errno(err, ERROR_FAULT, "cannot start an agent");
    agent->pid = MAX(pid, 0);
    close(ends[1]);
    ok = ok && read_address(ends[0], out, err);
    close(ends[0]);
    return ok;
}

void local_agent_stop(struct local_agent *agent)
{
    if (agent->pid)
        stop_and_reap(agent->pid);
    agent->pid = 0;
}
