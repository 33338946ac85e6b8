#include "common/base/socket.h"

#include "common/base/clock.h"
#include "common/base/local_network.h"
#include "common/base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:[]%"

bool address_parse(const char *text, struct address *out, struct error *err)
{
    const char *colon = strrchr(text, ':');
    size_t length = colon ? (size_t)(colon - text) : 0;
    bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
    int64_t port;
    if (!colon || length >= sizeof out->host || !parse_integer(colon + 1, 0, 65535, &port) ||
        (!bracketed && strcspn(text, ":[]") < length) || strspn(text, HOST_CHARACTERS) < length)
        return error_input(err, "'%s' is not an address; write it like pi4.lan:9090, 10.0.0.7:9090 or [::1]:9090",
                           text);
    text_copy(out->host, bracketed ? length - 1 : length + 1, text + bracketed);
    snprintf(out->port, sizeof out->port, "%d", (int)port);
    return true;
}

bool check_address(const char *text, struct error *err)
{
    return address_parse(text, &(struct address){0}, err);
}

struct address_label address_text(const struct address *address)
{
    struct address_label label;
    snprintf(label.text, sizeof label.text, strchr(address->host, ':') ? "[%s]:%s" : "%s:%s", address->host,
             address->port);
    return label;
}

static struct addrinfo *resolve(const struct address *address, int flags, struct error *err)
{
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    char numbers[INET_ADDRSTRLEN];
    struct in_addr neighbour;
    const char *host = *address->host ? address->host : NULL;
    if (ask_neighbours(address->host, &neighbour))
        host = inet_ntop(AF_INET, &neighbour, numbers, sizeof numbers);

    int status = getaddrinfo(host, address->port, &hints, &found);
    if (status == 0)
        return found;
    (void)error_set(err, ERROR_FAULT, "cannot resolve '%s': %s", address->host, gai_strerror(status));
    return NULL;
}

static void enable(int fd, int level, int option)
{
    int on = 1;
    setsockopt(fd, level, option, &on, sizeof on);
}

static int open_socket(const struct addrinfo *at)
{
    return socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int socket_listen(const struct address *address, struct error *err)
{
    struct addrinfo *found = resolve(address, AI_PASSIVE, err);
    int fd = -1;
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next) {
        fd = open_socket(at);
        enable(fd, SOL_SOCKET, SO_REUSEADDR);
        if (fd >= 0 && bind(fd, at->ai_addr, at->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
            break;
        (void)error_errno(err, ERROR_WORK, "cannot listen on port %s of '%s'", address->port, address->host);
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    if (found)
        freeaddrinfo(found);
    return fd;
}

static bool finish_connecting(int fd, const struct addrinfo *at, double deadline, struct error *err)
{
    if (fd < 0 || (connect(fd, at->ai_addr, at->ai_addrlen) != 0 && errno != EINPROGRESS))
        return error_errno(err, ERROR_FAULT, "cannot connect");
    if (!wait_for_fd(fd, POLLOUT, deadline, err))
        return error_wrap(err, "cannot connect");
    int status = 0;
    socklen_t size = sizeof status;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &status, &size);
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    return !status || error_set(err, ERROR_FAULT, "cannot connect: %s", strerror(status));
}

int socket_connect(const struct address *address, double deadline, struct error *err)
{
    struct addrinfo *found = resolve(address, 0, err);
    int fd = -1;
    for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next) {
        /* An address that drops packets must leave time for the next. */
        double own_deadline = at->ai_next ? (clock_now() + deadline) / 2 : deadline;
        fd = open_socket(at);
        if (!finish_connecting(fd, at, own_deadline, err) && fd >= 0) {
            close(fd);
            fd = -1;
        }
    }
    if (found)
        freeaddrinfo(found);
    return fd;
}

int socket_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        enable(fd, IPPROTO_TCP, TCP_NODELAY);
    return fd;
}

static struct address_label describe(int fd, bool peer)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *address = (struct sockaddr *)&storage;
    socklen_t size = sizeof storage;
    struct address found;
    if ((peer ? getpeername(fd, address, &size) : getsockname(fd, address, &size)) == 0 &&
        getnameinfo(address, size, found.host, sizeof found.host, found.port, sizeof found.port,
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0)
        return address_text(&found);
    return (struct address_label){"an unknown address"};
}

struct address_label socket_own_address(int fd)
{
    return describe(fd, false);
}

struct address_label socket_peer_address(int fd)
{
    return describe(fd, true);
}

void socket_linger(int fd)
{
    char unwanted[4096];
    struct error err;
    double deadline = clock_now() + 1;
    shutdown(fd, SHUT_WR);
    while (clock_now() < deadline && wait_for_fd(fd, POLLIN, deadline, &err) &&
           recv(fd, unwanted, sizeof unwanted, MSG_DONTWAIT) > 0)
        continue;
}

static bool transfer(int fd, uint8_t *at, size_t size, short direction, double deadline, struct error *err)
{
    while (size) {
        ssize_t moved =
            direction == POLLOUT ? send(fd, at, size, MSG_NOSIGNAL | MSG_DONTWAIT) : recv(fd, at, size, MSG_DONTWAIT);
        if (moved > 0) {
            at += moved;
            size -= (size_t)moved;
        } else if (moved == 0) {
            return error_set(err, ERROR_FAULT, "the other side closed the connection");
        } else if (errno != EAGAIN && errno != EINTR) {
            return error_errno(err, ERROR_FAULT, "the connection broke");
        } else if (!wait_for_fd(fd, direction, deadline, err)) {
            return false;
        }
    }
    return true;
}

bool socket_send(int fd, const void *data, size_t size, double deadline, struct error *err)
{
    return transfer(fd, (uint8_t *)data, size, POLLOUT, deadline, err);
}

bool socket_receive(int fd, void *data, size_t size, double deadline, struct error *err)
{
    return transfer(fd, data, size, POLLIN, deadline, err);
}
