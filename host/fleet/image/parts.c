#include "host/fleet/image/parts.h"

#include "common/base/draft.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trust/digest.h"
#include "host/fleet/keys.h"
#include "host/fleet/program.h"
#include "host/target/support.h"

#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

enum { FRESH_DAYS = 30, SECONDS_A_DAY = 24 * 3600 };

/* Old parts go into the draft, and so away with it. */
static bool download(struct arena *arena, const char *script, const char *kernel, const char *folder,
                     const struct draft *draft, struct error *err)
{
    const char *parts = arena_printf(arena, "%s/parts", draft->folder);
    struct program_call call = {.words = (const char *[]){"sh", script, parts, kernel, NULL}, .output = &(char *){0}};
    if (!program_run(arena, &call, err))
        return false;
    if (call.status != 0)
        return error_set(err, ERROR_WORK, "the download failed, for the reason above");
    rename(folder, arena_printf(arena, "%s/old", draft->folder));
    return rename(parts, folder) == 0 || file_exists(folder) || error_errno(err, ERROR_WORK, "cannot write %s", folder);
}

static bool refresh(struct arena *arena, const char *script, const char *kernel, const char *folder, struct error *err)
{
    const char *cache = path_folder(arena, folder);
    if (!make_folders(cache, 0777, err))
        return false;
    struct draft draft;
    bool ok = draft_open(&draft, cache, PRIVATE_FILE) && draft_add_folder(&draft)
                  ? download(arena, script, kernel, folder, &draft, err)
                  : error_errno(err, ERROR_WORK, "cannot write in %s", cache);
    draft_close(&draft);
    return ok;
}

const char *fetch_parts(struct arena *arena, const char *kernel, struct listener *listener, struct error *err)
{
    const char *script = support_path(arena, "boards/image/fetch.sh", err), *cache = cache_folder(arena);
    struct bytes text;
    if (!script || !file_read(arena, script, MIB, &text, err))
        return NULL;
    if (!cache) {
        (void)error_input(err, "there is nowhere to keep downloads: set HONE_HOME or HOME");
        return NULL;
    }

    /* It is named after the script that fills it, so that a new hone never takes an old one's parts. */
    const struct digest digest = digest_of("", text);
    const char *folder = arena_printf(arena, "%s/image-%s-%02x%02x%02x", cache, kernel, digest.bytes[0],
                                      digest.bytes[1], digest.bytes[2]);
    struct stat info;
    bool exists = stat(folder, &info) == 0;
    long days = exists ? (long)((time(NULL) - info.st_mtime) / SECONDS_A_DAY) : 0;
    if (exists && days < FRESH_DAYS)
        return folder;

    listener_note(listener, "downloading Debian's kernel, BusyBox and the Pi firmware into %s", folder);
    if (refresh(arena, script, kernel, folder, err))
        return folder;
    if (!exists || err->kind == ERROR_INTERRUPTED)
        return NULL;
    listener_note(listener, "%s; the image gets parts that are %ld days old, and may lack security updates", err->text,
                  days);
    return folder;
}
