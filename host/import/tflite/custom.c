/* The options of the custom operators that hone knows. */

#include "host/import/tflite/tflite.h"

#include "common/base/text.h"

#include <string.h>

/* A FlexBuffer is read from its end. Each value has a width, and a type that is stored apart. */
enum { FLEX_INT = 1, FLEX_UINT, FLEX_FLOAT, FLEX_MAP = 9, FLEX_BOOL = 26, TYPE_SHIFT = 2, MOST_OPTIONS = 64 };

struct options {
    struct graph *graph;
    struct bytes bytes;
};

static void require_sound(const struct options *options, bool sound)
{
    GRAPH_REQUIRE(options->graph, sound, "the file is damaged: the options of a custom operator do not decode");
}

static uint64_t number_at(const struct options *options, uint64_t position, uint64_t width)
{
    uint64_t value = 0;
    require_sound(options, width && width <= sizeof value && range_fits(position, width, options->bytes.size));
    memcpy(&value, options->bytes.data + position, width);
    return value;
}

/* Offsets lead backward. */
static uint64_t follow(const struct options *options, uint64_t position, uint64_t width)
{
    return position - number_at(options, position, width);
}

static const char *key_at(const struct options *options, uint64_t position)
{
    enum { LONGEST_KEY = 100 };
    require_sound(options, position < options->bytes.size);
    const char *key = (const char *)options->bytes.data + position;
    return arena_string(options->graph->arena, key, strnlen(key, MIN(options->bytes.size - position, LONGEST_KEY)));
}

static struct attribute flex_attribute(const struct options *options, const char *name, uint64_t type,
                                       uint64_t position, uint64_t width)
{
    struct attribute attribute = {name, .text = ""};
    uint64_t bits = number_at(options, position, width), sign = type == FLEX_INT ? (uint64_t)1 << (8 * width - 1) : 0;
    if (type == FLEX_FLOAT && width >= sizeof(float))
        attribute.real = dtype_load(width == sizeof(float) ? DTYPE_F32 : DTYPE_F64, &bits, 0).real;
    else if (type == FLEX_INT || type == FLEX_UINT || type == FLEX_BOOL)
        attribute.integer = (int64_t)((bits ^ sign) - sign);
    else
        attribute.text = "not a number";
    return attribute;
}

/* Names that begin with '_' are notes for the converter. */
static void add_flex_map(const struct options *options, struct source *source, struct source_node *node)
{
    uint64_t end = options->bytes.size, root_width = number_at(options, end - 1, 1),
             root_type = number_at(options, end - 2, 1);
    uint64_t values = follow(options, end - 2 - root_width, root_width), width = 1U << (root_type & 3);
    uint64_t count = number_at(options, values - width, width),
             key_width = number_at(options, values - 2 * width, width);
    uint64_t keys = follow(options, values - 3 * width, width);
    require_sound(options, root_type >> TYPE_SHIFT == FLEX_MAP && count <= MOST_OPTIONS);
    source_spend(options->graph, source, count * 2 * sizeof(struct attribute));

    for (uint64_t i = 0; i < count; i++) {
        const char *name = key_at(options, follow(options, keys + i * key_width, key_width));
        uint64_t type = number_at(options, values + count * width + i, 1) >> TYPE_SHIFT;
        if (*name != '_')
            LIST_PUSH(options->graph->arena, node->attributes,
                      flex_attribute(options, name, type, values + i * width, width));
    }
}

/* MediaPipe stores the struct of its kernel: three integers. */
static void add_transposed_window(const struct options *options, struct source_node *node)
{
    enum { SAME = 1, VALID = 2, FIELD = 4 };
    struct arena *arena = options->graph->arena;
    uint64_t padding = number_at(options, 0, FIELD);
    require_sound(options, padding == SAME || padding == VALID);
    LIST_PUSH(arena, node->attributes, (struct attribute){"padding", .text = padding == SAME ? "SAME" : "VALID"});
    for (uint64_t i = 0; i < 2; i++) {
        int64_t stride = (int64_t)number_at(options, (1 + i) * FIELD, FIELD);
        LIST_PUSH(arena, node->attributes, (struct attribute){i ? "strides_h" : "strides_w", "", .integer = stride});
    }
}

void tflite_add_custom_options(struct graph *graph, struct source *source, struct bytes bytes, struct source_node *node)
{
    struct options options = {graph, bytes};
    if (text_equal(node->op, "TFLite_Detection_PostProcess"))
        add_flex_map(&options, source, node);
    else if (text_equal(node->op, "Convolution2DTransposeBias"))
        add_transposed_window(&options, node);
}
