#include "host/fleet/issue.h"

#include "common/base/random.h"

#include <mbedtls/pem.h>

enum { PEM_SIZE = 2048, SERIAL_BYTES = 15 };

struct request {
    mbedtls_pk_context key, *issuer_key;
    const char *subject, *issuer;
    bool is_authority;
};

static const char *distinguished_name(struct arena *arena, const struct identity *identity)
{
    return arena_printf(arena, "O=hone,OU=%s,CN=%s%s", role_names[identity->role], identity->name,
                        identity->epoch ? arena_printf(arena, ",generationQualifier=%u", identity->epoch) : "");
}

static bool certify(struct request *request, unsigned char pem[PEM_SIZE])
{
    mbedtls_x509write_cert certificate;
    unsigned char serial[SERIAL_BYTES];
    random_bytes(serial, sizeof serial);
    serial[0] = 0x40 | (serial[0] & 0x3F); /* positive, with no leading zero */
    mbedtls_x509write_crt_init(&certificate);
    mbedtls_x509write_crt_set_md_alg(&certificate, MBEDTLS_MD_SHA256);
    mbedtls_x509write_crt_set_subject_key(&certificate, &request->key);
    mbedtls_x509write_crt_set_issuer_key(&certificate, request->issuer_key);
    bool ok = mbedtls_x509write_crt_set_serial_raw(&certificate, serial, sizeof serial) == 0 &&
              mbedtls_x509write_crt_set_subject_name(&certificate, request->subject) == 0 &&
              mbedtls_x509write_crt_set_issuer_name(&certificate, request->issuer) == 0 &&
              mbedtls_x509write_crt_set_validity(&certificate, "19700101000000", "99991231235959") == 0 &&
              mbedtls_x509write_crt_set_basic_constraints(&certificate, request->is_authority,
                                                          request->is_authority ? 0 : -1) == 0 &&
              mbedtls_x509write_crt_pem(&certificate, pem, PEM_SIZE, trust_random, NULL) == 0;
    mbedtls_x509write_crt_free(&certificate);
    return ok;
}

const char *issue_credential(struct arena *arena, struct credential *fleet, const struct identity *identity,
                             struct error *err)
{
    struct request request = {
        .issuer_key = fleet ? &fleet->key : &request.key,
        .subject = distinguished_name(arena, identity),
        .issuer = distinguished_name(arena, fleet ? &fleet->identity : identity),
        .is_authority = !fleet,
    };
    unsigned char authority[PEM_SIZE], certificate[PEM_SIZE], key[PEM_SIZE];
    size_t length;
    mbedtls_pk_init(&request.key);
    bool ok = mbedtls_pk_setup(&request.key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)) == 0 &&
              mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(request.key), trust_random, NULL) == 0 &&
              certify(&request, certificate) && mbedtls_pk_write_key_pem(&request.key, key, sizeof key) == 0 &&
              (!fleet || mbedtls_pem_write_buffer("-----BEGIN CERTIFICATE-----\n", "-----END CERTIFICATE-----\n",
                                                  fleet->certificate.raw.p, fleet->certificate.raw.len, authority,
                                                  sizeof authority, &length) == 0);
    mbedtls_pk_free(&request.key);
    if (ok)
        return arena_printf(arena, CREDENTIAL_HEADER "%d\n%s%s%s", CREDENTIAL_VERSION,
                            (char *)(fleet ? authority : certificate), (char *)certificate, (char *)key);
    (void)error_set(err, ERROR_WORK, "cannot make a key for '%s'", identity->name);
    return NULL;
}
