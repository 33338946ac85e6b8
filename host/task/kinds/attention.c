#include "host/task/box.h"
#include "host/task/kinds/layer.h"
#include "host/task/reference.h"

#include "common/base/clock.h"

#include <math.h>
#include <string.h>

#define AT(member) offsetof(struct task, attention.member)

enum { ROWS_AT_ONCE = 64 };

static const struct task_field fields[] = {
    {"batch", 1, {AT(batch)}},
    {"heads", 1, {AT(heads)}},
    {"m", REQUIRED, {AT(m)}},
    {"n", REQUIRED, {AT(n)}},
    {"k", REQUIRED, {AT(k)}},
    {"v", REQUIRED, {AT(v)}},
    {"group", 1, {AT(group)}},
    {"heads_first", 0, {AT(heads_first)}},
    {"half_cache", 0, {AT(half_cache)}},
    {"half_ends", 0, {AT(half_ends)}},
    {"soft_cap", 0, {AT(soft_cap)}},
    {"x_pitch", 0, {AT(x_pitch)}},
    {"w_pitch", 0, {AT(w_pitch)}},
    {"v_pitch", 0, {AT(v_pitch)}},
    {"fill_batch", 1, {AT(fill.batch)}},
    {"fill_heads", 1, {AT(fill.heads)}},
    {"fill_rows", 0, {AT(fill.rows)}},
    {"mask_batch", 1, {AT(mask.batch)}},
    {"mask_heads", 1, {AT(mask.heads)}},
    {"mask_rows", 0, {AT(mask.rows)}},
    {"zero_nan", 0, {AT(zero_nan)}},
    {"live_m", 0, {AT(live_m)}},
    {"live_n", 0, {AT(live_n)}},
};

struct token_layout attention_layout(const struct attention *a, enum operand operand)
{
    bool is_cached = operand == OPERAND_KEYS || operand == OPERAND_VALUES;
    int64_t width = operand == OPERAND_X || operand == OPERAND_KEYS ? a->k : a->v;
    int64_t pitch = operand == OPERAND_X      ? a->x_pitch
                    : operand == OPERAND_KEYS ? a->w_pitch
                    : is_cached               ? a->v_pitch
                                              : 0;
    struct token_layout layout = {is_cached ? a->heads / a->group : a->heads, is_cached ? a->n : a->m, width};
    bool heads_first = is_cached && a->heads_first;
    layout.pitch = heads_first ? width : pitch ? pitch : layout.heads * width;
    layout.head_step = heads_first ? a->n * width : width;
    return layout;
}

static int64_t batch_step(const struct attention *a, enum operand operand)
{
    struct token_layout layout = attention_layout(a, operand);
    return MAX(checked_product(layout.tokens, layout.pitch), checked_product(layout.heads, layout.head_step));
}

static bool check_table(const struct attention *a, const struct score_table *table, const char *name, struct error *err)
{
    bool fits = (table->batch == 1 || table->batch == a->batch) && (table->heads == 1 || table->heads == a->heads) &&
                (table->rows <= 1 || table->rows == a->m) && (table->rows || table->batch * table->heads == 1);
    return fits ||
           error_input(err,
                       "%s_batch, %s_heads and %s_rows are each 1, or else batch, heads and m; the last must be given",
                       name, name, name);
}

