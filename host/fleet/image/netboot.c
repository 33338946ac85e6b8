#include "host/fleet/image/netboot.h"

#include "common/base/file.h"
#include "common/base/own_file.h"
#include "common/base/text.h"
#include "host/fleet/keys.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* A Pi 3's boot ROM asks for this at the server's root, and only then looks for a folder of its own. So every tree has
 * one, whatever its target. Any system's will do, and other boards may rely on the one that is there. */
#define FIRST_STAGE "bootcode.bin"
enum { SERIAL_DIGITS = 8 };

/* The names of a tree's files, for all targets. Most come from Debian and bear no mark of hone. */
static bool is_boot_file(const char *name)
{
    static const char *const patterns[] = {"config.txt", "cmdline.txt", "notices.txt", "initrd.img", "kernel*.img",
                                           "start*.elf", "fixup*.dat",  "bcm2*.dtb",   "overlays"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool check_no_boot_files(const char *folder, struct error *err)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return !file_exists(folder) || error_errno(err, ERROR_INPUT, "cannot read the folder %s", folder);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(entries));)
        if (is_boot_file(entry->d_name))
            ok = error_input(err, "%s has boot files that hone did not write, such as %s", folder, entry->d_name);
    closedir(entries);
    return ok;
}

bool netboot_check(struct arena *arena, const char *folder, struct error *err)
{
    static const struct mark system = {"a system", .start = "070701", .inside = "bin/hone-agent", .reach = 64 * MIB};
    static const struct mark config = {"a config", .inside = "hone's own settings are in hone.txt", .reach = MIB};
    bool ok = file_has_mark(arena_printf(arena, "%s/initrd.img", folder), &system)
                  ? check_replaceable(arena_printf(arena, "%s/config.txt", folder), &config, err)
                  : check_no_boot_files(folder, err);
    return ok || error_hint(err, "give --netboot another folder; a board looks first in one named after the last "
                                 "eight digits of its serial number");
}

static void note_bare_root(struct arena *arena, const char *folder, struct listener *listener)
{
    char *whole = arena_printf(arena, "%s", folder);
    for (size_t length = strlen(whole); length > 1 && whole[length - 1] == '/'; length--)
        whole[length - 1] = '\0';
    const char *name = path_name(whole), *root = path_folder(arena, whole);
    bool is_for_one_board = strlen(name) == SERIAL_DIGITS && strspn(name, "0123456789abcdef") == SERIAL_DIGITS;
    if (is_for_one_board && !file_exists(arena_printf(arena, "%s/" FIRST_STAGE, root)))
        listener_note(listener, "a Pi 3 asks for " FIRST_STAGE " at the server's root: copy it from %s to %s", whole,
                      root);
}

/* A TFTP server reads as an ordinary user, so all may read these. */
bool netboot_write(struct arena *arena, const char *folder, const entry_list *files, struct bytes first_stage,
                   struct listener *listener, struct error *err)
{
    for (const struct entry *file = files->items; file < files->items + files->count; file++) {
        const char *path = arena_printf(arena, "%s/%s", folder, file->name);
        if (text_equal(file->name, FIRST_STAGE)) {
            note_bare_root(arena, folder, listener);
            continue;
        }
        if (S_ISDIR(file->mode) ? !make_folders(path, 0755, err) : !file_replace(path, file->content, PUBLIC_FILE, err))
            return false;
    }
    return file_create(arena_printf(arena, "%s/" FIRST_STAGE, folder), first_stage, PUBLIC_FILE, err);
}
