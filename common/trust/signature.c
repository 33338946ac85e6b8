#include "common/trust/signature.h"

#include <mbedtls/sha256.h>
#include <string.h>

enum { DIGEST_SIZE = 32 };

/* The prefix keeps a signature on a blob from serving any other purpose of the same key. */
static void digest_blob(struct bytes blob, uint8_t digest[DIGEST_SIZE])
{
    static const uint8_t purpose[] = "hone blob";
    mbedtls_sha256_context hash;
    mbedtls_sha256_init(&hash);
    mbedtls_sha256_starts_ret(&hash, 0);
    mbedtls_sha256_update_ret(&hash, purpose, sizeof purpose);
    mbedtls_sha256_update_ret(&hash, blob.data, blob.size);
    mbedtls_sha256_finish_ret(&hash, digest);
}

bool blob_sign(struct credential *signer, struct bytes blob, wire_Signature *out, struct error *err)
{
    const mbedtls_x509_buf *certificate = &signer->certificate.raw;
    uint8_t ecdsa[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
    size_t size = 0;
    digest_blob(blob, out->digest.bytes);
    int status = mbedtls_pk_sign(&signer->key, MBEDTLS_MD_SHA256, out->digest.bytes, DIGEST_SIZE, ecdsa, &size,
                                 trust_random, NULL);
    if (status != 0 || size > sizeof out->ecdsa.bytes || certificate->len > sizeof out->certificate.bytes)
        return error_set(err, ERROR_WORK, "cannot sign with the key of '%s'", signer->identity.name);
    out->digest.size = DIGEST_SIZE;
    out->ecdsa.size = (pb_size_t)size;
    memcpy(out->ecdsa.bytes, ecdsa, size);
    out->certificate.size = (pb_size_t)certificate->len;
    memcpy(out->certificate.bytes, certificate->p, certificate->len);
    return true;
}

static bool check_signer(struct verifier *verifier, struct bytes certificate, struct error *err)
{
    struct identity signer;
    uint32_t problems;
    if (mbedtls_x509_crt_parse_der(&verifier->signer, certificate.data, certificate.size) != 0)
        return error_set(err, ERROR_REFUSED, "the blob's signer has a malformed certificate");
    if (!certificate_identity(&verifier->signer, &signer, err))
        return false;
    if (mbedtls_x509_crt_verify(&verifier->signer, verifier->fleet, NULL, NULL, &problems, NULL, NULL) != 0)
        return error_set(err, ERROR_REFUSED, "the blob is signed by '%s', a key of another fleet", signer.name);
    return signer.role == ROLE_OPERATOR ||
           error_set(err, ERROR_REFUSED, "the blob is signed by '%s', a %s's key; only an operator may sign",
                     signer.name, role_names[signer.role]);
}

bool blob_verify(struct verifier *verifier, struct bytes blob, const wire_Signature *signature, struct error *err)
{
    struct bytes certificate = {signature->certificate.bytes, signature->certificate.size};
    if (!signature->ecdsa.size || !certificate.size)
        return error_set(err, ERROR_REFUSED, "the blob is not signed");

    const mbedtls_x509_buf *known = &verifier->signer.raw;
    if (known->len != certificate.size || memcmp(known->p, certificate.data, known->len) != 0) {
        verifier_free(verifier);
        if (!check_signer(verifier, certificate, err)) {
            verifier_free(verifier);
            return false;
        }
    }
    uint8_t digest[DIGEST_SIZE];
    digest_blob(blob, digest);
    if (signature->digest.size != DIGEST_SIZE || memcmp(digest, signature->digest.bytes, DIGEST_SIZE) != 0)
        return error_set(err, ERROR_REFUSED, "the blob was changed after it was signed");
    return mbedtls_pk_verify(&verifier->signer.pk, MBEDTLS_MD_SHA256, digest, DIGEST_SIZE, signature->ecdsa.bytes,
                             signature->ecdsa.size) == 0 ||
           error_set(err, ERROR_REFUSED, "the blob's signature is not its signer's");
}

void verifier_free(struct verifier *verifier)
{
    mbedtls_x509_crt_free(&verifier->signer);
    mbedtls_x509_crt_init(&verifier->signer);
}
