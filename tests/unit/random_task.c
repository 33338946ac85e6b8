#include "tests/unit/random_task.h"

#include "host/task/kinds/layer.h"

static int64_t between(struct random *random, int least, int most)
{
    return least + random_below(random, most - least + 1);
}

static struct window random_window(struct random *random, bool pointwise)
{
    struct window window = {.input = between(random, 1, 24), .size = 1, .stride = between(random, 1, 3), .dilation = 1};
    if (!pointwise) {
        window.size = between(random, 1, random_below(random, 8) ? 4 : 13);
        window.dilation = random_below(random, 3) ? 1 : between(random, 2, 3);
        window.pad_before = between(random, 0, 3);
        window.pad_after = between(random, 0, 3);
    }
    return window;
}

static struct conv2d random_conv(struct random *random)
{
    enum { POINTWISE, DEPTHWISE, GROUPED, PLAIN } kind = random_below(random, 4);
    struct conv2d conv = {.batch = between(random, 1, 2),
                          .groups = kind == DEPTHWISE ? between(random, 2, 70)
                                    : kind == GROUPED ? between(random, 2, 3)
                                                      : 1};
    conv.channels = conv.groups * (kind == DEPTHWISE ? 1 : between(random, 1, 40));
    conv.filters = conv.groups * (kind == DEPTHWISE ? 1 : between(random, 1, 70));
    conv.vertical = random_window(random, kind == POINTWISE);
    conv.horizontal = random_window(random, kind == POINTWISE);
    return conv;
}

static struct epilogue random_epilogue(struct random *random)
{
    struct epilogue epilogue = {random_below(random, 2), random_below(random, 2),
                                .activation = {.kind = (enum activation_kind)random_below(random, ACTIVATION_COUNT)}};
    int parameters = activation_parameter_count(epilogue.activation.kind);
    epilogue.activation.alpha = parameters > 0 ? 0.01F + (float)random_unit(random) / 4 : 0;
    epilogue.activation.beta = parameters > 1 ? 0.5F : 0;
    return epilogue;
}

/* The caller discards those that do not fit together. */
static void add_layouts_and_follower(struct random *random, struct task *task)
{
    struct conv2d *conv = &task->conv;
    conv->x_planar = !random_below(random, 5);
    conv->x_pitch =
        random_below(random, 5)
            ? 0
            : between(random, 1, 9) + (conv->x_planar ? conv->vertical.input * conv->horizontal.input : conv->channels);
    conv->y_pitch = random_below(random, 5) ? 0 : conv->filters + between(random, 1, 9);
    if (random_below(random, 3))
        return;
    task->kind = random_below(random, 2) ? &depthwise_pair_kind : &max_pool_pair_kind;
    for (int axis = 0; axis < 2; axis++) {
        int size = (int)between(random, 1, 5);
        *(axis ? &task->follower.horizontal : &task->follower.vertical) = (struct window){
            0, size, between(random, 1, 3), 1, between(random, 0, size / 2), between(random, 0, size / 2)};
    }
    if (task->kind == &depthwise_pair_kind)
        task->follower.epilogue = random_epilogue(random);
}

/* A trial's values keep these. */
static void promise_bounds(struct random *random, struct task *task)
{
    task->epilogue.has_small_sums = task->follower.epilogue.has_short_steps = random_below(random, 2);
    task->epilogue.has_short_steps = task->follower.epilogue.has_small_sums = random_below(random, 3);
}

static void round_only_once(struct random *random, struct task *task)
{
    task->epilogue.round_once = true;
    task->epilogue.residual_last = task->epilogue.residual && random_below(random, 2);
    task->follower.epilogue.round_once = task->kind == &depthwise_pair_kind && random_below(random, 2);
    task->epilogue.fixed_point = suits_fixed_point(&task->epilogue, task_types_of(task));
    task->follower.epilogue.fixed_point = suits_fixed_point(&task->follower.epilogue, task_types_of(task));
}

