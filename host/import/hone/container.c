#include "host/import/hone/container.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { FORMAT_VERSION = 1, ALIGNMENT = 64, MAX_NAMES = 4096 };
#define MAX_MANIFEST_SIZE (64 * MIB)

/* Little-endian, as all of hone's hosts are. */
struct header {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* of all that follows it */
    uint64_t file_size, manifest_size;
};

_Static_assert(sizeof(struct header) == CONTAINER_HEADER_SIZE, "the header has no padding");
#define CHECKED_FROM offsetof(struct header, file_size)

static const uint8_t padding[ALIGNMENT];

static uint32_t add_to_checksum(uint32_t checksum, struct bytes bytes)
{
    return bytes.size ? (uint32_t)crc32_z(checksum, bytes.data, bytes.size) : checksum;
}

static uint32_t checksum_of(struct bytes file)
{
    return add_to_checksum(0, (struct bytes){file.data + CHECKED_FROM, file.size - CHECKED_FROM});
}

static void add_piece(struct container_writer *writer, struct bytes piece)
{
    LIST_PUSH(writer->arena, writer->pieces, piece);
    writer->size += (int64_t)piece.size;
}

static void align(struct container_writer *writer)
{
    add_piece(writer, (struct bytes){padding, (size_t)(round_up(writer->size, ALIGNMENT) - writer->size)});
}

json_t *container_add_pieces(struct container_writer *writer, const struct bytes pieces[], int count)
{
    align(writer);
    int64_t offset = writer->size;
    for (int i = 0; i < count; i++)
        add_piece(writer, pieces[i]);
    return json_pack("[II]", (json_int_t)offset, (json_int_t)(writer->size - offset));
}

json_t *container_add(struct container_writer *writer, const void *data, int64_t size)
{
    return container_add_pieces(writer, &(struct bytes){data, (size_t)size}, 1);
}

static bool write_pieces(const struct container_writer *all, int fd)
{
    for (int i = 0; i < all->pieces.count; i++) {
        errno = EINTR;
        if (interrupted() || !write_all(fd, all->pieces.items[i].data, all->pieces.items[i].size))
            return false;
    }
    return true;
}

bool container_write(const struct container_writer *sections, const json_t *manifest, int fd)
{
    size_t manifest_size = json_dumpb(manifest, NULL, 0, JSON_COMPACT);
    char *text = arena_alloc(sections->arena, manifest_size, 1);
    json_dumpb(manifest, text, manifest_size, JSON_COMPACT);

    struct header header = {.version = FORMAT_VERSION, .manifest_size = manifest_size};
    struct container_writer all = {.arena = sections->arena};
    add_piece(&all, (struct bytes){(const uint8_t *)&header, sizeof header});
    add_piece(&all, (struct bytes){(const uint8_t *)text, manifest_size});
    align(&all);
    for (int i = 0; i < sections->pieces.count; i++)
        add_piece(&all, sections->pieces.items[i]);

    memcpy(header.magic, CONTAINER_MAGIC, sizeof header.magic);
    header.file_size = (uint64_t)all.size;
    header.checksum = checksum_of(all.pieces.items[0]);
    for (int i = 1; i < all.pieces.count; i++)
        header.checksum = add_to_checksum(header.checksum, all.pieces.items[i]);
    return write_pieces(&all, fd) && fsync(fd) == 0;
}

void container_seal(uint8_t *file, size_t size)
{
    uint64_t file_size = size;
    memcpy(file + offsetof(struct header, file_size), &file_size, sizeof file_size);
    uint32_t checksum = checksum_of((struct bytes){file, size});
    memcpy(file + offsetof(struct header, checksum), &checksum, sizeof checksum);
}

bool begins_as_container(struct bytes file)
{
    return file.size && memcmp(file.data, CONTAINER_NAME, MIN(file.size, strlen(CONTAINER_NAME))) == 0;
}

static bool read_header(struct bytes file, struct header *out, struct error *err)
{
    if (file.size < sizeof *out)
        return error_input(err, "the file is truncated: it has only %s", label_count((int64_t)file.size, "byte").text);
    memcpy(out, file.data, sizeof *out);
    if (memcmp(out->magic, CONTAINER_MAGIC, sizeof out->magic) != 0 || !out->version)
        return error_damaged(err, "its header is wrong, as it is after a copy in text mode");
    if (out->version > FORMAT_VERSION)
        return error_input(err,
                           "it has format version %u, and this hone reads up to version %d\n"
                           "use a newer hone, or quantize the float model again with this one",
                           out->version, FORMAT_VERSION);
    if (out->file_size > file.size)
        return error_input(err, "the file is truncated: it has %zu of its %llu bytes", file.size,
                           (unsigned long long)out->file_size);
    if (out->file_size < file.size)
        return error_damaged(err, "it has %zu bytes, and should have %llu", file.size,
                             (unsigned long long)out->file_size);
    return out->checksum == checksum_of(file) || error_damaged(err, "its checksum is wrong");
}

