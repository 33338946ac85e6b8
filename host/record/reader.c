#include "host/record/log.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define LINE_START "{\"v\":"
enum { MAX_LINE_LENGTH = 256 * 1024 };

struct reader {
    struct log *log;
    const char *path;
    long line_number;
    bool found_own, found_foreign;
};

/* A crash of the machine can leave NULs in a file; they read as spaces. A line that is too long is cut. */
static bool next_line(FILE *file, char line[MAX_LINE_LENGTH + 1])
{
    size_t length = 0;
    int character;
    while ((character = getc_unlocked(file)) != EOF && character != '\n')
        if (length < MAX_LINE_LENGTH)
            line[length++] = (char)(character ? character : ' ');
    line[length] = '\0';
    return character != EOF || length;
}

static void skip(struct reader *reader, const char *why)
{
    if (reader->log->skipped++ == 0)
        reader->log->first_skipped =
            arena_printf(reader->log->arena, "%s:%ld: %s", reader->path, reader->line_number, why);
}

static bool add_object(struct log *log, json_t *object, struct error *err)
{
    const char *kind = json_string_value(json_object_get(object, "kind"));
    if (json_object_get(object, "status")) {
        struct record *record = ARENA_NEW(log->arena, struct record);
        if (!record_from_json(log->arena, object, record, err))
            return false;
        log_add_record(log, record);
    } else if (kind && text_equal(kind, "retiming")) {
        struct retiming *retiming = ARENA_NEW(log->arena, struct retiming);
        if (!retiming_from_json(log->arena, object, retiming, err))
            return false;
        log_add_retiming(log, retiming);
    }
    return true;
}

static bool read_object(struct reader *reader, const char *text, size_t length, struct error *err)
{
    json_t *object = json_loadb(text, length, 0, NULL);
    double version = json_number_value(json_object_get(object, "v"));
    bool readable = version <= (double)LOG_VERSION;
    if (version < 1) {
        bool torn = !object && strncmp(text, LINE_START, MIN(length, strlen(LINE_START))) == 0;
        reader->found_foreign |= !torn;
        skip(reader, torn ? "it is cut short" : "it is not a hone record");
    } else if (readable) {
        reader->found_own = true;
        if (!add_object(reader->log, object, err))
            skip(reader, err->text);
    }
    json_decref(object);
    return readable || error_input(err, "%s:%ld: a newer hone wrote this record (format %g; this hone reads %d)",
                                   reader->path, reader->line_number, version, LOG_VERSION);
}

/* 'cat' glues a log that lacks its last newline to the next. Inside a JSON string, LINE_START cannot occur. */
static bool read_line(struct reader *reader, char *line, struct error *err)
{
    line = text_trim(text_skip_mark(line));
    if (*line == '#')
        return true;
    for (const char *start = line, *end; *start; start = end) {
        end = strstr(start + 1, LINE_START);
        end = end ? end : start + strlen(start);
        if (!read_object(reader, start, (size_t)(end - start), err))
            return false;
    }
    return true;
}

static bool read_lines(struct reader *reader, FILE *file, char *line, struct error *err)
{
    struct stat info;
    if (fstat(fileno(file), &info) == 0 && S_ISCHR(info.st_mode))
        return true; /* such as /dev/null */
    for (reader->line_number = 1; next_line(file, line); reader->line_number++) {
        if (interrupted())
            return error_set(err, ERROR_INTERRUPTED, "interrupted");
        if (reader->line_number == 1 && (text_starts(line, "\xFF\xFE") || text_starts(line, "\xFE\xFF")))
            return error_input(err, "%s is UTF-16 text; save it again as UTF-8", reader->path);
        if (!read_line(reader, line, err))
            return false;
    }
    if (ferror(file))
        return error_errno(err, ERROR_INPUT, "cannot read %s", reader->path);
    return reader->found_own || !reader->found_foreign ||
           error_input(err, "%s is not a hone log: no line of it is a JSON object with a number in \"v\"",
                       reader->path);
}

bool log_read(struct log *log, const char *path, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_errno(err, ERROR_INPUT, "cannot read the log %s", path);
    struct arena scratch = {0};
    bool ok = read_lines(&(struct reader){.log = log, .path = path}, file,
                         arena_alloc(&scratch, MAX_LINE_LENGTH + 1, 1), err);
    arena_free(&scratch);
    fclose(file);
    return ok;
}
