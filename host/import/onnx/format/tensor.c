/* TensorProto: its types, and the three places where its elements can be. */

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/graph/ops/ops.h"
#include "host/import/core/fields.h"
#include "host/import/mapping.h"
#include "host/import/onnx/onnx.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    TENSOR_SIZES = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};

enum dtype onnx_dtype(struct graph *graph, int64_t element_type)
{
    static const struct element_type types[] = {
        {"undefined, or not a tensor", -1},
        {"float", DTYPE_F32},
        {"uint8", DTYPE_U8},
        {"int8", DTYPE_I8},
        {"uint16", DTYPE_U16},
        {"int16", DTYPE_I16},
        {"int32", DTYPE_I32},
        {"int64", DTYPE_I64},
        {"string", -1},
        {"bool", DTYPE_BOOL},
        {"float16", DTYPE_F16},
        {"double", DTYPE_F64},
        {"uint32", DTYPE_U32},
        {"uint64", DTYPE_U64},
        {"complex64", -1},
        {"complex128", -1},
        {"bfloat16", -1},
        {"float8e4m3fn", -1},
        {"float8e4m3fnuz", -1},
        {"float8e5m2", -1},
        {"float8e5m2fnuz", -1},
        {"uint4", -1},
        {"int4", -1},
    };
    return dtype_from_table(graph, types, COUNT_OF(types), element_type);
}

/* A model must not reach the user's other files, by "..", an absolute path or a link. */
static struct bytes read_beside(struct graph *graph, const struct source *file, const char *location)
{
    char folder[PATH_MAX], path[PATH_MAX];
    bool plain =
        file->path && *location && *location != '/' && !strstr(arena_printf(graph->arena, "/%s/", location), "/../");
    GRAPH_REQUIRE(graph, plain, "its external data '%s' is not in the model's own folder", location);
    GRAPH_REQUIRE(graph, realpath(path_beside(graph->arena, file->path, location), path),
                  "its external data file '%s' is missing; keep it beside the model", location);

    /* A model hub's cache links the model and its data alike into one other folder, which is then the model's own. */
    bool inside = realpath(path_folder(graph->arena, file->path), folder) &&
                  text_starts(path, folder[1] ? arena_printf(graph->arena, "%s/", folder) : "/");
    inside = inside || (realpath(file->path, folder) &&
                        text_equal(path_folder(graph->arena, folder), path_folder(graph->arena, path)));
    GRAPH_REQUIRE(graph, inside, "its external data '%s' is a link that leads out of the model's own folder", location);

    struct bytes content;
    struct error why;
    GRAPH_REQUIRE(graph, file_map(graph->arena, path, MAX_MODEL_SIZE, &content, &why), "%s", why.text);
    return content;
}

static struct bytes find_or_read(struct graph *graph, const struct source *file, const char *location)
{
    model_part_list *listed = file->options->external;
    for (int i = 0; listed && i < listed->count; i++)
        if (text_equal(listed->items[i].name, location))
            return listed->items[i].content;
    GRAPH_REQUIRE(graph, file->path || !listed, "its external data '%s' was not stored with it", location);

    struct bytes content = read_beside(graph, file, location);
    if (listed)
        LIST_PUSH(graph->arena, *listed, (struct model_part){location, content});
    return content;
}

static struct bytes external_file(struct graph *graph, struct source *file, const char *location)
{
    void **known = table_insert(&file->memo, location, strlen(location));
    if (*known)
        return *(struct bytes *)*known;

    struct bytes *content = ARENA_NEW(graph->arena, struct bytes);
    *content = find_or_read(graph, file, location);
    graph->source_bytes += (int64_t)content->size;
    graph->constant_budget += 4 * (int64_t)content->size;
    *known = content;
    return *content;
}

