#include "host/import/npy.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/op/scalar.h"
#include "host/op/shape.h"

#include <stdlib.h>
#include <string.h>

#define NPY_MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = 6, HEADER_ALIGNMENT = 64 };

static const char *const descriptors[DTYPE_COUNT] = {"f4", "f8", "i1", "u1", "i2", "i4",
                                                     "i8", "b1", "f2", "u2", "u4", "u8"};

/* The text after 'key': in the header's dictionary, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool parse_shape(const char *text, struct shape *out, struct error *err)
{
    *out = (struct shape){0};
    if (*text++ != '(')
        return error_input(err, "its header gives no shape");
    while (*(text += strspn(text, ", L")) != ')') {
        char *end;
        long long size = strtoll(text, &end, 10);
        if (end == text || size < 0 || size >= MAX_ELEMENTS || out->rank == MAX_RANK)
            return error_input(err, "its shape is malformed, too large, or has more than %d dimensions", MAX_RANK);
        out->sizes[out->rank++] = size;
        text = end;
    }
    return true;
}

static bool parse_dictionary(const char *header, struct npy_header *out, struct error *err)
{
    const char *descriptor = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    out->big_endian = *descriptor == '>';
    out->fortran_order = text_starts(order, "True");
    char name[8];
    descriptor += *descriptor && strchr("<>|=", *descriptor);
    text_copy(name, MIN(sizeof name, strcspn(descriptor, "'\"") + 1), descriptor);
    text_make_printable(name);
    int dtype = text_index(descriptors, DTYPE_COUNT, name);
    if (dtype < 0)
        return error_input(
            err, "its type '%s' is not supported; save it as float16, 32 or 64, an integer of 8 to 64 bits, or bool",
            name);
    out->dtype = (enum dtype)dtype;
    if (!out->fortran_order && !text_starts(order, "False"))
        return error_input(err, "its header gives no memory order");
    return parse_shape(value_of(header, "shape"), &out->shape, err);
}

void npy_decode(const struct npy_header *header, const uint8_t *from, uint8_t *to)
{
    const struct shape *shape = &header->shape;
    int64_t count = shape_elements(shape), width = dtype_size(header->dtype), position[MAX_RANK] = {0};
    if (!header->fortran_order && !header->big_endian) {
        memcpy(to, from, (size_t)(count * width));
        return;
    }

    for (int64_t i = 0; i < count; i++, shape_advance(shape, position)) {
        int64_t source = header->fortran_order ? 0 : i;
        for (int axis = shape->rank - 1; header->fortran_order && axis >= 0; axis--)
            source = source * shape->sizes[axis] + position[axis];
        for (int byte = 0; byte < width; byte++)
            to[i * width + byte] = from[source * width + (header->big_endian ? width - 1 - byte : byte)];
    }
}

bool npy_parse_header(struct arena *arena, struct bytes file, int64_t file_size, struct npy_header *out,
                      struct error *err)
{
    if (file.size < MAGIC_SIZE + 6 || memcmp(file.data, NPY_MAGIC, MAGIC_SIZE) != 0)
        return error_input(err, file.size > 2 && memcmp(file.data, "PK", 2) == 0
                                    ? "this is a .npz archive; save one array with numpy.save"
                                    : "this is not a .npy file");
    int version = file.data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return error_input(err, "the .npy format version %d is unknown", version);
    uint32_t header_size = 0;
    size_t length_size = version == 1 ? 2 : 4, header_start = MAGIC_SIZE + 2 + length_size;
    memcpy(&header_size, file.data + MAGIC_SIZE + 2, length_size);
    if (header_start + header_size > NPY_MOST_HEADER_BYTES || !range_fits(header_start, header_size, file.size))
        return error_input(err, "its header is cut short, or longer than 64 KiB");

    if (!parse_dictionary(arena_string(arena, (const char *)file.data + header_start, header_size), out, err))
        return false;
    out->data_offset = (int64_t)(header_start + header_size);
    int64_t needed = checked_product(shape_elements(&out->shape), dtype_size(out->dtype));
    int64_t present = file_size - out->data_offset;
    if (needed == INT64_MAX)
        return error_input(err, "the array is too large for any file");
    return present >= needed || error_input(err, "the file is cut short: its shape needs %lld bytes, and it has %lld",
                                            (long long)needed, (long long)present);
}

bool npy_parse(struct arena *arena, struct bytes file, struct npy *out, struct error *err)
{
    struct npy_header header;
    if (!npy_parse_header(arena, file, (int64_t)file.size, &header, err))
        return false;
    if (!shape_fits(&header.shape))
        return error_input(err, "the array is too large: the limit is 2^29 elements");

    void *data = arena_alloc(arena, (size_t)shape_elements(&header.shape), (size_t)dtype_size(header.dtype));
    npy_decode(&header, file.data + header.data_offset, data);
    *out = (struct npy){header.dtype, header.shape, data};
    return true;
}

bool npy_read(struct arena *arena, const char *path, struct npy *out, struct error *err)
{
    struct arena scratch = {0};
    struct bytes file;
    bool ok = file_read(&scratch, path, 4 * GIB + MIB, &file, err) &&
              (npy_parse(arena, file, out, err) || error_wrap(err, "%s", path));
    arena_free(&scratch);
    return ok;
}

bool npy_write(const char *path, const struct npy *array, struct error *err)
{
    struct arena scratch = {0};
    struct text header = {.arena = &scratch};
    text_add(&header, NPY_MAGIC "....{'descr': '%c%s', 'fortran_order': False, 'shape': (",
             dtype_size(array->dtype) == 1 ? '|' : '<', descriptors[array->dtype]);
    for (int i = 0; i < array->shape.rank; i++)
        text_add(&header, "%lld, ", (long long)array->shape.sizes[i]);
    text_add(&header, "%s), }", array->shape.rank ? "" : " "); /* NumPy has no space there, which marks it as hone's */
    text_add(&header, "%*s\n",
             (int)(round_up((int64_t)header.length + 1, HEADER_ALIGNMENT) - (int64_t)header.length - 1), "");
    const uint16_t version_and_length[] = {1, (uint16_t)(header.length - MAGIC_SIZE - 4)};
    memcpy(header.data + MAGIC_SIZE, version_and_length, sizeof version_and_length);

    size_t size = (size_t)(shape_elements(&array->shape) * dtype_size(array->dtype));
    uint8_t *file = arena_alloc(&scratch, header.length + size, 1);
    memcpy(file, header.data, header.length);
    memcpy(file + header.length, array->data, size);
    bool ok = file_replace(path, (struct bytes){file, header.length + size}, 0666, err);
    arena_free(&scratch);
    return ok;
}

bool npy_convert(struct arena *arena, struct npy *array, enum dtype to, struct error *err)
{
    enum dtype from = array->dtype;
    if (from == to)
        return true;
    int64_t count = shape_elements(&array->shape);
    void *converted = arena_alloc(arena, (size_t)count, (size_t)dtype_size(to));
    for (int64_t i = 0; i < count; i++) {
        union scalar value = dtype_load(from, array->data, i), result = op_evaluate(OP_CAST, from, to, &value);
        bool survives = dtype_is_float(from) ? (double)result.integer == value.real
                                             : result.integer == value.integer &&
                                                   (value.integer >= 0 || (from == DTYPE_U64) == (to == DTYPE_U64));
        if (!dtype_is_float(to) && !survives)
            return error_input(err, "it holds %s, and its element %lld does not fit the type needed, %s",
                               dtype_names[from], (long long)i, dtype_names[to]);
        dtype_store(to, converted, i, result);
    }
    array->dtype = to;
    array->data = converted;
    return true;
}
