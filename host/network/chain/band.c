#include "host/network/chain/band.h"

#include "host/graph/strides.h"
#include "host/graph/view.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"
#include "host/task/kinds/pair.h"

/* How the tasks of some kinds divide. */
struct division {
    const struct task_kind *kinds[4];
    int64_t (*rows)(const struct node *);
    /* Ends at 0 for an operand that all rows share. */
    struct part (*part)(const struct node *, enum operand, int64_t first, int64_t end);
    void (*cut)(struct arena *, const struct node *, struct task *, int64_t first, int64_t end);
    /* Makes the box of a band that has been cut. NULL if a task with a box has no rows. */
    void (*cut_box)(const struct node *, struct task *band, struct box *, int64_t first, int64_t end);
};

static struct sizes *sizes_of(const struct node *node)
{
    return node->output->graph_sizes;
}

static const struct size *number_in_force(const struct node *node, int number)
{
    const struct size *size = task_varies_in(&node->task, number) ? node->task.box->numbers[number].size : NULL;
    return size ? size : size_constant(sizes_of(node), task_number(&node->task, number));
}

static struct box_number box_number(const struct size *size, int64_t usual, int64_t most)
{
    return size_is(size, usual) ? (struct box_number){0} : (struct box_number){true, usual, most, size};
}

/* What there is of [first, first + count). */
static struct box_number clipped(const struct node *node, const struct size *total, int64_t first, int64_t count)
{
    struct sizes *sizes = sizes_of(node);
    return box_number(size_clamp(sizes, size_offset(sizes, total, -first), 0, count), count, count);
}

/* Of rows that are `step` apart, in an operand that ends with the last of `rows`. */
static struct part even_part(const struct task *task, enum operand operand, int64_t step, int64_t rows, int64_t first,
                             int64_t end)
{
    return (struct part){first * step, first * step, task_elements(task, operand) - (rows - end) * step};
}

/* Convolutions, pools and pairs. */

static const struct conv2d *conv_of(const struct task *task)
{
    return task->kind == &pool_kind ? &task->pool.conv : &task->conv;
}

static struct conv2d last_conv_of(const struct task *task)
{
    return task->kind->follows ? pair_tail(task).conv : *conv_of(task);
}

/* Narrows a window to some of its outputs, and those to the inputs that they read. */
static void narrow(struct window *window, int64_t *first, int64_t *end)
{
    int64_t top = *first * window->stride - window->pad_before;
    int64_t bottom = (*end - 1) * window->stride - window->pad_before + window_reach(window);
    *first = MAX(top, 0);
    *end = MIN(bottom, window->input);
    window->input = *end - *first;
    window->pad_before = *first - top;
    window->pad_after = bottom - *end;
}

static void narrow_windows(struct task *task, int64_t *first, int64_t *end)
{
    if (task->kind->follows) {
        task->follower.vertical = pair_tail(task).conv.vertical;
        narrow(&task->follower.vertical, first, end);
    }
    narrow(task->kind == &pool_kind ? &task->pool.conv.vertical : &task->conv.vertical, first, end);
}

enum { TOP_PAD, BOTTOM_PAD };

static int64_t most_of(const struct task *task, int number)
{
    return task_varies_in(task, number) ? task->box->numbers[number].most : task_number(task, number);
}

/* Whether a row of each image is a slice of its tensor, as the kernel takes it to be. */
static bool rows_stay_slices(const struct node *node, bool by_images)
{
    const struct task *task = &node->task;
    bool length_varies = task_varies_in(task, WINDOW_WIDTH) || (by_images && task_varies_in(task, WINDOW_HEIGHT));
    static const enum operand images[] = {OPERAND_X, OPERAND_RESIDUAL, OPERAND_Y};
    for (int i = 0; i < COUNT_OF(images); i++) {
        const struct tensor *tensor = operand_owner(node, images[i]);
        if (tensor && length_varies != (tensor_varying_unit(tensor) > 1))
            return false;
    }
    return true;
}

static int64_t window_rows(const struct node *node)
{
    const struct task *task = &node->task;
    const struct conv2d *conv = conv_of(task);
    struct conv2d last = last_conv_of(task);
    const struct window *down = &conv->vertical;
    if (task->box && !rows_stay_slices(node, conv->batch > 1))
        return 0;
    if (conv->batch > 1)
        return conv->batch;
    if (task_varies_in(task, WINDOW_PADS + TOP_PAD) || task_varies_in(task, WINDOW_NUMBERS + TOP_PAD))
        return 0; /* which rows a band reads would vary */
    bool reads_only_padding = MAX(down->pad_before, most_of(task, WINDOW_PADS + BOTTOM_PAD)) >= window_reach(down);
    return reads_only_padding ? 0 : window_outputs(&last.vertical);
}

