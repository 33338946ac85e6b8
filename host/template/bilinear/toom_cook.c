#include "host/template/bilinear/toom_cook.h"

#include <math.h>

/* Rounding errors grow quickly with the number of nodes. Eight are F(6,3)'s. */
enum { MAX_NODES_IN_PHASE = 8 };

/* By their number, besides infinity: the symmetric sets of eighths that amplify rounding errors least. */
static const double finite_nodes[MAX_NODES_IN_PHASE][MAX_NODES_IN_PHASE - 1] = {
    [2] = {1, -1},
    [3] = {0, 1, -1},
    [4] = {0.375, -0.375, 1.25, -1.25},
    [5] = {0, 0.625, -0.625, 1.5, -1.5},
    [6] = {0.25, -0.25, 0.875, -0.875, 1.75, -1.75},
    [7] = {0, 0.5, -0.5, 1, -1, 2, -2},
};

/* Beyond five, the inputs would outgrow 16 bits. */
enum { MAX_WHOLE_NODES = 6 };
static const double whole_nodes[MAX_WHOLE_NODES][MAX_NODES_IN_PHASE - 1] = {
    [2] = {1, -1},
    [3] = {0, 1, -1},
    [4] = {0, 1, -1, 2},
    [5] = {0, 1, -1, 2, -2},
};

typedef const double node_sets[][MAX_NODES_IN_PHASE - 1];

/* With a stride, the taps whose positions agree modulo the stride form a filter of their own, with a stride of 1. */
struct phase {
    int first, stride, taps;
};

/* The coefficients of the product of (x - node), over all nodes but the one numbered `skipped`. */
static void polynomial_with_roots(const double nodes[], int count, int skipped, double out[MAX_NODES_IN_PHASE])
{
    for (int i = 0; i < MAX_NODES_IN_PHASE; i++)
        out[i] = i == 0;
    for (int node = 0; node < count; node++)
        for (int i = count; node != skipped && i >= 0; i--)
            out[i] = (i ? out[i - 1] : 0) - nodes[node] * out[i];
}

static void add_direct_phase(struct filtering *f, struct phase phase)
{
    for (int output = 0; output < f->outputs; output++) {
        for (int tap = 0; tap < phase.taps; tap++, f->points++) {
            f->in.at[f->points][phase.first + (output + tap) * phase.stride] = 1;
            f->weights.at[f->points][phase.first + tap * phase.stride] = 1;
            f->out.at[output][f->points] = 1;
        }
    }
}

/* At infinity, a polynomial's value is its leading coefficient. */
static double power_at(const double nodes[], int count, int node, int exponent, int degree)
{
    return node < count ? pow(nodes[node], exponent) : exponent == degree;
}

static void add_phase(struct filtering *f, struct phase phase, node_sets sets)
{
    int count = f->outputs + phase.taps - 2;
    const double *nodes = sets[count];
    for (int node = 0; node <= count; node++, f->points++) {
        double coefficients[MAX_NODES_IN_PHASE], divisor = 1;
        polynomial_with_roots(nodes, count, node, coefficients);
        for (int other = 0; node < count && other < count; other++)
            divisor *= other == node ? 1 : nodes[node] - nodes[other];
        for (int i = 0; i <= count; i++)
            f->in.at[f->points][phase.first + i * phase.stride] = coefficients[i];
        for (int tap = 0; tap < phase.taps; tap++)
            f->weights.at[f->points][phase.first + tap * phase.stride] =
                power_at(nodes, count, node, tap, phase.taps - 1) / divisor;
        for (int output = 0; output < f->outputs; output++)
            f->out.at[output][f->points] = power_at(nodes, count, node, output, f->outputs - 1);
    }
}

static double row_energy(const struct matrix *matrix, int row)
{
    double sum = 0;
    for (int i = 0; i < matrix->columns; i++)
        sum += matrix->at[row][i] * matrix->at[row][i];
    return sum;
}

double filtering_noise(const struct filtering *f)
{
    double sum = 0;
    for (int point = 0; point < f->points; point++) {
        double product = row_energy(&f->in, point) * row_energy(&f->weights, point);
        for (int output = 0; output < f->outputs; output++)
            sum += product * f->out.at[output][point] * f->out.at[output][point];
    }
    return sqrt(sum / f->outputs / f->weights.columns);
}

