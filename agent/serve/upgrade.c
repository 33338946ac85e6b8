#include "agent/serve/upgrade.h"

#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/text.h"
#include "common/trust/signature.h"
#include "common/wire/machine.h"

#include <stdio.h>

enum { NOTES_VERSION = 1 };

struct upgrade_notes upgrade_notes_read(const struct agent_config *config)
{
    struct upgrade_notes notes = {0};
    struct error ignored; /* without notes, the installed agent runs */
    const struct setting settings[] = {
        {.key = "number", .type = SETTING_INTEGER, .value = &notes.number, .max = INT64_MAX},
        {TEXT_SETTING("over", notes.over)},
        {TEXT_SETTING("failure", notes.failure)},
    };
    (void)!settings_read(state_path(config, STATE_UPGRADE_NOTES).text, NOTES_VERSION, settings, COUNT_OF(settings),
                         &ignored);
    return notes;
}

bool upgrade_notes_write(const struct agent_config *config, const struct upgrade_notes *notes, struct error *err)
{
    char text[512];
    snprintf(text, sizeof text, "version = %d\nnumber = %lld\n%s%s\n%s%s\n", NOTES_VERSION, (long long)notes->number,
             *notes->over ? "over = " : "", notes->over, *notes->failure ? "failure = " : "", notes->failure);
    return state_check_writable(config, STATE_UPGRADE_NOTES, err) &&
           file_replace(state_path(config, STATE_UPGRADE_NOTES).text, bytes_of(text), 0644, err);
}

static bool write_request(const char *path, const wire_Message *request, struct bytes program, struct error *err)
{
    struct arena scratch = {0};
    size_t room = FRAME_HEADER_SIZE + MAX_MESSAGE_SIZE + program.size;
    uint8_t *frame = arena_alloc(&scratch, room, 1);
    struct memory_stream memory = memory_stream_over(frame, room);
    bool ok = frame_send(&memory.stream, request, program, err) &&
              file_replace(path, (struct bytes){frame, room - memory.left}, 0644, err);
    arena_free(&scratch);
    return ok;
}

bool upgrade_stage(const struct agent_config *config, const wire_Message *request, struct bytes program,
                   struct error *err)
{
    const wire_Upgrade *upgrade = &request->body.upgrade;
    struct upgrade_notes notes = upgrade_notes_read(config);
    if (!text_equal(upgrade->arch, arch_names[OWN_ARCH]))
        return error_set(err, ERROR_REFUSED, "the upgrade is for %s, and this board runs %s", upgrade->arch,
                         arch_names[OWN_ARCH]);
    if (upgrade->number <= (uint64_t)notes.number || upgrade->number > INT64_MAX)
        return error_set(err, ERROR_REFUSED,
                         "the upgrade has the number %llu, and this board takes only those above %lld",
                         (unsigned long long)upgrade->number, (long long)notes.number);
    notes.number = (int64_t)upgrade->number;
    TEXT_COPY(notes.failure, "the board went down while it was on trial"); /* until the keeper knows better */
    if (state_check_writable(config, STATE_UPGRADE_STAGED, err) &&
        state_check_writable(config, STATE_UPGRADE_CURRENT, err) && upgrade_notes_write(config, &notes, err) &&
        write_request(state_path(config, STATE_UPGRADE_STAGED).text, request, program, err))
        return true;
    err->kind = ERROR_REFUSED;
    return error_hint(err, "'state' in its agent.conf must name a folder that the agent can write");
}

bool upgrade_unpack(struct credential *credential, struct bytes file, struct bytes *program, struct error *err)
{
    static struct revocations none; /* an agent that was accepted stays when its signer is revoked */
    struct verifier verifier = {.fleet = &credential->fleet, .revocations = &none};
    struct memory_stream memory = memory_stream_over((void *)file.data, file.size);
    wire_Message request;
    if (!frame_receive(&memory.stream, &request, &program->size, err))
        return false;
    program->data = memory.at;
    bool ok = request.which_body == wire_Message_upgrade_tag && program->size == memory.left
                  ? upgrade_verify(&verifier, *program, &request.body.upgrade, err)
                  : error_set(err, ERROR_REFUSED, "the file is damaged");
    verifier_free(&verifier);
    return ok;
}
