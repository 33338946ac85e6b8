/* A user's kernel as files: loading it, and naming it by what they hold. */

#include "host/user_kernel/user_kernel.h"

#include "common/base/file.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "host/import/npy.h"
#include "host/user_kernel/directives.h"

#include <limits.h>
#include <mbedtls/sha256.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEADERS = 1024, DIGEST_BYTES = 8 };

struct digester {
    struct arena *arena;
    const struct user_kernel *kernel;
    mbedtls_sha256_context hash;
    struct table seen;
    string_list headers;
};

static const char *absolute(struct arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_printf(arena, "%s", resolved) : NULL;
}

static void digest(struct digester *d, const void *data, size_t size)
{
    uint64_t length = size;
    mbedtls_sha256_update(&d->hash, (const uint8_t *)&length, sizeof length);
    mbedtls_sha256_update(&d->hash, data, size);
}

/* A checkout with other line endings is the same kernel. */
static void digest_source(struct digester *d, const char *source)
{
    char *plain = arena_alloc(d->arena, strlen(source) + 1, 1), *end = plain;
    for (; *source; source++)
        if (source[0] != '\r' || source[1] != '\n')
            *end++ = *source;
    plain = text_trim(plain);
    digest(d, plain, strlen(plain));
}

static void note_header(struct digester *d, const char *includer, const char *name)
{
    const string_list *flags = &d->kernel->flags;
    for (int i = -1; i < flags->count; i++) {
        if (i >= 0 && flags->items[i][1] != 'I')
            continue;
        const char *path = absolute(d->arena, i < 0 ? path_beside(d->arena, includer, name)
                                                    : arena_printf(d->arena, "%s/%s", flags->items[i] + 2, name));
        void **seen = path ? table_insert(&d->seen, path, strlen(path)) : NULL;
        if (seen && !*seen) {
            *seen = d;
            LIST_PUSH(d->arena, d->headers, path);
        }
    }
}

/* Which headers are read depends on the knobs, so every file that a directive could name counts. */
static void note_headers_in(struct digester *d, const char *includer, const char *text)
{
    while ((text = strpbrk(text, "\"<"))) {
        const char *end = strchr(text + 1, *text == '<' ? '>' : '"');
        if (end && end > text + 1)
            note_header(d, includer, arena_string(d->arena, text + 1, (size_t)(end - text - 1)));
        text = end && *text == '"' ? end + 1 : text + 1;
    }
}

/* Returns the line of a hone pragma in it, or 0. */
static int digest_file(struct digester *d, const char *path, const char *source)
{
    int pragma_line = 0;
    directive_list directives = directives_of(d->arena, source);
    digest_source(d, source);
    for (int i = directives.count - 1; i >= 0; i--) {
        char *text = directives.items[i].text;
        if (text_starts(text, "include") || text_starts(text, "define"))
            note_headers_in(d, path, text);
        else if (text_starts(text, "pragma") && text_starts(text_trim(text + strlen("pragma")), "hone "))
            pragma_line = directives.items[i].line;
    }
    return pragma_line;
}

static void add_escaped(struct text *task, const char *key, const char *value)
{
    text_add(task, ",%s=", key);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        text_add(task, *at <= ' ' || *at > '~' || strchr(",%\"'\\", *at) ? "%%%02X" : "%c", *at);
}

static bool name_task(struct arena *arena, struct digester *d, struct user_kernel *kernel, const char *source,
                      struct error *err)
{
    digest_file(d, kernel->path, source);
    for (int i = 0; i < kernel->flags.count; i++) {
        const char *flag = kernel->flags.items[i];
        digest(d, flag, flag[1] == 'D' ? strlen(flag) : 2); /* a folder counts by what is included from it */
        note_headers_in(d, kernel->path, flag);
    }
    for (int i = 0; i < d->headers.count; i++) {
        if (i == MAX_HEADERS)
            return error_input(err, "%s includes more than %d headers", kernel->path, MAX_HEADERS);
        const char *header = file_read_text(d->arena, d->headers.items[i], MAX_KERNEL_SOURCE, err);
        /* If one cannot be read, and is really included, the compiler will say so. */
        int pragma_line = header ? digest_file(d, d->headers.items[i], header) : 0;
        if (pragma_line && !text_equal(d->headers.items[i], kernel->path))
            return error_input(err, "%s:%d: a hone pragma in a header would have no effect; move it to %s",
                               d->headers.items[i], pragma_line, path_name(kernel->path));
    }
    for (const struct kernel_argument *argument = kernel->arguments.items;
         argument < kernel->arguments.items + kernel->arguments.count; argument++)
        if (argument->data)
            digest(d, argument->data, (size_t)argument_bytes(argument));

