#include "host/import/core/source.h"

#include "common/base/text.h"
#include "host/graph/ops/ops.h"

#include <ctype.h>
#include <string.h>

void source_spend(struct graph *graph, struct source *source, size_t bytes)
{
    source->allowance -= (int64_t)bytes;
    GRAPH_REQUIRE_SUPPORTED(graph, source->allowance >= 0,
                            "its names and lists unfold to far more than a file of its size holds");
}

const struct attribute *node_attribute(const struct source_node *node, const char *name)
{
    for (int i = 0; i < node->attributes.count; i++)
        if (text_equal(node->attributes.items[i].name, name))
            return &node->attributes.items[i];
    return NULL;
}

static bool is_text(struct arena *arena, struct bytes bytes, const char **out)
{
    while (bytes.size && !bytes.data[bytes.size - 1])
        bytes.size--;
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i] < ' ' && !isspace(bytes.data[i]))
            return false;
    *out = arena_string(arena, (const char *)bytes.data, bytes.size);
    return true;
}

void add_metadata(struct graph *graph, struct bytes key, struct bytes text)
{
    enum { MOST_ENTRIES = 1024, MOST_BYTES = 16 << 20 };
    struct metadata_entry entry;
    size_t size = key.size + text.size;
    if (graph->metadata.count == MOST_ENTRIES || graph->metadata_bytes + size > MOST_BYTES)
        return;
    graph->metadata_bytes += size;
    if (is_text(graph->arena, key, &entry.key) && is_text(graph->arena, text, &entry.text))
        LIST_PUSH(graph->arena, graph->metadata, entry);
}

bool is_listed(const char *words, const char *word)
{
    for (; *words; words += strspn(words, " ")) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return true;
        words += length;
    }
    return false;
}

static void check_size(struct graph *graph, enum dtype dtype, const struct shape *shape, struct bytes data)
{
    graph_check_shape(graph, shape);
    int64_t size = shape_elements(shape) * dtype_size(dtype);
    GRAPH_REQUIRE(graph, data.size == (size_t)size, "a tensor of %s %s needs %lld bytes, but has %zu",
                  shape_label(shape).text, dtype_names[dtype], (long long)size, data.size);
}

struct view constant_from_bytes(struct graph *graph, enum dtype dtype, const struct shape *shape, struct bytes data)
{
    check_size(graph, dtype, shape, data);
    struct view view = graph_constant(graph, dtype, shape, data.data);
    return dtype == DTYPE_F16 ? graph_f32(graph, view) : view;
}

struct view constant_from_bfloat16(struct graph *graph, const struct shape *shape, struct bytes data)
{
    check_size(graph, DTYPE_F16, shape, data);
    uint8_t *wide = graph_allocate(graph, DTYPE_F32, shape_elements(shape));
    for (size_t i = 0; i < data.size; i += 2)
        memcpy(wide + 2 * i + 2, data.data + i, 2);
    return graph_constant(graph, DTYPE_F32, shape, wide);
}

struct view constant_from_bits(struct graph *graph, struct source *source, enum dtype dtype, int bits,
                               const struct shape *shape, struct bytes data)
{
    enum { BUDGET_GROWTH = 4 }; /* the file holds more elements than bytes, and each takes more steps */
    graph_check_shape(graph, shape);
    int64_t count = shape_elements(shape);
    GRAPH_REQUIRE(graph, (int64_t)data.size == divide_up(count * bits, 8),
                  "a tensor of %lld %d-bit integers has %zu bytes", (long long)count, bits, data.size);
    graph->constant_budget *= source->has_nibbles ? 1 : BUDGET_GROWTH;
    source->has_nibbles = true;

    uint8_t *wide = graph_allocate(graph, dtype, count), mask = (uint8_t)((1 << bits) - 1);
    int sign = dtype == DTYPE_I8 ? 1 << (bits - 1) : 0;
    for (int64_t i = 0; i < count; i++)
        wide[i] = (uint8_t)(((data.data[i * bits >> 3] >> (i * bits & 7) & mask) ^ sign) - sign);
    return graph_constant(graph, dtype, shape, wide);
}

enum dtype dtype_from_table(struct graph *graph, const struct element_type types[], int count, int64_t number)
{
    GRAPH_REQUIRE_SUPPORTED(graph, number >= 0 && number < count, "the element type number %lld is not supported",
                            (long long)number);
    GRAPH_REQUIRE_SUPPORTED(graph, types[number].dtype >= 0, "the element type (%s) is not supported",
                            types[number].name);
    return (enum dtype)types[number].dtype;
}
