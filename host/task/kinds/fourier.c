#include "host/task/kinds/fourier.h"

#include "host/task/kinds/layer.h"

#include <math.h>

#define AT(member) offsetof(struct task, fourier.member)

static const struct task_field fields[] = {
    {"rows", 1, {AT(rows)}},   {"length", REQUIRED, {AT(length)}}, {"inputs", REQUIRED, {AT(inputs)}},
    {"parts", 1, {AT(parts)}}, {"inverse", 0, {AT(inverse)}},      {"one_sided", 0, {AT(one_sided)}},
};

static bool has_small_factors(int64_t number)
{
    for (int factor = 2; factor <= GREATEST_RADIX; factor++)
        while (number % factor == 0)
            number /= factor;
    return number == 1;
}

struct fourier_plan fourier_plan(const struct fourier *f)
{
    struct fourier_plan plan = {.outputs = f->one_sided && !f->inverse ? f->length / 2 + 1 : f->length,
                                .output_parts = f->one_sided && f->inverse ? 1 : 2};
    if (has_small_factors(f->length)) {
        bool pairs = f->parts == 1 && !f->inverse && f->length % 2 == 0;
        plan.method = pairs ? FOURIER_PAIRED : FOURIER_DIRECT;
        plan.points = pairs ? f->length / 2 : f->length;
        plan.circle = plan.table_entries = f->length;
        return plan;
    }
    plan.method = FOURIER_CHIRPED;
    for (plan.points = 1; plan.points < 2 * f->length - 1;)
        plan.points *= 2;
    plan.circle = plan.chirp_start = plan.points;
    plan.spectrum_start = plan.chirp_start + f->length;
    plan.table_entries = plan.spectrum_start + plan.points;
    return plan;
}

struct point {
    double re, im;
};

/* On the unit circle, with exact zeros. */
static struct point turn(const struct fourier *f, int64_t step, int64_t steps)
{
    double angle = (f->inverse ? 2 : -2) * M_PI * (double)step / (double)steps;
    return (struct point){4 * step == steps || 4 * step == 3 * steps ? 0 : cos(angle),
                          2 * step == steps ? 0 : sin(angle)};
}

/* Of `count` points, a power of two, that lie `stride` apart. So do the steps around their circle. */
static void transform(const struct point *x, struct point *y, int64_t count, int64_t stride, const struct point *circle)
{
    if (count == 1) {
        *y = *x;
        return;
    }
    int64_t half = count / 2;
    transform(x, y, half, 2 * stride, circle);
    transform(x + stride, y + half, half, 2 * stride, circle);
    for (int64_t k = 0; k < half; k++) {
        struct point even = y[k], odd = y[half + k], w = circle[k * stride];
        odd = (struct point){odd.re * w.re - odd.im * w.im, odd.re * w.im + odd.im * w.re};
        y[k] = (struct point){even.re + odd.re, even.im + odd.im};
        y[half + k] = (struct point){even.re - odd.re, even.im - odd.im};
    }
}

/* The spectrum is that of the chirp's conjugate, mirrored around 0, and has the convolution's scale in it. */
static void add_chirp(struct arena *arena, const struct fourier *f, const struct fourier_plan *plan,
                      struct point *table)
{
    struct point *filter = ARENA_ARRAY(arena, struct point, plan->points);
    double scale = 1 / (double)plan->points;
    for (int64_t n = 0; n < f->length; n++) {
        struct point chirp = table[plan->chirp_start + n] = turn(f, n * n % (2 * f->length), 2 * f->length);
        filter[n] = filter[n ? plan->points - n : 0] = (struct point){chirp.re * scale, -chirp.im * scale};
    }
    transform(filter, table + plan->spectrum_start, plan->points, 1, table);
}

void fourier_fill_table(const struct fourier *f, enum dtype dtype, void *out)
{
    struct arena scratch = {0};
    struct fourier_plan plan = fourier_plan(f);
    struct point *table = ARENA_ARRAY(&scratch, struct point, plan.table_entries);
    for (int64_t step = 0; step < plan.circle; step++)
        table[step] = turn(f, step, plan.circle);
    if (plan.method == FOURIER_CHIRPED)
        add_chirp(&scratch, f, &plan, table);
    for (int64_t i = 0; i < plan.table_entries; i++) {
        dtype_store(dtype, out, 2 * i, (union scalar){.real = table[i].re});
        dtype_store(dtype, out, 2 * i + 1, (union scalar){.real = table[i].im});
    }
    arena_free(&scratch);
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[FOURIER_ROWS] = &task->fourier.rows;
    out[FOURIER_INPUTS] = &task->fourier.inputs;
    return FOURIER_NUMBERS;
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct fourier *f = &task->fourier;
    struct fourier_plan plan = fourier_plan(f);
    enum dtype dtype = task->conversions.x;
    if (which == OPERAND_X)
        return (struct operand_type){dtype, {3, {f->rows, f->inputs, f->parts}}};
    if (which == OPERAND_X1)
        return (struct operand_type){dtype, {2, {plan.table_entries, 2}}};
    return which == OPERAND_Y ? (struct operand_type){dtype, {3, {f->rows, plan.outputs, plan.output_parts}}}
                              : ABSENT_OPERAND;
}

static struct product_sizes sizes(const struct task *task)
{
    const struct fourier *f = &task->fourier;
    return (struct product_sizes){f->rows, f->length, 1 + 2 * (int64_t)log2((double)f->length)};
}

const struct task_kind fourier_kind = {
    .name = "fourier",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
};
