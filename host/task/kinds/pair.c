#include "host/task/kinds/pair.h"

#include "host/task/box.h"
#include "host/task/kinds/layer.h"
#include "host/task/reference.h"

enum { MAX_REACH = 7 };

struct task pair_head(const struct task *task)
{
    struct task head = *task;
    head.kind = &conv2d_kind;
    head.conv.y_pitch = 0;
    head.follower = (struct follower){0};
    return head;
}

/* A first layer in halves may store its result otherwise than its x. */
static enum task_type type_of_tail(const struct task *task)
{
    const struct types *types = task_types_of(task);
    return may_sum_in_halves(types) ? half_type(types->y, types->y) : task->type;
}

struct task pair_tail(const struct task *task)
{
    const struct conv2d *head = &task->conv;
    struct task tail = {&conv2d_kind,
                        .conv = {head->batch, head->filters, head->filters, head->filters, task->follower.vertical,
                                 task->follower.horizontal, .y_pitch = head->y_pitch},
                        .type = type_of_tail(task), .w_zero = task->w_zero, .epilogue = task->follower.epilogue};
    tail.conv.vertical.input = window_outputs(&head->vertical);
    tail.conv.horizontal.input = window_outputs(&head->horizontal);
    return tail;
}

struct task pair_of(const struct task_kind *kind, const struct task *head, const struct task *tail)
{
    struct task pair = *head;
    pair.kind = kind;
    pair.conv.y_pitch = tail->conv.y_pitch;
    pair.follower = (struct follower){tail->conv.vertical, tail->conv.horizontal, tail->epilogue};
    return pair;
}

const struct box *pair_box(struct arena *arena, const struct task *pair, const struct task *tail)
{
    struct box box = pair->box ? *pair->box : (struct box){0};
    for (int i = 0; tail->box && i < WINDOW_NUMBERS - WINDOW_PADS; i++)
        box.numbers[WINDOW_NUMBERS + i] = tail->box->numbers[WINDOW_PADS + i];
    return box_place(&box, MAX_BOX) ? arena_copy(arena, &box, sizeof box) : NULL;
}

enum operand pair_operand(enum operand of_tail)
{
    static const enum operand names[OPERAND_COUNT] = {
        [OPERAND_W] = OPERAND_NEXT_W,
        [OPERAND_BIAS] = OPERAND_NEXT_BIAS,
        [OPERAND_W_ZERO] = OPERAND_NEXT_W_ZERO,
        [OPERAND_SCALE] = OPERAND_NEXT_SCALE,
        [OPERAND_LEVELS] = OPERAND_NEXT_LEVELS,
        [OPERAND_Y_SCALE] = OPERAND_NEXT_Y_SCALE,
        [OPERAND_Y_OFFSET] = OPERAND_NEXT_Y_OFFSET,
        [OPERAND_SHIFT] = OPERAND_NEXT_SHIFT,
        [OPERAND_Y] = OPERAND_Y,
    };
    return names[of_tail] ? names[of_tail] : OPERAND_COUNT;
}

static bool check(const struct task *task, struct error *err)
{
    const struct epilogue *after = &task->follower.epilogue;
    const struct types *types = task_types_of(task);
    if (task->conv.groups != 1 || task->epilogue.residual || after->residual)
        return error_input(err, "a second layer can follow only a conv2d, with no groups and no residual in either");
    if (task->kind == &max_pool_pair_kind && (after->bias || after->activation.kind != ACTIVATION_NONE))
        return error_input(err, "max_pool takes no bias and no act");
    if (task->kind == &max_pool_pair_kind && after->round_once)
        return error_input(err, "max_pool rounds nothing, so round_once goes before it");
    if ((types->x != types->y && !may_sum_in_halves(types)) || expands_weights(types))
        return error_input(err, "no second layer can follow type=%s", types->name);

    struct task head = pair_head(task);
    if (!task_check(&head, err))
        return false;
    struct task tail = pair_tail(task);
    if (!task_check(&tail, err))
        return false;

    const struct window *windows[] = {&head.conv.vertical, &head.conv.horizontal, &tail.conv.vertical,
                                      &tail.conv.horizontal};
    for (int i = 0; i < COUNT_OF(windows); i++) {
        int64_t reach = window_reach(windows[i]);
        if (reach > MAX_REACH || MAX(windows[i]->pad_before, windows[i]->pad_after) > reach / 2)
            return error_input(err, "in a pair of layers, a kernel spans at most %d, and padding at most half of it",
                               MAX_REACH);
    }
    return true;
}