struct recipe filtering_recipe(const struct filtering *f, int tap)
{
    for (int point = 0; point < f->points; point++) {
        double factor = f->weights.at[point][tap];
        if (factor * factor == row_energy(&f->weights, point)) /* the point holds that tap alone */
            return (struct recipe){1, {{point, 1 / factor}}};
    }
    return recipe_of(&f->in, &f->out, tap, 0);
}

/* A filter that is too long for its nodes is two, whose results are added as those of a stride's phases are. */
static bool is_halved(int64_t taps, int64_t stride)
{
    return stride == 1 && taps >= MAX_NODES_IN_PHASE;
}

static int64_t count_phases(int64_t taps, int64_t stride)
{
    return is_halved(taps, stride) ? 2 : MIN(stride, taps);
}

/* The first is the longest. */
static struct phase phase_of(int64_t taps, int64_t stride, int number)
{
    int half = (int)divide_up(taps, 2);
    if (is_halved(taps, stride))
        return (struct phase){number * half, 1, number ? (int)taps - half : half};
    return (struct phase){number, (int)stride, (int)divide_up(taps - number, stride)};
}

int64_t filtering_points(int64_t outputs, int64_t taps, int64_t stride)
{
    return taps + count_phases(taps, stride) * (outputs - 1);
}

static bool create(int64_t outputs, int64_t taps, int64_t stride, node_sets sets, int most_nodes, struct filtering *out)
{
    int64_t inputs = (outputs - 1) * stride + taps;
    if (MAX(inputs, filtering_points(outputs, taps, stride)) > MAX_MATRIX_SIZE ||
        (outputs > 1 && outputs + phase_of(taps, stride, 0).taps - 1 > most_nodes))
        return false;
    if (!out)
        return true;
    *out = (struct filtering){.outputs = (int)outputs, .inputs = (int)inputs, .divisor = 1};
    for (int number = 0; number < count_phases(taps, stride); number++) {
        struct phase phase = phase_of(taps, stride, number);
        if (outputs == 1 || phase.taps == 1)
            add_direct_phase(out, phase);
        else
            add_phase(out, phase, sets);
    }
    out->in.rows = out->weights.rows = out->out.columns = out->points;
    out->in.columns = out->inputs;
    out->weights.columns = (int)taps;
    out->out.rows = out->outputs;
    return true;
}

bool filtering_create(int64_t outputs, int64_t taps, int64_t stride, struct filtering *out)
{
    return create(outputs, taps, stride, finite_nodes, MAX_NODES_IN_PHASE, out);
}

static double row_growth(const struct matrix *matrix, int row)
{
    double sum = 0;
    for (int i = 0; i < matrix->columns; i++)
        sum += fabs(matrix->at[row][i]);
    return sum;
}

double matrix_growth(const struct matrix *matrix)
{
    double most = 0;
    for (int row = 0; row < matrix->rows; row++)
        most = fmax(most, row_growth(matrix, row));
    return most;
}

/* The least multiple of `step` that makes a row whole. */
static int64_t common_denominator(const struct matrix *matrix, int row, int64_t step)
{
    for (int64_t factor = step;; factor += step) {
        bool whole = true;
        for (int i = 0; i < matrix->columns; i++)
            whole &= fabs(remainder(matrix->at[row][i] * (double)factor, 1)) < 1e-9;
        if (whole)
            return factor;
    }
}

bool filtering_create_whole(int64_t outputs, int64_t taps, int64_t stride, double weight_growth, struct filtering *out)
{
    if (!create(outputs, taps, stride, whole_nodes, MAX_WHOLE_NODES, out))
        return false;
    for (int point = 0; point < out->points; point++)
        out->divisor = common_denominator(&out->weights, point, out->divisor);

    for (int point = 0; point < out->points; point++) {
        bool fits = row_growth(&out->weights, point) * (double)out->divisor <= weight_growth + 0.5;
        int64_t in_weights = fits ? out->divisor : common_denominator(&out->weights, point, 1);
        int64_t in_outputs = out->divisor / in_weights;
        for (int tap = 0; tap < taps; tap++)
            out->weights.at[point][tap] = rint(out->weights.at[point][tap] * (double)in_weights);
        for (int output = 0; output < outputs; output++)
            out->out.at[output][point] *= (double)in_outputs;
    }
    return true;
}
