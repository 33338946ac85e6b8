#include "host/report/columns.h"

#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>

enum { GAP = 2, NARROWEST = 12, USUAL_WIDTH = 100 };

void columns_add(struct columns *columns, const char *const entries[MAX_COLUMNS])
{
    for (size_t i = 0; i < strlen(columns->alignment); i++) {
        char *entry = arena_printf(columns->arena, "%s", entries[i] ? entries[i] : "");
        text_make_one_line(entry);
        LIST_PUSH(columns->arena, columns->entries, entry);
    }
}

int columns_rows(const struct columns *columns)
{
    return columns->entries.count / (int)strlen(columns->alignment);
}

int terminal_width(FILE *file)
{
    struct winsize size;
    return ioctl(fileno(file), TIOCGWINSZ, &size) != 0 ? INT_MAX : size.ws_col ? size.ws_col : 80;
}

static bool continues_a_character(char byte)
{
    return (byte & 0xC0) == 0x80;
}

const char *cut_to_width(struct arena *arena, const char *text, int width)
{
    int length = (int)strlen(text), kept = width - (int)strlen("...");
    if (length <= width)
        return text;
    int head = kept - kept / 3, tail = length - kept / 3;
    while (head > 0 && continues_a_character(text[head]))
        head--;
    while (continues_a_character(text[tail]))
        tail++;
    return arena_printf(arena, "%.*s...%s", head, text, text + tail);
}

/* How much of the text goes on a line: up to a space or comma if there is one, and never half a character. */
static int line_length(const char *text, int width)
{
    if ((int)strnlen(text, (size_t)width + 1) <= width)
        return (int)strlen(text);
    int length = width;
    while (length > width / 3 && text[length] != ' ' && text[length - 1] != ',')
        length--;
    length = length > width / 3 ? length : width;
    while (length > 1 && continues_a_character(text[length]))
        length--;
    return length;
}

static void print_row(struct arena *arena, const char *const row[], const char *alignment, const int widths[],
                      FILE *file)
{
    const char *rests[MAX_COLUMNS];
    int count = (int)strlen(alignment);
    memcpy((void *)rests, (const void *)row, (size_t)count * sizeof *rests);
    for (bool more = true; more;) {
        struct text line = {.arena = arena};
        more = false;
        for (int i = 0; i < count; i++) {
            int length = line_length(rests[i], widths[i]);
            text_add(&line, "%*.*s%*s", alignment[i] == 'l' ? -widths[i] : widths[i], length, rests[i], GAP, "");
            rests[i] += length + (int)strspn(rests[i] + length, " ");
            more |= *rests[i] != '\0';
        }
        while (line.length && line.data[line.length - 1] == ' ')
            line.length--;
        fprintf(file, "%.*s\n", (int)line.length, text_string(&line));
    }
}

static void print_paragraph(const char *text, int room, FILE *file)
{
    struct arena scratch = {0};
    int width = MIN(room, (int)strlen(text));
    print_row(&scratch, &text, "l", &width, file);
    arena_free(&scratch);
}

void print_wrapped(const char *text, FILE *file)
{
    print_paragraph(text, terminal_width(file), file);
}

/* Narrows the widest columns of text, which then wrap. False if that is not enough. */
static bool narrow(const char *alignment, int widths[], int room)
{
    int count = (int)strlen(alignment), total = -GAP;
    for (int i = 0; i < count; i++)
        total += widths[i] + GAP;
    for (; total > room; total--) {
        int widest = -1;
        for (int i = 0; i < count; i++)
            if (alignment[i] == 'l' && widths[i] > NARROWEST && (widest < 0 || widths[i] > widths[widest]))
                widest = i;
        if (widest < 0)
            return false;
        widths[widest]--;
    }
    return true;
}

/* Each row as a paragraph, with each entry after its heading. */
static void print_stacked(const struct columns *columns, FILE *file)
{
    int count = (int)strlen(columns->alignment);
    const char *const *entries = columns->entries.items;
    for (int row = count; row < columns->entries.count; row += count) {
        struct text line = {.arena = columns->arena};
        for (int i = 1; i < count; i++)
            if (*entries[row + i])
                text_join(&line, ", ",
                          arena_printf(columns->arena, "%s%s%s", entries[i], *entries[i] ? " " : "", entries[row + i]));
        int widths[] = {0, MAX(terminal_width(file) - GAP, 1)};
        print_wrapped(entries[row], file);
        print_row(columns->arena, (const char *const[]){"", text_string(&line)}, "ll", widths, file);
    }
}

static void print_fitted(const struct columns *columns, const char *const entries[], const int widths[], int room,
                         FILE *file)
{
    const char *row[MAX_COLUMNS] = {entries[0]};
    for (int i = 0; columns->alignment[i]; i++)
        row[i] = columns->fit == LONG_TEXT_IS_CUT ? cut_to_width(columns->arena, entries[i], widths[i]) : entries[i];
    if (columns->fit == LONG_FIRST_ENTRY_GETS_A_LINE && (int)strlen(entries[0]) > widths[0]) {
        print_paragraph(entries[0], room, file);
        row[0] = "";
    }
    print_row(columns->arena, row, columns->alignment, widths, file);
}

void columns_print(const struct columns *columns, FILE *file)
{
    int count = (int)strlen(columns->alignment), widths[MAX_COLUMNS] = {0}, room = terminal_width(file);
    if (room == INT_MAX && columns->fit != LONG_TEXT_WRAPS)
        room = USUAL_WIDTH;
    for (int i = 0; i < columns->entries.count; i++)
        widths[i % count] = MAX(widths[i % count], (int)strlen(columns->entries.items[i]));
    if (!narrow(columns->alignment, widths, room) && count > 2) {
        print_stacked(columns, file);
        return;
    }
    for (int row = 0; row < columns->entries.count; row += count)
        print_fitted(columns, &columns->entries.items[row], widths, room, file);
}
