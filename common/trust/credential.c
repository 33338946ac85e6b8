#include "common/trust/credential.h"

#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <mbedtls/oid.h>
#include <mbedtls/platform_util.h>
#include <stdlib.h>
#include <string.h>

const char *const role_names[ROLE_COUNT] = {"board", "operator", "tracker", "fleet"};

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool check_key_name(const char *name, struct error *err)
{
    size_t length = strlen(name);
    return (length >= 1 && length <= MAX_NAME_LENGTH && strspn(name, NAME_CHARACTERS) == length) ||
           error_input(err, "the key's name '%s' must be 1 to %d letters, digits, '.', '_' or '-'", name,
                       MAX_NAME_LENGTH);
}

int trust_random(void *unused, unsigned char *out, size_t size)
{
    (void)unused;
    random_bytes(out, size);
    return 0;
}

bool certificate_identity(const mbedtls_x509_crt *certificate, struct identity *out, struct error *err)
{
    char role[16] = "", epoch[16] = "";
    *out = (struct identity){0};
    for (const mbedtls_x509_name *field = &certificate->subject; field; field = field->next) {
        if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_CN, &field->oid) == 0)
            memcpy(out->name, field->val.p, MIN(field->val.len, sizeof out->name - 1));
        else if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_ORG_UNIT, &field->oid) == 0)
            memcpy(role, field->val.p, MIN(field->val.len, sizeof role - 1));
        else if (MBEDTLS_OID_CMP(MBEDTLS_OID_AT_GENERATION_QUALIFIER, &field->oid) == 0)
            memcpy(epoch, field->val.p, MIN(field->val.len, sizeof epoch - 1));
    }
    out->epoch = (uint32_t)strtoul(epoch, NULL, 10);
    text_make_printable(out->name);
    int index = text_index(role_names, ROLE_COUNT, role);
    if (index < 0)
        return error_set(err, ERROR_REFUSED, "the certificate of '%s' names no role", out->name);
    out->role = (enum role)index;
    return true;
}

/* Cuts the next PEM block off *cursor. */
static struct bytes next_block(struct arena *arena, const char **cursor)
{
    const char *begin = strstr(*cursor, "-----BEGIN ");
    const char *end = begin ? strstr(begin, "-----END ") : NULL;
    if (!end)
        return (struct bytes){(const uint8_t *)"", 1};
    *cursor = end + strcspn(end, "\n");
    size_t length = (size_t)(*cursor - begin);
    return (struct bytes){(const uint8_t *)arena_string(arena, begin, length), length + 1};
}

static bool parse(struct arena *arena, const char *text, struct credential *out, struct error *err)
{
    if (!text_starts(text, CREDENTIAL_HEADER))
        return error_input(err, "this is not a hone credential; 'hone enroll' makes one");
    long version = strtol(text + strlen(CREDENTIAL_HEADER), NULL, 10);
    if (version != CREDENTIAL_VERSION)
        return error_input(err, "the credential has format %ld, and this hone reads %d", version, CREDENTIAL_VERSION);

    struct bytes fleet = next_block(arena, &text), own = next_block(arena, &text), key = next_block(arena, &text);
    bool ok = mbedtls_x509_crt_parse(&out->fleet, fleet.data, fleet.size) == 0 &&
              mbedtls_x509_crt_parse(&out->certificate, own.data, own.size) == 0 &&
              mbedtls_pk_parse_key(&out->key, key.data, key.size, NULL, 0, trust_random, NULL) == 0 &&
              mbedtls_pk_check_pair(&out->certificate.pk, &out->key, trust_random, NULL) == 0 &&
              certificate_identity(&out->certificate, &out->identity, err);
    mbedtls_platform_zeroize((void *)key.data, key.size);
    return ok || error_input(err, "the credential is damaged or cut short");
}

bool credential_load(const char *path, struct credential *out, struct error *err)
{
    mbedtls_x509_crt_init(&out->fleet);
    mbedtls_x509_crt_init(&out->certificate);
    mbedtls_pk_init(&out->key);

    struct arena scratch = {0};
    char *text = file_read_text(&scratch, path, 16 * KIB, err);
    bool ok = text && (parse(&scratch, text, out, err) || error_wrap(err, "%s", path));
    if (text)
        mbedtls_platform_zeroize(text, strlen(text));
    arena_free(&scratch);
    return ok;
}

void credential_free(struct credential *credential)
{
    mbedtls_x509_crt_free(&credential->fleet);
    mbedtls_x509_crt_free(&credential->certificate);
    mbedtls_pk_free(&credential->key);
}
