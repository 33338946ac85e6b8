/* Random tasks by random configs against the reference, for every target, this machine's or not. Real instructions are
 * checked end to end, where a board or an emulator has them. */
#include "host/task/trial_values.h"
#include "host/task/workload.h"
#include "tests/unit/kernel_checks.h"
#include "tests/unit/random_task.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void check_task(const struct task *task, const char *target, const char *template, struct random *random)
{
    check_kernel(space_for(task, target, 1), task, template, random);
}

TEST(every_type_on_every_target_gives_the_right_answer)
{
    const char *rounds = getenv("RANDOM_ROUNDS");
    struct random random = {9};
    for (long i = 0; i < 90 * (rounds ? strtol(rounds, NULL, 10) : 1); i++) {
        struct task task = random_task(&random);
        while (task.type == TYPE_F32 && i % 7)
            task = random_task(&random);
        check_task(&task, test_targets[i % TEST_TARGETS], NULL, &random);
        arena_free(&test_arena);
    }
}

TEST(so_do_blocks_of_weights_on_rounded_inputs)
{
    struct random random = {14};
    for (int i = 0; i < 4 * TEST_TARGETS; i++) {
        struct task task = random_rounded_dense(&random);
        check_task(&task, test_targets[i % TEST_TARGETS], NULL, &random);
        arena_free(&test_arena);
    }
}

TEST(so_does_attention)
{
    struct random random = {11};
    for (int i = 0; i < 4 * TEST_TARGETS; i++) {
        struct task task = random_attention(&random);
        check_kernel(space_for(&task, test_targets[i % TEST_TARGETS], 1 + i % 4), &task, NULL, &random);
        arena_free(&test_arena);
    }
}

TEST(so_do_expressions)
{
    static const char *const formulas[] = {
        "t1=exp(x-highest(x)),y=t1/sum(t1)", "x2=0:1:0,t1=x+x1,t2=t1-sum(t1)/7,y=t2/sqrt(sum(t2*t2)+1e-05)*x2",
        "x1=1:0:0,y=lowest(x*x1)+x1",        "t1=highest(x),y=x-t1-log(sum(select(equal(x,t1),1,exp(x-t1))))",
        "x1=0:0:1,y=gate(x,x)*x1",           "x=1:7:2,y=x",
    };
    static const int lengths[] = {2, 5, 16, 37, 64, 131, 4500}, inners[] = {1, 1, 1, 3, 8, 45};
    struct random random = {12};
    for (int i = 0; i < 12 * COUNT_OF(formulas); i++) {
        struct task task;
        int outer = 1 + (int)random_below(&random, 9), length = lengths[random_below(&random, COUNT_OF(lengths))];
        int inner = inners[random_below(&random, COUNT_OF(inners))];
        const char *text = arena_printf(&test_arena, "expression:shape=%dx%dx%d,%s", length > 1000 ? 1 : outer, length,
                                        inner, formulas[i % COUNT_OF(formulas)]);
        assert_ok(workload_parse(&test_arena, text, &task, &test_error));
        check_task(&task, test_targets[random_below(&random, TEST_TARGETS)], NULL, &random);
        arena_free(&test_arena);
    }
}

static void check_workload(const char *text, const char *target, const char *template, struct random *random)
{
    struct task task;
    assert_ok(workload_parse(&test_arena, text, &task, &test_error));
    assert_string_equal(workload_spell(&test_arena, &task), text);
    check_task(&task, target, template, random);
    arena_free(&test_arena);
}

#define QUANTIZED(value) "i8(at_most(at_least((" value ")/0.037+12582912+-12582915,-128),127))"

