#include "common/trust/revocations.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trust/digest.h"

#include <mbedtls/base64.h>
#include <string.h>

#define HEADER "hone revocations, version 1"
#define SIGNATURE "signature: "
#define PURPOSE "hone revocations"

const struct mark revocations_mark = {"a list of revocations", .inside = HEADER};

bool is_revoked(const struct revocations *list, const struct identity *identity)
{
    size_t length = strlen(identity->name);
    const char *line_end = strchr(list->text, '\n');
    for (uint32_t position = 0; position < list->number && line_end; position++) {
        const char *name = line_end + 1;
        if (position >= identity->epoch && strncmp(name, identity->name, length) == 0 && name[length] == '\n')
            return true;
        line_end = strchr(name, '\n');
    }
    return false;
}

bool check_peer(const struct identity *peer, enum role wanted, const struct revocations *list, struct error *err)
{
    static const char *const holders[ROLE_COUNT] = {"a board", "an operator", "a tracker", "the fleet"};
    if (peer->role != wanted)
        return error_set(err, ERROR_REFUSED, "'%s' is %s's key, and only %s's key will do", peer->name,
                         holders[peer->role], holders[wanted]);
    return !is_revoked(list, peer) ||
           error_set(err, ERROR_REFUSED, "the key of the %s '%s' was revoked; 'hone enroll' makes a new one",
                     role_names[peer->role], peer->name);
}

/* What is signed is the lines without the spaces, blank lines and line ends that an editor may have added. */
static bool adopt(struct arena *arena, struct revocations *list, mbedtls_x509_crt *fleet, char *rest, struct error *err)
{
    struct text lines = {.arena = arena};
    const char *signature = NULL;
    uint32_t count = 0;
    for (const char *line; (line = text_split(&rest, '\n'));) {
        if (text_starts(line, SIGNATURE)) {
            signature = line + strlen(SIGNATURE);
        } else if (*line) {
            text_add(&lines, "%s\n", line);
            count++;
        }
    }
    if (!text_starts(text_string(&lines), HEADER "\n") || !signature)
        return error_set(err, ERROR_REFUSED, "this is not a list of revocations that this hone reads");

    struct digest digest = digest_of(PURPOSE, bytes_of(lines.data));
    struct ecdsa ecdsa;
    if (mbedtls_base64_decode(ecdsa.bytes, sizeof ecdsa.bytes, &ecdsa.size, (const uint8_t *)signature,
                              strlen(signature)) != 0 ||
        !digest_signed_by(fleet, &digest, (struct bytes){ecdsa.bytes, ecdsa.size}))
        return error_set(err, ERROR_REFUSED, "the list of revocations is not as this fleet's key signed it");
    text_add(&lines, SIGNATURE "%s\n", signature);
    if (lines.length >= sizeof list->text)
        return error_set(err, ERROR_REFUSED, "the list of revocations would pass its limit of %s; found a new fleet",
                         label_bytes(sizeof list->text).text);
    if (count - 1 > list->number) {
        memcpy(list->text, lines.data, lines.length + 1);
        list->number = count - 1;
    }
    return true;
}

bool revocations_adopt(struct revocations *list, mbedtls_x509_crt *fleet, struct bytes text, struct error *err)
{
    struct arena scratch = {0};
    bool ok = adopt(&scratch, list, fleet, arena_string(&scratch, (const char *)text.data, text.size), err);
    arena_free(&scratch);
    return ok;
}

bool revocations_load(struct revocations *list, mbedtls_x509_crt *fleet, const char *path, struct error *err)
{
    if (!file_exists(path))
        return true;
    struct arena scratch = {0};
    char *text = file_read_text(&scratch, path, (int64_t)2 * MAX_REVOCATIONS_SIZE, err);
    bool ok = text && (adopt(&scratch, list, fleet, text, err) || error_wrap(err, "%s", path));
    arena_free(&scratch);
    if (!ok)
        err->kind = ERROR_INPUT;
    return ok;
}

bool revocations_receive(struct revocations *list, mbedtls_x509_crt *fleet, struct stream *stream, size_t size,
                         struct error *err)
{
    if (size > MAX_REVOCATIONS_SIZE)
        return error_set(err, ERROR_FAULT, "a list of revocations of %s is beyond the limit", label_bytes(size).text);
    struct arena scratch = {0};
    char *text = arena_alloc(&scratch, size + 1, 1);
    bool ok = stream->read(stream, text, size, err) && adopt(&scratch, list, fleet, text, err);
    arena_free(&scratch);
    return ok;
}

bool revocations_send(const struct revocations *list, struct stream *stream, struct error *err)
{
    return frame_send(stream, &(wire_Message){.which_body = wire_Message_revocations_tag}, bytes_of(list->text), err);
}

bool revocations_save(const struct revocations *list, mbedtls_x509_crt *fleet, const char *path, struct error *err)
{
    struct arena scratch = {0};
    struct revocations *saved = ARENA_NEW(&scratch, struct revocations);
    bool current = revocations_load(saved, fleet, path, err) && saved->number >= list->number;
    arena_free(&scratch);
    return current ||
           (check_replaceable(path, &revocations_mark, err) && file_replace(path, bytes_of(list->text), 0644, err));
}

bool revocations_add(struct revocations *list, struct credential *fleet, const char *name, struct error *err)
{
    struct arena scratch = {0};
    const char *old = list->number ? list->text : HEADER "\n" SIGNATURE;
    const char *lines = arena_printf(&scratch, "%.*s%s\n", (int)(strstr(old, SIGNATURE) - old), old, name);
    struct digest digest = digest_of(PURPOSE, bytes_of(lines));
    struct ecdsa ecdsa;
    char signature[2 * sizeof ecdsa.bytes] = "";
    bool ok = digest_sign(fleet, &digest, &ecdsa, err);
    if (ok)
        mbedtls_base64_encode((uint8_t *)signature, sizeof signature, &(size_t){0}, ecdsa.bytes, ecdsa.size);
    ok = ok && adopt(&scratch, list, &fleet->fleet, arena_printf(&scratch, "%s" SIGNATURE "%s", lines, signature), err);
    arena_free(&scratch);
    return ok;
}
