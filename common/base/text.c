#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

void text_add(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t added = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);

    if (text->length + added >= text->capacity) {
        text->capacity = 2 * (text->length + added) + 64;
        char *larger = arena_alloc(text->arena, text->capacity, 1);
        text->data = text->length ? memcpy(larger, text->data, text->length) : larger;
    }
    va_start(args, format);
    vsnprintf(text->data + text->length, added + 1, format, args);
    va_end(args);
    text->length += added;
}

void text_join(struct text *text, const char *separator, const char *item)
{
    text_add(text, "%s%s", text->length ? separator : "", item);
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

struct label label_count(int64_t count, const char *noun)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%lld %s%s", (long long)count, noun, count == 1 ? "" : "s");
    return label;
}

struct label label_bytes(uint64_t bytes)
{
    struct label label;
    if (bytes < KIB)
        snprintf(label.text, sizeof label.text, "%u bytes", (unsigned)bytes);
    else if (bytes < MIB)
        snprintf(label.text, sizeof label.text, "%.1f KiB", (double)bytes / KIB);
    else
        snprintf(label.text, sizeof label.text, "%.1f MiB", (double)bytes / MIB);
    return label;
}

struct label label_seconds(double seconds)
{
    struct label label;
    if (seconds < 1e-4)
        snprintf(label.text, sizeof label.text, "%.3g us", seconds * 1e6);
    else if (seconds < 1)
        snprintf(label.text, sizeof label.text, "%.4g ms", seconds * 1e3);
    else
        snprintf(label.text, sizeof label.text, seconds < 1000 ? "%.3g s" : "%.0f s", seconds);
    return label;
}

struct label label_float(float value)
{
    struct label label;
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(label.text, sizeof label.text, "%.*g", precision, value);
        if ((float)strtod(label.text, NULL) == value)
            break;
    }
    return label;
}

struct label label_span(double seconds)
{
    struct label label;
    long whole = (long)MIN(seconds, 1e9);
    if (whole < 60)
        snprintf(label.text, sizeof label.text, "%ld s", whole);
    else if (whole < 3600)
        snprintf(label.text, sizeof label.text, "%ld min %ld s", whole / 60, whole % 60);
    else
        snprintf(label.text, sizeof label.text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return label;
}

const char *shell_word(struct arena *arena, const char *text)
{
    struct text quoted = {.arena = arena};
    bool plain = *text;
    for (const char *at = text; *at; at++) {
        plain &= isalnum((unsigned char)*at) || strchr("._-/:,+", *at);
        text_add(&quoted, *at == '\'' ? "'\\%c'" : "%c", *at);
    }
    return plain ? text : arena_printf(arena, "'%s'", text_string(&quoted));
}

struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

void text_copy(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *text_split(char **cursor, char separator)
{
    const char separators[] = {separator, '\0'};
    char *piece = strsep(cursor, separators);
    return piece ? text_trim(piece) : NULL;
}

char *text_word(char **cursor)
{
    char *word;
    do
        word = strsep(cursor, " \t\r\n\f\v");
    while (word && !*word);
    return word;
}

char *text_plain_spaces(char *text)
{
    for (char *at = text; (at = strstr(at, "\xC2\xA0"));)
        at[0] = at[1] = ' ';
    return text;
}

char *text_skip_mark(char *text)
{
    return text_starts(text, "\xEF\xBB\xBF") ? text + 3 : text;
}

/* The length of the printable UTF-8 character at `at`, or 0. */
static int printable_length(const unsigned char *at)
{
    if (*at < 0x80)
        return (*at >= ' ' && *at != 0x7F) || *at == '\n' || *at == '\t';
    static const uint32_t smallest[] = {0, 0, 0xA0, 0x800, 0x10000};
    int length = *at >= 0xF8 ? 0 : *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : *at >= 0xC0 ? 2 : 0;
    uint32_t code = *at & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= smallest[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

void text_make_printable(char *text)
{
    while (*text) {
        int length = printable_length((unsigned char *)text);
        if (!length)
            *text = '?';
        text += MAX(length, 1);
    }
}

void text_make_one_line(char *text)
{
    text_make_printable(text);
    while ((text = strpbrk(text, "\n\t")))
        *text = ' ';
}

int text_index(const char *const names[], int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (names[i] && text_equal(names[i], name))
            return i;
    return -1;
}

bool text_is_identifier(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return *name && !isdigit((unsigned char)*name);
}

bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *out)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (errno || end == text || *end || value < min || value > max)
        return false;
    *out = value;
    return true;
}

bool parse_number(const char *text, double *out)
{
    char *end;
    *out = strtod(text, &end);
    return end != text && !*end && !isnan(*out);
}

bool parse_bytes(const char *text, int64_t *out)
{
    char *unit;
    long long value = strtoll(text, &unit, 10);
    if (unit == text || value < 0)
        return false;
    unit += strspn(unit, " ");
    static const char prefixes[] = "KMG";
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    *out = checked_product(value, prefix ? KIB << 10 * (prefix - prefixes) : 1);
    unit += prefix != NULL;
    return *out != INT64_MAX && (!*unit || !strcasecmp(unit, "B") || (prefix && !strcasecmp(unit, "iB")));
}