static struct part window_part(const struct node *node, enum operand operand, int64_t first, int64_t end)
{
    const struct task *task = &node->task;
    const struct conv2d *conv = conv_of(task);
    bool by_images = conv->batch > 1;
    if (operand == OPERAND_X) {
        struct image_steps steps = conv_x_steps(conv);
        if (by_images)
            return even_part(task, operand, steps.image, conv->batch, first, end);
        struct task band = *task;
        narrow_windows(&band, &first, &end);
        return even_part(task, operand, steps.row, conv->vertical.input, first, end);
    }

    struct conv2d last = last_conv_of(task);
    int64_t rows = by_images ? conv->batch : window_outputs(&last.vertical);
    if (operand == OPERAND_Y || operand == OPERAND_RESIDUAL)
        return even_part(task, operand, conv_pixels(&last) / rows * conv_y_pitch(&last), rows, first, end);
    bool counts_taps = task->kind == &pool_kind && operand == OPERAND_X1 && !by_images;
    return counts_taps ? even_part(task, operand, 1, rows, first, end) : (struct part){0};
}

static void cut_window(struct arena *arena, const struct node *node, struct task *task, int64_t first, int64_t end)
{
    struct conv2d *conv = task->kind == &pool_kind ? &task->pool.conv : &task->conv;
    int64_t plane = conv_x_steps(conv).channel;
    (void)arena;
    (void)node;
    if (conv->batch > 1) {
        conv->batch = end - first;
        return;
    }
    narrow_windows(task, &first, &end);
    if (conv->x_planar && plane > conv->vertical.input * conv->horizontal.input)
        conv->x_pitch = plane;
}

/* A band has the padding that lies between the image's end and its own. Templates tell by the usual numbers whether
 * there is any, so it is tuned as the band in which the image ends. */
static struct box_number bottom_pad(const struct node *node, int pads, const struct size *height, int64_t first,
                                    const struct window *band)
{
    struct sizes *sizes = sizes_of(node);
    const struct size *end = size_constant(sizes, first + band->input + band->pad_after);
    const struct size *beyond = size_greater(sizes, size_step(sizes, end, height, -1), size_constant(sizes, 0));
    const struct size *pad = size_lesser(sizes, beyond, number_in_force(node, pads + BOTTOM_PAD));
    int64_t most = most_of(&node->task, pads + BOTTOM_PAD);
    return size_is(pad, band->pad_after) ? (struct box_number){0} : (struct box_number){true, most, most, pad};
}

static int64_t added_padding(const struct box_number *pad, const struct window *band)
{
    return pad->varies ? pad->usual - band->pad_after : 0;
}

static void cut_window_box(const struct node *node, struct task *band, struct box *box, int64_t first, int64_t end)
{
    const struct conv2d *conv = conv_of(&node->task);
    if (conv->batch > 1) {
        box->numbers[WINDOW_BATCH] = clipped(node, number_in_force(node, WINDOW_BATCH), first, end - first);
        return;
    }

    struct sizes *sizes = sizes_of(node);
    const struct size *height = number_in_force(node, WINDOW_HEIGHT);
    struct window down = conv->vertical;
    int64_t padded_rows = 0; /* of x */
    if (node->task.kind->follows) {
        const struct size *padded = size_step(sizes, height, number_in_force(node, WINDOW_PADS + BOTTOM_PAD), 1);
        const struct size *slack = size_offset(sizes, padded, down.pad_before + down.stride - window_reach(&down));
        struct window next = pair_tail(&node->task).conv.vertical;
        narrow(&next, &first, &end);
        box->numbers[WINDOW_NUMBERS + BOTTOM_PAD] =
            bottom_pad(node, WINDOW_NUMBERS, size_divide(sizes, slack, down.stride), first, &next);
        padded_rows = added_padding(&box->numbers[WINDOW_NUMBERS + BOTTOM_PAD], &next) * down.stride;
    }
    narrow(&down, &first, &end);
    struct box_number *rows = &box->numbers[WINDOW_HEIGHT], *pad = &box->numbers[WINDOW_PADS + BOTTOM_PAD];
    *rows = clipped(node, height, first, conv_of(band)->vertical.input);
    *pad = bottom_pad(node, WINDOW_PADS, height, first, &down);

    int64_t least = window_reach(&down) - down.pad_before - down.pad_after - added_padding(pad, &down);
    padded_rows += added_padding(pad, &down);
    rows->usual = rows->varies ? MAX(rows->usual - padded_rows, MAX(least, 1)) : 0;
}

/* Expressions. */

static int64_t y_step_of(const struct node *node)
{
    const struct expression *e = node->task.expression;
    return e->has_y_strides ? e->y_strides[0] : node->output->count / e->shape.sizes[0];
}

