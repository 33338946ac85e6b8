#include "host/fleet/image/wifi.h"

#include "common/base/file.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_SSID = 32, SHORTEST_PASSWORD = 8, LONGEST_PASSWORD = 63, KEY_DIGITS = 64 };
#define LARGEST_FIRMWARE (4 * MIB)

static bool is_one_line(struct arena *arena, const char *text)
{
    char *cleaned = arena_printf(arena, "%s", text);
    text_make_one_line(cleaned);
    return text_equal(cleaned, text);
}

static bool read_password(struct arena *arena, const char *path, const char **out, struct error *err)
{
    char *text = file_read_text(arena, path, KIB, err);
    if (!text)
        return false;
    size_t length = strlen(text);
    while (length && strchr("\r\n", text[length - 1]))
        text[--length] = '\0';

    *out = text;
    if (!is_one_line(arena, text))
        return error_input(err, "%s must hold the password alone, on one line of UTF-8", path);
    bool is_key = length == KEY_DIGITS && strspn(text, "0123456789abcdefABCDEF") == length;
    return is_key || (length >= SHORTEST_PASSWORD && length <= LONGEST_PASSWORD) ||
           error_input(err, "%s: a Wi-Fi password has %d to %d characters, or %d hex digits, and this has %zu", path,
                       SHORTEST_PASSWORD, LONGEST_PASSWORD, KEY_DIGITS, length);
}

bool wifi_read(struct arena *arena, const char *ssid, const char *password_file, struct wifi *out,
               struct listener *listener, struct error *err)
{
    *out = (struct wifi){ssid, ""};
    if (!ssid)
        return !password_file || error_input(err, "--wifi-password-file needs --wifi, with the network's name");
    if (strlen(ssid) > LONGEST_SSID || !is_one_line(arena, ssid))
        return error_input(err, "--wifi needs a network's name: one line of at most %d bytes", LONGEST_SSID);
    if (password_file && !read_password(arena, password_file, &out->password, err))
        return false;

    if (!password_file)
        listener_note(listener, "without --wifi-password-file, the boards look for an open network");
    if (text_starts(out->password, " ") || text_ends(out->password, " "))
        listener_note(listener, "the password in %s begins or ends with a space, which counts as a part of it",
                      password_file);
    return true;
}

/* Raspberry Pi names the files after the Zero's two chips, and Linux asks for them by the chips that those derive from.
 */
static const char *name_for_linux(struct arena *arena, const char *name)
{
    static const char *const pairs[][2] = {{"brcmfmac43436-sdio", "brcmfmac43430b0-sdio"},
                                           {"brcmfmac43436s-sdio", "brcmfmac43430-sdio"}};
    const char *extension = strrchr(name, '.');
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (extension && text_starts(name, pairs[i][0]))
            return arena_printf(arena, "%s.raspberrypi,model-zero-2-w%s", pairs[i][1], extension);
    return name;
}

static bool add_firmware_file(struct arena *arena, const char *path, entry_list *root, struct error *err)
{
    const char *name = path_name(path);
    if (!text_starts(name, "brcmfmac"))
        return error_input(err, "--firmware: Linux looks for files named like brcmfmac43436-sdio.bin, not %s", name);
    struct entry entry = {arena_printf(arena, "lib/firmware/brcm/%s", name_for_linux(arena, name)),
                          .mode = S_IFREG | 0644};
    if (!file_read(arena, path, LARGEST_FIRMWARE, &entry.content, err))
        return false;
    LIST_PUSH(arena, *root, entry);
    return true;
}

static int is_for_the_zero(const struct dirent *file)
{
    return text_starts(file->d_name, "brcmfmac43436");
}

bool add_wifi_firmware(struct arena *arena, const char *path, entry_list *root, struct error *err)
{
    struct dirent **files;
    int count = scandir(path, &files, is_for_the_zero, alphasort);
    if (count < 0)
        return add_firmware_file(arena, path, root, err);

    bool ok = count || error_input(err, "--firmware: %s has no files named brcmfmac43436*", path);
    for (int i = 0; i < count; i++) {
        ok = ok && add_firmware_file(arena, arena_printf(arena, "%s/%s", path, files[i]->d_name), root, err);
        free(files[i]);
    }
    free((void *)files);
    return ok;
}