json_t *container_open(struct arena *arena, struct bytes file, struct container *out, struct error *err)
{
    struct header header;
    if (!read_header(file, &header, err))
        return NULL;
    size_t start = (size_t)round_up((int64_t)(sizeof header + MIN(header.manifest_size, file.size)), ALIGNMENT);
    if (header.manifest_size > MAX_MANIFEST_SIZE || start > file.size) {
        (void)error_damaged(err, "its manifest is too long");
        return NULL;
    }

    json_error_t why;
    json_t *manifest =
        json_loadb((const char *)file.data + sizeof header, header.manifest_size, JSON_REJECT_DUPLICATES, &why);
    if (!manifest)
        (void)error_damaged(err, "its manifest is not JSON: %s", why.text);
    struct bytes sections = {file.data + start, file.size - start};
    *out = (struct container){.arena = arena, .sections = sections, .unclaimed = sections.size, .err = err};
    return manifest;
}

json_t *name_to_json(const char *name)
{
    json_t *string = json_string(name);
    if (string)
        return string;
    json_t *bytes = json_array();
    for (; *name; name++)
        json_array_append_new(bytes, json_integer((uint8_t)*name));
    return bytes;
}

static const char *name_from_json(struct arena *arena, const json_t *value)
{
    if (json_is_string(value))
        return arena_string(arena, json_string_value(value), json_string_length(value));
    char *name = json_is_array(value) ? ARENA_ARRAY(arena, char, json_array_size(value) + 1) : NULL;
    for (size_t i = 0; name && i < json_array_size(value); i++) {
        json_int_t byte = json_integer_value(json_array_get(value, i));
        if (byte < 1 || byte > UINT8_MAX)
            return NULL;
        name[i] = (char)byte;
    }
    return name;
}

bool read_integer(struct container *container, const json_t *object, const char *key, int64_t least, int64_t most,
                  int64_t *out)
{
    const json_t *value = json_object_get(object, key);
    *out = json_integer_value(value);
    return (json_is_integer(value) && *out >= least && *out <= most) ||
           error_input(container->err, "'%s' must be a whole number from %lld to %lld", key, (long long)least,
                       (long long)most);
}

bool read_name(struct container *container, const json_t *object, const char *key, const char **out)
{
    *out = name_from_json(container->arena, json_object_get(object, key));
    return *out || error_input(container->err, "'%s' must be text", key);
}

bool read_list(struct container *container, const json_t *object, const char *key, size_t longest, const json_t **out)
{
    *out = json_object_get(object, key);
    return (json_is_array(*out) && json_array_size(*out) <= longest) ||
           error_input(container->err, "'%s' must be a list of at most %zu entries", key, longest);
}

bool read_names(struct container *container, const json_t *object, const char *key, string_list *out)
{
    const json_t *list;
    if (!read_list(container, object, key, MAX_NAMES, &list))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = name_from_json(container->arena, json_array_get(list, i));
        if (!name)
            return error_input(container->err, "'%s' must hold only text", key);
        LIST_PUSH(container->arena, *out, name);
    }
    return true;
}

static bool check_section(const struct container *container, json_int_t offset, json_int_t size, int64_t wanted)
{
    if (size != wanted)
        return error_input(container->err, "it has %lld bytes, and should have %lld", size, (long long)wanted);
    if (!range_fits((uint64_t)offset, (uint64_t)size, container->sections.size))
        return error_input(container->err, "it lies beyond the end of the file");
    if (offset % ALIGNMENT)
        return error_input(container->err, "it does not start at a multiple of %d bytes", ALIGNMENT);
    return (size_t)size <= container->unclaimed || error_input(container->err, "it overlaps another section");
}

const void *read_section(struct container *container, const json_t *object, const char *key, int64_t size)
{
    json_int_t offset, stated;
    if (json_unpack(json_object_get(object, key), "[II!]", &offset, &stated) != 0) {
        (void)error_input(container->err, "'%s' must be an offset and a size", key);
        return NULL;
    }
    if (!check_section(container, offset, stated, size)) {
        (void)error_wrap(container->err, "'%s'", key);
        return NULL;
    }
    container->unclaimed -= (size_t)size;
    return container->sections.data + offset;
}