static int64_t step_of(const struct node *node, enum operand operand)
{
    int input = operand == OPERAND_X ? 0 : (int)operand - OPERAND_X1 + 1;
    return operand == OPERAND_Y ? y_step_of(node) : node->task.expression->strides[input][0];
}

/* How many places along the first axis make a row. Where a width varies, they are the pixels of an image's row. */
static int64_t places_in_a_row(const struct node *node)
{
    return divide_up(tensor_varying_unit(operand_owner(node, OPERAND_Y)), MAX(y_step_of(node), 1));
}

/* Whether only the first axis varies, and a row has as many places in every operand, in every run. */
static bool rows_vary_alike(const struct node *node)
{
    const struct tensor *y = operand_owner(node, OPERAND_Y);
    int64_t places = places_in_a_row(node), y_step = y_step_of(node);
    if (box_place(node->task.box, MAX_BOX) != 1 || !task_varies_in(&node->task, 0) || !y_step ||
        node->task.expression->shape.sizes[0] % places)
        return false;

    const struct size *y_row = tensor_distance(y, places * y_step);
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        const struct tensor *x = operand_owner(node, operand);
        int64_t step = x ? step_of(node, operand) : 0;
        if (step && (x->data || size_scale(sizes_of(node), tensor_distance(x, places * step), y_step) !=
                                    size_scale(sizes_of(node), y_row, step)))
            return false;
    }
    const struct size *row = size_divide(sizes_of(node), y_row, y_step);
    return size_scale(sizes_of(node), row, y_step) == y_row;
}

static int64_t expression_rows(const struct node *node)
{
    const struct expression *e = node->task.expression;
    bool goes_forward = !e->has_y_strides || e->y_strides[0] > 0;
    for (int axis = 0; axis < e->shape.rank; axis++) {
        goes_forward &= !e->has_y_strides || e->y_strides[axis] >= 0;
        for (int input = 0; input < e->input_count; input++)
            goes_forward &= e->strides[input][axis] >= 0;
    }
    bool divides = goes_forward && !e->interleaves && (!node->task.box || rows_vary_alike(node));
    return divides ? e->shape.sizes[0] / places_in_a_row(node) : 0;
}

static struct part expression_part(const struct node *node, enum operand operand, int64_t first, int64_t end)
{
    const struct task *task = &node->task;
    int64_t all = task->expression->shape.sizes[0], places = places_in_a_row(node), step = step_of(node, operand);
    return step ? even_part(task, operand, step, all, first * places, end * places) : (struct part){0};
}

static void cut_expression(struct arena *arena, const struct node *node, struct task *task, int64_t first, int64_t end)
{
    struct expression *e = arena_copy(arena, task->expression, sizeof *e);
    e->shape.sizes[0] = (end - first) * places_in_a_row(node);
    for (int input = 0; e->shape.sizes[0] == 1 && input < e->input_count; input++)
        e->strides[input][0] = 0;
    e->y_strides[0] = e->shape.sizes[0] == 1 ? 0 : e->y_strides[0];
    task->expression = e;
}

static void cut_expression_box(const struct node *node, struct task *band, struct box *box, int64_t first, int64_t end)
{
    struct sizes *sizes = sizes_of(node);
    int64_t y_step = y_step_of(node), most = band->expression->shape.sizes[0];
    const struct size *y_row = tensor_distance(operand_owner(node, OPERAND_Y), places_in_a_row(node) * y_step);
    const struct size *row = size_divide(sizes, y_row, y_step);
    const struct size *left = size_step(sizes, number_in_force(node, 0), row, -first);
    const struct size *count = size_lesser(sizes, left, size_scale(sizes, row, end - first));
    box->numbers[0] = box_number(size_clamp(sizes, count, 0, most), most, most);
}

/* Gathers, by their outer axis; or by their indices, as when an image is resized. */

static int64_t gather_rows(const struct node *node)
{
    const struct gather *gather = &node->task.gather;
    return gather->outer > 1 ? gather->outer : view_is_constant(&node->inputs[OPERAND_X1]) ? gather->count : 0;
}

static struct part picked_part(const struct node *node, int64_t first, int64_t end)
{
    const struct gather *gather = &node->task.gather;
    int64_t lowest = gather->length - 1, highest = 0;
    for (int64_t i = first * gather->taps; i < end * gather->taps; i++) {
        int64_t index = view_element(&node->inputs[OPERAND_X1], i).integer;
        bool is_plain = index >= 0 && index < gather->length;
        lowest = MIN(lowest, is_plain ? index : 0);
        highest = MAX(highest, is_plain ? index : gather->length - 1);
    }
    return (struct part){0, lowest * gather->inner, (highest + 1) * gather->inner};
}

