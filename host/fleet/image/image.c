#include "host/fleet/image/image.h"

#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/text.h"
#include "host/fleet/image/cpio.h"
#include "host/fleet/image/fat.h"
#include "host/fleet/image/netboot.h"
#include "host/fleet/image/parts.h"
#include "host/fleet/upgrade.h"
#include "host/target/support.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SETTINGS_FILE "hone.txt"
enum { SECTORS_A_MIB = 2048, IMAGE_MIB = 64 }; /* a power of two, as QEMU wants of a card */

/* Linux writes only to the second, so a power cut cannot harm what boots. Its type keeps desktops from opening it.
 * A board knows hone's cards by these rows (boards/image/card.sh), so they never change. */
static const struct partition partitions[] = {
    {1 * SECTORS_A_MIB, 59 * SECTORS_A_MIB, 0x0E, "HONE"},
    {60 * SECTORS_A_MIB, 4 * SECTORS_A_MIB, 0xDA, "HONE-STATE"},
};

/* The first partition's boot sector: a jump, and the name of its maker. */
const struct mark image_mark = {"an SD image", .start = "\xEB\x3C\x90HONE    ", .offset = 1 * MIB};

static const struct image_target targets[] = {
    {"rpi3", "rpi3", "stable", "rpi-poe", "rpi-poe-plus", true},
    {"rpi4", "rpi4", "stable", "rpi-poe", "rpi-poe-plus", true},
    {"rpi5", "rpi5", "backports", "bcm2712d0", NULL, true},
    {"rpi-zero2", "rpi3", "stable", NULL, NULL, false},
};

const struct image_target *image_target_named(const char *name, struct error *err)
{
    for (int i = 0; name && i < COUNT_OF(targets); i++)
        if (text_equal(targets[i].name, name))
            return &targets[i];
    (void)error_input(err, "an image needs --target rpi3, rpi4, rpi5 or rpi-zero2\n"
                           "it is a 64-bit system; 'hone install' serves any other board that runs Linux");
    return NULL;
}

struct assembly {
    struct arena *arena;
    const char *shipped, *fetched; /* folders */
    entry_list boot, root, firmware;
};

static bool add_file(struct assembly *a, entry_list *list, const char *name, const char *folder, const char *source,
                     struct error *err)
{
    struct entry entry = {.name = name, .mode = S_IFREG | 0755};
    if (!file_read(a->arena, arena_printf(a->arena, "%s/%s", folder, source), 64 * MIB, &entry.content, err))
        return false;
    LIST_PUSH(a->arena, *list, entry);
    return true;
}

/* Adds what `folder` holds, at any depth, with `prefix` before each name. */
static bool add_tree(struct assembly *a, entry_list *list, const char *prefix, const char *folder, struct error *err)
{
    struct dirent **files;
    int count = scandir(folder, &files, NULL, alphasort);
    if (count < 0)
        return error_errno(err, ERROR_WORK, "%s", folder);

    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *file = files[i]->d_name, *name = arena_printf(a->arena, "%s%s", prefix, file);
        const char *path = arena_printf(a->arena, "%s/%s", folder, file);
        struct stat info;
        if (ok && *file != '.' && stat(path, &info) == 0 && S_ISDIR(info.st_mode)) {
            LIST_PUSH(a->arena, *list, (struct entry){name, .mode = S_IFDIR | 0755});
            ok = add_tree(a, list, arena_printf(a->arena, "%s/", name), path, err);
        } else if (ok && *file != '.') {
            ok = add_file(a, list, name, folder, file, err);
        }
        free(files[i]);
    }
    free((void *)files);
    return ok;
}

static bool add_fetched(struct assembly *a, entry_list *list, const char *name, struct error *err)
{
    return add_tree(a, list, "", arena_printf(a->arena, "%s/%s", a->fetched, name), err);
}

/* With Windows line ends, for Notepad. */
static struct bytes settings_text(struct arena *arena, const struct image_plan *plan)
{
    const struct wifi *wifi = &plan->wifi;
    const char *unless_wifi = wifi->ssid ? "" : "# ";
    struct text text = {.arena = arena};
    text_add(&text,
             "# Settings for hone's agent. A line that starts with # does nothing.\r\n"
             "version = 1\r\ntracker = %s\r\npool = %s\r\n\r\n"
             "# Without a name, a board takes one from its serial number.\r\n"
             "# name = shelf-1\r\n\r\n"
             "# Without an address, it asks for one by DHCP.\r\n"
             "# address = 192.168.1.50/24\r\n# gateway = 192.168.1.1\r\n# dns = 192.168.1.1\r\n\r\n",
             plan->tracker, setting_spelling(arena, plan->pool));
    text_add(&text,
             "# All that stands between the outermost quotes counts, other quotes and # too.\r\n"
             "%swifi = \"%s\"\r\n%swifi_password = \"%s\"\r\n# wifi_country = GB\r\n",
             unless_wifi, wifi->ssid ? wifi->ssid : "My network", unless_wifi, wifi->password);
    return bytes_of(text.data);
}

