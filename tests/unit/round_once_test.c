/* Layers between grids that hone has chosen: their kernels, and the rewrites that make them. */
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/precision/precision.h"
#include "host/rewrite/optimize.h"
#include "host/task/trial_values.h"
#include "host/task/workload.h"
#include "tests/unit/kernel_checks.h"
#include "tests/unit/unit.h"

#include <math.h>

static struct task parsed(const char *workload)
{
    struct task task;
    assert_ok(workload_parse(&test_arena, workload, &task, &test_error));
    assert_string_equal(workload_spell(&test_arena, &task), workload);
    return task;
}

TEST(one_rounding_gives_the_same_levels_on_every_target)
{
    static const char *const cases[][2] = {
        {"dense:m=9,n=37,k=40,type=i8,bias=1,act=gelu,round_once=1", NULL},
        {"dense:m=9,n=21,k=12,varying=1:2,type=i16,bias=1,residual=1,round_once=1", NULL},
        {"conv2d:c=8,h=5,w=6,o=35,k=1,type=i8,bias=1,residual=1,act=silu,round_once=1,residual_last=1", NULL},
        {"conv2d:c=19,h=6,w=5,o=19,k=3,pad=1,groups=19,type=i8,bias=1,act=hard_swish,round_once=1", NULL},
        {"conv2d:c=8,h=6,w=6,o=20,k=1,type=i8,act=silu,round_once=1+depthwise:k=3,bias=1,act=relu6,round_once=1", NULL},
        {"conv2d:c=16,h=8,w=8,o=9,k=3,type=i8,bias=1,residual=1,act=relu,round_once=1", "conv2d.winograd"},
        {"dense:m=9,n=37,k=40,type=i8,bias=1,act=gelu,round_once=1,fixed_point=1", NULL},
        {"dense:m=7,n=70,k=40,type=i8,bias=1,residual=1,round_once=1,fixed_point=1", NULL},
        {"conv2d:c=16,h=8,w=8,o=9,k=3,type=i8,bias=1,residual=1,act=silu,round_once=1,residual_last=1,fixed_point=1",
         "conv2d.winograd"},
        {"conv2d:c=8,h=6,w=6,o=20,k=1,type=i8,bias=1,round_once=1,fixed_point=1+depthwise:k=3,bias=1,act=hard_swish,"
         "round_once=1,fixed_point=1",
         NULL},
        {"conv2d:c=8,h=6,w=6,o=33,k=1,type=i8,act=silu,round_once=1,fixed_point=1+max_pool:k=2", NULL},
        {"conv2d:c=75,h=3,w=5,o=20,k=1,type=i8,w_max=127+input:shape=15x75,x1=0:1,x2=0:1,x_type=i8,y=level(f32(x)*x1+"
         "x2,-128i8,127i8)",
         NULL},
        {"dense:m=5,n=9,k=21,type=i16_f32+input:shape=5x21,x1=1:0,y=level(x*x1*40000,-32768i16,32767i16)", NULL},
        {"expression:shape=3x70,x1=0:1,x_type=i8,y=level(f32(x)*x1*3+0.5,-128i8,127i8)", NULL},
    };
    struct random random = {31};
    for (int i = 0; i < COUNT_OF(cases) * TEST_TARGETS; i++) {
        const char *template = cases[i / TEST_TARGETS][1], *target = test_targets[i % TEST_TARGETS];
        struct task task = parsed(cases[i / TEST_TARGETS][0]);
        if (!template || text_equal(target, "rpi4") || text_equal(target, "x86-64-v3"))
            check_kernel(space_for(&task, target, 1), &task, template, &random);
        arena_free(&test_arena);
    }
}

static void check_spread(const char *workload)
{
    struct task task = parsed(workload);
    const int8_t *y = task_right_answer(&test_arena, &task, &test_error);
    bool is_seen[UINT8_MAX + 1] = {0};
    int distinct = 0;
    for (int64_t i = 0; i < task_elements(&task, OPERAND_Y); i++) {
        distinct += !is_seen[(uint8_t)y[i]];
        is_seen[(uint8_t)y[i]] = true;
    }
    assert_true(distinct > 64);
}

