#pragma once

#include "common/base/text.h"

#include <stdio.h>

enum { MAX_COLUMNS = 12 };

/* Rows of text that line up. */
struct columns {
    struct arena *arena;
    const char *alignment; /* 'l' or 'r' for each column */
    LIST(const char *) cells;
};

#define COLUMNS_ROW(columns, ...) columns_add(columns, (const char *const[MAX_COLUMNS]){__VA_ARGS__})
/* Copies a row. A cell may be NULL. */
void columns_add(struct columns *, const char *const cells[MAX_COLUMNS]);
int columns_rows(const struct columns *);
/* On a terminal that is too narrow, text wraps within its column; or else the first row's headings label each cell. */
void columns_print(const struct columns *, FILE *);

/* INT_MAX if it is not a terminal. */
int terminal_width(FILE *);
/* One paragraph. */
void print_wrapped(const char *text, FILE *);