static bool assemble_root(struct assembly *a, const struct keys *keys, const struct image_plan *plan, struct error *err)
{
    struct bytes agent;
    const char *credential = keys_issue(a->arena, keys, plan->key_name, ROLE_BOARD, err);
    if (!credential || !agent_program_read(a->arena, "aarch64", &agent, err) || !add_fetched(a, &a->root, "root", err))
        return false;
    const struct entry entries[] = {
        {"sbin", {0}, S_IFDIR | 0755},
        {"dev", {0}, S_IFDIR | 0755},
        {"etc", {0}, S_IFDIR | 0755},
        {"dev/console", {0}, S_IFCHR | 0600},
        {"bin/hone-agent", agent, S_IFREG | 0755},
        {"etc/board.credential", bytes_of(credential), S_IFREG | PRIVATE_FILE},
        {"etc/" SETTINGS_FILE, settings_text(a->arena, plan), S_IFREG | PUBLIC_FILE},
        {"etc/" REVOCATIONS_FILE, bytes_of(keys->revocations->text), S_IFREG | PUBLIC_FILE},
    };
    for (int i = 0; i < COUNT_OF(entries); i++)
        if (!S_ISREG(entries[i].mode) || entries[i].content.size)
            LIST_PUSH(a->arena, a->root, entries[i]);
    static const char *const scripts[][2] = {
        {"init", "init.sh"},        {"lib/settings.sh", "settings.sh"},  {"lib/network.sh", "network.sh"},
        {"lib/card.sh", "card.sh"}, {"bin/take-lease", "take-lease.sh"}, {"sbin/modprobe", "modprobe.sh"},
    };
    for (int i = 0; i < COUNT_OF(scripts); i++)
        if (!add_file(a, &a->root, scripts[i][0], a->shipped, scripts[i][1], err))
            return false;
    for (int i = 0; i < a->firmware.count; i++) /* last, so that they replace Debian's */
        LIST_PUSH(a->arena, a->root, a->firmware.items[i]);
    return true;
}

static bool add_overlay(struct assembly *a, const struct image_target *target, struct error *err)
{
    if (!target->overlay)
        return true;
    const char *source = arena_printf(a->arena, "../overlays/%s.dtbo", target->overlay);
    const char *names[] = {target->overlay, target->overlay_alias};
    LIST_PUSH(a->arena, a->boot, (struct entry){"overlays", .mode = S_IFDIR | 0755});
    for (int i = 0; i < COUNT_OF(names) && names[i]; i++)
        if (!add_file(a, &a->boot, arena_printf(a->arena, "overlays/%s.dtbo", names[i]), a->shipped, source, err))
            return false;
    return true;
}

static bool assemble_boot(struct assembly *a, const struct image_plan *plan, struct error *err)
{
    LIST_PUSH(a->arena, a->boot, (struct entry){.name = "initrd.img", .content = cpio_archive(a->arena, &a->root)});
    return add_file(a, &a->boot, "config.txt", a->shipped, "config.txt", err) &&
           add_file(a, &a->boot, "cmdline.txt", a->shipped, "cmdline.txt", err) &&
           add_fetched(a, &a->boot, "boot", err) && add_fetched(a, &a->boot, plan->target->parts, err) &&
           add_overlay(a, plan->target, err);
}

static bool write_tree(const struct assembly *a, const char *folder, struct listener *listener, struct error *err)
{
    struct bytes first_stage;
    return file_read(a->arena, arena_printf(a->arena, "%s/bootcode.bin", a->fetched), MIB, &first_stage, err) &&
           netboot_write(a->arena, folder, &a->boot, first_stage, listener, err);
}

static bool write_card(struct assembly *a, const struct image_plan *plan, struct error *err)
{
    LIST_PUSH(a->arena, a->boot, (struct entry){.name = SETTINGS_FILE, .content = settings_text(a->arena, plan)});
    uint8_t *disk = arena_alloc(a->arena, IMAGE_MIB, MIB);
    write_partition_table(disk, partitions, COUNT_OF(partitions));
    return write_fat(disk, &partitions[0], &a->boot, err) && write_fat(disk, &partitions[1], &(entry_list){0}, err) &&
           file_replace(plan->card, (struct bytes){disk, IMAGE_MIB * MIB}, PRIVATE_FILE, err);
}

bool image_write(struct arena *arena, const struct keys *keys, const struct image_plan *plan, struct listener *listener,
                 struct error *err)
{
    struct assembly a = {.arena = arena, .shipped = support_path(arena, "boards/image", err)};
    if (!a.shipped || (plan->netboot && !make_folders(plan->netboot, 0755, err)))
        return false;
    for (int i = 0; i < plan->firmware.count; i++)
        if (!add_wifi_firmware(arena, plan->firmware.items[i], &a.firmware, err))
            return false;

    a.fetched = fetch_parts(arena, plan->target->kernel, listener, err);
    return a.fetched && assemble_root(&a, keys, plan, err) && assemble_boot(&a, plan, err) &&
           (!plan->netboot || write_tree(&a, plan->netboot, listener, err)) &&
           (!plan->card || write_card(&a, plan, err));
}