static struct operand_type pool_operand(const struct task *task, enum operand which)
{
    struct task layer = which == OPERAND_Y ? pair_tail(task) : pair_head(task);
    return task_operand(&layer, which);
}

static struct operand_type depthwise_operand(const struct task *task, enum operand which)
{
    struct task tail = pair_tail(task);
    const struct conv2d *conv = &tail.conv;
    if (which == OPERAND_NEXT_W)
        return (struct operand_type){task_types_of(task)->w,
                                     {3, {conv->vertical.size, conv->horizontal.size, conv->filters}}};
    for (enum operand own = 0; own < OPERAND_COUNT; own++)
        if (pair_operand(own) == which)
            return task_operand(&tail, own);
    return pool_operand(task, which);
}

static struct product_sizes sizes(const struct task *task)
{
    return conv2d_kind.sizes(task);
}

static double depthwise_flops(const struct task *task)
{
    struct task tail = pair_tail(task);
    return layer_flops(task) + task_flops(&tail);
}

/* Returns the image between the two layers. */
static void *compute_head(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    struct task head = pair_head(task);
    void *own[OPERAND_COUNT];
    for (enum operand operand = 0; operand < OPERAND_Y; operand++)
        own[operand] = operands[operand];
    own[OPERAND_Y] = arena_alloc(arena, (size_t)task_bytes(&head, OPERAND_Y), 1);
    conv2d_kind.compute(arena, &head, own);
    return own[OPERAND_Y];
}

static void compute_pool(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    struct task tail = pair_tail(task);
    reference_max_pool(&tail.conv, task_types_of(task)->y, compute_head(arena, task, operands), operands[OPERAND_Y]);
}

static void compute_depthwise(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct types *types = task_types_of(task);
    struct task tail = pair_tail(task);
    void *own[OPERAND_COUNT] = {compute_head(arena, task, operands)};
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++)
        if (pair_operand(operand) != OPERAND_COUNT)
            own[operand] = operands[pair_operand(operand)];

    int64_t taps = task_depth(&tail), channels = tail.conv.channels;
    own[OPERAND_W] = arena_alloc(arena, (size_t)task_bytes(&tail, OPERAND_W), 1);
    for (int64_t i = 0; i < taps * channels; i++)
        dtype_store(types->w, own[OPERAND_W], i % channels * taps + i / channels,
                    dtype_load(types->w, operands[OPERAND_NEXT_W], i));

    int64_t zero = 0;
    own[OPERAND_X_ZERO] = &zero;
    if (requantizes(types))
        dtype_store(types->x, &zero, 0, scalar_of(types->x, ((const float *)operands[OPERAND_LEVELS])[LEVEL_ZERO]));
    conv2d_kind.compute(arena, &tail, own);
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    point_at_pads(&task->follower.vertical, &task->follower.horizontal, out + conv_numbers(&task->conv, out));
    return WINDOW_NUMBERS + 4;
}

const struct task_kind depthwise_pair_kind = {
    .name = "+depthwise",
    .example = "conv2d:c=16,h=56,w=56,o=96,k=1+depthwise:k=3,pad=1",
    .follows = &conv2d_kind,
    .fields = conv_fields + FIRST_WINDOW_FIELD,
    .field_count = WINDOW_FIELDS,
    .numbers = numbers,
    .check = check,
    .operand = depthwise_operand,
    .sizes = sizes,
    .flops = depthwise_flops,
    .compute = compute_depthwise,
};

const struct task_kind max_pool_pair_kind = {
    .name = "+max_pool",
    .example = "conv2d:c=3,h=64,w=64,o=32,k=3+max_pool:k=3,stride=2",
    .follows = &conv2d_kind,
    .fields = conv_fields + FIRST_WINDOW_FIELD,
    .field_count = WINDOW_FIELDS,
    .numbers = numbers,
    .check = check,
    .operand = pool_operand,
    .sizes = sizes,
    .flops = layer_flops,
    .compute = compute_pool,
};
