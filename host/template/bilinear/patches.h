/* Which patches Winograd's method may use for a layer: for floats those that stay accurate, and for integers those that
 * are exact. */
#pragma once

#include "host/task/task.h"
#include "host/template/bilinear/toom_cook.h"

/* For one axis. False if there is none. */
bool patch_filtering(const struct task *, const struct window *, int64_t patch, struct filtering *out);
int64_t largest_patch(const struct task *, const struct window *);
/* `conv` is the task's, or that folded. */
bool patches_valid(const struct task *, enum dtype sum, const struct conv2d *conv, int64_t height, int64_t width);
/* Whether neighbouring outputs along the axis share inputs. */
bool has_overlap(const struct window *);
