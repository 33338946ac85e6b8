#include "host/compile/tool.h"

#include "common/base/file.h"
#include "common/base/process.h"
#include "host/target/support.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_DIAGNOSTICS = 1500, NOT_FOUND_STATUS = 127 };

struct tool tool_command(struct arena *arena, const char *program)
{
    struct tool tool = {.arena = arena};
    TOOL_ADD(&tool, support_program(arena, program));
    return tool;
}

void tool_add(struct tool *tool, const char *const words[])
{
    for (; *words; words++)
        LIST_PUSH(tool->arena, tool->words, *words);
}

static int memory_file(struct tool *tool)
{
    int fd = memfd_create("hone", 0);
    LIST_PUSH(tool->arena, tool->files, fd);
    return fd;
}

static const char *path_of(struct tool *tool, int fd)
{
    return arena_printf(tool->arena, "/proc/self/fd/%d", fd);
}

const char *tool_file(struct tool *tool, struct bytes content)
{
    int fd = memory_file(tool);
    return path_of(tool, write_all(fd, content.data, content.size) ? fd : -1);
}

static _Noreturn void become_tool(const struct tool *tool, int output, int diagnostics)
{
    dup2(output, STDOUT_FILENO);
    dup2(diagnostics, STDERR_FILENO);
    execvp(tool->words.items[0], (char *const *)tool->words.items);
    dprintf(STDERR_FILENO, "cannot run %s: %s; 'hone doctor' says what to install", tool->words.items[0],
            strerror(errno));
    _exit(NOT_FOUND_STATUS);
}

static bool wait_for_tool(struct tool *tool, pid_t pid, int diagnostics, struct error *err)
{
    const char *name = path_name(tool->words.items[0]);
    int status = 0;
    while (waitpid(pid, &status, WUNTRACED) < 0)
        if (errno != EINTR)
            return error_errno(err, ERROR_FAULT, "lost track of %s", name);
    if (WIFSTOPPED(status))
        status = kill_and_reap(pid);
    if (WIFSIGNALED(status))
        return error_set(err, signal_from_outside(WTERMSIG(status)) ? ERROR_FAULT : ERROR_WORK, "%s died of %s", name,
                         signal_name(WTERMSIG(status)));
    if (!WEXITSTATUS(status))
        return true;
    char said[MAX_DIAGNOSTICS] = "";
    (void)!pread(diagnostics, said, sizeof said - 1, 0);
    return error_set(err, WEXITSTATUS(status) == NOT_FOUND_STATUS ? ERROR_FAULT : ERROR_WORK, "%s",
                     *said ? text_trim(said) : name);
}

bool tool_run(struct tool *tool, struct bytes *output, struct error *err)
{
    int printed = memory_file(tool), diagnostics = memory_file(tool);
    LIST_PUSH(tool->arena, tool->words, NULL);
    pid_t pid = printed < 0 || diagnostics < 0 ? -1 : fork_dependent();
    if (pid == 0)
        become_tool(tool, printed, diagnostics);
    bool ok = pid < 0 ? error_errno(err, ERROR_FAULT, "cannot start %s", tool->words.items[0])
                      : wait_for_tool(tool, pid, diagnostics, err) &&
                            (!output || file_read(tool->arena, path_of(tool, printed), 2 * GIB, output, err));
    for (int i = 0; i < tool->files.count; i++)
        close(tool->files.items[i]);
    return ok;
}