TEST(so_do_tasks_of_narrow_types)
{
    static const char *const around_length[][2] = {
        {"expression:shape=3x", ",y=" QUANTIZED("x*5+x1")},
        {"expression:shape=3x", ",x_type=u8,y=(f32(x)-131)*0.02"},
        {"expression:shape=3x", ",x1=0:1,x_type=i8,x1_type=i16,y=" QUANTIZED("f32(x)*0.03+f32(x1)*0.0001")},
        {"expression:shape=3x", ",x_type=i8,y=u8(tanh(f32(x)*0.02)*127+128)"},
        {"expression:shape=3x", ",x_type=u8,y=i8(xor(x,128u8))"},
        {"expression:shape=3x", ",x_type=i16,x1_type=i16,y=i16(max(i32(x)+i32(x1),-7i32)/2i32)"},
        {"expression:shape=3x", ",x_type=f16,y=f16(exp(f32(x)))"},
        {"expression:shape=3x", ",x_type=f16,x1_type=f16,y=f16(f32(x)+f32(x1))"},
        {"expression:shape=3x", ",x_type=f16,t1=f32(x),y=exp(t1-highest(t1))"},
        {"expression:shape=2x9x", ",x_type=f16,y=sum(f32(x))"},
        {"expression:shape=19x", ",x=1:19,x_type=i8,y=x"},
        {"expression:shape=19x", ",x=1:19,y=f16(x)"},
        {"expression:shape=19x", ",x=1:19,x_type=f16,y=f32(x)"},
        {"expression:shape=3x", ",varying=0:1,x_type=i16,y=f16(x)"},
        {"pool:c=", ",h=5,w=4,k=3,pad=1,x_type=i8"},
        {"pool:c=", ",h=5,w=4,k=2,pad=2,x_type=u8"},
        {"pool:c=", ",h=5,w=4,k=2,x_type=f16"},
        {"pool:c=", ",h=5,w=4,k=2,y_pitch=400,x_type=i16+load:y=f32(x)*0.0001+store:y=" QUANTIZED("x+1")},
        {"pool:c=", ",h=5,w=4,k=2,mean=1,x_type=i8+load:y=(f32(x)-3)*0.02"},
        {"gather:length=5,inner=", ",count=7,x_type=i8"},
        {"gather:length=5,inner=", ",count=7,x_type=f16"},
        {"gather:length=5,inner=", ",count=7+store:y=" QUANTIZED("x+1")},
        {"gather:length=5,inner=", ",count=7,taps=2,x_type=u8+load:y=f32(x)*0.02"},
    };
    static const int lengths[] = {3, 16, 37, 64, 131, 300};
    struct random random = {24};
    for (int i = 0; i < 6 * COUNT_OF(around_length); i++) {
        const char *const *parts = around_length[i % COUNT_OF(around_length)];
        int length = lengths[random_below(&random, COUNT_OF(lengths))];
        const char *text = arena_printf(&test_arena, "%s%d%s", parts[0], length, parts[1]);
        check_workload(text, test_targets[random_below(&random, TEST_TARGETS)], NULL, &random);
        arena_free(&test_arena);
    }
}

TEST(so_do_prologues_pools_and_gathers)
{
    static const char *const workloads[] = {
        "dense:m=37,n=70,k=66,bias=1+input:shape=37x66,x1=0:1,t1=x-sum(x)/66,y=t1/sqrt(sum(t1*t1)+1e-05)*x1",
        "conv2d:n=2,c=67,h=3,w=5,o=65,k=1,residual=1+input:shape=30x67,x1=0:1,y=gate(x,x)*x1",
        "dense:m=21,n=64,k=68+input:shape=21x68,x=1:21,y=x",
        "dense:m=5,n=9,k=3+input:shape=5x3,x=7:2,x1=1:0,y=x+x1",
        "pool:n=2,c=37,h=9,w=8,k=3,stride=2,pad=1",
        "pool:c=20,h=9,w=8,kh=2,kw=3,pad_w=1,y_pitch=23,mean=1",
        "gather:outer=3,length=5,inner=45,count=9,taps=4",
        "gather:outer=7,length=50,count=19,long_indices=1",
    };
    struct random random = {13};
    for (int i = 0; i < 6 * COUNT_OF(workloads); i++)
        check_workload(workloads[i % COUNT_OF(workloads)], test_targets[random_below(&random, TEST_TARGETS)], NULL,
                       &random);
}

TEST(so_do_crossed_steps)
{
    static const char *const cases[][2] = {
        {"dense:m=17,n=25,k=26,bias=1,act=gelu", "product.crossed"},
        {"dense:m=33,n=131,k=67,residual=1", "product.strassen_crossed"},
        {"conv2d:c=34,h=2,w=41,o=72,kh=1,kw=2,stride_w=2", "product.strassen_crossed"},
        {"conv2d:c=22,h=9,w=11,o=50,k=3,pad=1,bias=1", "conv2d.winograd_crossed"},
    };
    struct random random = {14};
    for (int i = 0; i < 6 * COUNT_OF(cases); i++)
        check_workload(cases[i / 6][0], i % 2 ? "x86-64-v3" : "x86-64-v4", cases[i / 6][1], &random);
}