static struct bytes external_data(struct graph *graph, struct source *file, struct bytes message, int64_t size)
{
    const char *location = "";
    int64_t offset = 0, length = size;
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (p.tag != TENSOR_EXTERNAL)
            continue;
        const char *key = find_text(graph, p.bytes, ENTRY_KEY), *value = find_text(graph, p.bytes, ENTRY_VALUE);
        if (text_equal(key, "location"))
            location = value;
        else if (text_equal(key, "offset") || text_equal(key, "length"))
            GRAPH_REQUIRE(graph, parse_integer(value, 0, INT64_MAX, *key == 'o' ? &offset : &length),
                          "its external data has the %s '%s'", key, value);
    }
    struct bytes content = external_file(graph, file, location);
    GRAPH_REQUIRE(graph, range_fits((uint64_t)offset, (uint64_t)length, content.size),
                  "its external data file '%s' is truncated%s", location,
                  text_starts((const char *)content.data, "version https://git-lfs")
                      ? ": it is a Git LFS pointer; run 'git lfs pull'"
                      : "");
    return (struct bytes){content.data + offset, (size_t)length};
}

static struct bytes listed_data(struct graph *graph, struct bytes message, enum dtype dtype, int64_t count)
{
    uint32_t tag = dtype == DTYPE_F32                         ? TENSOR_FLOATS
                   : dtype == DTYPE_F64                       ? TENSOR_DOUBLES
                   : dtype == DTYPE_I64                       ? TENSOR_INT64S
                   : dtype == DTYPE_U32 || dtype == DTYPE_U64 ? TENSOR_UINT64S
                                                              : TENSOR_INT32S;
    size_t width = (size_t)dtype_size(dtype), room = MIN((size_t)count, message.size);
    struct bytes packed = find_field(graph, message, TENSOR_FLOATS, NULL);
    if (dtype == DTYPE_F32 && packed.size == (size_t)count * width &&
        read_elements(graph, message, tag, dtype, NULL, 0) == (size_t)count)
        return packed; /* one run of floats lies as it does in memory */

    uint8_t *data = arena_alloc(graph->arena, room, width);
    return (struct bytes){data, read_elements(graph, message, tag, dtype, data, room) * width};
}

static struct bytes stored_data(struct graph *graph, struct source *file, struct bytes message, enum dtype dtype,
                                int64_t count)
{
    uint64_t is_external = 0;
    find_field(graph, message, TENSOR_LOCATION, &is_external);
    if (is_external)
        return external_data(graph, file, message, count * dtype_size(dtype));
    struct bytes raw = find_field(graph, message, TENSOR_RAW, NULL);
    return raw.size ? raw : listed_data(graph, message, dtype, count);
}

/* The memo's other keys are names of files, which hold no zero byte. */
struct type_key {
    int zero, tensor;
};

int64_t onnx_narrow_type(const struct source *file, const struct view *view)
{
    const int64_t *type = table_find(&file->memo, &(struct type_key){0, view->tensor->id}, sizeof(struct type_key));
    return type ? *type : 0;
}

static struct view widened_tensor(struct graph *graph, struct source *file, struct bytes message,
                                  const struct shape *shape, int64_t type)
{
    struct bytes packed = stored_data(graph, file, message, DTYPE_U8, divide_up(shape_elements(shape), 2));
    struct view view = constant_from_bits(graph, file, type == ONNX_INT4 ? DTYPE_I8 : DTYPE_U8, 4, shape, packed);
    *table_insert(&file->memo, &(struct type_key){0, view.tensor->id}, sizeof(struct type_key)) =
        arena_copy(graph->arena, &type, sizeof type);
    return view;
}

struct view onnx_tensor(struct graph *graph, struct source *file, struct bytes message)
{
    struct shape shape = {0};
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        for (struct protobuf values = protobuf_open_values(&p, PB_WT_VARINT);
             p.tag == TENSOR_SIZES && next_value(graph, &values);) {
            GRAPH_REQUIRE_SUPPORTED(graph, shape.rank < MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
            shape.sizes[shape.rank++] = (int64_t)values.number;
        }
    }
    graph_check_shape(graph, &shape);
    uint64_t element_type = 0;
    find_field(graph, message, TENSOR_TYPE, &element_type);
    if (element_type == ONNX_UINT4 || element_type == ONNX_INT4)
        return widened_tensor(graph, file, message, &shape, (int64_t)element_type);

    enum dtype dtype = element_type == ONNX_BFLOAT16 ? DTYPE_F16 : onnx_dtype(graph, (int64_t)element_type);
    struct bytes data = stored_data(graph, file, message, dtype, shape_elements(&shape));
    return element_type == ONNX_BFLOAT16 ? constant_from_bfloat16(graph, &shape, data)
                                         : constant_from_bytes(graph, dtype, &shape, data);
}
