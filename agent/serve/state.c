#include "agent/serve/state.h"

#include "common/base/own_file.h"
#include "common/base/text.h"
#include "common/trust/revocations.h"

#include <stdio.h>
#include <unistd.h>

static const struct mark governors = {"a list of governors", .start = "version = 1\n"};
static const struct mark notes = {"a note of upgrades", .inside = "number = ", .reach = 32};
/* The issuer of its signer's certificate. */
static const struct mark upgrade = {"an upgrade", .inside = "hone-fleet", .reach = MAX_MESSAGE_SIZE};

static const struct {
    const char *name;
    const struct mark *mark;
} files[STATE_FILE_COUNT] = {
    [STATE_REVOCATIONS] = {REVOCATIONS_FILE, &revocations_mark},
    [STATE_GOVERNORS] = {"governors.txt", &governors},
    [STATE_UPGRADE_NOTES] = {"upgrade.txt", &notes},
    [STATE_UPGRADE_STAGED] = {"upgrade.new", &upgrade},
    [STATE_UPGRADE_CURRENT] = {"upgrade.bin", &upgrade},
};

struct state_path state_path(const struct agent_config *config, enum state_file file)
{
    struct state_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", config->state, files[file].name);
    return path;
}

bool state_has(const struct agent_config *config, enum state_file file)
{
    return file_has_mark(state_path(config, file).text, files[file].mark);
}

bool state_check_writable(const struct agent_config *config, enum state_file file, struct error *err)
{
    return check_replaceable(state_path(config, file).text, files[file].mark, err);
}

void state_discard_damaged(const struct agent_config *config)
{
    static const char *const of_image_and_service[] = {"/state", "/var/lib/hone"};
    if (text_index(of_image_and_service, COUNT_OF(of_image_and_service), config->state) < 0)
        return;
    for (enum state_file file = 0; file < STATE_FILE_COUNT; file++) {
        struct error ignored;
        if (!state_check_writable(config, file, &ignored))
            unlink(state_path(config, file).text);
    }
}
