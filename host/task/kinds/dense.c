#include "host/task/box.h"
#include "host/task/kinds/layer.h"
#include "host/task/reference.h"

#define AT(member) offsetof(struct task, dense.member)

static const struct task_field fields[] = {
    {"batch", 1, {AT(batch)}}, {"m", REQUIRED, {AT(m)}},  {"n", REQUIRED, {AT(n)}},
    {"k", REQUIRED, {AT(k)}},  {"block", 0, {AT(block)}}, {"row_scales", 0, {AT(row_scales)}},
};

static bool check(const struct task *task, struct error *err)
{
    const struct dense *dense = &task->dense;
    const struct types *types = task_types_of(task);
    if (dense->block && (!expands_weights(types) || dense->k % dense->block || dense->block == dense->k))
        return error_input(err, "block needs float inputs with integer weights, and must divide k and be less");
    if (dense->row_scales > 1 || (dense->row_scales && !(sums_integers(types) && dtype_is_float(types->y))))
        return error_input(err, "row_scales is 0 or 1, and needs integer inputs with a float result");
    if (task_varies_in(task, DENSE_DEPTH) && task->type != TYPE_F32)
        return error_input(err, "k may vary only with type=f32");
    if (task_varies_in(task, DENSE_COLUMNS) && (expands_weights(types) || task->w_zero))
        return error_input(err, "n may vary neither with type=%s nor with w_zero", types->name);
    return layer_check(task, err);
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

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct dense *dense = &task->dense;
    const struct window unit = {.input = 1, .size = 1, .stride = 1, .dilation = 1};
    const struct conv2d as_conv = {dense->m, dense->k, dense->n, 1, .vertical = unit, unit};
    const float *x = reference_inputs(arena, task, operands), *w = reference_weights(arena, task, operands);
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
