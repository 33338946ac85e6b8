#include "agent/serve/server.h"

#include "agent/serve/session.h"
#include "agent/serve/watchdog.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/socket.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

struct server {
    struct agent *agent;
    int listener;
    struct watchdog watchdog;
    struct connection {
        pid_t pid; /* 0 when the place is free */
        double since;
    } connections[MAX_CONNECTIONS];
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

static void start_session(struct server *server, int fd)
{
    int index = make_room(server);
    if (index < 0)
        return;
    server->agent->shared->authenticated[index] = false;
    pid_t pid = fork_dependent();
    if (pid == 0) {
        signal(SIGTERM, SIG_DFL);
        close(server->listener);
        if (server->watchdog.fd >= 0)
            close(server->watchdog.fd);
        session_serve(server->agent, fd, index);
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
        for (int i = 0; i < MAX_CONNECTIONS; i++)
            if (server->connections[i].pid == pid)
                server->connections[i].pid = 0;
    }
    return true;
}

static bool serve(struct server *server, struct error *err)
{
    printf("hone-agent: %s listening on %s\n", server->agent->config.name, socket_own_address(server->listener).text);
    fflush(stdout);
    while (!interrupted()) {
        watchdog_feed(&server->watchdog);
        poll(&(struct pollfd){.fd = server->listener, .events = POLLIN}, 1, 500);
        if (!reap_children(server, err))
            return false;
        int fd = socket_accept(server->listener);
        if (fd >= 0) {
            start_session(server, fd);
            close(fd);
        }
    }
    return true;
}

bool server_run(struct agent *agent, struct error *err)
{
    struct server server = {.agent = agent};
    struct address address;
    if (!address_parse(agent->config.listen, &address, err))
        return false;
    server.listener = socket_listen(&address, err);
    if (server.listener < 0) {
        err->kind = ERROR_WORK;
        return false;
    }
    bool ok = watchdog_open(&server.watchdog, agent->config.watchdog, err) && serve(&server, err);

    for (int i = 0; i < MAX_CONNECTIONS; i++)
        if (server.connections[i].pid)
            kill_and_reap(server.connections[i].pid);
    watchdog_close(&server.watchdog);
    close(server.listener);
    return ok;
}