/* Adding x to w would lose the smaller, were each row and column not balanced. */
TEST(crossed_steps_keep_rows_and_columns_of_every_size)
{
    enum { M = 16, N = 32, K = 512 };
    struct task task = {&dense_kind, .dense = {1, M, N, .k = K}};
    const struct search_space *space = space_for(&task, "x86-64-v3", 1);
    const struct candidate *crossed = &space->defaults[space->default_count - 1];
    assert_string_equal(search_space_template_name(space, crossed->family), "product.crossed");

    void *operands[OPERAND_COUNT];
    task_trial_operands(&test_arena, &task, operands);
    float *x = operands[OPERAND_X], *w = operands[OPERAND_W], row_sizes[M], column_sizes[N];
    for (int i = 0; i < N * K; i++) {
        column_sizes[i / K] = i / K == 9 ? 0 : ldexpf(1, 3 * (i / K) - 40);
        w[i] *= column_sizes[i / K];
    }
    for (int i = 0; i < M * K; i++) {
        row_sizes[i / K] = i / K == 3 ? 0 : ldexpf(1, 7 * (i / K) - 50);
        x[i] = fabsf(x[i]) * row_sizes[i / K];
    }
    const float *got = run_candidate(space, crossed, &task, operands), *wanted = operands[OPERAND_Y];
    task_compute(&test_arena, &task, operands);
    for (int i = 0; i < M * N; i++)
        assert_true(fabsf(got[i] - wanted[i]) <= 1e-5F * row_sizes[i / N] * column_sizes[i % N]);
}

/* Makes a few rows or pixels of x far louder or quieter than the rest, or spoils one of their elements. */
static void add_outliers(const struct task *task, float *x, struct random *random)
{
    static const float factors[] = {0, 1e-12F, 1e-4F, 1e4F, 1e12F}, spoilers[] = {NAN, INFINITY, -INFINITY, 1e30F};
    bool is_dense = task->kind == &dense_kind;
    int64_t channels = is_dense ? task->dense.k : task->conv.channels;
    int64_t pixels = task_elements(task, OPERAND_X) / channels, step = !is_dense && task->conv.x_planar ? pixels : 1;
    for (int i = 0; i < 3; i++) {
        int64_t pixel = i ? random_below(random, (int)pixels) : pixels - 1;
        float *first = x + pixel * (step > 1 ? 1 : channels), factor = factors[random_below(random, COUNT_OF(factors))];
        if (random_below(random, 2))
            first[step * random_below(random, (int)channels)] = spoilers[random_below(random, COUNT_OF(spoilers))];
        else
            for (int64_t c = 0; c < channels; c++)
                first[c * step] *= factor;
    }
}

/* Gives the columns and channels of w sizes of their own, and x's channels the inverse. */
static void add_units(const struct task *task, void *const operands[], float column_sizes[], struct random *random)
{
    int64_t channels = task->kind == &dense_kind ? task->dense.k : task->conv.channels, depth = task_depth(task);
    float *x = operands[OPERAND_X], *w = operands[OPERAND_W], *bias = operands[OPERAND_BIAS];
    for (int64_t column = 0; column < task_columns(task); column++) {
        column_sizes[column] = 0x1p-12F * (float)(1 << random_below(random, 24));
        for (int64_t i = 0; i < depth; i++)
            w[column * depth + i] *= column_sizes[column];
        if (bias)
            bias[column] *= column_sizes[column];
    }
    for (int64_t channel = 0; channel < channels; channel++) {
        float unit = 0x1p-12F * (float)(1 << random_below(random, 24));
        for (int64_t i = channel; i < task_elements(task, OPERAND_W); i += channels)
            w[i] *= unit;
        for (int64_t i = channel; i < task_elements(task, OPERAND_X); i += channels)
            x[i] /= unit;
    }
}

/* Each row or pixel of y is judged by its own size. */
static void check_each_row(const struct task *task, const float *got, const float *wanted, const float column_sizes[])
{
    int64_t columns = task_columns(task);
    for (int64_t start = 0; start < task_elements(task, OPERAND_Y); start += columns) {
        double largest = 0;
        for (int64_t i = 0; i < columns; i++)
            largest = isfinite(wanted[start + i]) ? fmax(largest, fabsf(wanted[start + i]) / column_sizes[i]) : largest;
        for (int64_t i = start; i < start + columns; i++) {
            double allowed = 3 * task_types_of(task)->tolerance * largest * column_sizes[i - start];
            bool has_a_sign = task->type == TYPE_F32 && isinf(wanted[i]); /* a small half may come back with either */
            bool is_right = isfinite(wanted[i]) ? fabsf(got[i] - wanted[i]) <= allowed
                            : has_a_sign        ? got[i] == wanted[i]
                                                : !isfinite(got[i]);
            if (!is_right)
                fail_msg("y[%lld] of %s is %g, not %g", (long long)i, workload_spell(&test_arena, task), got[i],
                         wanted[i]);
        }
    }
}

