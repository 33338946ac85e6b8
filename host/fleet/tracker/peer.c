#include "host/fleet/tracker/peer.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/trust/revocations.h"

#include <errno.h>
#include <mbedtls/net_sockets.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_UNSENT (8 * MIB)

static bool buffer_reserve(struct buffer *buffer, size_t size)
{
    uint8_t *data = size > buffer->capacity ? realloc(buffer->data, 2 * size) : buffer->data;
    if (data && size > buffer->capacity)
        *buffer = (struct buffer){data, buffer->size, 2 * size};
    return data != NULL;
}

static void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static void update_polling(struct peer *peer)
{
    uint32_t wanted = (peer->paused ? 0 : EPOLLIN) | (peer->out.size ? EPOLLOUT : 0);
    if (wanted != peer->polled_for)
        epoll_ctl(peer->poller, EPOLL_CTL_MOD, peer->fd, &(struct epoll_event){wanted, {.ptr = peer}});
    peer->polled_for = wanted;
}

struct peer *peer_create(int fd, int poller)
{
    struct peer *peer = malloc(sizeof *peer);
    if (!peer || epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = peer}}) != 0) {
        free(peer);
        close(fd);
        return NULL;
    }
    *peer = (struct peer){.fd = fd, .poller = poller, .polled_for = EPOLLIN, .address = socket_peer_address(fd)};
    peer->since = peer->last_heard = clock_now();
    return peer;
}

void peer_free(struct peer *peer)
{
    if (peer->link)
        link_close(peer->link);
    else
        close(peer->fd);
    free(peer->link);
    buffer_clear(&peer->in);
    buffer_clear(&peer->out);
    free(peer);
}

static void note_reason(struct peer *peer, const char *why)
{
    if (!*peer->why_gone)
        TEXT_COPY(peer->why_gone, why);
}

void peer_drop(struct peer *peer, const char *why)
{
    note_reason(peer, why);
    peer->gone = true;
}

void peer_dismiss(struct peer *peer, const char *why)
{
    note_reason(peer, why);
    peer->leaving = true;
    peer->last_heard = clock_now();
    peer->paused = false;
    peer_flush(peer);
}

void peer_pause(struct peer *peer, bool paused)
{
    peer->paused = paused;
    update_polling(peer);
}

void peer_flush(struct peer *peer)
{
    struct buffer *out = &peer->out;
    ssize_t sent = out->size ? send(peer->fd, out->data, out->size, MSG_NOSIGNAL | MSG_DONTWAIT) : 0;
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        peer_drop(peer, "the connection broke");
    if (sent > 0) {
        out->size -= (size_t)sent;
        memmove(out->data, out->data + sent, out->size);
    }
    if (!out->size)
        buffer_clear(out);
    if (!out->size && peer->leaving)
        shutdown(peer->fd, SHUT_WR); /* closing over unread data would reset it, and lose our last words */
    update_polling(peer);
}

static void queue(struct peer *peer, const void *data, size_t size)
{
    struct buffer *out = &peer->out;
    if (out->size + size > MAX_UNSENT || !buffer_reserve(out, out->size + size)) {
        peer_drop(peer, "it does not read what it is sent");
        return;
    }
    memcpy(out->data + out->size, data, size);
    out->size += size;
}

void peer_send_bytes(struct peer *peer, const void *data, size_t size)
{
    queue(peer, data, size);
    peer_flush(peer);
}

static int queue_ciphertext(void *peer, const unsigned char *data, size_t size)
{
    queue(peer, data, size);
    return (int)size;
}

static int receive_ciphertext(void *peer, unsigned char *data, size_t size)
{
    ssize_t got = recv(((struct peer *)peer)->fd, data, size, MSG_DONTWAIT);
    if (got >= 0)
        return (int)got;
    return errno == EAGAIN || errno == EINTR ? MBEDTLS_ERR_SSL_WANT_READ : MBEDTLS_ERR_NET_CONN_RESET;
}

bool peer_shake_hands(struct peer *peer, struct credential *credential, struct error *err)
{
    if (!peer->link) {
        peer->link = malloc(sizeof *peer->link);
        if (!peer->link)
            return error_set(err, ERROR_FAULT, "out of memory");
        if (!link_prepare(peer->link, peer->fd, LINK_SERVER, credential, err))
            return false;
        mbedtls_ssl_set_bio(&peer->link->tls, peer, queue_ciphertext, receive_ciphertext, NULL);
    }
    int status = mbedtls_ssl_handshake(&peer->link->tls);
    peer_flush(peer);
    if (status != 0)
        return status == MBEDTLS_ERR_SSL_WANT_READ || link_explain(peer->link, status, err);
    peer->kind = PEER_UNGREETED;
    peer->last_heard = clock_now();
    return certificate_identity(mbedtls_ssl_get_peer_cert(&peer->link->tls), &peer->link->peer, err);
}

void peer_send(struct peer *peer, const wire_Message *message, struct bytes payload)
{
    struct error err;
    if (peer->leaving || peer->gone)
        return;
    if (!frame_send(&peer->link->stream, message, payload, &err))
        peer_drop(peer, err.text);
    peer_flush(peer);
}

/* Reads until `in` holds `size` bytes, or there is no more for now. */
static bool fill(struct peer *peer, size_t size)
{
    struct buffer *in = &peer->in;
    if (size > FRAME_HEADER_SIZE + MAX_MESSAGE_SIZE + MAX_REVOCATIONS_SIZE || !buffer_reserve(in, size)) {
        peer_drop(peer, "it sent a frame beyond the limits");
        return false;
    }
    while (in->size < size) {
        struct error err;
        int got = mbedtls_ssl_read(&peer->link->tls, in->data + in->size, size - in->size);
        if (got <= 0 && got != MBEDTLS_ERR_SSL_WANT_READ && !link_explain(peer->link, got, &err))
            peer_drop(peer, err.text);
        if (got <= 0)
            return false;
        in->size += (size_t)got;
    }
    return true;
}

bool peer_receive(struct peer *peer, wire_Message *out, struct bytes *payload)
{
    uint32_t sizes[2];
    if (peer->gone || peer->leaving || !fill(peer, sizeof sizes))
        return false;
    memcpy(sizes, peer->in.data, sizeof sizes);
    if (!fill(peer, sizeof sizes + (size_t)sizes[0] + sizes[1]))
        return false;

    struct memory_stream frame = memory_stream_over(peer->in.data, peer->in.size);
    struct error err;
    peer->in.size = 0;
    peer->last_heard = clock_now();
    if (!frame_receive(&frame.stream, out, &payload->size, &err))
        peer_drop(peer, err.text);
    payload->data = frame.at;
    return !peer->gone;
}
