#include "host/import/stored_array.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#define NPY_SUFFIX ".npy"
#define UNPACKING_BYTES (4 * MIB)
enum { MAX_MEMBERS = 4096 };

/* The bytes of a file, or of one member of an archive. */
struct stream {
    int fd;
    int64_t position;
    zip_t *archive;
    zip_file_t *member;
};

static void stream_close(struct stream *stream)
{
    if (stream->member)
        zip_fclose(stream->member);
    if (stream->archive)
        zip_discard(stream->archive);
    if (stream->fd >= 0)
        close(stream->fd);
}

static bool open_file(const char *path, struct stream *out, struct error *err)
{
    out->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
    return out->fd >= 0 || error_errno(err, ERROR_INPUT, "cannot open it");
}

static bool open_archive(const char *path, struct stream *out, struct error *err)
{
    int code;
    out->archive = zip_open(path, ZIP_RDONLY, &code);
    if (out->archive)
        return true;

    zip_error_t reason;
    zip_error_init_with_code(&reason, code);
    (void)error_input(err, "the .npz archive is cut short or damaged (%s)", zip_error_strerror(&reason));
    zip_error_fini(&reason);
    return false;
}

static bool open_member(struct stream *stream, int64_t member, struct error *err)
{
    if (stream->member)
        zip_fclose(stream->member);
    stream->member = zip_fopen_index(stream->archive, (zip_uint64_t)member, 0);
    return stream->member || error_input(err, "cannot read the .npz archive (%s)", zip_strerror(stream->archive));
}

static bool refuse_damage(const struct stream *stream, struct error *err)
{
    return error_input(err, "the .npz archive is damaged (%s)", zip_file_strerror(stream->member));
}

static bool stream_read(struct stream *stream, uint8_t *to, int64_t size, struct error *err)
{
    while (size > 0) {
        int64_t got = stream->member ? zip_fread(stream->member, to, (zip_uint64_t)size)
                                     : pread(stream->fd, to, (size_t)size, stream->position);
        if (got < 0 && stream->member)
            return refuse_damage(stream, err);
        if (got <= 0)
            return got ? error_errno(err, ERROR_INPUT, "cannot read it") : error_input(err, "the file is cut short");
        stream->position += got;
        to += got;
        size -= got;
    }
    return true;
}

/* The library compares a member's checksum only when it is asked for more than there is. */
static bool check_end(struct stream *stream, struct error *err)
{
    uint8_t beyond;
    return !stream->member || zip_fread(stream->member, &beyond, 1) >= 0 || refuse_damage(stream, err);
}

/* A compressed array can be opened only at its start. */
static bool open_elements(const struct stored_array *array, int64_t offset, struct stream *out, struct error *err)
{
    int64_t start = array->header.data_offset + offset;
    *out = (struct stream){.fd = -1, .position = start};
    if (!array->key)
        return open_file(array->path, out, err);
    if (!open_archive(array->path, out, err) || !open_member(out, array->member, err))
        return false;
    if (offset)
        return zip_fseek(out->member, start, SEEK_SET) == 0 ||
               error_input(err, "cannot read the .npz archive (%s)", zip_file_strerror(out->member));

    uint8_t header[NPY_MOST_HEADER_BYTES];
    return stream_read(out, header, start, err);
}

static bool read_header(struct stream *stream, int64_t file_size, struct npy_header *out, struct error *err)
{
    struct arena scratch = {0};
    uint8_t start[NPY_MOST_HEADER_BYTES];
    int64_t size = MIN(file_size, NPY_MOST_HEADER_BYTES);
    bool ok = stream_read(stream, start, size, err) &&
              npy_parse_header(&scratch, (struct bytes){start, (size_t)size}, file_size, out, err);
    arena_free(&scratch);
    return ok;
}

static bool find_members(struct arena *arena, const char *path, struct stream *stream, stored_array_list *out,
                         struct error *err)
{
    int64_t count = zip_get_num_entries(stream->archive, 0);
    if (count > MAX_MEMBERS)
        return error_input(err, "the archive holds more than %d files", MAX_MEMBERS);

    int count_before = out->count;
    for (int64_t i = 0; i < count; i++) {
        zip_stat_t entry;
        if (zip_stat_index(stream->archive, (zip_uint64_t)i, 0, &entry) != 0 || !text_ends(entry.name, NPY_SUFFIX))
            continue;

        char *key = arena_string(arena, entry.name, strlen(entry.name) - strlen(NPY_SUFFIX));
        text_make_one_line(key);
        struct stored_array array = {path, key, .member = i, .is_compressed = entry.comp_method != ZIP_CM_STORE};
        if (!open_member(stream, i, err) ||
            !read_header(stream, (int64_t)MIN(entry.size, (zip_uint64_t)INT64_MAX), &array.header, err))
            return error_wrap(err, "the array '%s'", key);
        LIST_PUSH(arena, *out, array);
    }
    return out->count > count_before || error_input(err, "this archive holds no array; make one with numpy.savez");
}