TEST(trials_of_one_rounding_spread_over_the_levels)
{
    check_spread("dense:m=64,n=64,k=64,type=i8,bias=1,residual=1,act=silu,round_once=1");
    check_spread("dense:m=64,n=64,k=64,type=i8,bias=1,act=silu,round_once=1,fixed_point=1");
    check_spread("dense:m=64,n=64,k=64,type=i8,bias=1,residual=1,round_once=1,fixed_point=1");
}

/* Of every input, so no step of the polynomial can wrap. */
static void check_fixed_approximation(enum activation_kind kind, double most_error)
{
    const struct fixed_approximation *approximation = activation_in_fixed_point(kind);
    struct formula exact = {0}, fixed = {0};
    activation_formula(&exact, &(struct activation){.kind = kind}, formula_input(&exact, 0, DTYPE_F32));
    int units = formula_input(&fixed, 0, DTYPE_I16);
    activation_fixed_formula(&fixed, approximation, units, formula_input(&fixed, 1, DTYPE_I16));
    for (int shift = 0; shift <= MOST_FIXED_SHIFT; shift += 7) {
        double unit = ldexp(approximation->reach / FIXED_ONE, shift);
        for (int x = INT16_MIN; x <= INT16_MAX; x++) {
            double got = (double)formula_evaluate(&fixed, (union scalar[]){{.integer = x}, {.integer = shift}}).integer;
            assert_true(fabs(got * unit - formula_evaluate(&exact, &(union scalar){.real = x * unit}).real) <=
                        most_error + unit);
        }
    }
}

static void check_approximation(enum activation_kind kind, double most_error)
{
    struct formula exact = {0}, portable = {0};
    activation_formula(&exact, &(struct activation){.kind = kind}, formula_input(&exact, 0, DTYPE_F32));
    activation_portable_formula(&portable, &(struct activation){.kind = kind}, formula_input(&portable, 0, DTYPE_F32));
    for (int i = -8000; i <= 8000; i++) {
        union scalar x = {.real = i / 256.0};
        double error = fabs(formula_evaluate(&portable, &x).real - formula_evaluate(&exact, &x).real);
        assert_true(error <= fmin(most_error, 0.01 * fabs(x.real)));
    }
}

TEST(the_polynomials_stay_near_their_activations)
{
    check_approximation(ACTIVATION_SILU, 7e-4);
    check_approximation(ACTIVATION_GELU, 3e-4);
    check_fixed_approximation(ACTIVATION_SILU, 7e-4);
    check_fixed_approximation(ACTIVATION_GELU, 4e-4);
    check_fixed_approximation(ACTIVATION_HARD_SWISH, 1e-4);
}

enum { CHANNELS = 12, SIDE = 5, ELEMENTS = CHANNELS * SIDE * SIDE };

/* A block of a network, from one input of levels to another. */
struct block {
    struct view (*body)(struct graph *, struct view product, struct view x);
    const char *spelling; /* how the last task's workload ends */
    bool has_one_zero;    /* which is then the least level */
    enum dtype dtype;
};

struct building {
    const struct block *block;
    bool in_floats; /* on constants, so that it folds to the right answer */
    const void *x;
    struct view y;
};

static const float *floats_between(struct random *random, int count, double low, double high)
{
    float *values = ARENA_ARRAY(&test_arena, float, count);
    for (int i = 0; i < count; i++)
        values[i] = (float)(low + (high - low) * random_unit(random));
    return values;
}

static struct view by_channel(struct graph *graph, uint64_t seed, double low, double high)
{
    const float *values = floats_between(&(struct random){seed}, CHANNELS, low, high);
    return graph_constant(graph, DTYPE_F32, &(struct shape){1, {CHANNELS}}, values);
}

/* Of x in units of its steps, as a recipe's layer is. */
static struct view product_of(struct graph *graph, struct view levels, bool in_floats)
{
    enum dtype dtype = view_dtype(&levels);
    struct view w = graph_constant(graph, DTYPE_F32, &(struct shape){2, {CHANNELS, CHANNELS}},
                                   floats_between(&(struct random){1}, CHANNELS * CHANNELS, -127, 127));
    struct view scales =
        graph_with(graph, OP_MULTIPLY, by_channel(graph, 2, 5e-5, 1e-4), dtype == DTYPE_I8 ? 1 : 1.0 / 256);
    w = graph_dequantize(graph, graph_cast(graph, w, DTYPE_I8), scales, graph_scalar(graph, DTYPE_I8, 0));
    struct view x = graph_dequantize(graph, levels, graph_scalar(graph, DTYPE_F32, 1), graph_scalar(graph, dtype, 0));
    if (!in_floats)
        return graph_matmul(graph, x, w);
    struct view products = graph_binary(graph, OP_MULTIPLY, graph_unsqueeze(graph, x, 2), w);
    return graph_reshape(graph, graph_reduce(graph, REDUCE_SUM, products, 1U << 1), x.shape);
}

