/* A recipe, in a manifest and its sections. */

#include "common/base/table.h"
#include "host/import/hone/manifest.h"

#include <math.h>
#include <string.h>

enum { MAX_ROUNDINGS = 4 * MAX_NODES };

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

static json_t *write_layer(struct container_writer *writer, const struct layer_recipe *layer)
{
    json_t *object = json_pack("{so si ss sI sI}", "node", name_to_json(layer->node), "ordinal", layer->ordinal,
                               "precision", layer_precision_names[layer->precision], "columns",
                               (json_int_t)layer->columns, "depth", (json_int_t)layer->depth);
    if (has_x_grid(layer->precision))
        json_object_set_new(object, "x", write_grid(writer, &layer->x));
    if (!has_integer_weights(layer->precision))
        return object;

    const float *bias = layer->bias ? layer->bias : ARENA_ARRAY(writer->arena, float, layer->columns);
    json_object_set_new(object, "weights", container_add(writer, layer->weights, layer->columns * layer->depth));
    json_object_set_new(object, "scales", add_floats(writer, layer->scales, layer->columns));
    json_object_set_new(object, "bias", add_floats(writer, bias, layer->columns));
    return object;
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

static bool read_weights(struct container *container, const json_t *object, struct layer_recipe *layer)
{
    int64_t count = layer->columns * layer->depth;
    if (!count)
        return error_input(container->err, "it has no columns, or no depth");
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

bool recipe_read(struct container *container, const json_t *manifest, struct recipe *out)
{
    const json_t *roundings, *layers;
    return read_list(container, manifest, "roundings", MAX_ROUNDINGS, &roundings) &&
           read_list(container, manifest, "layers", MAX_NODES, &layers) && read_roundings(container, roundings, out) &&
           read_layers(container, layers, out);
}

int64_t recipe_hole_allowance(const struct recipe *recipe)
{
    int64_t bytes = 0;
    for (int i = 0; i < recipe->layers.count; i++)
        if (has_integer_weights(recipe->layers.items[i].precision))
            bytes += recipe->layers.items[i].columns * recipe->layers.items[i].depth;
    return MOST_HOLE_GROWTH * bytes;
}