TEST(a_result_of_a_fast_method_depends_only_on_its_own_inputs)
{
    static const char *const cases[][2] = {
        {"dense:m=33,n=131,k=67", "dense.strassen"},
        {"dense:m=18,n=64,k=71,bias=1", "product.strassen_crossed"},
        {"dense:m=17,n=25,k=26", "product.crossed"},
        {"dense:m=20,n=64,k=64,type=half", "dense.strassen"},
        {"conv2d:c=34,h=2,w=41,o=72,kh=1,kw=2,stride_w=2", "conv2d.strassen"},
        {"conv2d:c=19,h=13,w=14,o=37,k=3,pad=1", "conv2d.winograd"},
        {"conv2d:n=2,c=22,h=9,w=11,o=50,k=3,pad=1,bias=1", "conv2d.winograd_crossed"},
        {"conv2d:c=6,h=20,w=18,o=24,k=3,stride=2", "conv2d.winograd"},
        {"conv2d:c=16,h=21,w=18,o=24,k=5,stride=2,pad=2", "conv2d.winograd_crossed"},
        {"conv2d:c=3,h=30,w=28,o=16,k=7,stride=2,pad=3,x_planar=1", "conv2d.winograd"},
        {"conv2d:c=20,h=12,w=12,o=24,k=3,pad=1,type=half", "conv2d.winograd"},
    };
    const char *rounds = getenv("RANDOM_ROUNDS");
    struct random random = {15};
    for (long i = 0; i < 3L * COUNT_OF(cases) * (rounds ? strtol(rounds, NULL, 10) : 1); i++) {
        const char *template = cases[i % COUNT_OF(cases)][1];
        const char *target = strstr(template, "crossed") ? "x86-64-v3" : i % 2 ? "rpi5" : "x86-64-v4";
        struct task task;
        assert_ok(workload_parse(&test_arena, cases[i % COUNT_OF(cases)][0], &task, &test_error));
        const struct search_space *space = space_for(&task, target, 1);
        struct candidate candidate = random_candidate(space, template, &random);

        void *operands[OPERAND_COUNT];
        float *column_sizes = ARENA_ARRAY(&test_arena, float, task_columns(&task));
        task_trial_operands(&test_arena, &task, operands);
        for (int64_t column = 0; column < task_columns(&task); column++)
            column_sizes[column] = 1;
        if (task.type == TYPE_F32 && (task.kind == &dense_kind || !task.conv.x_planar))
            add_units(&task, operands, column_sizes, &random);
        add_outliers(&task, operands[OPERAND_X], &random);

        const float *got = run_candidate(space, &candidate, &task, operands);
        task_compute(&test_arena, &task, operands);
        check_each_row(&task, got, operands[OPERAND_Y], column_sizes);
        arena_free(&test_arena);
    }
}

/* The channels are the most for which patches of 4x4, 4x2 and 2x2 are offered, with and without zero points. */
TEST(integer_winograd_is_exact_up_to_its_limits)
{
    static const int64_t channels[] = {114, 456, 1827, 57, 229, 917};
    const struct window axis = {8, 3, 1, 1, 1, 1};
    struct random random = {10};
    for (int i = 0; i < 4 * COUNT_OF(channels); i++) {
        int which = i % COUNT_OF(channels);
        struct task task = {&conv2d_kind, .conv = {1, channels[which], 9, 1, .vertical = axis, axis},
                            .type = TYPE_I8_I32, .w_zero = which >= 3};
        check_task(&task, i < 12 ? "x86-64-v3" : "rpi3", "conv2d.winograd", &random);
        arena_free(&test_arena);
    }
}

int run_template_tests(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(integer_winograd_is_exact_up_to_its_limits),
                                       UNIT_TEST(every_type_on_every_target_gives_the_right_answer),
                                       UNIT_TEST(so_does_attention),
                                       UNIT_TEST(so_do_blocks_of_weights_on_rounded_inputs),
                                       UNIT_TEST(so_do_expressions),
                                       UNIT_TEST(so_do_tasks_of_narrow_types),
                                       UNIT_TEST(so_do_prologues_pools_and_gathers),
                                       UNIT_TEST(so_do_crossed_steps),
                                       UNIT_TEST(a_result_of_a_fast_method_depends_only_on_its_own_inputs),
                                       UNIT_TEST(crossed_steps_keep_rows_and_columns_of_every_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
