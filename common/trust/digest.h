#pragma once

#include "common/trust/credential.h"

enum { DIGEST_SIZE = 32 };

struct digest {
    uint8_t bytes[DIGEST_SIZE];
};

struct ecdsa {
    uint8_t bytes[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
    size_t size;
};

/* The purpose keeps a signature from serving any other use of the same key. */
struct digest digest_of(const char *purpose, struct bytes content);
MUST_USE bool digest_sign(struct credential *signer, const struct digest *, struct ecdsa *out, struct error *);
bool digest_signed_by(mbedtls_x509_crt *signer, const struct digest *, struct bytes ecdsa);
