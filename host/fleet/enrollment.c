#include "host/fleet/enrollment.h"

#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/text.h"

static const char *config_path(struct arena *arena, const char *folder, enum role role)
{
    return arena_printf(arena, "%s/%s.conf", folder, role == ROLE_BOARD ? "agent" : "tracker");
}

static const char *config_text(struct arena *arena, const struct enrollment *member)
{
    const char *role = role_names[member->role];
    struct text text = {.arena = arena};
    text_add(&text, "# The %s %s. Keep the credential secret.\nversion = 1\ncredential = %s.credential\n", role,
             member->name, role);
    if (member->role == ROLE_TRACKER) {
        text_add(&text, "\n# listen = 0.0.0.0:9190\n");
        return text_string(&text);
    }
    text_add(&text, "pool = %s\n", setting_spelling(arena, member->pool ? member->pool : DEFAULT_POOL));
    if (member->tracker)
        text_add(&text, "tracker = %s\n\n", member->tracker);
    else
        text_add(&text, "\n# tracker = laptop.lan:9190\n# listen = 0.0.0.0:9090\n");
    text_add(&text, "# watchdog = /dev/watchdog\n# max_memory = 512M\n# max_temperature = 80\n");
    return text_string(&text);
}

/* The folder may have a later list, or that of another fleet. */
static bool pass_on_revocations(struct arena *arena, const struct keys *keys, const char *folder, struct error *err)
{
    if (!keys->revocations->number)
        return true;
    const char *path = arena_printf(arena, "%s/" REVOCATIONS_FILE, folder);
    struct credential own;
    bool ok = keys_load_fleet(arena, keys, &own, err);
    if (ok && !revocations_load(ARENA_NEW(arena, struct revocations), &own.fleet, path, err))
        ok = error_hint(err, "hone will not overwrite it; choose another folder, or delete it");
    ok = ok && revocations_save(keys->revocations, &own.fleet, path, err);
    credential_free(&own);
    return ok;
}

static const char *write_files(struct arena *arena, const struct keys *keys, const struct enrollment *member,
                               const char *folder, struct error *err)
{
    const char *credential = credential_path(arena, folder, member->role);
    const char *config = config_path(arena, folder, member->role);
    const char *text = keys_issue(arena, keys, member->name, member->role, err);
    if (!text || !make_folders(folder, PRIVATE_FOLDER, err) || !pass_on_revocations(arena, keys, folder, err) ||
        !file_create(credential, bytes_of(text), PRIVATE_FILE, err))
        return NULL;
    if (member->role == ROLE_OPERATOR)
        return credential;
    return file_create(config, bytes_of(config_text(arena, member)), PUBLIC_FILE, err) ? config : NULL;
}

const char *enroll(struct arena *arena, const struct keys *keys, const struct enrollment *member, const char *folder,
                   struct error *err)
{
    const char *path = credential_path(arena, folder, member->role);
    if (!file_exists(path))
        return write_files(arena, keys, member, folder, err);
    (void)error_input(err, "%s already exists, and hone never overwrites a key; choose another folder, or delete it",
                      path);
    return NULL;
}

const char *local_config(struct arena *arena, const struct keys *keys, enum role role, struct error *err)
{
    const char *folder = arena_printf(arena, "%s/" LOCAL_FOLDER, keys->folder),
               *config = config_path(arena, folder, role);
    const struct enrollment member = {.name = role == ROLE_BOARD ? "local" : "local-tracker", .role = role};
    return file_exists(config) ? config : write_files(arena, keys, &member, folder, err);
}
