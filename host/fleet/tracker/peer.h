#pragma once

#include "common/base/socket.h"
#include "common/trust/link.h"

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* One connection to the tracker. Nothing here ever blocks: what cannot be sent yet waits in `out`. */
struct peer {
    enum peer_kind { PEER_NEW, PEER_SHAKING_HANDS, PEER_UNGREETED, PEER_BOARD, PEER_OPERATOR, PEER_RELAY } kind;
    int fd, poller;
    uint32_t polled_for;
    struct address_label address;
    double since, last_heard;
    struct link *link; /* NULL for a relay */
    struct buffer in, out;

    bool paused;  /* nothing is read for now */
    bool leaving; /* it ends once `out` is sent */
    bool gone;
    char why_gone[160];

    struct rack_board *board;
    struct client *client;
    struct meeting *meeting;
    struct peer *partner; /* the other end of a relay */
};

/* Takes `fd`, and adds it to the epoll set. */
struct peer *peer_create(int fd, int poller);
void peer_free(struct peer *);
/* Marks it for the tracker's loop to clear away. The first reason stays. */
void peer_drop(struct peer *, const char *why);
/* Drops it once it has had what is waiting for it. */
void peer_dismiss(struct peer *, const char *why);
void peer_pause(struct peer *, bool paused);

void peer_send_bytes(struct peer *, const void *data, size_t size);
void peer_flush(struct peer *);

/* Goes as far as it can; the kind changes when the handshake is over. */
MUST_USE bool peer_shake_hands(struct peer *, struct credential *, struct error *);
void peer_send(struct peer *, const wire_Message *, struct bytes payload);
/* The next whole message, if one has come. Its payload lasts until the next call. */
bool peer_receive(struct peer *, wire_Message *out, struct bytes *payload);
