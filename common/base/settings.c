#include "common/base/settings.h"

#include "common/base/file.h"
#include "common/base/socket.h"
#include "common/base/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MAX_FILE_SIZE = 64 * 1024 };

struct reader {
    const struct setting *settings;
    int count, version;
    uint64_t seen;
};

static void cut_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (*at == '#' && !quoted && (at == line || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'", value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

const char *setting_spelling(struct arena *arena, const char *value)
{
    static const char *const quotes[] = {"", "\"", "'"};
    for (int i = 0; i < COUNT_OF(quotes) && !strpbrk(value, "\r\n"); i++) {
        const char *spelling = arena_printf(arena, "%s%s%s", quotes[i], value, quotes[i]);
        char *read_back = text_plain_spaces(arena_printf(arena, "%s", spelling));
        cut_comment(read_back);
        if (text_equal(unquote(text_trim(read_back)), value))
            return spelling;
    }
    return NULL;
}

static bool assign(const struct setting *setting, const char *value, struct error *err)
{
    int64_t *number = setting->value;
    switch (setting->type) {
    case SETTING_TEXT:
    case SETTING_ADDRESS:
        if (!*value || (int64_t)strlen(value) >= setting->max)
            return error_input(err, "%s needs 1 to %d characters", setting->key, (int)setting->max - 1);
        text_copy(setting->value, (size_t)setting->max, value);
        return setting->type == SETTING_TEXT || check_address(value, err);
    case SETTING_INTEGER:
        return parse_integer(value, setting->min, setting->max, number) ||
               error_input(err, "%s needs a whole number from %lld to %lld, not '%s'", setting->key,
                           (long long)setting->min, (long long)setting->max, value);
    case SETTING_BYTES:
        return (parse_bytes(value, number) && *number >= setting->min && *number <= setting->max) ||
               error_input(err, "%s needs a size from %s to %s, such as 512K or 64M, not '%s'", setting->key,
                           label_bytes((uint64_t)setting->min).text, label_bytes((uint64_t)setting->max).text, value);
    case SETTING_BOOLEAN:
        *(bool *)setting->value = !strcasecmp(value, "yes") || !strcasecmp(value, "true");
        return *(bool *)setting->value || !strcasecmp(value, "no") || !strcasecmp(value, "false") ||
               error_input(err, "%s needs yes or no, not '%s'", setting->key, value);
    }
    return false;
}

static bool read_line(struct reader *reader, char *line, struct error *err)
{
    cut_comment(line);
    char *key = text_split(&line, '=');
    if (!line)
        return !*key || error_input(err, "expected 'key = value', found '%s'", key);
    const char *value = unquote(text_trim(line));

    int64_t version;
    if (!strcasecmp(key, "version"))
        return parse_integer(value, 1, reader->version, &version) ||
               error_input(err, "format version '%s' is not one that this hone reads (up to %d)", value,
                           reader->version);
    for (int i = 0; i < reader->count; i++) {
        if (strcasecmp(key, reader->settings[i].key) != 0)
            continue;
        if (reader->seen >> i & 1)
            return error_input(err, "%s is set twice", key);
        reader->seen |= 1ULL << i;
        return assign(&reader->settings[i], value, err);
    }
    char known[512] = "version";
    for (int i = 0; i < reader->count; i++) {
        strncat(known, ", ", sizeof known - strlen(known) - 1);
        strncat(known, reader->settings[i].key, sizeof known - strlen(known) - 1);
    }
    return error_input(err, "unknown key '%s'; the keys are: %s", key, known);
}

static bool read_text(struct reader *reader, char *text, const char *path, struct error *err)
{
    char separator = strchr(text, '\n') ? '\n' : '\r';
    char *line;
    for (int number = 1; (line = text_split(&text, separator)); number++)
        if (!read_line(reader, line, err))
            return error_wrap(err, "%s:%d", path, number);
    for (int i = 0; i < reader->count; i++)
        if (reader->settings[i].required && !(reader->seen >> i & 1))
            return error_input(err, "%s: the key '%s' is missing", path, reader->settings[i].key);
    return true;
}

bool settings_parse(const char *path, const char *content, int version, const struct setting *settings, int count,
                    struct error *err)
{
    struct arena scratch = {0};
    struct reader reader = {.settings = settings, .count = count, .version = version};
    char *text = content ? arena_printf(&scratch, "%s", content) : file_read_text(&scratch, path, MAX_FILE_SIZE, err);
    bool ok = text && read_text(&reader, text_plain_spaces(text), path, err);
    arena_free(&scratch);
    return ok;
}

bool settings_read(const char *path, int version, const struct setting *settings, int count, struct error *err)
{
    return settings_parse(path, NULL, version, settings, count, err);
}
