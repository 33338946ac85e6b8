#pragma once

#include "host/graph/flow/checks.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/view.h"

/* Operations that several formats have, and that are made of those in ops.h. */

/* axes.c */

/* Each changes the size of one axis of a shape. One that varies is required to divide. */
void graph_multiply_axis(struct graph *, struct shape *, int axis, int64_t factor);
void graph_divide_axis(struct graph *, struct shape *, int axis, int64_t divisor);
/* With the axes [begin, end) as one. */
struct view graph_merge_axes(struct graph *, struct view, int begin, int end);
/* An axis's size, as a scalar. */
struct view graph_length(struct graph *, enum dtype, const struct shape *, int axis);

/* indexing.c. An index that breaks its rule fails the run. */

struct view graph_take(struct graph *, struct view data, struct view indices, int axis, enum index_rule);
/* Each index stands for its own position, but along the axis. */
struct view graph_gather_elements(struct graph *, struct view data, struct view indices, int axis, enum index_rule);
struct view graph_scatter_elements(struct graph *, struct view data, struct view indices, struct view updates, int axis,
                                   enum op, enum index_rule);
/* The last axis of the indices has a position along the first axes of the data, after the `batch` axes that they share.
 */
struct view graph_gather_nd(struct graph *, struct view data, struct view indices, int batch, enum index_rule);
struct view graph_scatter_nd(struct graph *, struct view data, struct view indices, struct view updates, enum op,
                             enum index_rule);
/* The i32 positions at which a vector of bool is true. */
struct view graph_true_positions(struct graph *, struct view);
/* The coordinates of the elements that are not 0, as i64 [count][rank]. */
struct view graph_nonzero(struct graph *, struct view);
/* Results so far, perhaps from the end, and perhaps without each position's own element. */
struct view graph_cumulate(struct graph *, enum reduction, struct view, int axis, bool exclusive, bool backward);
/* Whether each position along a new axis of `depth` is the index. */
struct view graph_one_hot(struct graph *, struct view indices, const struct size *depth, int axis);
/* Reverses the first `lengths` steps of each sequence. */
struct view graph_reverse_sequences(struct graph *, struct view, struct view lengths, int batch_axis, int time_axis);

/* suppression.c */

struct box_choice {
    struct view boxes; /* [batch][box][4] */
    enum box_form form;
    struct view scores;  /* [batch][class][box] */
    struct view least;   /* a box takes part if its score is above this scalar */
    bool inclusive;      /* or equal to it */
    struct view overlap; /* it goes if its intersection with a kept one is more than this share of their union */
    struct view most;    /* to keep in each class */
};

/* The kept boxes, class by class and best first, as i32 [kept][image, class, box]. */
struct view graph_suppress(struct graph *, struct box_choice);

/* sampling.c */

struct grid_sampling {
    enum { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC } mode;
    enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTED } outside;
    bool align_corners;
    bool in_pixels; /* the grid counts those, in place of running from -1 to 1 */
};

/* x is [batch][channels][space...], and the grid [batch][space...][coordinate], from -1 to 1 with the last axis first.
 */
struct view graph_grid_sample(struct graph *, struct view x, struct view grid, const struct grid_sampling *);

struct region_pooling {
    int64_t sizes[2];
    int64_t samples; /* along each axis of a bin; 0 for one in each pixel */
    double scale;
    bool half_pixel, takes_largest;
};

/* Regions are [region][left, top, right, bottom], each in the image of its number. */
struct view graph_roi_align(struct graph *, struct view x, struct view regions, struct view images,
                            const struct region_pooling *);

/* fourier.c. The last axis of each tensor has a real part, and perhaps an imaginary one. */

/* Along the axis before that. With `one_sided`, the spectrum has only the frequencies up to half the length. */
struct view graph_dft(struct graph *, struct view, const struct size *length, bool inverse, bool one_sided);
/* From [batch][time][part] to [batch][frame][length][part]. */
struct view graph_frames(struct graph *, struct view, int64_t length, int64_t step);

/* doubles.c. The operands are as graph_matmul() and graph_conv() have checked them. */

struct view graph_matmul_doubles(struct graph *, struct view a, struct view b);
struct view graph_conv_doubles(struct graph *, struct view x, struct view w, const struct conv2d *,
                               const struct shape *result);

/* einsum.c */

struct view graph_einsum(struct graph *, const char *equation, const struct view operands[], int count);

/* volumes.c. Volumes are [batch][channels][depth][height][width], and the first window is along the depth. */

struct view graph_conv_3d(struct graph *, struct view x, struct view w, int64_t groups, const struct window windows[3]);
struct view graph_conv_transposed_3d(struct graph *, struct view x, struct view w, struct view bias, int64_t groups,
                                     const struct window windows[3]);
/* The first pooling has the depth's window as its first, and the second those of the height and width. */
struct view graph_pool_3d(struct graph *, struct view x, const struct pooling *depth, const struct pooling *plane);

/* windows.c: layers over images or volumes, with a window for each spatial axis. */

/* Padding that leaves one output for each stride. The upper kind puts an odd element after the axis. Along a fixed
 * axis, the window has that padding already. */
enum same_padding { NOT_SAME, SAME_UPPER, SAME_LOWER };

/* How much an axis needs in all. It is negative if the last window ends within the axis. */
const struct size *graph_same_padding(struct graph *, const struct size *length, const struct window *);
const struct size *graph_padding_before(struct graph *, const struct size *total, enum same_padding);
struct view graph_convolve(struct graph *, struct view x, struct view w, int64_t groups, const struct window[],
                           enum same_padding);
/* The poolings are as graph_pool_3d() takes them. An image leaves the first unused. */
struct view graph_pool_windows(struct graph *, struct view x, struct pooling depth, struct pooling plane,
                               enum same_padding);

/* Of all that a transposed convolution spreads an axis over. */
const struct size *graph_transposed_length(struct graph *, const struct shape *x, int axis, const struct window *);

/* The part of that which is kept. It may reach beyond either end. */
struct span {
    const struct size *start, *length;
};

struct view graph_convolve_transposed(struct graph *, struct view x, struct view w, struct view bias, int64_t groups,
                                      const struct window[], const struct span[]);

/* recurrence.c */

struct recurrence {
    struct view sequence; /* [time][batch][...]: all that a step needs of the input */
    struct view state[2]; /* [batch][units]; the first is also the result. Levels stay on their grid */
    struct view lengths;  /* [batch], or absent */
    bool backward;
    void (*step)(struct graph *, const void *context, struct view input, struct view state[]);
    const void *context;
};

/* Gives each step's result as [time][batch][units], and leaves the last state. */
struct view graph_recur(struct graph *, struct recurrence *);

enum gate { GATE_INPUT, GATE_FORGET, GATE_MEMORY, GATE_OUTPUT, GATE_COUNT };

/* Any view may be absent. */
struct lstm {
    struct activation of_gates, of_memory, of_output;
    struct view peepholes[GATE_COUNT];
    struct view norm_scales[GATE_COUNT], norm_shifts[GATE_COUNT];
    double gate_bound, memory_bound; /* 0 for none */
};

/* From the gates' sums to the next output and memory. If the input or forget gate is absent, it is 1 less the other. */
void graph_lstm_step(struct graph *, const struct lstm *, const struct view sums[GATE_COUNT], struct view state[2]);
/* One of equal parts of the last axis. */
struct view graph_gate(struct graph *, struct view sums, int gate, int gates);
/* Between -bound and bound, unless that is 0. */
struct view graph_bounded(struct graph *, struct view, double bound);
