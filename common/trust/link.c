#include "common/trust/link.h"

#include "common/base/clock.h"

#include <errno.h>
#include <mbedtls/net_sockets.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static int send_bytes(void *context, const unsigned char *data, size_t size)
{
    ssize_t sent = send(((struct link *)context)->fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0)
        return (int)sent;
    return errno == EAGAIN || errno == EINTR ? MBEDTLS_ERR_SSL_WANT_WRITE : MBEDTLS_ERR_NET_CONN_RESET;
}

static int receive_bytes(void *context, unsigned char *data, size_t size)
{
    ssize_t got = recv(((struct link *)context)->fd, data, size, MSG_DONTWAIT);
    if (got >= 0)
        return (int)got;
    return errno == EAGAIN || errno == EINTR ? MBEDTLS_ERR_SSL_WANT_READ : MBEDTLS_ERR_NET_CONN_RESET;
}

bool link_explain(struct link *link, int status, struct error *err)
{
    switch (status) {
    case 0:
    case MBEDTLS_ERR_SSL_CONN_EOF:
    case MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY:
    case MBEDTLS_ERR_NET_CONN_RESET:
        return error_set(err, ERROR_FAULT, "the connection was closed");
    case MBEDTLS_ERR_X509_CERT_VERIFY_FAILED:
        return error_set(err, ERROR_REFUSED, "its key belongs to another fleet than ours");
    case MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE:
        return error_set(err, ERROR_REFUSED, "it has no certificate");
    case MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE:
        if (!mbedtls_ssl_is_handshake_over(&link->tls))
            return error_set(err, ERROR_REFUSED, "it turned down our certificate: it is not of our fleet");
        return error_set(err, ERROR_FAULT, "it received damaged data from us");
    default:
        return error_set(err, ERROR_FAULT, "it sent damaged data, or does not speak hone's TLS (mbedTLS -0x%04X)",
                         -status);
    }
}

/* Waits until a call that returned `status` can be made again, or explains why it cannot. */
static bool await(struct link *link, int status, double deadline, struct error *err)
{
    if (status != MBEDTLS_ERR_SSL_WANT_READ && status != MBEDTLS_ERR_SSL_WANT_WRITE)
        return link_explain(link, status, err);
    return wait_for_fd(link->fd, status == MBEDTLS_ERR_SSL_WANT_READ ? POLLIN : POLLOUT, deadline, err);
}

static bool transfer(struct link *link, uint8_t *at, size_t size, bool writing, struct error *err)
{
    double deadline = clock_now() + link->patience;
    while (size) {
        int moved = writing ? mbedtls_ssl_write(&link->tls, at, size) : mbedtls_ssl_read(&link->tls, at, size);
        if (moved > 0) {
            at += moved;
            size -= (size_t)moved;
            deadline = clock_now() + link->patience;
        } else if (!await(link, moved, deadline, err)) {
            return false;
        }
    }
    return true;
}

static bool stream_read(struct stream *stream, void *data, size_t size, struct error *err)
{
    return transfer((struct link *)stream, data, size, false, err);
}

static bool stream_write(struct stream *stream, const void *data, size_t size, struct error *err)
{
    return transfer((struct link *)stream, (uint8_t *)data, size, true, err);
}

static bool configure(struct link *link, enum link_side side, struct credential *own)
{
    mbedtls_ssl_config *config = &link->config;
    if (mbedtls_ssl_config_defaults(config, side == LINK_SERVER ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
                                    MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return false;
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(config, &own->fleet, NULL);
    mbedtls_ssl_conf_rng(config, trust_random, NULL);
    mbedtls_ssl_set_bio(&link->tls, link, send_bytes, receive_bytes, NULL);
    /* A peer is known by its certificate's role, whatever its host is called. */
    return mbedtls_ssl_conf_own_cert(config, &own->certificate, &own->key) == 0 &&
           mbedtls_ssl_setup(&link->tls, config) == 0 && mbedtls_ssl_set_hostname(&link->tls, NULL) == 0;
}

bool link_prepare(struct link *link, int fd, enum link_side side, struct credential *own, struct error *err)
{
    *link = (struct link){.stream = {stream_read, stream_write}, .fd = fd, .patience = SILENCE_SECONDS};
    mbedtls_ssl_init(&link->tls);
    mbedtls_ssl_config_init(&link->config);
    return configure(link, side, own) || error_set(err, ERROR_FAULT, "out of memory for TLS");
}

bool link_open(struct link *link, int fd, enum link_side side, struct credential *own, double deadline,
               struct error *err)
{
    if (!link_prepare(link, fd, side, own, err))
        return false;
    for (int status; (status = mbedtls_ssl_handshake(&link->tls)) != 0;)
        if (!await(link, status, deadline, err))
            return false;
    return certificate_identity(mbedtls_ssl_get_peer_cert(&link->tls), &link->peer, err);
}

void link_close(struct link *link)
{
    mbedtls_ssl_close_notify(&link->tls);
    mbedtls_ssl_free(&link->tls);
    mbedtls_ssl_config_free(&link->config);
    close(link->fd);
    link->fd = -1;
}
