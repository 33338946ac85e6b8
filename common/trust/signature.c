#include "common/trust/signature.h"

#include "common/trust/digest.h"

#include <stdio.h>
#include <string.h>

#define BLOB_PURPOSE "hone blob"

static struct digest digest_of_upgrade(struct bytes agent, const wire_Upgrade *upgrade)
{
    char purpose[64];
    snprintf(purpose, sizeof purpose, "hone upgrade %llu %s", (unsigned long long)upgrade->number, upgrade->arch);
    return digest_of(purpose, agent);
}

static bool sign(struct credential *signer, struct digest digest, wire_Signature *out, struct error *err)
{
    const mbedtls_x509_buf *certificate = &signer->certificate.raw;
    struct ecdsa ecdsa;
    if (!digest_sign(signer, &digest, &ecdsa, err))
        return false;
    if (ecdsa.size > sizeof out->ecdsa.bytes || certificate->len > sizeof out->certificate.bytes)
        return error_set(err, ERROR_WORK, "the key of '%s' is too large to sign with", signer->identity.name);
    out->digest.size = DIGEST_SIZE;
    memcpy(out->digest.bytes, digest.bytes, DIGEST_SIZE);
    out->ecdsa.size = (pb_size_t)ecdsa.size;
    memcpy(out->ecdsa.bytes, ecdsa.bytes, ecdsa.size);
    out->certificate.size = (pb_size_t)certificate->len;
    memcpy(out->certificate.bytes, certificate->p, certificate->len);
    return true;
}

bool blob_sign(struct credential *signer, struct bytes blob, wire_Signature *out, struct error *err)
{
    return sign(signer, digest_of(BLOB_PURPOSE, blob), out, err);
}

bool upgrade_sign(struct credential *signer, struct bytes agent, wire_Upgrade *upgrade, struct error *err)
{
    upgrade->has_signature = true;
    return sign(signer, digest_of_upgrade(agent, upgrade), &upgrade->signature, err);
}

static bool check_signer(struct verifier *verifier, const char *what, struct bytes certificate, struct error *err)
{
    const struct identity *signer = &verifier->identity;
    uint32_t problems;
    if (mbedtls_x509_crt_parse_der(&verifier->signer, certificate.data, certificate.size) != 0)
        return error_set(err, ERROR_REFUSED, "the %s's signer has a malformed certificate", what);
    if (!certificate_identity(&verifier->signer, &verifier->identity, err))
        return false;
    if (mbedtls_x509_crt_verify(&verifier->signer, verifier->fleet, NULL, NULL, &problems, NULL, NULL) != 0)
        return error_set(err, ERROR_REFUSED, "the %s is signed by '%s', a key of another fleet", what, signer->name);
    return signer->role == ROLE_OPERATOR ||
           error_set(err, ERROR_REFUSED, "the %s is signed by '%s', a %s's key; only an operator may sign", what,
                     signer->name, role_names[signer->role]);
}

static bool verify(struct verifier *verifier, const char *what, struct digest digest, const wire_Signature *signature,
                   struct error *err)
{
    struct bytes certificate = {signature->certificate.bytes, signature->certificate.size};
    if (!signature->ecdsa.size || !certificate.size)
        return error_set(err, ERROR_REFUSED, "the %s is not signed", what);

    const mbedtls_x509_buf *known = &verifier->signer.raw;
    if (known->len != certificate.size || memcmp(known->p, certificate.data, known->len) != 0) {
        verifier_free(verifier);
        if (!check_signer(verifier, what, certificate, err)) {
            verifier_free(verifier);
            return false;
        }
    }
    if (is_revoked(verifier->revocations, &verifier->identity))
        return error_set(err, ERROR_REFUSED, "the %s is signed by '%s', whose key was revoked", what,
                         verifier->identity.name);
    if (signature->digest.size != DIGEST_SIZE || memcmp(digest.bytes, signature->digest.bytes, DIGEST_SIZE) != 0)
        return error_set(err, ERROR_REFUSED, "the %s was changed after it was signed", what);
    return digest_signed_by(&verifier->signer, &digest,
                            (struct bytes){signature->ecdsa.bytes, signature->ecdsa.size}) ||
           error_set(err, ERROR_REFUSED, "the %s's signature is not its signer's", what);
}

bool blob_verify(struct verifier *verifier, struct bytes blob, const wire_Signature *signature, struct error *err)
{
    return verify(verifier, "blob", digest_of(BLOB_PURPOSE, blob), signature, err);
}

bool upgrade_verify(struct verifier *verifier, struct bytes agent, const wire_Upgrade *upgrade, struct error *err)
{
    return verify(verifier, "upgrade", digest_of_upgrade(agent, upgrade), &upgrade->signature, err);
}

void verifier_free(struct verifier *verifier)
{
    mbedtls_x509_crt_free(&verifier->signer);
    mbedtls_x509_crt_init(&verifier->signer);
}
