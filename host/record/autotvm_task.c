#include "host/record/autotvm_task.h"

#include "common/base/text.h"

#include <string.h>

enum { MAX_SIZES = 6 };

struct sizes {
    int count; /* 0 for anything but a number or a list of them */
    int64_t at[MAX_SIZES];
};

static struct sizes sizes_of(const json_t *value)
{
    struct sizes sizes = {.count = json_is_number(value) ? 1 : (int)MIN(json_array_size(value), MAX_SIZES + 1)};
    for (int i = 0; i < sizes.count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, (size_t)i) : value;
        double size = json_number_value(item);
        if (i == MAX_SIZES || !json_is_number(item) || size < 0 || size >= (double)MAX_ELEMENTS)
            return (struct sizes){0};
        sizes.at[i] = (int64_t)size;
    }
    return sizes;
}

static bool is_word(const json_t *value, const char *word)
{
    return json_is_string(value) && text_equal(json_string_value(value), word);
}

/* ["TENSOR", shape, dtype] */
static struct sizes shape_of(const json_t *tensor)
{
    return is_word(json_array_get(tensor, 0), "TENSOR") ? sizes_of(json_array_get(tensor, 1)) : (struct sizes){0};
}

static bool read_dense(const char *template, const json_t *arguments, struct task *out)
{
    struct sizes x = shape_of(json_array_get(arguments, 0)), w = shape_of(json_array_get(arguments, 1));
    int lead = strstr(template, "batch_matmul") != NULL;
    *out = (struct task){.kind = TASK_DENSE, .dense = {lead ? x.at[0] : 1, x.at[lead], w.at[lead], x.at[lead + 1]}};
    return x.at[0] && x.at[lead] && w.at[lead] && x.at[lead + 1] && x.count == 2 + lead && w.count == x.count &&
           x.at[lead + 1] == w.at[lead + 1] && (!lead || x.at[0] == w.at[0]);
}

/* To NCHW and OIHW; a depthwise kernel's first two are channels and multiplier, which make the same count of filters.
 */
static bool unpack_layouts(const json_t *arguments, const char *template, bool depthwise, struct sizes *x,
                           struct sizes *w)
{
    bool channels_last = strstr(template, "nhwc") != NULL;
    for (size_t i = 0; i < json_array_size(arguments); i++)
        channels_last |= is_word(json_array_get(arguments, i), "NHWC");
    if (x->count == 5 && w->count == 6) {
        *x = (struct sizes){4, {x->at[0], x->at[1] * x->at[4], x->at[2], x->at[3]}};
        *w = (struct sizes){4, {w->at[0] * w->at[5], w->at[1] * w->at[4], w->at[2], w->at[3]}};
    } else if (channels_last && x->count == 4 && w->count == 4) {
        *x = (struct sizes){4, {x->at[0], x->at[3], x->at[1], x->at[2]}};
        *w = (struct sizes){4, {w->at[3], w->at[2], w->at[0], w->at[1]}};
    }
    if (depthwise)
        *w = (struct sizes){w->count, {checked_product(w->at[0], w->at[1]), 1, w->at[2], w->at[3]}};
    for (int i = 0; i < 4; i++)
        if (x->at[i] < 1 || w->at[i] < 1 || x->at[i] >= MAX_ELEMENTS || w->at[i] >= MAX_ELEMENTS)
            return false;
    return x->count == 4 && w->count == 4;
}

/* One value serves both axes; padding may also be top, left, bottom and right, or a word. */
static bool read_window(const json_t *arguments, size_t first, int axis, struct window *window)
{
    const json_t *padding = json_array_get(arguments, first + 1);
    struct sizes strides = sizes_of(json_array_get(arguments, first)), pads = sizes_of(padding);
    struct sizes dilations = sizes_of(json_array_get(arguments, first + 2));
    if (!strides.count || strides.count > 2 || dilations.count > 2)
        return false;
    window->stride = strides.at[axis % strides.count];
    window->dilation = dilations.count ? dilations.at[axis % dilations.count] : 1;
    if (pads.count) {
        window->pad_before = pads.at[axis % pads.count];
        window->pad_after = pads.at[(axis + 2) % pads.count];
    } else if (is_word(padding, "SAME")) { /* as TVM has it: whatever the stride */
        window->pad_after = (window->size - 1) / 2;
        window->pad_before = window->size - 1 - window->pad_after;
    }
    return window->stride > 0 && window->dilation > 0 &&
           (pads.count == 1 || pads.count == 2 || pads.count == 4 || is_word(padding, "SAME") ||
            is_word(padding, "VALID"));
}

static bool read_conv(const char *template, const json_t *arguments, struct task *out)
{
    struct sizes x = shape_of(json_array_get(arguments, 0)), w = shape_of(json_array_get(arguments, 1));
    if (!unpack_layouts(arguments, template, strstr(template, "depthwise") != NULL, &x, &w) || x.at[1] % w.at[1])
        return false;
    /* Early records put the count of filters and the kernel's size before the strides. */
    struct sizes filters = sizes_of(json_array_get(arguments, 2)), kernel = sizes_of(json_array_get(arguments, 3));
    bool early = filters.count == 1 && filters.at[0] == w.at[0] && kernel.count == 2 && kernel.at[0] == w.at[2] &&
                 kernel.at[1] == w.at[3] && sizes_of(json_array_get(arguments, 5)).count;
    *out = (struct task){.kind = TASK_CONV2D,
                         .conv = {.batch = x.at[0],
                                  .channels = x.at[1],
                                  .filters = w.at[0],
                                  .groups = x.at[1] / w.at[1],
                                  .vertical = {.input = x.at[2], .size = w.at[2]},
                                  .horizontal = {.input = x.at[3], .size = w.at[3]}}};
    return read_window(arguments, early ? 4 : 2, 0, &out->conv.vertical) &&
           read_window(arguments, early ? 4 : 2, 1, &out->conv.horizontal);
}

static bool names_any(const char *template, const char *const parts[], int count)
{
    for (int i = 0; i < count; i++)
        if (strstr(template, parts[i]))
            return true;
    return false;
}

const char *autotvm_task(struct arena *arena, const char *template, const json_t *arguments, struct task *out)
{
    static const char *const products[] = {"dense", "batch_matmul"};
    static const char *const others[] = {"transpose",  "bitserial", "binary", "sparse",
                                         "deformable", "backward",  "without"};
    bool is_conv = strstr(template, "conv2d") != NULL;
    if ((!is_conv && !names_any(template, products, COUNT_OF(products))) ||
        names_any(template, others, COUNT_OF(others)))
        return arena_printf(arena, "of the unknown operator %s", template);
    const json_t *dtype = json_array_get(json_array_get(arguments, 0), 2);
    if (json_is_string(dtype) && !is_word(dtype, "float32"))
        return arena_printf(arena, "of %s on %.20s", template, json_string_value(dtype));
    struct error ignored;
    if (!(is_conv ? read_conv : read_dense)(template, arguments, out) || !task_check(out, &ignored))
        return arena_printf(arena, "of %s, with arguments that hone cannot follow", template);
    return NULL;
}