static void build(struct graph *graph, void *context)
{
    struct building *b = context;
    enum dtype dtype = b->block->dtype;
    struct shape shape = {2, {ELEMENTS / CHANNELS, CHANNELS}};
    struct view levels =
        b->in_floats ? graph_constant(graph, dtype, &shape, b->x) : graph_add_input(graph, "x", dtype, &shape);
    bool is_wide = dtype == DTYPE_I16;
    struct view zeros = graph_cast(graph, by_channel(graph, 3, is_wide ? 0 : -60, 0), dtype);
    struct view x =
        graph_dequantize(graph, levels, by_channel(graph, 4, is_wide ? 2e-5 : 0.005, is_wide ? 4e-5 : 0.01), zeros);
    struct view y = graph_binary(graph, OP_ADD, product_of(graph, levels, b->in_floats), by_channel(graph, 5, -1, 1));
    y = b->block->body(graph, y, x);

    zeros = b->block->has_one_zero ? graph_scalar(graph, dtype, INT8_MIN) : zeros;
    struct view scales = by_channel(graph, 6, is_wide ? 0.002 : 0.015, is_wide ? 0.003 : 6.0 / UINT8_MAX);
    b->y = graph_quantize_coarsely(graph, y, scales, zeros);
    if (!b->in_floats)
        graph_add_output(graph, "y", b->y);
}

/* Runs each task by its reference. */
static const void *run_tasks(const struct graph *graph, const void *x)
{
    graph->inputs.items[0].view.tensor->data = x;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        void *operands[OPERAND_COUNT] = {0};
        for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
            const struct view *view = &node->inputs[operand];
            if (!view->tensor)
                continue;
            operands[operand] = arena_alloc(&test_arena, (size_t)view_bytes(view), 1);
            struct view distinct = node_is_expression(node) ? view_without_repeats(*view) : *view;
            view_read(&distinct, operands[operand]);
        }
        node->output->data = operands[OPERAND_Y] =
            arena_alloc(&test_arena, (size_t)task_bytes(&node->task, OPERAND_Y), 1);
        task_compute(&test_arena, &node->task, operands);
    }
    return graph->outputs.items[0].view.tensor->data;
}

static void check_block(const struct block *block)
{
    void *x = ARENA_ARRAY(&test_arena, int16_t, ELEMENTS);
    struct level_range range = level_range_of(block->dtype);
    fill_values(&(struct fill){.dtype = block->dtype, .seed = 7, .low = range.low, .high = range.high}, x, 0, ELEMENTS);
    struct building wanted = {block, true, .x = x}, fused = {block, false, .x = x};
    struct graph *graph = graph_create(&test_arena, 0);
    assert_ok(graph_try(graph_create(&test_arena, 0), build, &wanted, &test_error));
    assert_ok(graph_try(graph, build, &fused, &test_error));
    assert_ok(graph_choose_precision(graph, PRECISION_USUAL, &test_error));
    assert_ok(graph_optimize(graph, &test_error));

    const char *last = workload_spell(&test_arena, &graph->nodes.items[graph->nodes.count - 1]->task);
    assert_true(strlen(last) >= strlen(block->spelling));
    assert_string_equal(last + strlen(last) - strlen(block->spelling), block->spelling);

    const void *got = run_tasks(graph, x);
    int moved = 0;
    for (int i = 0; i < ELEMENTS; i++) {
        double difference = fabs((double)dtype_load(block->dtype, got, i).integer - view_number(&wanted.y, i));
        assert_true(difference <= 1);
        moved += difference > 0;
    }
    assert_true(moved < ELEMENTS / (block->dtype == DTYPE_I8 ? 12 : 4));
}

static struct view activated(struct graph *graph, struct view x, enum activation_kind kind)
{
    return graph_activate(graph, x, (struct activation){.kind = kind});
}

