#pragma once

#include "common/base/text.h"

#include <stdio.h>

enum { MAX_COLUMNS = 12 };

/* Rows of text that line up. */
struct columns {
    struct arena *arena;
    const char *alignment; /* 'l' or 'r' for each column */
    /* What becomes of text that leaves no room. With the last two, lines also keep to a usual width in a file. */
    enum { LONG_TEXT_WRAPS, LONG_TEXT_IS_CUT, LONG_FIRST_ENTRY_GETS_A_LINE } fit;
    LIST(const char *) entries;
};

#define COLUMNS_ROW(columns, ...) columns_add(columns, (const char *const[MAX_COLUMNS]){__VA_ARGS__})
/* Copies a row. An entry may be NULL. */
void columns_add(struct columns *, const char *const entries[MAX_COLUMNS]);
int columns_rows(const struct columns *);
/* On a terminal that is too narrow, text wraps within its column; or else the first row's headings label each entry. */
void columns_print(const struct columns *, FILE *);

/* INT_MAX if it is not a terminal. */
int terminal_width(FILE *);
/* The text with "..." in place of its middle, if it is longer than `width`. */
const char *cut_to_width(struct arena *, const char *text, int width);
/* One paragraph. */
void print_wrapped(const char *text, FILE *);
