#pragma once

#include "common/trust/revocations.h"
#include "common/wire/protocol.h"

MUST_USE bool blob_sign(struct credential *signer, struct bytes blob, wire_Signature *out, struct error *);
/* Signs a new agent, together with the number and architecture in *upgrade. */
MUST_USE bool upgrade_sign(struct credential *signer, struct bytes agent, wire_Upgrade *upgrade, struct error *);

/* Remembers the last signer, whose certificate then needs no second check. Start from the first two fields. */
struct verifier {
    mbedtls_x509_crt *fleet;
    const struct revocations *revocations;
    mbedtls_x509_crt signer;
    struct identity identity;
};

/* These refuse unless an operator of the verifier's fleet signed these very bytes, for this purpose. */
MUST_USE bool blob_verify(struct verifier *, struct bytes blob, const wire_Signature *, struct error *);
MUST_USE bool upgrade_verify(struct verifier *, struct bytes agent, const wire_Upgrade *, struct error *);
void verifier_free(struct verifier *);
