/* A task is a layer that can be tuned. Its kind says everything about it that templates do not. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "host/op/activation.h"
#include "host/op/formula.h"
#include "host/op/shape.h"
#include "host/task/types.h"
#include "host/task/window.h"

enum dense_number { DENSE_BATCH, DENSE_ROWS, DENSE_COLUMNS, DENSE_DEPTH, DENSE_NUMBERS };

/* y[b][m][n] = x[b][m][k] . w[b][n][k] */
struct dense {
    int64_t batch, m, n, k;
    int64_t block;      /* how many steps along k share a scale of the weights; 0 for all */
    int64_t row_scales; /* 1: each row of x has its own zero point and scale */
    /* 1: each piece of a row of x is rounded to multiples of 1/127 of its largest magnitude, and multiplied in
     * integers. */
    int64_t round_x;
    int64_t short_scales; /* 1, with that: only the upper half of each scale's bits counts, as in a bfloat16 */
};
enum { ROUNDED_BLOCK_MULTIPLE = 16, LONGEST_ROUNDED_PIECE = 32, SHORT_SCALE_SHIFT = 16 };
#define LEAST_PIECE_SPAN 1e-30F /* whose inverse is finite */

static inline int rounded_piece_length(const struct dense *dense)
{
    return dense->block % LONGEST_ROUNDED_PIECE ? ROUNDED_BLOCK_MULTIPLE : LONGEST_ROUNDED_PIECE;
}

/* One that repeats along an axis has a size of 1 there: [batch][heads][rows][n]. It has no rows if it is absent. */
struct score_table {
    int64_t batch, heads, rows;
};

/* Where anything varies, so do the steps from one batch to the next, and those through the tables. */
enum attention_number {
    ATTENTION_BATCH,
    ATTENTION_ROWS,
    ATTENTION_KEYS,
    ATTENTION_X_STEP,
    ATTENTION_KEYS_STEP,
    ATTENTION_VALUES_STEP,
    ATTENTION_Y_STEP,
    ATTENTION_FILL_STEPS, /* by batch, head and row */
    ATTENTION_MASK_STEPS = ATTENTION_FILL_STEPS + 3,
    ATTENTION_KEYS_HEAD_STEP = ATTENTION_MASK_STEPS + 3, /* these two vary only with heads_first */
    ATTENTION_VALUES_HEAD_STEP,
    ATTENTION_NUMBERS,
    ATTENTION_STEPS = ATTENTION_NUMBERS - ATTENTION_X_STEP,
};

/* For each batch and head: y[m][v] = softmax(x[m][k] . keys[n][k] * scale, filled and masked) . values[n][v].
 * All four lie as [batch][token][head][element], unless `heads_first` says otherwise. */
struct attention {
    int64_t batch, heads, m, n, k, v;
    int64_t group;       /* so many heads in a row share one head of the keys and values */
    int64_t heads_first; /* 1: those two lie as [batch][head][token][element], as a decoder's cache does */
    int64_t half_cache;  /* 1: they are f16 */
    int64_t half_ends;   /* 1: so are x and y */
    int64_t soft_cap;    /* 1: a score is scale[1] * tanh(product * scale[0]) */
    int64_t x_pitch, w_pitch, v_pitch; /* from one token to the next; 0 if there are no gaps */
    struct score_table fill;           /* an element that is not positive takes its score's place */
    struct score_table mask;           /* and then this is added */
    int64_t zero_nan;                  /* 1: a row of NaNs, as when all of it is masked, becomes zeros */
    /* Unless these are 0, the rows and keys vary. There are so many in a trial, and at most m and n. */
    int64_t live_m, live_n;
    int64_t steps[ATTENTION_STEPS]; /* see enum attention_number */
};

/* The largest or the mean of each window. A mean divides by x1[row] * x2[column], the taps that count. */
struct pool_sizes {
    struct conv2d conv; /* as a depthwise convolution's */
    int64_t mean;
};

/* y[outer][count][inner] = x[outer][x1[count]][inner]; or with several taps, the sum of such picks times x2. */
enum { MAX_GATHER_TAPS = 32 };
struct gather {
    int64_t outer, length, inner, count, taps;
    int64_t long_indices; /* 1: they have 64 bits */
    int64_t skips;        /* 1: a tap whose index is negative adds nothing, in place of counting from the end */
};
enum gather_number { GATHER_OUTER, GATHER_LENGTH, GATHER_INNER, GATHER_COUNT, GATHER_NUMBERS };

enum reduction { REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN, REDUCE_ARGMAX, REDUCE_ARGMIN };
/* Where a reduction starts, and how it takes in one more element. The arg- reductions follow max and min. */
enum op reduction_op(enum reduction);
union scalar reduction_identity(enum reduction, enum dtype);

