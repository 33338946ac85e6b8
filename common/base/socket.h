#pragma once

#include "common/base/error.h"

/* "host:port", "[v6]:port", or ":port" for every interface. */
struct address {
    char host[256];
    char port[8];
};

struct address_label {
    char text[272];
};

MUST_USE bool address_parse(const char *text, struct address *out, struct error *);

MUST_USE bool check_address(const char *text, struct error *);
struct address_label address_text(const struct address *);

/* These return a non-blocking descriptor, or -1. */
int socket_listen(const struct address *, struct error *);
int socket_connect(const struct address *, double deadline, struct error *);
int socket_accept(int listener);

struct address_label socket_own_address(int fd);
struct address_label socket_peer_address(int fd);

/* Waits a moment for the peer to close first. Closing over unread data resets the connection, and can take
 * our last words with it. */
void socket_linger(int fd);

/* Move all the bytes over a stream socket, or fail with ERROR_FAULT. */
MUST_USE bool socket_send(int fd, const void *data, size_t size, double deadline, struct error *);
MUST_USE bool socket_receive(int fd, void *data, size_t size, double deadline, struct error *);
