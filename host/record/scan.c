#include "host/record/scan.h"

#include "common/base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_space(const char *at)
{
    while (*at == ' ' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

/* These return NULL where the text ends too soon. */
static const char *skip_string(const char *at)
{
    for (at++; *at != '"'; at++) {
        at += *at == '\\';
        if (!*at)
            return NULL;
    }
    return at + 1;
}

static const char *skip_nested(const char *at)
{
    for (int depth = 0; at && *at;) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? skip_string(at) : at + 1;
        if (!depth)
            return at;
    }
    return NULL;
}

static const char *skip_value(const char *at)
{
    if (*at == '"')
        return skip_string(at);
    if (*at == '{' || *at == '[')
        return skip_nested(at);
    const char *end = at;
    while ((*end >= '0' && *end <= '9') || (*end >= 'a' && *end <= 'z') || *end == '.' || *end == '-' || *end == '+' ||
           *end == 'E')
        end++;
    return end > at ? end : NULL;
}

struct scan scan_open(struct span value, char opener)
{
    bool fits = value.size && *value.at == opener;
    return (struct scan){.at = fits ? value.at + 1 : "", .closer = opener == '{' ? '}' : ']', .broken = !fits};
}

static bool take(struct scan *scan, char wanted)
{
    scan->at = skip_space(scan->at);
    bool found = *scan->at == wanted;
    scan->at += found;
    return found;
}

static bool take_value(struct scan *scan, struct span *out)
{
    const char *start = skip_space(scan->at), *end = skip_value(start);
    if (end) {
        *out = (struct span){start, (size_t)(end - start)};
        scan->at = end;
    }
    return end != NULL;
}

bool scan_next(struct scan *scan, struct span *name, struct span *value)
{
    if (scan->broken || take(scan, scan->closer))
        return false;
    scan->broken = (scan->started && !take(scan, ',')) ||
                   (name && !(take_value(scan, name) && span_is_string(*name) && take(scan, ':'))) ||
                   !take_value(scan, value);
    scan->started = true;
    if (name && !scan->broken)
        *name = (struct span){name->at + 1, name->size - 2};
    return !scan->broken;
}

bool span_is(struct span span, const char *text)
{
    return span.size && *span.at == *text && strncmp(span.at, text, span.size) == 0 && !text[span.size];
}

bool span_is_string(struct span span)
{
    return span.size && *span.at == '"';
}

bool span_is_integer(struct span span)
{
    size_t sign = span.size && *span.at == '-', end = sign;
    while (end < span.size && span.at[end] >= '0' && span.at[end] <= '9')
        end++;
    return end > sign && end == span.size;
}

double span_number(struct span span)
{
    char *end = NULL;
    double value = span.size ? strtod(span.at, &end) : 0;
    return span.size && end == span.at + span.size && isfinite(value) ? value : 0;
}

char *span_text(struct arena *arena, struct span span)
{
    if (!span_is_string(span))
        return arena_string(arena, "", 0);
    json_t *unescaped = memchr(span.at, '\\', span.size) ? json_loadb(span.at, span.size, JSON_DECODE_ANY, NULL) : NULL;
    char *text = unescaped ? arena_string(arena, json_string_value(unescaped), json_string_length(unescaped))
                           : arena_string(arena, span.at + 1, span.size - 2);
    json_decref(unescaped);
    text_make_printable(text);
    return text;
}
