#include "agent/serve/server.h"

#include "agent/platform/governor.h"
#include "agent/serve/caller.h"
#include "agent/serve/session.h"
#include "agent/serve/watchdog.h"
#include "common/base/clock.h"
#include "common/base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BEAT_MS = 250 };
/* Longer than a look-up, a handshake and a pause take together. */
#define CALLER_PATIENCE_SECONDS 90.0

struct server {
    struct agent *agent;
    int listener; /* or -1 */
    struct watchdog watchdog;
    struct connection {
        pid_t pid; /* 0 when the place is free */
        double since;
    } connections[MAX_CONNECTIONS];

    pid_t caller;
    int summonses[2]; /* a pipe from the caller, or -1 */
    unsigned caller_beats;
    double caller_heard;
};

/* A free place, if need be that of the oldest stranger. -1 when operators hold them all. */
static int make_room(struct server *server)
{
    struct connection *connections = server->connections;
    int oldest = -1;
    for (int i = 0; i < MAX_CONNECTIONS; i++) {
        if (!connections[i].pid)
            return i;
        if (!server->agent->shared->authenticated[i] &&
            (oldest < 0 || connections[i].since < connections[oldest].since))
            oldest = i;
    }
    if (oldest >= 0)
        kill_and_reap(connections[oldest].pid);
    return oldest;
}

static pid_t fork_helper(const struct server *server)
{
    pid_t pid = fork_dependent();
    if (pid == 0) {
        const int unwanted[] = {server->listener, server->watchdog.fd, server->agent->keeper_fd};
        signal(SIGTERM, SIG_DFL);
        signal(SIGINT, SIG_DFL);
        for (int i = 0; i < COUNT_OF(unwanted); i++)
            if (unwanted[i] >= 0)
                close(unwanted[i]);
    }
    return pid;
}

static void answer_summons(struct agent *agent, const struct summons *summons, int index)
{
    struct error err;
    int fd = relay_dial(&summons->relay, summons->token, &err);
    if (fd >= 0)
        session_serve(agent, fd, index, "the tracker");
    else
        agent_log("cannot reach the tracker's relay: %s", err.text);
}

/* For the connection in `fd`, or else for a summons. */
static void start_session(struct server *server, int fd, const struct summons *summons)
{
    int index = make_room(server);
    if (index < 0)
        return;
    server->agent->shared->authenticated[index] = false;
    pid_t pid = fork_helper(server);
    if (pid == 0) {
        if (summons)
            answer_summons(server->agent, summons, index);
        else
            session_serve(server->agent, fd, index, socket_peer_address(fd).text);
        _exit(0);
    }
    server->connections[index] = (struct connection){MAX(pid, 0), clock_now()};
}

static bool reap_children(struct server *server, struct error *err)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        if (pid == server->agent->launcher.pid) {
            server->agent->launcher.pid = 0;
            return interrupted() || error_set(err, ERROR_FAULT, "the launcher died");
        }
        if (pid == server->caller)
            server->caller = 0;
        for (int i = 0; i < MAX_CONNECTIONS; i++)
            if (server->connections[i].pid == pid)
                server->connections[i].pid = 0;
    }
    return true;
}

/* Starts the caller, and starts it again if it has died or frozen. */
static void mind_caller(struct server *server)
{
    unsigned beats = server->agent->shared->caller_beats;
    if (beats != server->caller_beats || !server->caller)
        server->caller_heard = clock_now();
    server->caller_beats = beats;
    if (clock_now() - server->caller_heard > CALLER_PATIENCE_SECONDS)
        kill(server->caller, SIGKILL);
    if (server->caller)
        return;
    pid_t pid = fork_helper(server);
    if (pid == 0)
        caller_main(server->agent, server->summonses[1]);
    server->caller = MAX(pid, 0);
}

static void tell_keeper(struct agent *agent)
{
    if (agent->keeper_fd >= 0 && (agent->shared->joined || !*agent->config.tracker)) {
        (void)!write(agent->keeper_fd, ".", 1);
        close(agent->keeper_fd);
        agent->keeper_fd = -1;
    }
}

static void release_clock(const struct agent_config *config)
{
    governors_restore(config->sensors.sysfs, state_path(config, STATE_GOVERNORS).text);
}

static bool serve(struct server *server, struct error *err)
{
    struct agent *agent = server->agent;
    while (!interrupted() && !agent->shared->exit_wanted) {
        agent->shared->server_beats++;
        watchdog_feed(&server->watchdog);
        tell_keeper(agent);
        release_clock(&agent->config);
        if (*agent->config.tracker)
            mind_caller(server);
        struct pollfd fds[] = {{.fd = server->listener, .events = POLLIN},
                               {.fd = server->summonses[0], .events = POLLIN}};
        poll(fds, COUNT_OF(fds), BEAT_MS);
        if (!reap_children(server, err))
            return false;
        int fd = fds[0].revents ? socket_accept(server->listener) : -1;
        if (fd >= 0) {
            start_session(server, fd, NULL);
            close(fd);
        }
        struct summons summons;
        if (fds[1].revents && read(server->summonses[0], &summons, sizeof summons) == sizeof summons)
            start_session(server, -1, &summons);
    }
    return true;
}

static bool start_listening(struct server *server, struct error *err)
{
    const struct agent_config *config = &server->agent->config;
    struct address address;
    if (!address_parse(config->listen, &address, err))
        return false;
    server->listener = socket_listen(&address, err);
    if (server->listener < 0) {
        err->kind = ERROR_WORK;
        return false;
    }
    printf("hone-agent: %s listening on %s\n", config->name, socket_own_address(server->listener).text);
    fflush(stdout);
    return true;
}

bool server_run(struct agent *agent, struct error *err)
{
    struct server server = {.agent = agent, .listener = -1, .summonses = {-1, -1}};
    if (pipe2(server.summonses, O_CLOEXEC) != 0)
        return error_errno(err, ERROR_WORK, "cannot make a pipe");
    bool ok = watchdog_open(&server.watchdog, agent->config.watchdog, err) &&
              (!*agent->config.listen || start_listening(&server, err)) && serve(&server, err);

    if (server.caller)
        kill_and_reap(server.caller);
    for (int i = 0; i < MAX_CONNECTIONS; i++)
        if (server.connections[i].pid)
            kill_and_reap(server.connections[i].pid);
    release_clock(&agent->config);
    watchdog_close(&server.watchdog);
    if (server.listener >= 0)
        close(server.listener);
    return ok;
}