static bool check(const struct task *task, struct error *err)
{
    const struct attention *a = &task->attention;
    const int64_t pitches[] = {a->x_pitch, a->w_pitch, a->v_pitch}, widths[] = {a->k, a->k, a->v};
    if (a->heads % a->group)
        return error_input(err, "group must divide heads");
    if (a->heads_first && (a->w_pitch || a->v_pitch))
        return error_input(err, "heads_first goes with neither w_pitch nor v_pitch");
    for (int i = 0; i < COUNT_OF(pitches); i++)
        if (pitches[i] && pitches[i] <= a->heads / (i ? a->group : 1) * widths[i])
            return error_input(err, "a pitch must be more than the elements of a token's heads, or left out");
    if ((a->zero_nan | a->heads_first | a->half_cache | a->soft_cap) > 1)
        return error_input(err, "zero_nan, heads_first, half_cache and soft_cap are each 0 or 1");
    if (a->half_ends > a->half_cache)
        return error_input(err, "half_ends is 0 or 1, and needs half_cache=1");
    if (a->live_m > a->m || a->live_n > a->n)
        return error_input(err, "live_m and live_n are at most m and n");
    if (task_varies_in(task, ATTENTION_ROWS) != (a->live_m > 0) ||
        task_varies_in(task, ATTENTION_KEYS) != (a->live_n > 0))
        return error_input(err, "rows and keys vary by live_m and live_n");
    for (enum operand operand = OPERAND_KEYS; operand <= OPERAND_MASK; operand++)
        if (task_elements(task, operand) >= MAX_ELEMENTS)
            return task_too_large(err, operand_names[operand]);
    return check_table(a, &a->fill, "fill", err) && check_table(a, &a->mask, "mask", err);
}

static enum dtype stored_type(const struct attention *a, enum operand which)
{
    bool is_end = which == OPERAND_X || which == OPERAND_Y;
    return (is_end ? a->half_ends : a->half_cache) ? DTYPE_F16 : DTYPE_F32;
}

static struct operand_type tokens(const struct attention *a, enum operand which)
{
    struct token_layout own = attention_layout(a, which);
    bool is_cached = which == OPERAND_KEYS || which == OPERAND_VALUES;
    enum dtype dtype = stored_type(a, which);
    if (is_cached && a->heads_first)
        return (struct operand_type){dtype, {4, {a->batch, own.heads, own.tokens, own.width}}};
    if (own.pitch == own.heads * own.width)
        return (struct operand_type){dtype, {4, {a->batch, own.tokens, own.heads, own.width}}};
    int64_t before_last = checked_product(checked_product(a->batch, own.tokens) - 1, own.pitch);
    return (struct operand_type){dtype, {1, {before_last + own.heads * own.width}}};
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct attention *a = &task->attention;
    const struct score_table *table = which == OPERAND_FILL ? &a->fill : &a->mask;
    switch (which) {
    case OPERAND_X:
    case OPERAND_KEYS:
    case OPERAND_VALUES:
    case OPERAND_Y:
        return tokens(a, which);
    case OPERAND_SCALE:
        return (struct operand_type){DTYPE_F32, {1, {1 + a->soft_cap}}};
    case OPERAND_FILL:
    case OPERAND_MASK:
        return (struct operand_type){DTYPE_F32, {4, {table->batch, table->heads, table->rows, a->n}}};
    default:
        return ABSENT_OPERAND;
    }
}

/* Those of the scores. */
static struct product_sizes sizes(const struct task *task)
{
    const struct attention *a = &task->attention;
    return (struct product_sizes){checked_product(checked_product(a->batch, a->heads), attention_rows(a)),
                                  attention_keys(a), a->k};
}

static double flops(const struct task *task)
{
    const struct attention *a = &task->attention;
    return 2.0 * (double)sizes(task).rows * (double)attention_keys(a) * (double)(a->k + a->v);
}

