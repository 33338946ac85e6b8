#include "host/record/autotvm_task.h"

#include "common/base/text.h"
#include "host/record/autotvm_arguments.h"

#include <string.h>

enum { INPUT_ARGUMENTS = 2, INPUT_KEYWORDS, INPUT_WORKLOAD };

static bool mentions(const char *name, const char *part)
{
    return strcasestr(name, part) != NULL;
}

static void take_result_type(struct autotvm_arguments *arguments)
{
    if (!take_type(arguments))
        take_none(arguments);
}

/* The last two axes are x[m][k] and w[k][n], each the other way round if its flag, which comes next, is set. */
static bool read_product(struct autotvm_arguments *arguments, struct logged_sizes x, struct logged_sizes w,
                         bool w_is_transposed, struct dense *out)
{
    bool flip_x = take_flag(arguments, false), flip_w = take_flag(arguments, w_is_transposed);
    const int64_t *x_axes = &x.at[x.count - 2], *w_axes = &w.at[w.count - 2];
    *out = (struct dense){.batch = 1, .m = x_axes[flip_x], .n = w_axes[!flip_w], .k = x_axes[!flip_x]};
    return out->k == w_axes[flip_w];
}

/* x, w, bias, type and, for matmul, the flags. */
static bool read_dense(const char *name, struct autotvm_arguments *arguments, struct task *out)
{
    struct logged_sizes x = take_tensor(arguments), w = take_tensor(arguments);
    struct logged_sizes bias = take_none(arguments) ? (struct logged_sizes){0} : take_tensor(arguments);
    take_result_type(arguments);
    if (w.count == 3 && mentions(name, "dense_pack")) /* [n / block][k][block] */
        w = (struct logged_sizes){2, {w.at[0] * w.at[2], w.at[1]}};

    *out = (struct task){.kind = &dense_kind, .epilogue.bias = bias.count > 0};
    return x.count == 2 && w.count == 2 && read_product(arguments, x, w, mentions(name, "dense"), &out->dense) &&
           (!bias.count || (bias.count == 1 && bias.at[0] == out->dense.n));
}

/* x, w, the result's shape, type, and the flags. */
static bool read_batch_matmul(const char *name, struct autotvm_arguments *arguments, struct task *out)
{
    (void)name;
    struct logged_sizes x = take_tensor(arguments), w = take_tensor(arguments);
    struct logged_sizes y = take_none(arguments) ? (struct logged_sizes){0} : take_sizes(arguments);
    take_result_type(arguments);

    *out = (struct task){.kind = &dense_kind};
    struct dense *dense = &out->dense;
    if (x.count != 3 || w.count != 3 || x.at[0] != w.at[0] || !read_product(arguments, x, w, true, dense))
        return false;
    dense->batch = x.at[0];
    return !y.count || (y.count == 3 && y.at[0] == dense->batch && y.at[1] == dense->m && y.at[2] == dense->n);
}

/* Each names the order of four axes. */
struct layouts {
    char x[5], w[5];
};

/* The arguments say, or else the operator's name does. A second layout of images is the result's. */
static struct layouts read_layouts(const char *name, struct autotvm_arguments *arguments)
{
    struct layouts layouts = {"", ""};
    char of_result[5];
    while (take_layout(arguments, "NCHW", *layouts.x ? of_result : layouts.x) ||
           take_layout(arguments, "OIHW", layouts.w) || take_type(arguments) || take_none(arguments))
        continue;

    if (!*layouts.x)
        TEXT_COPY(layouts.x, mentions(name, "nhwc") ? "NHWC" : mentions(name, "hwcn") ? "HWCN" : "NCHW");
    if (*layouts.w)
        return layouts;
    if (mentions(name, "ohwi"))
        TEXT_COPY(layouts.w, "OHWI");
    else if (mentions(name, "hwoi") || mentions(name, "nhwc_dsp"))
        TEXT_COPY(layouts.w, "HWOI");
    else
        TEXT_COPY(layouts.w, text_equal(layouts.x, "NCHW") ? "OIHW" : "HWIO");
    return layouts;
}

/* To the order of `axes`. Sizes beyond the fourth are blocks, of the axes that `blocked` lists. */
static struct logged_sizes unpack(struct logged_sizes shape, const char *layout, const char *axes, const char *blocked)
{
    if (shape.count != 4 + (int)strlen(blocked))
        return (struct logged_sizes){0};
    struct logged_sizes plain = {.count = 4};
    for (int i = 0; i < shape.count; i++) {
        int64_t *size = &plain.at[strchr(axes, i < 4 ? layout[i] : blocked[i - 4]) - axes];
        *size = i < 4 ? shape.at[i] : *size * shape.at[i];
        if (*size >= MAX_ELEMENTS)
            return (struct logged_sizes){0};
    }
    return plain;
}

struct window_arguments {
    struct logged_sizes strides, pads, dilations;
    bool pads_to_same;
};

/* The earliest records put a count of channels and the kernel's size first. */
static void skip_early_arguments(struct autotvm_arguments *arguments, struct logged_sizes w)
{
    struct logged_sizes kernel = sizes_of(argument_ahead(arguments, 1));
    bool is_early = json_is_number(argument_ahead(arguments, 0)) && kernel.count == 2 && kernel.at[0] == w.at[2] &&
                    kernel.at[1] == w.at[3] && sizes_of(argument_ahead(arguments, 3)).count > 1;
    arguments->next += is_early ? 2 : 0;
}

