#pragma once

#include "common/base/arena.h"

typedef LIST(const char *) string_list;

/* A string that grows in an arena. Start from {.arena = ...}. */
struct text {
    struct arena *arena;
    char *data;
    size_t length, capacity;
};

PRINTF_LIKE(2, 3) void text_add(struct text *, const char *format, ...);
/* Adds `separator` unless the text is empty, then `item`. */
void text_join(struct text *, const char *separator, const char *item);
const char *text_string(const struct text *);

/* A short formatted value, returned by value so that it can stand in a printf argument list. */
struct label {
    char text[32];
};

struct label label_bytes(uint64_t bytes);
struct label label_seconds(double seconds);
/* "1 trial", "2 trials" */
struct label label_count(int64_t count, const char *noun);
/* With the fewest digits that give the same float back. */
struct label label_float(float);
/* For long times: "42 s", "3 min 5 s", "1 h 23 min". */
struct label label_span(double seconds);
/* The text as one word of a shell command, quoted if need be. */
const char *shell_word(struct arena *, const char *text);

struct bytes bytes_of(const char *text);
bool text_equal(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* Copies as much as fits, and always terminates. */
void text_copy(char *to, size_t size, const char *from);
#define TEXT_COPY(array, from) text_copy(array, sizeof(array), from)

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);
/* Cuts the next piece off *cursor, in place, and trims it. NULL after the last. */
char *text_split(char **cursor, char separator);
/* The same for words, with any white space between them. */
char *text_word(char **cursor);
/* Turns no-break spaces, which text pasted from a web page has, into plain ones. */
char *text_plain_spaces(char *text);
/* Skips a UTF-8 byte-order mark. */
char *text_skip_mark(char *text);
/* Replaces control characters but newline and tab, and broken UTF-8, with '?'. For text from outside. */
void text_make_printable(char *text);
/* The same, and newlines and tabs become spaces. */
void text_make_one_line(char *text);
/* The position of `name` in `names`, or -1. */
int text_index(const char *const names[], int count, const char *name);
/* Whether `name` is a C identifier. */
bool text_is_identifier(const char *name);

/* The whole of `text` must be the value. */
MUST_USE bool parse_integer(const char *text, int64_t min, int64_t max, int64_t *out);
MUST_USE bool parse_number(const char *text, double *out);
/* "4096", "32K", "512 MiB", "1G" */
MUST_USE bool parse_bytes(const char *text, int64_t *out);