static struct view relu6(struct graph *graph, struct view product, struct view x)
{
    (void)x;
    return activated(graph, graph_binary(graph, OP_MULTIPLY, product, by_channel(graph, 8, -2, 2)), ACTIVATION_RELU6);
}

static struct view shifted(struct graph *graph, struct view product, struct view x)
{
    (void)x;
    return graph_with(graph, OP_SUBTRACT, product, 0.3);
}

static struct view residual_relu(struct graph *graph, struct view product, struct view x)
{
    return activated(graph, graph_binary(graph, OP_ADD, x, product), ACTIVATION_RELU);
}

static struct view spelled_silu(struct graph *graph, struct view product, struct view x)
{
    (void)x;
    return graph_binary(graph, OP_MULTIPLY, product, activated(graph, product, ACTIVATION_SIGMOID));
}

/* Its bias is far more than 32 bits' worth of its sums. */
static struct view nearly_dead(struct graph *graph, struct view product, struct view x)
{
    struct view faint = graph_binary(graph, OP_MULTIPLY, product, by_channel(graph, 10, -1e-8, 1e-8));
    return spelled_silu(graph, graph_binary(graph, OP_ADD, faint, by_channel(graph, 11, -2, 2)), x);
}

/* One unit of its sums is several steps. */
static struct view magnified(struct graph *graph, struct view product, struct view x)
{
    (void)x;
    return graph_with(graph, OP_MULTIPLY, product, 1000);
}

static struct view shortcut(struct graph *graph, struct view product, struct view x)
{
    return graph_binary(graph, OP_ADD, x, spelled_silu(graph, product, x));
}

static struct view scaled_hard_swish(struct graph *graph, struct view product, struct view x)
{
    (void)x;
    struct view gate = activated(graph, graph_with(graph, OP_ADD, product, 3), ACTIVATION_RELU6);
    struct view y = graph_with(graph, OP_DIVIDE, graph_binary(graph, OP_MULTIPLY, product, gate), 6);
    return graph_binary(graph, OP_ADD, graph_with(graph, OP_MULTIPLY, y, -0.7), by_channel(graph, 9, 0, 1));
}

static struct view excited(struct graph *graph, struct view product, struct view x)
{
    struct view gate = activated(graph, view_slice(product, 0, 0, 1, 1), ACTIVATION_SIGMOID);
    return graph_binary(graph, OP_MULTIPLY, x, gate);
}

TEST(all_that_lies_before_a_coarse_quantize_goes_into_its_task)
{
    static const struct block blocks[] = {
        {relu6, "bias=1,round_once=1,fixed_point=1", true, DTYPE_I8},
        {relu6, "bias=1,act=relu6,round_once=1", false, DTYPE_I8},
        {shifted, "bias=1,round_once=1,fixed_point=1", false, DTYPE_I8},
        {nearly_dead, "bias=1,act=silu,round_once=1,fixed_point=1", false, DTYPE_I8},
        {magnified, "bias=1,round_once=1", false, DTYPE_I8},
        {residual_relu, "bias=1,residual=1,round_once=1,fixed_point=1", true, DTYPE_I8},
        {residual_relu, "type=i16,bias=1,residual=1,round_once=1", false, DTYPE_I16},
        {spelled_silu, "bias=1,act=silu,round_once=1,fixed_point=1", false, DTYPE_I8},
        {spelled_silu, "type=i16,bias=1,act=silu,round_once=1", false, DTYPE_I16},
        {shortcut, "bias=1,residual=1,act=silu,round_once=1,residual_last=1,fixed_point=1", false, DTYPE_I8},
        {scaled_hard_swish, "bias=1,act=hard_swish,round_once=1", false, DTYPE_I8},
        {excited, "y=level(f32(x)*x1+x2,-128i8,127i8)", false, DTYPE_I8},
    };
    for (int i = 0; i < COUNT_OF(blocks); i++)
        check_block(&blocks[i]);
}

int run_round_once_tests(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(one_rounding_gives_the_same_levels_on_every_target),
                                       UNIT_TEST(trials_of_one_rounding_spread_over_the_levels),
                                       UNIT_TEST(the_polynomials_stay_near_their_activations),
                                       UNIT_TEST(all_that_lies_before_a_coarse_quantize_goes_into_its_task)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