/* Work along the middle axis of x[outer][length][inner]. A ranking keeps `count` positions. A selection gives how
 * many of x are true, and then their positions. */
struct along_axis {
    int64_t outer, length, inner, how, count;
};
enum axis_number { AXIS_OUTER, AXIS_LENGTH, AXIS_INNER, AXIS_NUMBERS };

/* y[x1[count]][inner] takes in x[count][inner] by `op`, in order. OP_SELECT replaces. */
struct scatter {
    int64_t count, inner, rows, op;
};
enum scatter_number { SCATTER_COUNT, SCATTER_INNER, SCATTER_ROWS, SCATTER_NUMBERS };

/* Non-maximum suppression within each class of x[batch][classes][boxes], of the boxes x1[batch][boxes][4]. A box takes
 * part if its score is above x2, and goes if its overlap with a kept one is above x3. Each class keeps at most x4 and
 * `most`. The first row of y[][3] begins with how many are kept; the others are each one's image, class and box. */
struct suppression {
    int64_t batch, classes, boxes, most;
    int64_t form;      /* an enum box_form */
    int64_t inclusive; /* 1: a score that equals x2 is enough */
};
enum box_form { BOX_LOW_AND_HIGH, BOX_ANY_CORNERS, BOX_CENTRE_AND_SIZE };
enum suppression_number { SUPPRESSION_BATCH, SUPPRESSION_CLASSES, SUPPRESSION_BOXES, SUPPRESSION_NUMBERS };

/* y[count][bins down][bins across][channels] pools linear samples of the images x[batch][height][width][channels]. A
 * region x1[count][top, left, height of a bin, width of a bin] lies in the image x2[count]. */
struct regions {
    int64_t batch, sizes[2], channels, count, bins[2];
    int64_t samples[2]; /* in a bin, along each axis */
    int64_t adaptive;   /* 1: there is a sample for each pixel that a bin spans, and at most `samples` */
    int64_t largest;    /* 1: the largest weighted pixel, in place of the mean */
    int64_t planar;     /* 1: x is one image of fixed sizes, as [channels][height][width] */
};
enum regions_number { REGIONS_BATCH, REGIONS_HEIGHT, REGIONS_WIDTH, REGIONS_COUNT, REGIONS_NUMBERS };

/* The Fourier transform of each row of x[rows][inputs][parts], with zeros up to `length`; see kinds/fourier.h. */
struct fourier {
    int64_t rows, inputs, parts, length, inverse;
    int64_t one_sided; /* 1: the spectrum has only the frequencies up to half the length, and the signal is real */
};
enum fourier_number { FOURIER_ROWS, FOURIER_INPUTS, FOURIER_NUMBERS };

/* How a task without weights stores x and y. Each element is converted as it is loaded, or before it is stored. */
struct conversions {
    enum dtype x, y;
    const struct formula *load, *store; /* or NULL */
};

static inline enum dtype loaded_type(const struct conversions *conversions)
{
    return conversions->load ? formula_dtype(conversions->load) : conversions->x;
}

/* What is done to the sums; task/epilogue.h makes a formula of it. */
struct epilogue {
    bool bias, residual;
    struct activation activation;
    /* Sums become levels by way of floats, with a grid for each column, and are rounded only at the end. */
    bool round_once;
    bool fixed_point;   /* with that: by way of 16-bit integers instead, to the whole range of i8 */
    bool residual_last; /* with round_once and an activation: the residual is added after it */
    /* What the weights make sure of, for any x. These allow shorter steps to the same levels, so they are not spelled.
     */
    bool has_small_sums;  /* with the bias, they are below SMALL_SUM either way */
    bool has_short_steps; /* once scaled, they fit 16 bits */
};

#define SMALL_SUM 0x1p22

/* In fixed point: how many bits of a step's fraction are kept until the end, and what a residual's scale counts in. */
#define RESIDUAL_FRACTION_BITS 3
#define RESIDUAL_SCALE_ONE (128 << RESIDUAL_FRACTION_BITS)

static inline int epilogue_fraction_bits(const struct epilogue *epilogue)
{
    return epilogue->residual ? RESIDUAL_FRACTION_BITS : 0;
}

/* The second layer of a pair: a window over each channel of the first's result, which never reaches memory. */
struct follower {
    struct window vertical, horizontal;
    struct epilogue epilogue;
};

/* Which of the methods that save multiplications a layer may use. They round more than direct sums do. */
enum accuracy {
    ACCURACY_USUAL,
    ACCURACY_DEEP,  /* many layers magnify its errors, so Winograd's patches are smaller */
    ACCURACY_EXACT, /* none */
};

