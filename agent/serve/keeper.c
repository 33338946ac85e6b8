#include "agent/serve/keeper.h"

#include "agent/serve/upgrade.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TRIAL_SECONDS = 20, FALSE_STARTS_ALLOWED = 3, CANNOT_RUN = 126 };

struct child {
    pid_t pid;
    int report_fd;
    bool came_up, ended;
    int wait_status;
};

static bool has_current(const struct agent_config *config)
{
    /* An agent that someone has installed since then supersedes the upgrade. */
    return state_has(config, STATE_UPGRADE_CURRENT) && text_equal(upgrade_notes_read(config).over, source_digest);
}

bool keeper_is_needed(const struct agent_config *config)
{
    return state_has(config, STATE_UPGRADE_STAGED) || has_current(config);
}

/* From memory, so that the state folder need not allow programs. An empty program is the installed agent. */
static _Noreturn void become(struct bytes program, int report_fd, char **argv)
{
    char number[16];
    snprintf(number, sizeof number, "%d", dup(report_fd));
    setenv(KEEPER_VARIABLE, number, true);
    int fd = program.size ? memfd_create("hone-agent", MFD_CLOEXEC) : open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && write_all(fd, program.data, program.size))
        fexecve(fd, argv, environ);
    _exit(CANNOT_RUN);
}

static struct child start(struct bytes program, char **argv)
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork_dependent() : -1;
    if (pid == 0)
        become(program, ends[1], argv);
    close(ends[1]);
    return (struct child){.pid = pid, .report_fd = ends[0], .ended = pid < 0, .wait_status = CANNOT_RUN << 8};
}

static void watch_a_moment(struct child *child)
{
    struct pollfd report = {.fd = child->report_fd, .events = POLLIN};
    if (poll(&report, 1, 200) > 0) {
        child->came_up |= read(child->report_fd, &(char){0}, 1) == 1;
        close(child->report_fd);
        child->report_fd = -1;
    }
    child->ended = waitpid(child->pid, &child->wait_status, WNOHANG) != 0;
}

static void stop(struct child *child)
{
    if (!child->ended)
        stop_and_reap(child->pid);
    if (child->report_fd >= 0)
        close(child->report_fd);
    *child = (struct child){.report_fd = -1,
                            .ended = true,
                            .came_up = child->came_up,
                            .wait_status = child->ended ? child->wait_status : 0};
}

static bool await_coming_up(struct child *child, struct error *err)
{
    for (double deadline = clock_now() + (double)TRIAL_SECONDS; !child->came_up; watch_a_moment(child)) {
        if (child->ended && WIFSIGNALED(child->wait_status))
            return error_set(err, ERROR_WORK, "it died of %s", signal_name(WTERMSIG(child->wait_status)));
        if (child->ended && WEXITSTATUS(child->wait_status) == CANNOT_RUN)
            return error_set(err, ERROR_WORK, "it is not a program that this board can run");
        if (child->ended)
            return error_set(err, ERROR_WORK, "it exited with status %d", WEXITSTATUS(child->wait_status));
        if (clock_now() > deadline || interrupted())
            return error_set(err, ERROR_WORK, "it did not come up within %d s", TRIAL_SECONDS);
    }
    return true;
}

static void note_outcome(const struct agent_config *config, const char *failure)
{
    struct upgrade_notes notes = upgrade_notes_read(config);
    struct error err;
    TEXT_COPY(notes.failure, failure ? failure : "");
    if (failure)
        agent_log("returning to the previous agent, since the new one failed: %s", failure);
    else
        TEXT_COPY(notes.over, source_digest);
    if (!upgrade_notes_write(config, &notes, &err))
        agent_log("%s", err.text);
}

/* The staged file is gone before its agent starts, so that a reset during the trial brings back the old one. */
static bool try_staged(struct arena *arena, struct agent *agent, char **argv, struct child *child)
{
    struct state_path staged = state_path(&agent->config, STATE_UPGRADE_STAGED);
    struct bytes file, program;
    struct error err;
    if (!state_has(&agent->config, STATE_UPGRADE_STAGED))
        return false;
    bool ok = file_read(arena, staged.text, 2 * MAX_AGENT_SIZE, &file, &err);
    ok = (unlink(staged.text) == 0 || error_errno(&err, ERROR_WORK, "cannot remove %s", staged.text)) && ok &&
         upgrade_unpack(&agent->credential, file, &program, &err);
    sync();
    if (ok) {
        *child = start(program, argv);
        ok = await_coming_up(child, &err) &&
             file_replace(state_path(&agent->config, STATE_UPGRADE_CURRENT).text, file, 0644, &err);
        if (!ok)
            stop(child);
    }
    note_outcome(&agent->config, ok ? NULL : err.text);
    return ok;
}

/* Empty if there is none that can be trusted. */
static struct bytes current_program(struct arena *arena, struct agent *agent)
{
    struct bytes file, program;
    struct error err;
    if (!has_current(&agent->config))
        return (struct bytes){0};
    if (file_read(arena, state_path(&agent->config, STATE_UPGRADE_CURRENT).text, 2 * MAX_AGENT_SIZE, &file, &err) &&
        upgrade_unpack(&agent->credential, file, &program, &err))
        return program;
    agent_log("ignoring the stored upgrade: %s", err.text);
    return (struct bytes){0};
}

int keeper_run(struct agent *agent, char **argv)
{
    for (int false_starts = 0;;) {
        struct arena scratch = {0};
        struct child child;
        bool upgraded = try_staged(&scratch, agent, argv, &child);
        if (!upgraded) {
            struct bytes program =
                false_starts < FALSE_STARTS_ALLOWED ? current_program(&scratch, agent) : (struct bytes){0};
            upgraded = program.size;
            child = start(program, argv);
        }
        arena_free(&scratch);
        while (!child.ended && !interrupted())
            watch_a_moment(&child);
        stop(&child);

        int status = WIFEXITED(child.wait_status) ? WEXITSTATUS(child.wait_status) : 1;
        if (interrupted())
            return 0;
        if (status != EXIT_RESTART && (child.came_up || !upgraded))
            return status;
        false_starts = status == EXIT_RESTART ? 0 : false_starts + 1;
    }
}
