#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* Files of "key = value" lines: agent configs and board profiles.
 * '#' starts a comment at the start of a line or after a space. Keys ignore case, and a value may be in quotes. */

enum setting_type { SETTING_TEXT, SETTING_ADDRESS, SETTING_INTEGER, SETTING_BYTES, SETTING_BOOLEAN };

struct setting {
    const char *key;
    enum setting_type type;
    void *value;      /* char[max], int64_t or bool; left alone when the key is absent */
    int64_t min, max; /* of a number; for text, max is the size of the array */
    bool required;
};

#define TEXT_SETTING(name, array) .key = (name), .type = SETTING_TEXT, .value = (array), .max = sizeof(array)

#define ADDRESS_SETTING(name, array) .key = (name), .type = SETTING_ADDRESS, .value = (array), .max = sizeof(array)

/* Refuses unknown and repeated keys, and a "version" line above `version`. Errors name the file and line. */
MUST_USE bool settings_read(const char *path, int version, const struct setting *, int count, struct error *);
/* The same, with the file's content if that is not NULL. */
MUST_USE bool settings_parse(const char *path, const char *content, int version, const struct setting *, int count,
                             struct error *);
/* How to write `value` so that it reads back the same: bare, or in quotes. NULL if there is no way. */
const char *setting_spelling(struct arena *, const char *value);
