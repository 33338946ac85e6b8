#pragma once

#include "host/graph/view.h"

/* The operations that importers build networks from. They check their arguments, and fail through graph_fail.
 * Axes are from 0 to the rank; images are [batch][channels][height][width], however they lie in memory. */

/* Of a tensor that will exist. */
void graph_check_shape(struct graph *, const struct shape *);
/* Of one that may not, such as attention's scores. It may be far larger, until graph_check_tensors(). */
void graph_check_interim_shape(struct graph *, const struct shape *);
/* Once the nodes that nothing needs are gone. */
void graph_check_tensors(struct graph *);

/* Moving elements (movement.c, joining.c, picking.c and routine.c). */
struct view graph_broadcast(struct graph *, struct view, const struct shape *);
struct shape graph_common_shape(struct graph *, const struct shape *, const struct shape *);
/* A shape that does not vary stands for its greatest sizes, if the view's varies. */
struct view graph_reshape(struct graph *, struct view, struct shape);
/* Orders of the axes before and after a reshape in which it moves nothing, and that keep to the way the view lies. */
void order_runs(const struct view *, const struct axis_run runs[], int count, int from_order[], int to_order[]);
/* For a reshape that view_reshape() cannot do. */
struct view reshape_by_copy(struct graph *, struct view, const struct shape *);
/* Inserts an axis of size 1. */
struct view graph_unsqueeze(struct graph *, struct view, int axis);
/* A new tensor, contiguous in the view's own order of axes. */
struct view graph_copy(struct graph *, struct view);
/* Even of a constant. */
struct view graph_copy_in_each_run(struct graph *, struct view);
/* A copy, unless the view or an earlier copy of it will do. */
struct view graph_contiguous(struct graph *, struct view);
/* The same, but that a constant may lie anyhow: a library stores it in its order. */
struct view graph_operand(struct graph *, struct view);
struct view graph_concat(struct graph *, const struct view pieces[], int count, int axis);
/* Indices may be negative, and count from the end. Any out of range are clamped; graph_take() checks them. */
struct view graph_gather(struct graph *, struct view data, struct view indices, int axis);
/* Each of `count` outputs along the axis is a weighted sum: both tables are [count][taps]. With `skips`, a tap whose
 * index is negative adds nothing. */
struct view graph_resample(struct graph *, struct view data, struct view indices, struct view weights, int axis,
                           bool skips);

enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

struct zero_padding {
    struct view source, padded;
    const struct size *amounts[MAX_RANK][2]; /* before and after; NULL for none */
    double fill;                             /* what stands for zero is a zero point, among levels */
};

/* Negative amounts crop. `fill` is one element. */
struct view graph_pad(struct graph *, struct view, const int64_t before[], const int64_t after[], enum pad_mode,
                      struct view fill);

/* The same along one axis, by the amounts before and after it. */
struct view graph_pad_axis(struct graph *, struct view, int axis, const struct size *const amounts[2], enum pad_mode,
                           struct view fill);

/* Rows of `data`, seen as [row][inner], take in `rows` at the i32 `indices`, in order, by `op`. OP_SELECT replaces
 * them. Indices out of range are skipped. The rows have the indices' shape, and then the inner axes. */
struct view graph_scatter(struct graph *, struct view data, struct view indices, struct view rows, enum op);

/* A task of a kind that has nothing to tune, on its x, x1 and so on. `numbers` are the sizes of its box. */
struct view graph_routine(struct graph *, struct task, const struct size *const numbers[], const struct view inputs[],
                          int count, enum dtype, const struct shape *result);
/* Of a routine's result whose first row begins with how many follow: those rows. */
struct view graph_counted_rows(struct graph *, struct view);

/* Arithmetic (arithmetic.c). Operands broadcast. f32 beside f64 becomes f64. */
struct view graph_map(struct graph *, const struct formula *, const struct view inputs[], int count);
struct view graph_cast(struct graph *, struct view, enum dtype);
/* From any float type. */
struct view graph_f32(struct graph *, struct view);
/* The same, but that f64 stays. */
struct view graph_float(struct graph *, struct view);
struct view graph_unary(struct graph *, enum op, struct view);
struct view graph_binary(struct graph *, enum op, struct view, struct view);
struct view graph_with(struct graph *, enum op, struct view, double);
struct view graph_select(struct graph *, struct view condition, struct view if_true, struct view if_false);
struct view graph_activate(struct graph *, struct view, struct activation);

/* Reductions (reductions.c). `axes` has a bit for each axis. Reduced axes stay, with a size of 1. */
struct view graph_reduce(struct graph *, enum reduction, struct view, unsigned axes);
/* Each result so far, along the axis. */
struct view graph_running(struct graph *, enum reduction, struct view, int axis);
/* The i32 positions of the `count` greatest elements along the axis, or of the least, in order. A NaN is the greatest.
 */
struct view graph_rank(struct graph *, struct view, int axis, int64_t count, bool greatest);
/* Of integers, it is exact but for rounding toward zero. */
struct view graph_mean(struct graph *, struct view, unsigned axes);
struct view graph_log_sum_exp(struct graph *, struct view, unsigned axes);
struct view graph_softmax(struct graph *, struct view, unsigned axes, bool logarithm);

struct moments {
    struct view normalized, mean, inverse_deviation;
};

struct moments graph_normalize(struct graph *, struct view, unsigned axes, double epsilon);

/* Layers (windows.c and matmul.c). A window's input and size are filled in from the tensors. */
/* w is [filters][channels / groups][kh][kw]. */
struct view graph_conv(struct graph *, struct view x, struct view w, int64_t groups, const struct window windows[2]);
/* w is [channels][filters / groups][kh][kw]. Padding is taken off the output. The bias is a vector, or absent. */
struct view graph_conv_transposed(struct graph *, struct view x, struct view w, struct view bias, int64_t groups,
                                  const struct window windows[2]);
/* As NumPy's matmul. */
struct view graph_matmul(struct graph *, struct view a, struct view b);

struct pooling {
    struct window windows[2];
    bool mean;
    int64_t counted_before[2], counted_after[2]; /* how much of the padding a mean divides by */
    const struct size *written[2][2];            /* NULL, or the padding that x already has before and after */
};

struct view graph_pool(struct graph *, struct view x, const struct pooling *);

/* Resizing (resize.c). */
struct resizing {
    enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } mode;
    enum coordinates {
        HALF_PIXEL,
        HALF_PIXEL_SYMMETRIC,
        HALF_PIXEL_UNLESS_ONE,
        ALIGN_CORNERS,
        ASYMMETRIC,
        PIXEL_CENTRE,
        WITHIN_REGION
    } coordinates;
    enum rounding { ROUND_HALF_DOWN, ROUND_HALF_UP, ROUND_DOWN, ROUND_UP, ROUND_UP_IF_SHRINKING } rounding;
    double cubic_coefficient;
    bool exclude_outside;
    bool antialias;                   /* where it shrinks, the filter widens to take in every pixel */
    struct view regions[MAX_RANK][2]; /* float scalars: where each begins and ends, as shares of its axis */
    double outside;                   /* the value beyond the axis, which a region may reach */
    bool as_tensorflow;               /* which rounds positions and weights in its own way */
};

/* Both lists go by axis. A size is NULL for an axis that stays. A scale is a float scalar, or absent if it is the ratio
 * of the sizes. */
struct view graph_resize(struct graph *, struct view, const struct size *const sizes[], const struct view scales[],
                         const struct resizing *);
/* Keys's kernel, at distances from 0 to 2. */
struct view graph_cubic_weight(struct graph *, struct view distance, double coefficient);