/* Plain data, but for the pointers to its kind and to expressions. */
struct task {
    const struct task_kind *kind;
    union {
        struct dense dense;
        struct conv2d conv;
        struct attention attention;
        struct pool_sizes pool;
        struct gather gather;
        struct along_axis along;
        struct scatter scatter;
        struct suppression suppression;
        struct regions regions;
        struct fourier fourier;
        const struct expression *expression;
    };
    enum task_type type;
    bool w_zero; /* integer weights have zero points */
    int w_max;   /* 8-bit weights are no larger either way, so that some dots cannot overflow. 0 if they may be any */
    struct conversions conversions;
    const struct box *box; /* NULL unless some of its numbers come at run time */
    struct epilogue epilogue;
    struct follower follower;
    const struct expression *prologue; /* NULL, or what computes x, row by row. Its inputs take x's place */
    enum accuracy accuracy;            /* no part of the spelling, so records are shared */
    bool must_fit_halves; /* nor is this: hone has made y f16, so it is a failure if a value is too large for that */
};

/* The roles of a task's tensors, in the order in which kernels take those that it has. A row is a row of x for a dense
 * layer, and a pixel of y for a convolution; a column is one of y's last axis. */
enum operand {
    OPERAND_X,
    OPERAND_W,
    OPERAND_BIAS,           /* [column] */
    OPERAND_RESIDUAL,       /* like y */
    OPERAND_W_ZERO,         /* [block][column] */
    OPERAND_SCALE,          /* [block][column]: of the sums if those are integers, and else of the weights */
    OPERAND_X_ZERO,         /* one, or [row] */
    OPERAND_X_SCALE,        /* likewise, where integer sums become floats */
    OPERAND_LEVELS,         /* by enum level_parameter */
    OPERAND_RESIDUAL_SCALE, /* [column]. This and the next two go with round_once */
    OPERAND_Y_SCALE,        /* [column]: from an activation's result to steps of y */
    OPERAND_Y_OFFSET,
    OPERAND_SHIFT,  /* [column]: sets the unit of an activation in fixed point */
    OPERAND_NEXT_W, /* [kh][kw][column]. This and the next seven are those of a pair's second layer */
    OPERAND_NEXT_BIAS,
    OPERAND_NEXT_W_ZERO,
    OPERAND_NEXT_SCALE,
    OPERAND_NEXT_LEVELS,
    OPERAND_NEXT_Y_SCALE,
    OPERAND_NEXT_Y_OFFSET,
    OPERAND_NEXT_SHIFT,
    OPERAND_KEYS, /* this and the next three are attention's */
    OPERAND_VALUES,
    OPERAND_FILL,
    OPERAND_MASK,
    OPERAND_BOX, /* i64: the numbers that vary */
    OPERAND_X1,  /* an expression's further inputs */
    OPERAND_Y = OPERAND_X1 + MAX_FORMULA_INPUTS - 1,
    OPERAND_COUNT
};
extern const char *const operand_names[OPERAND_COUNT];

/* How integer sums become the levels of y. Bounds are whole numbers, counted from the zero point. */
enum level_parameter {
    LEVEL_LOW,
    LEVEL_HIGH,
    LEVEL_ZERO,
    /* With a residual or an activation, the sums are first rounded to levels of their own, as the model does. An
       epilogue that rounds once reads none of these. */
    LEVEL_SUM_LOW,
    LEVEL_SUM_HIGH,
    LEVEL_SUM_SCALE,
    LEVEL_RESIDUAL_ZERO,
    LEVEL_RESIDUAL_SCALE,
    LEVEL_INVERSE_SCALE, /* of y */
    LEVEL_COUNT
};

struct operand_type {
    enum dtype dtype;
    struct shape shape; /* one axis, gaps included, where pixels have a pitch. No elements if the task lacks it */
};

/* A task as a matrix product. */
struct product_sizes {
    int64_t rows, columns, depth;
};

/* A name for one or more of a task's numbers. Where names overlap, the one that covers more comes first. */
struct task_field {
    const char *name;
    int64_t usual; /* left out of the spelling when it has this value */
    size_t offsets[4];
};
enum { REQUIRED = -1, MAX_BOX = (MAX_FORMULA_INPUTS + 2) * MAX_RANK };

/* A step of a stream, a short input, and a long one. The rows are the second number of such a kind. */
enum { SIZE_CLASSES = 3, CLASSED_NUMBER = 1 };
extern const int64_t rows_in_class[SIZE_CLASSES];

struct task_kind {
    const char *name, *example;
    bool lacks_weights;
    bool lacks_epilogue;             /* and types: it takes only floats, and nothing can be fused into its end */
    bool converts;                   /* its spelling includes its conversions */
    const struct task_kind *follows; /* for a pair: its first layer's kind, and the rest describes the second */
    const struct task_field *fields;
    int field_count;
    /* In place of fields, where a task is more than numbers. */
    bool (*parse)(struct arena *, const char *fields, struct task *, struct error *);
    const char *(*spell)(struct arena *, const struct task *);
    void (*narrow_trial_values)(const struct task *, enum operand, struct fill *); /* may be NULL */