static struct part gather_part(const struct node *node, enum operand operand, int64_t first, int64_t end)
{
    const struct task *task = &node->task;
    bool by_outer = task->gather.outer > 1;
    int64_t rows = by_outer ? task->gather.outer : task->gather.count;
    if (by_outer && operand != OPERAND_X && operand != OPERAND_Y)
        return (struct part){0};
    if (!by_outer && operand == OPERAND_X)
        return picked_part(node, first, end);
    return even_part(task, operand, task_elements(task, operand) / rows, rows, first, end);
}

static void cut_gather(struct arena *arena, const struct node *node, struct task *task, int64_t first, int64_t end)
{
    (void)arena;
    (void)node;
    *(task->gather.outer > 1 ? &task->gather.outer : &task->gather.count) = end - first;
}

static const struct division divisions[] = {
    {{&conv2d_kind, &pool_kind, &depthwise_pair_kind, &max_pool_pair_kind},
     window_rows,
     window_part,
     cut_window,
     cut_window_box},
    {{&expression_kind}, expression_rows, expression_part, cut_expression, cut_expression_box},
    {{&gather_kind}, gather_rows, gather_part, cut_gather},
};

static const struct division *division_of(const struct node *node)
{
    for (const struct division *division = divisions; division < divisions + COUNT_OF(divisions); division++)
        for (int i = 0; i < COUNT_OF(division->kinds); i++)
            if (division->kinds[i] == node->task.kind)
                return division;
    return NULL;
}

struct tensor *operand_owner(const struct node *node, enum operand operand)
{
    if (operand != OPERAND_Y)
        return node->inputs[operand].tensor;
    return node->output->whole ? (struct tensor *)node->output->whole : node->output;
}

int64_t operand_offset(const struct node *node, enum operand operand)
{
    return operand == OPERAND_Y ? node->output->offset_in_whole : node->inputs[operand].offset;
}

/* Cells are written more than once, and weights that come at run time would be packed for each band. */
static bool has_plain_operands(const struct node *node)
{
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        const struct tensor *tensor = operand_owner(node, operand);
        if (tensor && (tensor->shares || tensor->is_state || (tensor->is_pitched && !tensor->data)))
            return false;
        if (tensor && shape_varies(&tensor->shape) && (!node->task.box || tensor->data))
            return false;
        if (tensor && task_packs(&node->task, operand) && !tensor->data)
            return false;
    }
    return true;
}

/* A band's sizes are made of the layer's, and must not become too involved. */
static bool has_simple_sizes(const struct box *box)
{
    enum { MOST_WEIGHT = 100 };
    for (int i = 0; box && i < MAX_BOX; i++) {
        const struct size *size = box->numbers[i].varies ? box->numbers[i].size : NULL;
        if (size && (size->weight > MOST_WEIGHT || size->count > MAX_SIZE_TERMS / 4))
            return false;
    }
    return true;
}

/* Each row must begin a slice, for its place to follow from the sizes in force. */
static bool rows_begin_slices(const struct node *node)
{
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!node_divides(node, operand))
            continue;
        const struct tensor *tensor = operand_owner(node, operand);
        if (tensor->data && (operand == OPERAND_RESIDUAL || operand == OPERAND_X))
            return false;
        bool is_window = operand == OPERAND_X && !node_is_expression(node);
        const struct conv2d *conv = is_window ? conv_of(&node->task) : NULL;
        int64_t step = conv && conv->batch == 1 ? conv_x_steps(conv).row : band_part(node, operand, 1, 2).origin;
        if (step % tensor_varying_unit(tensor))
            return false;
    }
    return true;
}

int64_t node_rows(const struct node *node)
{
    if (node->kind != NODE_TASK || node->task.prologue || node->branch || node->shift)
        return 0;
    const struct division *division = division_of(node);
    if (!division || (node->task.box && !division->cut_box) || !has_plain_operands(node) ||
        !has_simple_sizes(node->task.box))
        return 0;
    int64_t rows = division->rows(node);
    return rows > 1 && (!node->task.box || rows_begin_slices(node)) ? rows : 0;
}

bool node_divides(const struct node *node, enum operand operand)
{
    return operand_owner(node, operand) && band_part(node, operand, 0, 1).end > 0;
}

struct part band_part(const struct node *node, enum operand operand, int64_t first, int64_t end)
{
    return division_of(node)->part(node, operand, first, end);
}

struct task greatest_band_task(struct arena *arena, const struct node *node, int64_t first, int64_t end)
{
    struct task task = node->task;
    task.box = NULL;
    division_of(node)->cut(arena, node, &task, first, end);
    return task;
}

struct task band_task(struct arena *arena, const struct node *node, int64_t first, int64_t end)
{
    struct task task = greatest_band_task(arena, node, first, end);
    if (!node->task.box)
        return task;
    struct box *box = arena_copy(arena, node->task.box, sizeof *box);
    division_of(node)->cut_box(node, &task, box, first, end);
    task.box = box_place(box, MAX_BOX) ? box : NULL;
    return task;
}
