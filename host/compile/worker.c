#include "host/compile/worker.h"

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/socket.h"
#include "common/base/text.h"
#include "host/codegen/module.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ATTEMPTS = 8 };
#define TRANSFER_SECONDS 30.0

struct header {
    worker_job *job; /* of a request */
    bool ok;         /* of a reply; if not, the bytes are the error's text */
    enum error_kind kind;
    size_t size;
};

static int parent_fd;

static bool send_packet(int fd, struct header header, struct bytes bytes, double deadline, struct error *err)
{
    header.size = bytes.size;
    return socket_send(fd, &header, sizeof header, deadline, err) &&
           socket_send(fd, bytes.data, bytes.size, deadline, err);
}

/* A NUL follows the bytes. */
static bool receive_packet(int fd, struct arena *arena, struct header *header, struct bytes *bytes, double deadline,
                           struct error *err)
{
    if (!socket_receive(fd, header, sizeof *header, deadline, err))
        return false;
    uint8_t *data = arena_alloc(arena, header->size + 1, 1);
    *bytes = (struct bytes){data, header->size};
    return socket_receive(fd, data, header->size, MAX(deadline, clock_now() + TRANSFER_SECONDS), err);
}

static _Noreturn void on_llvm_failure(const char *reason)
{
    struct error err;
    (void)!send_packet(parent_fd, (struct header){.kind = ERROR_WORK}, bytes_of(reason), INFINITY, &err);
    _exit(1);
}

static _Noreturn void worker_main(int fd)
{
    setpgid(0, 0); /* Ctrl-C is for the parent */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    close_other_fds(fd);
    (void)!freopen("/dev/null", "r", stdin); /* a tool must never wait for the terminal */
    parent_fd = fd;
    codegen_on_fatal_error(on_llvm_failure);
    for (;;) {
        struct arena arena = {0};
        struct error err;
        struct header header;
        struct bytes request, reply = {0};
        if (!receive_packet(fd, &arena, &header, &request, INFINITY, &err))
            _exit(0);
        header.ok = header.job(&arena, request.data, &reply, &err);
        header.kind = header.ok ? ERROR_WORK : err.kind;
        if (!send_packet(fd, header, header.ok ? reply : bytes_of(err.text), INFINITY, &err))
            _exit(0);
        arena_free(&arena);
    }
}

bool worker_start(struct worker *worker, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(err, ERROR_WORK, "cannot start a compiler process");
    pid_t pid = fork_dependent();
    if (pid == 0)
        worker_main(ends[1]);
    bool ok = pid > 0 || error_errno(err, ERROR_WORK, "cannot start a compiler process");
    close(ends[1]);
    if (ok)
        *worker = (struct worker){pid, ends[0]};
    else
        close(ends[0]);
    return ok;
}

/* Returns its wait status. Its tools die with it. */
static int end_worker(struct worker *worker)
{
    int status = kill_and_reap(worker->pid);
    close(worker->fd);
    worker->pid = 0;
    return status;
}

void worker_stop(struct worker *worker)
{
    if (worker->pid)
        end_worker(worker);
}

static enum work_outcome explain_silence(struct worker *worker, bool late, struct error *err)
{
    siginfo_t event = {0};
    bool disturbed = waitid(P_PID, (id_t)worker->pid, &event, WSTOPPED | WCONTINUED | WNOHANG) == 0 && event.si_pid;
    int status = end_worker(worker);
    if (err->kind == ERROR_INTERRUPTED)
        return WORK_LOST;
    if (late && !disturbed)
        return WORK_TIMED_OUT;
    bool from_outside = WIFSIGNALED(status) && signal_from_outside(WTERMSIG(status));
    if (WIFSIGNALED(status))
        (void)error_set(err, ERROR_WORK, "the compiler died of %s%s", signal_name(WTERMSIG(status)),
                        from_outside ? ", perhaps for lack of memory" : "");
    else
        (void)error_set(err, ERROR_WORK, "the compiler exited with status %d", WEXITSTATUS(status));
    return from_outside ? WORK_LOST : WORK_FAILED;
}

static enum work_outcome attempt(struct worker *worker, const struct work *work, struct arena *arena,
                                 struct bytes *reply, struct error *err)
{
    if (worker->pid && waitpid(worker->pid, NULL, WNOHANG) != 0) { /* it ended after its last job */
        close(worker->fd);
        worker->pid = 0;
    }
    if (!worker->pid && !worker_start(worker, err))
        return WORK_LOST;
    double deadline = clock_now() + work->limit_seconds;
    struct header header = {.job = work->job};
    if (!send_packet(worker->fd, header, work->request, deadline, err) ||
        !receive_packet(worker->fd, arena, &header, reply, deadline, err))
        return explain_silence(worker, clock_now() >= deadline, err);
    if (header.ok)
        return WORK_DONE;
    (void)error_set(err, header.kind == ERROR_FAULT ? ERROR_WORK : header.kind, "%s", (const char *)reply->data);
    return header.kind == ERROR_FAULT ? WORK_LOST : WORK_FAILED;
}

enum work_outcome worker_call(struct worker *worker, const struct work *work, struct arena *arena, struct bytes *reply,
                              struct error *err)
{
    enum work_outcome outcome = attempt(worker, work, arena, reply, err);
    for (int attempts = 1; outcome == WORK_LOST && attempts < ATTEMPTS && !interrupted(); attempts++)
        outcome = attempt(worker, work, arena, reply, err);
    if (outcome == WORK_TIMED_OUT)
        (void)error_set(err, ERROR_WORK, "compiling took longer than %s; --compile-timeout raises this limit",
                        label_seconds(work->limit_seconds).text);
    return outcome;
}

enum work_outcome work_once(const struct work *work, struct arena *arena, struct bytes *reply, struct error *err)
{
    struct worker worker = {0};
    enum work_outcome outcome = worker_call(&worker, work, arena, reply, err);
    worker_stop(&worker);
    return outcome;
}