/* The steps are those of a trial, whose tensors have room for m rows and n keys. */
static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    struct attention *a = &task->attention;
    out[ATTENTION_BATCH] = &a->batch;
    out[ATTENTION_ROWS] = &a->live_m;
    out[ATTENTION_KEYS] = &a->live_n;
    for (int i = 0; i < ATTENTION_STEPS; i++)
        out[ATTENTION_X_STEP + i] = &a->steps[i];

    *out[ATTENTION_X_STEP] = batch_step(a, OPERAND_X);
    *out[ATTENTION_KEYS_STEP] = batch_step(a, OPERAND_KEYS);
    *out[ATTENTION_VALUES_STEP] = batch_step(a, OPERAND_VALUES);
    *out[ATTENTION_Y_STEP] = batch_step(a, OPERAND_Y);
    *out[ATTENTION_KEYS_HEAD_STEP] = attention_layout(a, OPERAND_KEYS).head_step;
    *out[ATTENTION_VALUES_HEAD_STEP] = attention_layout(a, OPERAND_VALUES).head_step;
    for (int i = 0; i < 2; i++) {
        struct score_table *table = i ? &a->mask : &a->fill;
        int64_t **steps = out + (i ? ATTENTION_MASK_STEPS : ATTENTION_FILL_STEPS);
        table->batch = task->box ? MIN(table->batch, a->batch) : table->batch;
        *steps[0] = table->batch > 1 ? table->heads * table->rows * a->n : 0;
        *steps[1] = table->heads > 1 ? table->rows * a->n : 0;
        *steps[2] = table->rows > 1 ? a->n : 0;
    }
    return ATTENTION_NUMBERS;
}

static bool implies_varying(const struct task *task, const struct box *box, int number)
{
    const struct attention *a = &task->attention;
    if (number <= ATTENTION_KEYS)
        return number == ATTENTION_ROWS ? a->live_m : number == ATTENTION_KEYS && a->live_n;
    bool has_such_step = number < ATTENTION_KEYS_HEAD_STEP || a->heads_first;
    return has_such_step && (box->numbers[ATTENTION_BATCH].varies || a->live_m || a->live_n);
}

static bool usual_in_class(const struct task *task, int size_class, struct box *box)
{
    enum { USUAL_KEYS = 128 }; /* for few rows */
    const struct attention *a = &task->attention;
    int64_t rows = a->live_m && size_class + 1 < SIZE_CLASSES ? MIN(rows_in_class[size_class], a->m) : a->m;
    box->numbers[ATTENTION_ROWS].usual = rows;
    int64_t cached = a->heads_first ? a->n / 2 : 0;
    box->numbers[ATTENTION_KEYS].usual = MIN(MAX(MAX(rows, cached), USUAL_KEYS), a->n);
    return a->live_m;
}

/* One head of one batch, with its keys as [n][k] and its values as [v][n]. */
struct head {
    const struct task *task;
    void *const *operands;
    int64_t count; /* of the keys in force */
    int64_t batch, number;
    float *keys, *values, *queries, *weights;
    double *scores, *results;
};

static int64_t token_at(const struct head *h, enum operand operand, int64_t token)
{
    const struct attention *a = &h->task->attention;
    struct token_layout layout = attention_layout(a, operand);
    int64_t head = h->number / (a->heads / layout.heads);
    return h->batch * batch_step(a, operand) + head * layout.head_step + token * layout.pitch;
}

static float element_at(const struct head *h, enum operand operand, int64_t index)
{
    return (float)dtype_load(stored_type(&h->task->attention, operand), h->operands[operand], index).real;
}

static const float *table_row(const struct head *h, enum operand operand, const struct score_table *table, int64_t row)
{
    if (!table->rows)
        return NULL;
    int64_t place =
        (h->batch % table->batch * table->heads + h->number % table->heads) * table->rows + row % table->rows;
    return (const float *)h->operands[operand] + place * h->task->attention.n;
}

static void weigh_row(const struct head *h, int64_t row, double *scores, float *weights)
{
    const struct attention *a = &h->task->attention;
    const float *fill = table_row(h, OPERAND_FILL, &a->fill, row), *mask = table_row(h, OPERAND_MASK, &a->mask, row);
    const float *scale = h->operands[OPERAND_SCALE];
    double top = -INFINITY, sum = 0;
    for (int64_t j = 0; j < h->count; j++) {
        scores[j] = a->soft_cap ? scale[1] * tanh(scores[j] * scale[0]) : scores[j] * scale[0];
        scores[j] = fill && fill[j] <= 0 ? fill[j] : scores[j];
        scores[j] += mask ? mask[j] : 0;
        top = scores[j] > top ? scores[j] : top;
    }
    for (int64_t j = 0; j < h->count; j++)
        sum += weights[j] = expf((float)(scores[j] - top));
    for (int64_t j = 0; j < h->count; j++)
        weights[j] = a->zero_nan && isnan(sum) ? 0 : (float)(weights[j] / sum);
}

