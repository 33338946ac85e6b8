/* A recipe, in a manifest and its sections. */

#include "common/base/table.h"
#include "host/import/hone/manifest.h"

#include <math.h>
#include <string.h>

enum { MAX_ROUNDINGS = 4 * MAX_NODES, MAX_TABLES = MAX_NODES, NIBBLE = 4, NIBBLE_MASK = 0xF, NIBBLE_SIGN = 8 };

static json_t *add_floats(struct container_writer *writer, const float *values, int64_t count)
{
    return container_add(writer, values, count * (int64_t)sizeof(float));
}

static json_t *write_grid(struct container_writer *writer, const struct channel_grid *grid)
{
    const int8_t *zeros = grid->zeros ? grid->zeros : ARENA_ARRAY(writer->arena, int8_t, grid->channels);
    json_t *object = json_pack("{ss sI}", "type", dtype_names[grid->dtype], "channels", (json_int_t)grid->channels);
    json_object_set_new(object, "scales", add_floats(writer, grid->scales, grid->channels));
    json_object_set_new(object, "zeros", container_add(writer, zeros, grid->channels));
    return object;
}

static void write_blocks(struct container_writer *writer, const struct layer_recipe *layer, json_t *object)
{
    int64_t count = layer->columns * layer->depth, size = count;
    const void *bytes = layer->weights;
    if (layer->precision == LAYER_BLOCKS4) {
        size = count / 2;
        uint8_t *pairs = ARENA_ARRAY(writer->arena, uint8_t, size);
        for (int64_t i = 0; i < size; i++)
            pairs[i] = (uint8_t)((layer->weights[2 * i] & NIBBLE_MASK) | (uint8_t)layer->weights[2 * i + 1] << NIBBLE);
        bytes = pairs;
    }
    json_object_set_new(object, "block", json_integer(layer->block));
    json_object_set_new(object, "weights", container_add(writer, bytes, size));
    json_object_set_new(object, "scales", add_floats(writer, layer->scales, count / layer->block));
}

static json_t *write_layer(struct container_writer *writer, const struct layer_recipe *layer)
{
    json_t *object = json_pack("{so si ss sI sI}", "node", name_to_json(layer->node), "ordinal", layer->ordinal,
                               "precision", layer_precision_names[layer->precision], "columns",
                               (json_int_t)layer->columns, "depth", (json_int_t)layer->depth);
    if (has_x_grid(layer->precision))
        json_object_set_new(object, "x", write_grid(writer, &layer->x));
    if (has_blocks(layer->precision))
        write_blocks(writer, layer, object);
    if (!has_integer_weights(layer->precision) || has_blocks(layer->precision))
        return object;

    const float *bias = layer->bias ? layer->bias : ARENA_ARRAY(writer->arena, float, layer->columns);
    json_object_set_new(object, "weights", container_add(writer, layer->weights, layer->columns * layer->depth));
    json_object_set_new(object, "scales", add_floats(writer, layer->scales, layer->columns));
    json_object_set_new(object, "bias", add_floats(writer, bias, layer->columns));
    return object;
}

/* The layer whose weights the table shares, or -1. */
static int tied_layer(const struct recipe *recipe, const struct layer_recipe *table)
{
    int layer = recipe->layers.count - 1;
    while (layer >= 0 && recipe->layers.items[layer].weights != table->weights)
        layer--;
    return layer;
}

static json_t *write_tables(struct container_writer *writer, const struct recipe *recipe)
{
    json_t *tables = json_array();
    for (int i = 0; i < recipe->tables.count; i++) {
        const struct layer_recipe *table = &recipe->tables.items[i];
        int tied = tied_layer(recipe, table);
        json_array_append_new(tables, tied < 0 ? write_layer(writer, table)
                                               : json_pack("{so si si}", "node", name_to_json(table->node), "ordinal",
                                                           table->ordinal, "layer", tied));
    }
    return tables;
}

void recipe_write(struct container_writer *writer, const struct recipe *recipe, json_t *manifest)
{
    json_t *roundings = json_array(), *layers = json_array();
    for (int i = 0; i < recipe->roundings.count; i++) {
        const struct rounded_value *rounding = &recipe->roundings.items[i];
        json_array_append_new(roundings, json_pack("{so si so}", "value", name_to_json(rounding->value), "axis",
                                                   rounding->axis, "grid", write_grid(writer, &rounding->grid)));
    }
    for (int i = 0; i < recipe->layers.count; i++)
        json_array_append_new(layers, write_layer(writer, &recipe->layers.items[i]));
    json_object_set_new(manifest, "roundings", roundings);
    json_object_set_new(manifest, "layers", layers);
    json_object_set_new(manifest, "tables", write_tables(writer, recipe));
}

