/* Finding the arrays that a value of --samples stands for. */

#include "common/base/clock.h"
#include "common/base/file.h"
#include "host/quantize/sample_feed.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define UNNAMED_KEY "arr_" /* and a position, as numpy.savez has it */
#define HOW_TO_SAVE_PICTURES                                                                                           \
    "prepare each picture as your program does for the model (resize, scale, order of channels), and save them\n"      \
    "together: numpy.save('samples.npy', numpy.stack(prepared))"

static const char *const array_suffixes[] = {".npy", ".npz", NULL};
static const char *const picture_suffixes[] = {".jpg", ".jpeg", ".png",  ".bmp", ".gif", ".webp",
                                               ".tif", ".tiff", ".heic", ".ppm", ".pgm", NULL};

static bool has_suffix(const char *path, const char *const suffixes[])
{
    const char *dot = strrchr(path, '.');
    for (; dot && *suffixes; suffixes++)
        if (strcasecmp(dot, *suffixes) == 0)
            return true;
    return false;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* NULL for an array that goes by its position. */
static const char *name_of(const struct stored_array *array)
{
    int64_t position;
    bool is_unnamed = !array->key || (text_starts(array->key, UNNAMED_KEY) &&
                                      parse_integer(array->key + strlen(UNNAMED_KEY), 0, MAX_PORTS, &position));
    return is_unnamed ? NULL : array->key;
}

const char *piece_source(struct arena *arena, struct piece piece)
{
    struct text source = {.arena = arena};
    text_add(&source, "%s", piece.array->path);
    if (piece.array->key)
        text_add(&source, ", '%s'", piece.array->key);
    if (piece.row != WHOLE_ARRAY)
        text_add(&source, ", sample %lld", (long long)piece.row);
    return text_string(&source);
}

static const char *keys_of(struct arena *arena, const stored_array_list *arrays)
{
    struct text keys = {.arena = arena};
    for (int i = 0; i < arrays->count; i++)
        text_join(&keys, ", ", name_of(&arrays->items[i]) ? arrays->items[i].key : "an array with no name");
    return text_string(&keys);
}

/* Those with no name come first. Files that hold the same keys then list them alike. */
static int compare_keys(const void *first, const void *second)
{
    const struct stored_array *a = first, *b = second;
    int naming = (name_of(a) != NULL) - (name_of(b) != NULL);
    return naming ? naming : strverscmp(a->key, b->key);
}

/* With a name, only that array; or the only one, whatever its key. */
static bool find_in_file(struct arena *arena, const char *path, const char *name, stored_array_list *out,
                         struct error *err)
{
    out->count = 0;
    if (has_suffix(path, picture_suffixes))
        return error_input(err, "%s is a picture, and samples are arrays\n" HOW_TO_SAVE_PICTURES, path);
    if (!stored_arrays_find(arena, path, out, err))
        return error_wrap(err, "%s", path);
    qsort(out->items, (size_t)out->count, sizeof *out->items, compare_keys);
    if (!name || out->count == 1)
        return true;

    for (int i = 0; i < out->count; i++) {
        if (text_equal(out->items[i].key, name)) {
            out->items[0] = out->items[i];
            out->count = 1;
            return true;
        }
    }
    return error_input(err, "%s has no array '%s'; it holds: %s", path, name, keys_of(arena, out));
}

static int compare_naturally(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static bool list_folder(struct arena *arena, const char *folder, string_list *paths, struct error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return error_errno(err, ERROR_INPUT, "cannot read the folder %s", folder);

    const char *slash = text_ends(folder, "/") ? "" : "/";
    bool has_pictures = false;
    for (const struct dirent *entry; paths->count <= MAX_SAMPLES && (entry = readdir(listing));) {
        has_pictures |= has_suffix(entry->d_name, picture_suffixes);
        if (entry->d_name[0] == '.' || !has_suffix(entry->d_name, array_suffixes))
            continue;
        const char *path = arena_printf(arena, "%s%s%s", folder, slash, entry->d_name);
        if (!is_folder(path))
            LIST_PUSH(arena, *paths, path);
    }
    closedir(listing);

    if (paths->count > MAX_SAMPLES)
        return error_input(err, "the folder %s holds more than %d samples; a few hundred will do", folder, MAX_SAMPLES);
    if (!paths->count && has_pictures)
        return error_input(err, "the folder %s holds pictures, and samples are arrays\n" HOW_TO_SAVE_PICTURES, folder);
    if (!paths->count)
        return error_input(err, "the folder %s is empty of samples: it needs a .npy or .npz file for each", folder);
    qsort(paths->items, (size_t)paths->count, sizeof *paths->items, compare_naturally);
    return true;
}

static bool have_same_names(const stored_array_list *a, const stored_array_list *b)
{
    for (int i = 0; i < MIN(a->count, b->count); i++) {
        const char *ours = name_of(&a->items[i]), *theirs = name_of(&b->items[i]);
        if (ours && theirs ? !text_equal(ours, theirs) : ours != theirs)
            return false;
    }
    return a->count == b->count;
}

/* The first file says which feeds there are, and each file adds an array to each of them. */
static bool add_feeds(struct arena *arena, const string_list *paths, struct feed model, feed_list *out,
                      struct error *err)
{
    stored_array_list first = {0}, arrays = {0};
    if (!find_in_file(arena, paths->items[0], model.name, &first, err))
        return false;
    for (int i = 0; i < first.count; i++) {
        struct feed feed = model;
        feed.name = model.name ? model.name : name_of(&first.items[i]);
        LIST_PUSH(arena, feed.arrays, first.items[i]);
        LIST_PUSH(arena, *out, feed);
    }

    struct feed *feeds = out->items + out->count - first.count;
    for (int file = 1; file < paths->count; file++) {
        if (interrupted())
            return error_set(err, ERROR_INTERRUPTED, "interrupted");
        if (!find_in_file(arena, paths->items[file], model.name, &arrays, err))
            return false;
        if (!model.name && !have_same_names(&first, &arrays))
            return error_input(err, "%s holds %s, but %s holds %s; each sample needs the same inputs",
                               paths->items[file], keys_of(arena, &arrays), paths->items[0], keys_of(arena, &first));
        for (int i = 0; i < first.count; i++)
            LIST_PUSH(arena, feeds[i].arrays, arrays.items[i]);
    }
    return true;
}

bool feeds_find(struct arena *arena, const char *given, feed_list *out, struct error *err)
{
    const char *equals = file_exists(given) ? NULL : strchr(given, '=');
    const char *path = equals ? equals + 1 : given;
    if (!*path || equals == given)
        return error_input(err, "--samples needs FILE.npy, a folder, or NAME= before either, not '%s'", given);

    struct feed model = {.name = equals ? arena_string(arena, given, (size_t)(equals - given)) : NULL,
                         .path = path,
                         .is_folder = is_folder(path)};
    string_list paths = {0};
    if (!model.is_folder)
        LIST_PUSH(arena, paths, path);
    return (!model.is_folder || list_folder(arena, path, &paths, err)) && add_feeds(arena, &paths, model, out, err);
}