static struct score_table random_table(struct random *random, const struct attention *a)
{
    if (random_below(random, 2))
        return (struct score_table){1, 1, 0};
    int repeats = (int)random_below(random, 8);
    return (struct score_table){repeats & 1 ? 1 : a->batch, repeats & 2 ? 1 : a->heads, repeats & 4 ? 1 : a->m};
}

struct task random_attention(struct random *random)
{
    struct task task = {.kind = &attention_kind};
    struct attention *a = &task.attention;
    int64_t *const sizes[] = {&a->batch, &a->heads, &a->m, &a->n, &a->k, &a->v};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        *sizes[i] = between(random, 1, i < 2 ? 3 : 70);
    a->m = random_below(random, 3) ? a->m : between(random, 1, 3);
    a->group = between(random, 1, 3);
    a->heads *= a->group;
    a->heads_first = between(random, 0, 1);
    a->half_cache = between(random, 0, 1);
    a->half_ends = a->half_cache && between(random, 0, 1);
    a->soft_cap = between(random, 0, 1);
    int64_t *const pitches[] = {&a->x_pitch, &a->w_pitch, &a->v_pitch};
    for (int i = 0; i < (a->heads_first ? 1 : COUNT_OF(pitches)); i++)
        *pitches[i] = random_below(random, 2) ? 0 : a->heads * (i < 2 ? a->k : a->v) + between(random, 1, 9);
    a->fill = random_table(random, a);
    a->mask = random_table(random, a);
    a->zero_nan = between(random, 0, 1);
    return task;
}

struct task random_rounded_dense(struct random *random)
{
    int64_t block = ROUNDED_BLOCK_MULTIPLE * between(random, 1, 4);
    struct task task = {.kind = &dense_kind, .type = random_below(random, 2) ? TYPE_W4 : TYPE_W8};
    task.dense = (struct dense){.batch = 1, .block = block, .round_x = 1, .short_scales = between(random, 0, 1)};
    task.dense.m = between(random, 1, 20);
    task.dense.n = between(random, 1, 90);
    task.dense.k = block * between(random, 1, 3);
    task.epilogue = random_epilogue(random);
    task.w_zero = !random_below(random, 3);
    if (!task.w_zero && task.type == TYPE_W8)
        task.w_max = (const int[]){0, 64, INT8_MAX}[random_below(random, 3)];
    return task;
}

struct task random_task(struct random *random)
{
    for (struct error why;;) {
        struct task task = {.kind = random_below(random, 4) ? &conv2d_kind : &dense_kind};
        if (task.kind == &conv2d_kind)
            task.conv = random_conv(random);
        else
            task.dense = (struct dense){
                between(random, 1, 2),   between(random, 1, 70), between(random, 1, 150), between(random, 1, 150), 0,
                !random_below(random, 4)};
        task.epilogue = random_epilogue(random);
        task.type = random_below(random, 2) ? TYPE_F32 : (enum task_type)random_below(random, TYPE_COUNT);
        task.w_zero = !random_below(random, 4);
        if (!task.w_zero && task_types_of(&task)->x == DTYPE_I8)
            task.w_max = (const int[]){0, 64, INT8_MAX}[random_below(random, 3)];
        if (task.kind == &dense_kind && expands_weights(task_types_of(&task)) && random_below(random, 2)) {
            task.dense.block = between(random, 1, 40);
            task.dense.k = task.dense.block * between(random, 2, 5);
        }
        if (!random_below(random, 12)) {
            task = random_rounded_dense(random);
        }
        if (task.kind == &conv2d_kind)
            add_layouts_and_follower(random, &task);
        if (requantizes(task_types_of(&task)) && random_below(random, 2))
            round_only_once(random, &task);
        else if (task.type == TYPE_I8)
            promise_bounds(random, &task);
        if (task_check(&task, &why) && task_flops(&task) < 2e7)
            return task;
    }
}
