#include "host/task/box.h"
#include "host/task/kinds/layer.h"
#include "host/task/reference.h"

#include <math.h>

#define AT(member) offsetof(struct task, dense.member)

static const struct task_field fields[] = {
    {"batch", 1, {AT(batch)}},     {"m", REQUIRED, {AT(m)}},
    {"n", REQUIRED, {AT(n)}},      {"k", REQUIRED, {AT(k)}},
    {"block", 0, {AT(block)}},     {"row_scales", 0, {AT(row_scales)}},
    {"round_x", 0, {AT(round_x)}}, {"short_scales", 0, {AT(short_scales)}},
};

static bool check_rounding(const struct task *task, struct error *err)
{
    const struct dense *dense = &task->dense;
    if (dense->round_x > 1 || dense->short_scales > dense->round_x)
        return error_input(err, "round_x and short_scales are 0 or 1, and the second needs the first");
    bool has_block = dense->block && dense->block % ROUNDED_BLOCK_MULTIPLE == 0;
    bool has_fixed_weights = dense->batch == 1 && !task_packs(task, OPERAND_BOX);
    return !dense->round_x || (has_block && has_fixed_weights) ||
           error_input(err, "round_x needs one matrix of a fixed size, and a block that is a multiple of %d",
                       ROUNDED_BLOCK_MULTIPLE);
}

static bool check(const struct task *task, struct error *err)
{
    const struct dense *dense = &task->dense;
    const struct types *types = task_types_of(task);
    bool is_needless = dense->block == dense->k && !dense->round_x;
    if (dense->block && (!expands_weights(types) || dense->k % dense->block || is_needless))
        return error_input(err, "block needs float inputs with integer weights, and must divide k and be less");
    if (dense->row_scales > 1 || (dense->row_scales && !(sums_integers(types) && dtype_is_float(types->y))))
        return error_input(err, "row_scales is 0 or 1, and needs integer inputs with a float result");
    if (task_varies_in(task, DENSE_DEPTH) && task->type != TYPE_F32)
        return error_input(err, "k may vary only with type=f32");
    if (task_varies_in(task, DENSE_COLUMNS) && (expands_weights(types) || task->w_zero))
        return error_input(err, "n may vary neither with type=%s nor with w_zero", types->name);
    return check_rounding(task, err) && layer_check(task, err);
}

static struct product_sizes sizes(const struct task *task)
{
    const struct dense *dense = &task->dense;
    return (struct product_sizes){checked_product(dense->batch, dense->m), dense->n, dense->k};
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct dense *dense = &task->dense;
    struct layer_shapes shapes = {.x = {3, {dense->batch, dense->m, dense->k}},
                                  .w = {3, {dense->batch, dense->n, dense->k}},
                                  .y = {3, {dense->batch, dense->m, dense->n}},
                                  .blocks = dense->block ? dense->k / dense->block : 1,
                                  .scaled_rows = dense->row_scales ? sizes(task).rows : 1};
    return layer_operand(task, &shapes, which);
}

static const float *rounded_by_piece(struct arena *arena, const struct dense *dense, const float *x)
{
    float *rounded = ARENA_ARRAY(arena, float, dense->m * dense->k);
    int length = rounded_piece_length(dense);
    for (int64_t first = 0; first < dense->m * dense->k; first += length) {
        float top = LEAST_PIECE_SPAN;
        for (int64_t i = first; i < first + length; i++)
            top = isnan(top) || fabsf(x[i]) < top ? top : fabsf(x[i]);
        for (int64_t i = first; i < first + length; i++)
            rounded[i] = rintf(x[i] * (INT8_MAX / top)) * (top / INT8_MAX);
    }
    return rounded;
}

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct dense *dense = &task->dense;
    const struct window unit = {.input = 1, .size = 1, .stride = 1, .dilation = 1};
    const struct conv2d as_conv = {dense->m, dense->k, dense->n, 1, .vertical = unit, unit};
    const float *x = reference_inputs(arena, task, operands), *w = reference_weights(arena, task, operands);
    x = dense->round_x ? rounded_by_piece(arena, dense, x) : x;
    double *sums = ARENA_ARRAY(arena, double, task_elements(task, OPERAND_Y));
    for (int64_t i = 0; i < dense->batch; i++)
        reference_convolve(task_types_of(task), &as_conv, x + i * dense->m * dense->k, w + i * dense->n * dense->k,
                           sums + i * dense->m * dense->n);
    reference_finish(task, operands, sums, dense->n);
}

static bool takes_prologue(const struct task *task)
{
    return task->dense.batch == 1 && !task->box;
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[DENSE_BATCH] = &task->dense.batch;
    out[DENSE_ROWS] = &task->dense.m;
    out[DENSE_COLUMNS] = &task->dense.n;
    out[DENSE_DEPTH] = &task->dense.k;
    return DENSE_NUMBERS;
}

bool dense_has_classes(const struct task *task)
{
    return task->kind == &dense_kind && task_varies_in(task, DENSE_ROWS) && task_elements(task, OPERAND_BOX) == 1 &&
           task->dense.batch == 1;
}

static bool usual_in_class(const struct task *task, int size_class, struct box *box)
{
    if (dense_has_classes(task))
        box->numbers[DENSE_ROWS].usual = MIN(rows_in_class[size_class], task->dense.m);
    return dense_has_classes(task);
}

const struct task_kind dense_kind = {
    .name = "dense",
    .example = "dense:m=1024,n=1024,k=1024",
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .usual_in_class = usual_in_class,
    .takes_prologue = takes_prologue,
    .check = check,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
    .compute = compute,
};

static struct operand_type operand_of_embedding(const struct task *task, enum operand which)
{
    if (which == OPERAND_X)
        return (struct operand_type){DTYPE_I32, {1, {task->dense.m}}};
    if (which == OPERAND_Y)
        return (struct operand_type){DTYPE_F32, {2, {task->dense.m, task->dense.k}}};
    return operand(task, which);
}

static double flops_of_embedding(const struct task *task)
{
    return (double)task_elements(task, OPERAND_Y);
}

const struct task_kind embedding_kind = {
    .name = "embedding",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .operand = operand_of_embedding,
    .sizes = sizes,
    .flops = flops_of_embedding,
};
