#include "host/report/columns.h"

#include <string.h>

void columns_add(struct columns *columns, const char *const cells[MAX_COLUMNS])
{
    for (size_t i = 0; i < strlen(columns->alignment); i++) {
        char *cell = arena_printf(columns->arena, "%s", cells[i] ? cells[i] : "");
        text_make_one_line(cell);
        LIST_PUSH(columns->arena, columns->cells, cell);
    }
}

int columns_rows(const struct columns *columns)
{
    return columns->cells.count / (int)strlen(columns->alignment);
}

void columns_print(const struct columns *columns, FILE *file)
{
    int count = (int)strlen(columns->alignment), widths[MAX_COLUMNS] = {0};
    const char *const *cells = columns->cells.items;
    for (int i = 0; i < columns->cells.count; i++)
        widths[i % count] = MAX(widths[i % count], (int)strlen(cells[i]));
    for (int row = 0; row < columns->cells.count; row += count) {
        struct text line = {.arena = columns->arena};
        for (int i = 0; i < count; i++)
            text_add(&line, "%*s  ", columns->alignment[i] == 'l' ? -widths[i] : widths[i], cells[row + i]);
        while (line.length && line.data[line.length - 1] == ' ')
            line.length--;
        fprintf(file, "%.*s\n", (int)line.length, text_string(&line));
    }
}