/* sums[rows][columns] = x[rows][depth] . w[columns][depth] */
static void multiply(const struct task *task, struct product_sizes sizes, const float *x, const float *w, double *sums)
{
    const struct window unit = {.input = 1, .size = 1, .stride = 1, .dilation = 1};
    memset(sums, 0, (size_t)(sizes.rows * sizes.columns) * sizeof *sums);
    reference_convolve(task_types_of(task),
                       &(struct conv2d){sizes.rows, sizes.depth, sizes.columns, 1, .vertical = unit, unit}, x, w, sums);
}

static void compute_rows(const struct head *h, int64_t first, int64_t rows)
{
    const struct attention *a = &h->task->attention;
    for (int64_t i = 0; i < rows * a->k; i++)
        h->queries[i] = element_at(h, OPERAND_X, token_at(h, OPERAND_X, first + i / a->k) + i % a->k);
    multiply(h->task, (struct product_sizes){rows, h->count, a->k}, h->queries, h->keys, h->scores);
    for (int64_t i = 0; i < rows; i++)
        weigh_row(h, first + i, h->scores + i * h->count, h->weights + i * h->count);
    multiply(h->task, (struct product_sizes){rows, a->v, h->count}, h->weights, h->values, h->results);
    for (int64_t i = 0; i < rows * a->v; i++)
        dtype_store(stored_type(a, OPERAND_Y), h->operands[OPERAND_Y],
                    token_at(h, OPERAND_Y, first + i / a->v) + i % a->v, (union scalar){.real = h->results[i]});
}

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct attention *a = &task->attention;
    int64_t rows = MIN(a->m, ROWS_AT_ONCE);
    int64_t live_rows = attention_rows(a);
    struct head h = {task,
                     operands,
                     attention_keys(a),
                     .keys = ARENA_ARRAY(arena, float, a->n * a->k),
                     .values = ARENA_ARRAY(arena, float, a->n * a->v),
                     .queries = ARENA_ARRAY(arena, float, rows * a->k),
                     .weights = ARENA_ARRAY(arena, float, rows * a->n),
                     .scores = ARENA_ARRAY(arena, double, rows * a->n),
                     .results = ARENA_ARRAY(arena, double, rows * a->v)};
    for (int64_t i = 0; i < a->batch * a->heads; i++) {
        h.batch = i / a->heads;
        h.number = i % a->heads;
        for (int64_t j = 0; j < h.count; j++) {
            int64_t key = token_at(&h, OPERAND_KEYS, j), value = token_at(&h, OPERAND_VALUES, j);
            for (int64_t e = 0; e < a->k; e++)
                h.keys[j * a->k + e] = element_at(&h, OPERAND_KEYS, key + e);
            for (int64_t e = 0; e < a->v; e++)
                h.values[e * h.count + j] = element_at(&h, OPERAND_VALUES, value + e);
        }
        for (int64_t first = 0; first < live_rows && !interrupted(); first += rows)
            compute_rows(&h, first, MIN(rows, live_rows - first));
    }
}

const struct task_kind attention_kind = {
    .name = "attention",
    .example = "attention:heads=12,m=128,n=128,k=64,v=64",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .implies_varying = implies_varying,
    .usual_in_class = usual_in_class,
    .check = check,
    .operand = operand,
    .sizes = sizes,
    .flops = flops,
    .compute = compute,
};