static bool find_arrays(struct arena *arena, const char *path, struct stream *stream, stored_array_list *out,
                        struct error *err)
{
    struct stat status;
    if (fstat(stream->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return error_input(err, "this is not a regular file, which could be read more than once");

    char magic[2];
    if (pread(stream->fd, magic, sizeof magic, 0) == sizeof magic && memcmp(magic, "PK", sizeof magic) == 0)
        return open_archive(path, stream, err) && find_members(arena, path, stream, out, err);

    struct stored_array array = {.path = path};
    if (!read_header(stream, status.st_size, &array.header, err))
        return false;
    LIST_PUSH(arena, *out, array);
    return true;
}

bool stored_arrays_find(struct arena *arena, const char *path, stored_array_list *out, struct error *err)
{
    struct stream stream = {0};
    bool ok = open_file(path, &stream, err) && find_arrays(arena, path, &stream, out, err);
    stream_close(&stream);
    return ok;
}

struct shape stored_array_shape(const struct stored_array *array, int64_t row)
{
    struct shape shape = {0};
    shape_append(&shape, &array->header.shape, row == WHOLE_ARRAY ? 0 : 1, array->header.shape.rank);
    return shape;
}

static bool open_unpacked(struct arena *scratch, struct unpacked *unpacked, struct error *err)
{
    const char *given = getenv("TMPDIR"), *folder = given && *given ? given : "/tmp";
    char *path = arena_printf(scratch, "%s/hone-XXXXXX", folder);
    unpacked->fd = mkostemp(path, O_CLOEXEC);
    if (unpacked->fd < 0)
        return error_errno(err, ERROR_WORK, "cannot unpack it in %s", folder);
    unlink(path);
    unpacked->is_open = true;
    return true;
}

void unpacked_close(struct unpacked *unpacked)
{
    if (unpacked->is_open)
        close(unpacked->fd);
    *unpacked = (struct unpacked){0};
}

static bool write_unpacked(const struct unpacked *unpacked, const uint8_t *data, int64_t size, int64_t offset,
                           struct error *err)
{
    for (int64_t done = 0, step; done < size; done += step) {
        step = pwrite(unpacked->fd, data + done, (size_t)(size - done), unpacked->size + offset + done);
        if (step <= 0)
            return error_errno(err, ERROR_WORK, "cannot unpack it in the temporary folder, which TMPDIR may name");
    }
    return true;
}

/* The stream has an element of each of `runs` in turn. They are written one run after another. */
static bool separate_runs(struct arena *scratch, struct stream *stream, const struct npy_header *header, int64_t runs,
                          const struct unpacked *unpacked, struct error *err)
{
    int64_t width = dtype_size(header->dtype), length = shape_elements(&header->shape) / runs;
    int64_t step = MAX(MIN(UNPACKING_BYTES / (runs * width), length), 1);
    uint8_t *block = arena_alloc(scratch, (size_t)(step * runs), (size_t)width);
    uint8_t *run = runs == 1 ? block : arena_alloc(scratch, (size_t)step, (size_t)width);

    for (int64_t first = 0; first < length; first += step) {
        int64_t count = MIN(step, length - first);
        if (interrupted())
            return error_set(err, ERROR_INTERRUPTED, "interrupted");
        if (!stream_read(stream, block, count * runs * width, err))
            return false;

        for (int64_t r = 0; r < runs; r++) {
            for (int64_t i = 0; run != block && i < count; i++)
                memcpy(run + i * width, block + (i * runs + r) * width, (size_t)width);
            if (!write_unpacked(unpacked, run, count * width, (r * length + first) * width, err))
                return false;
        }
    }
    return true;
}

bool stored_array_prepare_rows(struct stored_array *array, struct unpacked *unpacked, struct error *err)
{
    const struct npy_header *header = &array->header;
    if (array->unpacked || (!array->is_compressed && !header->fortran_order))
        return true;

    struct arena scratch = {0};
    struct stream stream;
    int64_t runs = header->fortran_order ? MAX(header->shape.sizes[0], 1) : 1;
    bool ok = open_elements(array, 0, &stream, err) && (unpacked->is_open || open_unpacked(&scratch, unpacked, err)) &&
              separate_runs(&scratch, &stream, header, runs, unpacked, err) && check_end(&stream, err);
    stream_close(&stream);
    arena_free(&scratch);
    if (!ok)
        return false;

    array->unpacked = unpacked;
    array->unpacked_offset = unpacked->size;
    unpacked->size += shape_elements(&header->shape) * dtype_size(header->dtype);
    return true;
}

static bool read_stored_bytes(const struct stored_array *array, int64_t row, uint8_t *to, int64_t size,
                              struct error *err)
{
    struct stream stream;
    if (array->unpacked && row != WHOLE_ARRAY) {
        stream = (struct stream){.fd = array->unpacked->fd, .position = array->unpacked_offset + row * size};
        return stream_read(&stream, to, size, err);
    }

    bool ok = open_elements(array, row == WHOLE_ARRAY ? 0 : row * size, &stream, err) &&
              stream_read(&stream, to, size, err) && (row != WHOLE_ARRAY || check_end(&stream, err));
    stream_close(&stream);
    return ok;
}

bool stored_array_read(struct arena *arena, const struct stored_array *array, int64_t row, struct npy *out,
                       struct error *err)
{
    struct npy_header part = array->header;
    part.shape = stored_array_shape(array, row);
    int64_t size = shape_elements(&part.shape) * dtype_size(part.dtype);
    *out = (struct npy){part.dtype, part.shape, arena_alloc(arena, (size_t)size, 1)};
    if (!part.fortran_order && !part.big_endian)
        return read_stored_bytes(array, row, out->data, size, err);

    struct arena scratch = {0};
    uint8_t *stored = arena_alloc(&scratch, (size_t)size, 1);
    bool ok = read_stored_bytes(array, row, stored, size, err);
    if (ok)
        npy_decode(&part, stored, out->data);
    arena_free(&scratch);
    return ok;
}