    uint8_t sum[32];
    struct text task = {.arena = arena};
    mbedtls_sha256_finish(&d->hash, sum);
    text_add(&task, KERNEL_TASK_PREFIX);
    for (int i = 0; i < DIGEST_BYTES; i++)
        text_add(&task, "%02x", sum[i]);
    add_escaped(&task, "file", kernel->path);
    for (int i = 0; i < kernel->flags.count; i++)
        add_escaped(&task, kernel->flags.items[i][1] == 'D' ? "D" : "I", kernel->flags.items[i] + 2);
    kernel->task = text_string(&task);
    return true;
}

static bool load_data(struct arena *arena, const char *kernel_path, struct kernel_argument *argument, struct error *err)
{
    struct npy array;
    if (!npy_read(arena, path_beside(arena, kernel_path, argument->file), &array, err))
        return false;
    bool flat = argument->shape.rank == 1 && shape_elements(&array.shape) == argument->shape.sizes[0];
    if (!flat && !shape_equal(&array.shape, &argument->shape))
        return error_input(err, "%s has the shape %s, but %s is %s", argument->file, shape_label(&array.shape).text,
                           argument->name, shape_label(&argument->shape).text);
    if (!npy_convert(arena, &array, argument->dtype, err))
        return error_wrap(err, "%s", argument->file);
    argument->data = array.data;
    return true;
}

bool user_kernel_load(struct arena *arena, const char *path, string_list flags, struct user_kernel *out,
                      struct error *err)
{
    const char *source = file_read_text(arena, path, MAX_KERNEL_SOURCE, err);
    *out = (struct user_kernel){.path = absolute(arena, path)};
    if (!source)
        return false;
    if (!out->path)
        return error_errno(err, ERROR_INPUT, "%s", path);
    for (int i = 0; i < flags.count; i++) {
        const char *flag = flags.items[i], *folder = flag[1] == 'I' ? absolute(arena, flag + 2) : NULL;
        LIST_PUSH(arena, out->flags, folder ? arena_printf(arena, "-I%s", folder) : flag);
    }
    if (!user_kernel_parse(arena, source, out, err))
        return error_input(err, "%s", arena_printf(arena, "%s:%s", path, err->text));
    for (struct kernel_argument *argument = out->arguments.items;
         argument < out->arguments.items + out->arguments.count; argument++)
        if (argument->file && !load_data(arena, out->path, argument, err))
            return error_wrap(err, "%s:%d", path, argument->line);

    struct arena scratch = {0};
    struct digester digester = {.arena = &scratch, .kernel = out, .seen.arena = &scratch};
    mbedtls_sha256_starts(&digester.hash, 0);
    bool ok = name_task(arena, &digester, out, source, err);
    arena_free(&scratch);
    return ok;
}

static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool escaped = *from == '%' && from[1] && from[2];
        *to++ = (char)(escaped ? strtol((const char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += escaped ? 2 : 0;
    }
    *to = '\0';
    return text;
}

bool user_kernel_from_task(struct arena *arena, const char *task, struct user_kernel *out, struct error *err)
{
    char *rest = arena_printf(arena, "%s", task);
    const char *identity = text_split(&rest, ','), *path = NULL;
    string_list flags = {0};
    for (char *field; (field = text_split(&rest, ','));) {
        const char *key = text_split(&field, '=');
        if (field && text_equal(key, "file"))
            path = unescape(field);
        else if (field && *field && (text_equal(key, "D") || text_equal(key, "I")))
            LIST_PUSH(arena, flags, arena_printf(arena, "-%s%s", key, unescape(field)));
        else
            return error_input(err, "the task '%s' has an unknown field '%s'", task, key);
    }
    if (!path)
        return error_input(err, "the task '%s' names no file; give the kernel's .c file itself", task);
    return user_kernel_load(arena, path, flags, out, err) &&
           (text_starts(out->task, arena_printf(arena, "%s,", identity)) ||
            error_input(err, "%s, its headers or its data have changed since the task %s was made", path, identity));
}
