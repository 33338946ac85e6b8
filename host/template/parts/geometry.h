/* A task's sizes as its kernel sees them: constants, or what its box says at run time. */
#pragma once

#include "host/loop/extents.h"
#include "host/task/box.h"

struct geometry {
    const struct task *task;
    const struct array *box; /* the operand, or NULL */
};

/* One of the numbers that the task's kind lists. */
struct extent geometry_number(struct builder *, const struct geometry *, int number);

/* Of a task with a window: whether the length of its rows, or their padding, comes at run time. */
static inline bool width_varies(const struct task *task)
{
    return task_varies_in(task, WINDOW_WIDTH) || task_varies_in(task, WINDOW_PADS + 2) ||
           task_varies_in(task, WINDOW_PADS + 3);
}

static inline bool height_varies(const struct task *task)
{
    return task_varies_in(task, WINDOW_HEIGHT) || task_varies_in(task, WINDOW_PADS) ||
           task_varies_in(task, WINDOW_PADS + 1);
}

/* How a window moves along one axis. */
struct slide {
    struct window window; /* with its usual sizes */
    struct extent input, outputs, pad_before, pad_after;
};

/* `pads` is the number of the padding before it. That after it is the next. */
struct slide slide_of(struct builder *, const struct geometry *, const struct window *, struct extent input, int pads);
/* Without padding. */
struct slide slide_within(struct builder *, struct window, struct extent input);

static inline bool slide_varies(const struct slide *slide)
{
    return extent_varies(slide->outputs);
}

/* The position that an output's first tap reads, which may be in the padding. */
expr slide_origin(struct builder *, const struct slide *, expr output);
/* How many outputs read no padding, and the first of them. */
struct extent slide_clear_outputs(struct builder *, const struct slide *, struct extent *first);
/* The input, without the end that no output reads. */
struct extent slide_used_input(struct builder *, const struct slide *);

/* The images that a window moves over. Steps are in elements. */
struct images {
    struct extent batch;
    struct slide down, across;
    struct extent image_step, row_step;
    int64_t pixel_step, channel_step;
};

struct images images_of(struct builder *, const struct geometry *, const struct conv2d *);
/* With channels last, and no gaps but those between pixels. */
struct images dense_images(struct builder *, struct extent batch, const struct slide *down, const struct slide *across,
                           int64_t pixel_step);
expr pixel_start(struct builder *, const struct images *, expr image, expr row, expr column);
/* The rows of all output images, and their pixels. */
struct extent output_rows(struct builder *, const struct images *);
struct extent output_pixels(struct builder *, const struct images *);
