/* The shapes that a user gives, and the defaults that they override. */

#include "host/import/core/importer.h"

#include <string.h>

/* "128", or "1..512" */
static bool parse_range(char *text, int64_t *least, int64_t *most)
{
    char *dots = strstr(text, "..");
    if (dots)
        *dots = '\0';
    return parse_integer(text_trim(text), 0, MAX_ELEMENTS - 1, least) &&
           parse_integer(dots ? text_trim(dots + 2) : text_trim(text), *least, MAX_ELEMENTS - 1, most);
}

/* "NAME=1x3x224x224". Only a size by itself may be 0, as an empty cache's is. */
static bool parse_shape_flag(struct arena *arena, const char *given, struct shape_hint *out, struct error *err)
{
    const char *equals = strrchr(given, '=');
    char *sizes = arena_printf(arena, "%s", equals ? equals + 1 : given);
    *out = (struct shape_hint){.name = equals ? arena_string(arena, given, (size_t)(equals - given)) : NULL,
                               .source = arena_printf(arena, "--shape %s", given)};

    struct shape *shape = &out->shape;
    for (char *size; (size = strsep(&sizes, "xX,")); shape->rank++)
        if (shape->rank == MAX_RANK || !parse_range(size, &out->least[shape->rank], &shape->sizes[shape->rank]) ||
            (!shape->sizes[shape->rank] && (shape->rank || sizes || !equals)))
            return error_input(err,
                               "--shape needs up to %d positive sizes, each a number or a rising range, not '%s'\n"
                               "examples: --shape image=1x3x224x224, or --shape sequence_length=1..512",
                               MAX_RANK, given);
    return true;
}

bool shape_hints_parse(struct arena *arena, string_list flags, hint_list *hints, struct error *err)
{
    for (int i = 0; i < flags.count; i++) {
        struct shape_hint hint;
        if (!parse_shape_flag(arena, flags.items[i], &hint, err))
            return false;
        LIST_PUSH(arena, *hints, hint);
    }
    return true;
}

static bool admits_size(const struct shape_hint *flag, int axis, int64_t size)
{
    return size >= flag->least[axis] && size <= flag->shape.sizes[axis];
}

bool hint_admits(const struct shape_hint *flag, const struct shape *shape)
{
    bool fits = flag->shape.rank == shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = admits_size(flag, axis, shape->sizes[axis]);
    return fits;
}

/* The size that one axis of a hint speaks of, or NULL if it has no name. */
static const char *symbol_at(const struct importer *importer, const struct shape_hint *hint, int axis)
{
    return hint->input >= 0 ? symbol_of(importer->inputs.items[hint->input]->type, axis) : hint->name;
}

static bool speaks_of(const struct importer *importer, const struct shape_hint *hint, int axis, const char *symbol)
{
    const char *own = symbol_at(importer, hint, axis);
    return own && symbol && text_equal(own, symbol);
}

static void take_axis(struct shape_hint *to, int to_axis, const struct shape_hint *from, int axis)
{
    to->shape.sizes[to_axis] = from->shape.sizes[axis];
    to->least[to_axis] = from->is_file ? from->shape.sizes[axis] : from->least[axis];
}

/* A flag overrides each size that it speaks of, and a file those that it does not fit. */
static bool override_axis(const struct importer *importer, struct shape_hint *preset, int preset_axis,
                          const struct shape_hint *given)
{
    const char *symbol = symbol_at(importer, preset, preset_axis);
    for (int axis = 0; axis < given->shape.rank; axis++) {
        bool is_same_axis = preset->input >= 0 && preset->input == given->input && axis == preset_axis;
        if (!is_same_axis && !speaks_of(importer, given, axis, symbol))
            continue;
        if (given->is_file && admits_size(preset, preset_axis, given->shape.sizes[axis]))
            continue;
        take_axis(preset, preset_axis, given, axis);
        return true;
    }
    return false;
}

/* Applies one of the user's hints to a default. False if nothing is left of that. */
static bool outlasts(const struct importer *importer, struct shape_hint *preset, const struct shape_hint *given)
{
    if (preset->input < 0) {
        bool has_same_name = !given->is_file && given->name && text_equal(given->name, preset->name);
        return !has_same_name && !override_axis(importer, preset, 0, given);
    }
    if (preset->input == given->input && (!given->is_file || given->shape.rank != preset->shape.rank))
        return false;

    /* A size that the model has fixed is for the file's own check to refuse. */
    const struct declaration *type = importer->inputs.items[preset->input]->type;
    for (int axis = 0; axis < preset->shape.rank; axis++)
        if (!type || !type->has_shape || (axis < type->shape.rank && type->shape.sizes[axis] < 0))
            override_axis(importer, preset, axis, given);
    return true;
}

static bool is_taken(const hint_list *presets, int input)
{
    for (int i = 0; i < presets->count; i++)
        if (presets->items[i].input == input)
            return true;
    return false;
}

/* As the user's own hints are assigned, but one that finds no input is no mistake: the cuts may have changed. */
static void assign_presets(const struct importer *importer, const hint_list *presets)
{
    for (struct shape_hint *preset = presets->items; preset < presets->items + presets->count; preset++) {
        const struct value *value = preset->name ? find_typed_value(importer, preset->name) : NULL;
        preset->input = -1;
        for (int input = 0; input < importer->inputs.count; input++)
            if (importer->inputs.items[input] == value)
                preset->input = input;
    }
    for (struct shape_hint *preset = presets->items; preset < presets->items + presets->count; preset++)
        for (int input = 0; !preset->name && preset->input < 0 && input < importer->inputs.count; input++)
            if (!is_taken(presets, input))
                preset->input = input;
}

void add_default_shapes(struct importer *importer)
{
    struct import_options *options = importer->options;
    int given_count = options->hints.count;
    if (!options->default_shapes.count)
        return;

    assign_presets(importer, &options->default_shapes);
    for (int i = 0; i < options->default_shapes.count; i++) {
        struct shape_hint preset = options->default_shapes.items[i];
        bool stands = preset.input >= 0 || preset.name;
        for (int j = 0; stands && j < given_count; j++)
            stands = outlasts(importer, &preset, &options->hints.items[j]);
        if (stands)
            LIST_PUSH(importer->graph->arena, options->hints, preset);
    }
}
