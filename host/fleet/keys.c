#include "host/fleet/keys.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/fleet/issue.h"

#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
enum { PRIVATE_FILE = 0600, PRIVATE_FOLDER = 0700, PUBLIC_FILE = 0644 };

bool check_name(const char *what, const char *name, struct error *err)
{
    size_t length = strlen(name);
    return (length >= 1 && length <= MAX_NAME_LENGTH && strspn(name, NAME_CHARACTERS) == length) ||
           error_input(err, "the %s '%s' must be 1 to %d letters, digits, '.', '_' or '-'", what, name,
                       MAX_NAME_LENGTH);
}

static const char *environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *keys_folder(struct arena *arena)
{
    if (environment("HONE_HOME"))
        return arena_printf(arena, "%s/keys", environment("HONE_HOME"));
    if (environment("XDG_DATA_HOME"))
        return arena_printf(arena, "%s/hone/keys", environment("XDG_DATA_HOME"));
    return environment("HOME") ? arena_printf(arena, "%s/.local/share/hone/keys", environment("HOME")) : NULL;
}

static const char *credential_path(struct arena *arena, const char *folder, enum role role)
{
    return arena_printf(arena, "%s/%s.credential", folder, role_names[role]);
}

/* Keeps a credential that is already there: of two runs that start at once, the first wins. */
static bool write_credential(struct arena *arena, const struct keys *keys, const struct identity *identity,
                             const char *folder, struct error *err)
{
    const char *fleet_path = credential_path(arena, keys->folder, ROLE_FLEET);
    bool founding = identity->role == ROLE_FLEET;
    if (!founding && !file_exists(fleet_path))
        return error_input(err, "the fleet key %s is not here; enroll on the machine that has it", fleet_path);
    struct credential fleet = {0};
    const char *text = founding || credential_load(fleet_path, &fleet, err)
                           ? issue_credential(arena, founding ? NULL : &fleet, identity, err)
                           : NULL;
    credential_free(&fleet);
    return text && file_create(credential_path(arena, folder, identity->role), bytes_of(text), PRIVATE_FILE, err);
}

bool keys_open(struct arena *arena, struct keys *out, struct error *err)
{
    *out = (struct keys){.folder = keys_folder(arena)};
    if (!out->folder)
        return error_input(err, "there is nowhere to keep keys: set HONE_HOME or HOME");
    out->operator_path = credential_path(arena, out->folder, ROLE_OPERATOR);
    if (file_exists(out->operator_path))
        return true;

    struct identity fleet = {"hone-fleet", ROLE_FLEET}, user = {"operator", ROLE_OPERATOR};
    if (environment("USER") && check_name("user", environment("USER"), err))
        TEXT_COPY(user.name, environment("USER"));
    out->created = !file_exists(credential_path(arena, out->folder, ROLE_FLEET));
    return make_folders(out->folder, PRIVATE_FOLDER, err) &&
           (!out->created || write_credential(arena, out, &fleet, out->folder, err)) &&
           write_credential(arena, out, &user, out->folder, err);
}

static const char *config_text(struct arena *arena, const struct identity *identity, const char *pool)
{
    struct text text = {.arena = arena};
    text_add(&text, "# The %s %s. Keep the credential secret.\nversion = 1\ncredential = %s.credential\n",
             role_names[identity->role], identity->name, role_names[identity->role]);
    if (identity->role == ROLE_BOARD)
        text_add(&text,
                 "pool = %s\n\n# listen = 0.0.0.0:9090\n# watchdog = /dev/watchdog\n# max_memory = 512M\n# "
                 "max_temperature = 80\n",
                 pool ? pool : "default");
    return text_string(&text);
}

static const char *write_enrollment(struct arena *arena, const struct keys *keys, const struct identity *identity,
                                    const char *pool, const char *folder, struct error *err)
{
    if (!make_folders(folder, PRIVATE_FOLDER, err) || !write_credential(arena, keys, identity, folder, err))
        return NULL;
    if (identity->role == ROLE_OPERATOR)
        return credential_path(arena, folder, identity->role);
    const char *config = arena_printf(arena, "%s/%s.conf", folder, identity->role == ROLE_BOARD ? "agent" : "tracker");
    return file_create(config, bytes_of(config_text(arena, identity, pool)), PUBLIC_FILE, err) ? config : NULL;
}

const char *keys_enroll(struct arena *arena, const struct keys *keys, const struct identity *identity, const char *pool,
                        const char *folder, struct error *err)
{
    const char *path = credential_path(arena, folder, identity->role);
    if (!file_exists(path))
        return write_enrollment(arena, keys, identity, pool, folder, err);
    (void)error_input(err, "%s already exists, and hone never overwrites a key; choose another folder, or delete it",
                      path);
    return NULL;
}

const char *keys_local_config(struct arena *arena, const struct keys *keys, struct error *err)
{
    const char *folder = arena_printf(arena, "%s/local", keys->folder),
               *config = arena_printf(arena, "%s/agent.conf", folder);
    return file_exists(config)
               ? config
               : write_enrollment(arena, keys, &(struct identity){"local", ROLE_BOARD}, NULL, folder, err);
}