    bool (*takes_prologue)(const struct task *); /* whether x is just its rows; NULL if it never is */

    /* Points at the numbers that may vary, and returns how many there are; see box.h. */
    int (*numbers)(struct task *, int64_t *out[MAX_BOX]);
    /* Whether a number varies since earlier ones do, or a field says so. May be NULL. */
    bool (*implies_varying)(const struct task *, const struct box *, int number);
    /* Where one config cannot suit every number of rows: sets the box's usual numbers for one of the SIZE_CLASSES, from
     * the fewest rows up. False, or NULL, if one task serves all. */
    bool (*usual_in_class)(const struct task *, int size_class, struct box *);

    /* Refuses sizes that disagree. The others may take that to have passed, but not that sizes are small.
     * NULL for a routine. */
    bool (*check)(const struct task *, struct error *);
    struct operand_type (*operand)(const struct task *, enum operand);
    struct product_sizes (*sizes)(const struct task *);
    double (*flops)(const struct task *);
    /* Refuses a task that runs, but whose trials could not be checked. May be NULL. */
    bool (*check_trials)(const struct task *, struct error *);
    /* In plain C, sharing nothing with the code generator. NULL for a kind that has nothing to tune. */
    void (*compute)(struct arena *, const struct task *, void *const operands[OPERAND_COUNT]);
};

extern const struct task_kind dense_kind, conv2d_kind, depthwise_pair_kind, max_pool_pair_kind, attention_kind,
    expression_kind, pool_kind, gather_kind, reduction_kind, running_kind, ranking_kind, scatter_kind;
/* Routines, which have nothing to tune and are no workloads. */
extern const struct task_kind selection_kind, suppression_kind, regions_kind, fourier_kind;
/* Likewise. For the numbers of a dense layer that rounds x: y[m][k] is the weights of the columns x[m], as floats. */
extern const struct task_kind embedding_kind;
extern const struct task_kind *const task_kinds[];
extern const int task_kind_count;

/* Refuses a task whose parts disagree or are too large. Everything below needs one that has passed. */
MUST_USE bool task_check(const struct task *, struct error *);

/* For a kind's check. Returns false. */
bool task_too_large(struct error *, const char *what);
/* Refuses one that has passed, but cannot be tuned. */
MUST_USE bool task_check_trials(const struct task *, struct error *);

static inline const struct types *task_types_of(const struct task *task)
{
    return &task_types[task->type];
}

/* Of a task that has one. */
static inline struct task task_prologue(const struct task *task)
{
    return (struct task){&expression_kind, .expression = task->prologue};
}

static inline bool operand_is_prologues(const struct task *task, enum operand operand)
{
    return task->prologue && (operand == OPERAND_X || (operand >= OPERAND_X1 && operand < OPERAND_Y));
}

/* The right answer, in plain C. */
void task_compute(struct arena *, const struct task *, void *const operands[OPERAND_COUNT]);

/* By how much a float of y may differ from that, as a share of the largest. */
double task_tolerance(const struct task *);

struct operand_type task_operand(const struct task *, enum operand);
/* Both are 0 for an operand that the task lacks. */
int64_t task_elements(const struct task *, enum operand);
int64_t task_bytes(const struct task *, enum operand);
/* Has a bit or two for each thing that shapes its code but is no part of its spelling. */
unsigned task_unspelled(const struct task *);
/* Whether a template's packing reads the operand. A task without w packs nothing. */
bool task_packs(const struct task *, enum operand);
/* Whether its kernel then finds the operand among the packed weights, and ignores the parameter. */
bool task_absorbs(const struct task *, enum operand);

static inline int64_t attention_rows(const struct attention *attention)
{
    return attention->live_m ? attention->live_m : attention->m;
}

static inline int64_t attention_keys(const struct attention *attention)
{
    return attention->live_n ? attention->live_n : attention->n;
}

/* How attention's x, keys, values or y lie. */
struct token_layout {
    int64_t heads, tokens, width;
    int64_t pitch, head_step; /* the latter as in a trial */
};
struct token_layout attention_layout(const struct attention *, enum operand);

/* What counts of a scale under `short_scales`. */
float short_scale(float);

/* Whether it is one of the size classes of a layer, which all pack their weights alike. */
bool dense_has_classes(const struct task *);

/* The length of a row of y, and of the bias. */
int64_t task_columns(const struct task *);
/* How many products are summed for each element of y. */
int64_t task_depth(const struct task *);
double task_flops(const struct task *);