static struct window_arguments take_window(struct autotvm_arguments *arguments)
{
    struct window_arguments given = {.strides = take_sizes(arguments)};
    given.pads_to_same = take_word(arguments, "SAME");
    given.pads =
        given.pads_to_same || take_word(arguments, "VALID") ? (struct logged_sizes){1, {0}} : take_sizes(arguments);
    given.dilations = take_sizes(arguments);
    if (!given.dilations.count)
        given.dilations = (struct logged_sizes){1, {1}};
    return given;
}

/* One value serves both axes; padding may also be top, left, bottom and right. */
static bool read_window(const struct window_arguments *given, int axis, struct window *window)
{
    const struct logged_sizes *strides = &given->strides, *pads = &given->pads, *dilations = &given->dilations;
    if (!strides->count || strides->count > 2 || dilations->count > 2 || !pads->count || 4 % pads->count)
        return false;
    window->stride = strides->at[axis % strides->count];
    window->dilation = dilations->at[axis % dilations->count];
    window->pad_before = pads->at[axis % pads->count];
    window->pad_after = pads->at[(axis + 2) % pads->count];
    if (given->pads_to_same) { /* as TVM has it: whatever the stride */
        int64_t padding = window_reach(window) - 1;
        window->pad_after = padding / 2;
        window->pad_before = padding - window->pad_after;
    }
    return window->stride > 0 && window->dilation > 0;
}

/* x, w, strides, padding, perhaps dilation and groups, and then layouts and the type. */
static bool read_conv(const char *name, struct autotvm_arguments *arguments, struct task *out)
{
    struct logged_sizes x = take_tensor(arguments), w = take_tensor(arguments);
    skip_early_arguments(arguments, w);
    struct window_arguments window = take_window(arguments);
    struct logged_sizes groups = mentions(name, "group") ? take_sizes(arguments) : (struct logged_sizes){0};
    struct layouts layouts = read_layouts(name, arguments);

    x = unpack(x, layouts.x, "NCHW", x.count == 5 ? "C" : "");
    w = unpack(w, layouts.w, "OIHW", w.count == 6 ? "IO" : w.count == 5 ? "O" : "");
    if (!x.count || !w.count)
        return false;
    bool depthwise = mentions(name, "depthwise");
    if (depthwise) /* its first two are the channels, and the filters of each */
        w = (struct logged_sizes){4, {w.at[0] * w.at[1], 1, w.at[2], w.at[3]}};

    *out = (struct task){.kind = &conv2d_kind,
                         .conv = {.batch = x.at[0],
                                  .channels = x.at[1],
                                  .filters = w.at[0],
                                  .groups = x.at[1] / w.at[1],
                                  .vertical = {.input = x.at[2], .size = w.at[2]},
                                  .horizontal = {.input = x.at[3], .size = w.at[3]}}};
    /* Elsewhere, a kernel with fewer channels than its image is in a layout that the record does not name. */
    bool shapes_give_groups = depthwise || text_equal(layouts.w, "OIHW");
    bool groups_agree = groups.count ? out->conv.groups == groups.at[0] : shapes_give_groups || out->conv.groups == 1;
    return groups_agree && x.at[1] % w.at[1] == 0 && w.at[0] < MAX_ELEMENTS &&
           read_window(&window, 0, &out->conv.vertical) && read_window(&window, 1, &out->conv.horizontal);
}

typedef bool operator_reader(const char *name, struct autotvm_arguments *, struct task *out);

/* The first part that the name has decides. NULL for an operator that hone does not tune. */
static operator_reader *reader_of(const char *name)
{
    static const struct {
        const char *part;
        operator_reader *read;
    } operators[] = {
        {"transpose", NULL},   {"bitserial", NULL},   {"binary", NULL},       {"sparse", NULL},
        {"deformable", NULL},  {"backward", NULL},    {"without", NULL},      {"batch_matmul", read_batch_matmul},
        {"conv2d", read_conv}, {"dense", read_dense}, {"matmul", read_dense},
    };
    for (int i = 0; name && i < COUNT_OF(operators); i++)
        if (mentions(name, operators[i].part))
            return operators[i].read;
    return NULL;
}

const char *autotvm_task(struct arena *arena, const char *template, const json_t *input, struct task *out)
{
    /* A workload is [operator, arguments...]. It describes the layer, where the template's may be anything. */
    const json_t *workload = json_array_get(input, INPUT_WORKLOAD);
    const char *name = json_string_value(json_array_get(workload, 0));
    struct autotvm_arguments arguments = {.list = workload, .next = 1};
    if (!reader_of(name)) {
        name = template;
        arguments = (struct autotvm_arguments){.list = json_array_get(input, INPUT_ARGUMENTS)};
        if (json_object_size(json_array_get(input, INPUT_KEYWORDS)))
            arguments.list = NULL;
    }
    operator_reader *read = reader_of(name);
    if (!read)
        return arena_printf(arena, "of the unknown operator %s", template);

    struct error ignored;
    bool understood = read(name, &arguments, out) && take_end(&arguments) && task_check(out, &ignored);
    if (arguments.other_type) {
        char *reason = arena_printf(arena, "of %s on %.20s", template, arguments.other_type);
        text_make_one_line(reason);
        return reason;
    }
    return understood ? NULL : arena_printf(arena, "of %s, with arguments that hone cannot follow", template);
}
