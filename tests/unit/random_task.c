#include "tests/unit/random_task.h"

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

struct task random_task(struct random *random)
{
    for (struct error why;;) {
        struct task task = {.kind = random_below(random, 5) ? TASK_CONV2D : TASK_DENSE};
        if (task.kind == TASK_CONV2D)
            task.conv = random_conv(random);
        else
            task.dense = (struct dense){between(random, 1, 2), between(random, 1, 70), between(random, 1, 150),
                                        between(random, 1, 150)};
        struct activation *activation = &task.epilogue.activation;
        task.epilogue.bias = random_below(random, 2);
        task.epilogue.residual = random_below(random, 2);
        activation->kind = (enum activation_kind)random_below(random, ACTIVATION_COUNT);
        activation->alpha =
            activation_parameter_count(activation->kind) > 0 ? 0.01F + (float)random_unit(random) / 4 : 0;
        activation->beta = activation_parameter_count(activation->kind) > 1 ? 0.5F : 0;
        if (task_check(&task, &why) && task_flops(&task) < 2e7)
            return task;
    }
}
