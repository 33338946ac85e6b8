#pragma once

#include "common/trust/credential.h"
#include "common/wire/frame.h"

#include <mbedtls/ssl.h>

/* A mutually authenticated TLS connection within one fleet. It must not move once opened. */
struct link {
    struct stream stream;
    int fd;
    double patience; /* how many seconds a read or write may go without progress */
    struct identity peer;
    mbedtls_ssl_context tls;
    mbedtls_ssl_config config;
};

enum link_side { LINK_CLIENT, LINK_SERVER };

/* Takes `fd` and borrows the credential. The caller checks the peer's role, and closes the link in any case.
 * A peer of another fleet, or one that turns us down, is ERROR_REFUSED; other failures are ERROR_FAULT. */
MUST_USE bool link_open(struct link *, int fd, enum link_side, struct credential *, double deadline, struct error *);
void link_close(struct link *);

/* For a caller that drives mbedTLS itself: link_open() without the handshake, and what a failed call's status means. */
MUST_USE bool link_prepare(struct link *, int fd, enum link_side, struct credential *, struct error *);
bool link_explain(struct link *, int status, struct error *);
