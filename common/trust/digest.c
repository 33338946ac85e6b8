#include "common/trust/digest.h"

#include <mbedtls/sha256.h>
#include <string.h>

struct digest digest_of(const char *purpose, struct bytes content)
{
    struct digest digest;
    mbedtls_sha256_context hash;
    mbedtls_sha256_init(&hash);
    mbedtls_sha256_starts(&hash, 0);
    mbedtls_sha256_update(&hash, (const uint8_t *)purpose, strlen(purpose) + 1);
    mbedtls_sha256_update(&hash, content.data, content.size);
    mbedtls_sha256_finish(&hash, digest.bytes);
    return digest;
}

bool digest_sign(struct credential *signer, const struct digest *digest, struct ecdsa *out, struct error *err)
{
    return mbedtls_pk_sign(&signer->key, MBEDTLS_MD_SHA256, digest->bytes, DIGEST_SIZE, out->bytes, sizeof out->bytes,
                           &out->size, trust_random, NULL) == 0 ||
           error_set(err, ERROR_WORK, "cannot sign with the key of '%s'", signer->identity.name);
}

bool digest_signed_by(mbedtls_x509_crt *signer, const struct digest *digest, struct bytes ecdsa)
{
    return mbedtls_pk_verify(&signer->pk, MBEDTLS_MD_SHA256, digest->bytes, DIGEST_SIZE, ecdsa.data, ecdsa.size) == 0;
}