static bool read_floats(struct container *container, const json_t *object, const char *key, int64_t count,
                        const float **out)
{
    *out = read_section(container, object, key, count * (int64_t)sizeof(float));
    for (int64_t i = 0; *out && i < count; i++)
        if (!isfinite((*out)[i]))
            return error_input(container->err, "'%s' holds %g, which is not finite", key, (*out)[i]);
    return *out != NULL;
}

static bool read_scales(struct container *container, const json_t *object, int64_t count, const float **out)
{
    if (!read_floats(container, object, "scales", count, out))
        return false;
    for (int64_t i = 0; i < count; i++)
        if ((*out)[i] < 0 || !isnormal((*out)[i]))
            return error_input(container->err, "'scales' holds %g, and each must be positive and normal", (*out)[i]);
    return true;
}

static bool refuse_as_newer(struct container *container, const char *what, const char *name)
{
    (void)error_input(container->err,
                      "its %s '%.100s' is unknown to this hone\n"
                      "use a newer hone, or quantize the float model again with this one",
                      what, name);
    container->err->is_unsupported = true;
    return false;
}

static bool read_grid(struct container *container, const json_t *object, struct channel_grid *out)
{
    const char *type;
    if (!read_name(container, object, "type", &type))
        return false;
    out->dtype = text_equal(type, dtype_names[DTYPE_I16]) ? DTYPE_I16 : DTYPE_I8;
    if (!text_equal(type, dtype_names[out->dtype]))
        return refuse_as_newer(container, "type of levels", type);
    if (!read_integer(container, object, "channels", 1, MAX_ELEMENTS, &out->channels) ||
        !read_scales(container, object, out->channels, &out->scales))
        return false;

    out->zeros = read_section(container, object, "zeros", out->channels);
    for (int64_t i = 0; out->zeros && out->dtype == DTYPE_I16 && i < out->channels; i++)
        if (out->zeros[i])
            return error_input(container->err, "'zeros' holds %d, and those of 16-bit levels must be 0", out->zeros[i]);
    return out->zeros != NULL;
}

static bool read_rounding(struct container *container, const json_t *object, struct rounded_value *out)
{
    int64_t axis;
    if (!read_name(container, object, "value", &out->value))
        return error_wrap(container->err, "a rounded value");
    if (!read_integer(container, object, "axis", 0, MAX_RANK - 1, &axis) ||
        !read_grid(container, json_object_get(object, "grid"), &out->grid))
        return error_wrap(container->err, "the value '%.100s'", out->value);
    out->axis = (int)axis;
    return true;
}

static bool read_x_grid(struct container *container, const json_t *object, struct layer_recipe *layer)
{
    if (!read_grid(container, json_object_get(object, "x"), &layer->x))
        return error_wrap(container->err, "'x'");
    enum dtype needed = layer->precision == LAYER_I16 ? DTYPE_I16 : DTYPE_I8;
    return layer->x.dtype == needed || layer->precision == LAYER_ROWS ||
           error_input(container->err, "its precision is %s, but its x has levels of %s",
                       layer_precision_names[layer->precision], dtype_names[layer->x.dtype]);
}

static int8_t from_nibble(unsigned bits)
{
    return (int8_t)((int)((bits & NIBBLE_MASK) ^ NIBBLE_SIGN) - NIBBLE_SIGN);
}

static bool read_blocks(struct container *container, const json_t *object, struct layer_recipe *layer)
{
    int64_t count = layer->columns * layer->depth;
    if (!read_integer(container, object, "block", 1, MAX_ELEMENTS, &layer->block))
        return false;
    if (layer->block % ROUNDED_BLOCK_MULTIPLE || layer->depth % layer->block || layer->x.channels != layer->depth)
        return error_input(container->err,
                           "'block' must be a multiple of %d that divides 'depth', which 'x' must have as channels",
                           ROUNDED_BLOCK_MULTIPLE);
    bool are_nibbles = layer->precision == LAYER_BLOCKS4;
    const uint8_t *bytes = read_section(container, object, "weights", are_nibbles ? count / 2 : count);
    layer->weights = (const int8_t *)bytes;
    if (bytes && are_nibbles) {
        int8_t *levels = ARENA_ARRAY(container->arena, int8_t, count);
        for (int64_t i = 0; i < count / 2; i++) {
            levels[2 * i] = from_nibble(bytes[i]);
            levels[2 * i + 1] = from_nibble(bytes[i] >> NIBBLE);
        }
        layer->weights = levels;
    }
    return bytes && read_floats(container, object, "scales", count / layer->block, &layer->scales);
}

static bool read_weights(struct container *container, const json_t *object, struct layer_recipe *layer)
{
    int64_t count = layer->columns * layer->depth;
    if (!count)
        return error_input(container->err, "it has no columns, or no depth");
    if (has_blocks(layer->precision))
        return read_blocks(container, object, layer);
    layer->weights = read_section(container, object, "weights", count);
    if (!layer->weights)
        return false;
    if (memchr(layer->weights, (uint8_t)INT8_MIN, (size_t)count))
        return error_input(container->err, "'weights' holds -128, and each must be from -127 to 127");
    return read_scales(container, object, layer->columns, &layer->scales) &&
           read_floats(container, object, "bias", layer->columns, &layer->bias);
}

