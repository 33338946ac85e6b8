#pragma once

#include "common/trust/credential.h"
#include "common/wire/protocol.h"

MUST_USE bool blob_sign(struct credential *signer, struct bytes blob, wire_Signature *out, struct error *);

/* Remembers the last signer, whose certificate then needs no second check. Start from {.fleet = ...}. */
struct verifier {
    mbedtls_x509_crt *fleet;
    mbedtls_x509_crt signer;
};

/* Refuses a blob unless an operator of the verifier's fleet signed these very bytes. */
MUST_USE bool blob_verify(struct verifier *, struct bytes blob, const wire_Signature *, struct error *);
void verifier_free(struct verifier *);
