#pragma once

#include "common/base/own_file.h"
#include "common/trust/credential.h"
#include "common/wire/frame.h"

#define REVOCATIONS_FILE "revocations"
enum { MAX_REVOCATIONS_SIZE = 32 * 1024 };

/* The names that a fleet has shut out, signed by the fleet's key. The list only grows, so its length is its number.
 * An entry hits the keys of that name that were issued before it, which frees the name for a new key.
 *
 * Plain data; start from {0}. The text is a header, a name a line, and a line with the signature. */
struct revocations {
    uint32_t number;
    char text[MAX_REVOCATIONS_SIZE];
};

extern const struct mark revocations_mark;

bool is_revoked(const struct revocations *, const struct identity *);
/* Refuses a peer that has another role, or whose key was revoked. */
MUST_USE bool check_peer(const struct identity *, enum role wanted, const struct revocations *, struct error *);

/* Takes over a list if the fleet signed it and its number is higher. An older list is no error. */
MUST_USE bool revocations_adopt(struct revocations *, mbedtls_x509_crt *fleet, struct bytes text, struct error *);
/* The same from a file, which need not exist. */
MUST_USE bool revocations_load(struct revocations *, mbedtls_x509_crt *fleet, const char *path, struct error *);
/* The same from a frame's payload. */
MUST_USE bool revocations_receive(struct revocations *, mbedtls_x509_crt *fleet, struct stream *, size_t size,
                                  struct error *);
MUST_USE bool revocations_send(const struct revocations *, struct stream *, struct error *);
/* Leaves the file alone unless its list is older. Fails if it is no such list. */
MUST_USE bool revocations_save(const struct revocations *, mbedtls_x509_crt *fleet, const char *path, struct error *);
MUST_USE bool revocations_add(struct revocations *, struct credential *fleet, const char *name, struct error *);