static bool read_named_layer(struct container *container, const json_t *object, struct layer_recipe *out)
{
    const char *name;
    if (!read_name(container, object, "precision", &name))
        return false;
    int precision = text_index(layer_precision_names, LAYER_PRECISIONS, name);
    if (precision < 0)
        return refuse_as_newer(container, "precision", name);
    out->precision = (enum layer_precision)precision;

    int64_t ordinal;
    if (!read_integer(container, object, "ordinal", 0, MAX_NODES, &ordinal) ||
        !read_integer(container, object, "columns", 0, MAX_ELEMENTS, &out->columns) ||
        !read_integer(container, object, "depth", 0, MAX_ELEMENTS, &out->depth))
        return false;
    out->ordinal = (int)ordinal;
    return (!has_x_grid(out->precision) || read_x_grid(container, object, out)) &&
           (!has_integer_weights(out->precision) || read_weights(container, object, out));
}

static bool read_layer(struct container *container, const json_t *object, struct layer_recipe *out)
{
    if (!read_name(container, object, "node", &out->node))
        return error_wrap(container->err, "a layer");
    return read_named_layer(container, object, out) || error_wrap(container->err, "the layer '%.100s'", out->node);
}

static bool is_first(struct table *seen, const char *key)
{
    void **entry = table_insert(seen, key, strlen(key));
    bool first = !*entry;
    *entry = seen;
    return first;
}

static bool read_roundings(struct container *container, const json_t *list, struct recipe *recipe)
{
    struct table seen = {.arena = container->arena};
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct rounded_value rounding = {0};
        if (!read_rounding(container, json_array_get(list, i), &rounding))
            return false;
        if (!is_first(&seen, rounding.value))
            return error_input(container->err, "the value '%.100s' is listed twice", rounding.value);
        LIST_PUSH(container->arena, recipe->roundings, rounding);
    }
    return true;
}

static bool read_layers(struct container *container, const json_t *list, struct recipe *recipe)
{
    struct table seen = {.arena = container->arena};
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct layer_recipe layer = {0};
        if (!read_layer(container, json_array_get(list, i), &layer))
            return false;
        if (!is_first(&seen, arena_printf(container->arena, "%d %s", layer.ordinal, layer.node)))
            return error_input(container->err, "the layer '%.100s' is listed twice", layer.node);
        LIST_PUSH(container->arena, recipe->layers, layer);
    }
    return true;
}

static bool read_table(struct container *container, const json_t *object, const struct recipe *recipe,
                       struct layer_recipe *out)
{
    if (!json_object_get(object, "layer"))
        return read_layer(container, object, out);
    int64_t layer, ordinal;
    if (!read_integer(container, object, "layer", 0, recipe->layers.count - 1, &layer) ||
        !read_integer(container, object, "ordinal", 0, MAX_NODES, &ordinal))
        return false;
    *out = recipe->layers.items[layer];
    out->ordinal = (int)ordinal;
    return read_name(container, object, "node", &out->node);
}

static bool read_tables(struct container *container, const json_t *manifest, struct recipe *recipe)
{
    const json_t *list = NULL;
    if (json_object_get(manifest, "tables") && !read_list(container, manifest, "tables", MAX_TABLES, &list))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct layer_recipe table = {0};
        if (!read_table(container, json_array_get(list, i), recipe, &table))
            return error_wrap(container->err, "an embedding");
        if (!has_blocks(table.precision))
            return error_input(container->err, "the embedding '%.100s' is not in blocks", table.node);
        LIST_PUSH(container->arena, recipe->tables, table);
    }
    return true;
}

bool recipe_read(struct container *container, const json_t *manifest, struct recipe *out)
{
    const json_t *roundings, *layers;
    return read_list(container, manifest, "roundings", MAX_ROUNDINGS, &roundings) &&
           read_list(container, manifest, "layers", MAX_NODES, &layers) && read_roundings(container, roundings, out) &&
           read_layers(container, layers, out) && read_tables(container, manifest, out);
}

int64_t recipe_hole_allowance(const struct recipe *recipe)
{
    int64_t bytes = 0;
    for (int i = 0; i < recipe->layers.count; i++)
        if (has_integer_weights(recipe->layers.items[i].precision))
            bytes += recipe->layers.items[i].columns * recipe->layers.items[i].depth;
    for (int i = 0; i < recipe->tables.count; i++)
        if (tied_layer(recipe, &recipe->tables.items[i]) < 0)
            bytes += recipe->tables.items[i].columns * recipe->tables.items[i].depth;
    return MOST_HOLE_GROWTH * bytes;
}
