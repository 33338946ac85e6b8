#include "host/task/kinds/pair.h"
#include "host/task/trial_values.h"
#include "host/task/workload.h"
#include "tests/unit/random_task.h"
#include "tests/unit/unit.h"

#include <math.h>

static const char *canonical(const char *text)
{
    struct task task;
    assert_ok(workload_parse(&test_arena, text, &task, &test_error));
    return workload_spell(&test_arena, &task);
}

TEST(equal_tasks_have_one_spelling)
{
    const char *usual = "conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1";
    assert_string_equal(canonical(usual), usual);
    assert_string_equal(canonical(" Conv2D: pad = 1, KH=3, kw=3, o=1024, n=1, groups=1, w=7, h=7, c=256, bias=0, "),
                        usual);
    assert_string_equal(canonical("dense:k=3,n=2,m=1,act=clip,alpha=0,beta=6"), "dense:m=1,n=2,k=3,act=relu6");
    assert_string_equal(canonical("conv2d:c=1,h=9,w=9,o=1,kh=1,kw=3,pad_left=1,pad_right=1,pad_top=2"),
                        "conv2d:c=1,h=9,w=9,o=1,kh=1,kw=3,pad_w=1,pad_top=2");
}

TEST(so_do_equal_expressions)
{
    static const char *const cases[][2] = {
        {"shape=4x32,t1=exp(x-highest(x)),y=t1/sum(t1)",
         " Shape = 4x32, top = highest(x), y = exp(x - top) / sum(exp(x - top)), "},
        {"shape=4x32,x1=0:1,y=x-(x1-0.5)*-2", "shape=4x32,x=32:1,x1=0:1,y=(x)-((x1-.5)*-2.0)"},
        {"shape=1x9,y=x-x1-(x2-x3/(x4*inf))", "shape=1x9,x=5:1,y=(x-x1)-(x2-(x3/(x4*inf)))"},
        {"shape=9,y=select(and(less(x,0),equal(x1,1)),cast(less(x1,x)),x)",
         "shape=9,b=less(x,0),y=select(and(b,equal(x1,1)),cast(less(x1,x)),x)"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        for (int j = 0; j < 2; j++)
            assert_string_equal(canonical(arena_printf(&test_arena, "expression:%s", cases[i][j])),
                                arena_printf(&test_arena, "expression:%s", cases[i][0]));
}

TEST(a_spelling_reads_back_as_its_task)
{
    struct random random = {1};
    for (int i = 0; i < 500; i++) {
        struct task task = random_task(&random), again;
        assert_ok(workload_parse(&test_arena, workload_spell(&test_arena, &task), &again, &test_error));
        assert_true(again.kind == task.kind && again.type == task.type && again.w_zero == task.w_zero &&
                    again.w_max == task.w_max);
        assert_memory_equal(&again.conv, &task.conv, task.kind == &dense_kind ? sizeof task.dense : sizeof task.conv);
        assert_memory_equal(&again.epilogue.activation, &task.epilogue.activation, sizeof task.epilogue.activation);

        assert_memory_equal(&again.follower.vertical, &task.follower.vertical, 2 * sizeof(struct window));
        assert_int_equal(again.follower.epilogue.activation.kind, task.follower.epilogue.activation.kind);
        assert_true(again.epilogue.bias == task.epilogue.bias && again.epilogue.residual == task.epilogue.residual);
    }
}

TEST(mistakes_name_the_field)
{
    static const char *const cases[][2] = {
        {"dense:m=1,n=1", "'k' is missing"},
        {"dense:m=1,n=1,k=0", "'k' needs a whole number"},
        {"dense:m=1,n=1,k=1,q=2", "unknown field 'q'"},
        {"dense:m=1,m=2", "'m' is given twice"},
        {"dense:m=1,n=1,k=1,act=leaky_relu", "needs the field 'alpha'"},
        {"dense:m=99999999,n=99999999,k=99999999", "too large"},
        {"conv2d:c=4,h=2,w=2,o=4,k=3", "more than h=2"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3,groups=4", "groups=4 must divide"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3,kh=5", "'k' and 'kh' disagree"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3,y_pitch=5", "y_pitch more than o"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3,groups=2,x_planar=1", "neither groups nor varying"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3,x_planar=1,x_pitch=64", "more than h times w"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3+depthwise:stride=2", "'k' is missing"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3+depthwise:k=3,o=5", "unknown field 'o'"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3+depthwise:k=7", "more than h=6"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3+max_pool:k=2,act=relu", "no bias and no act"},
        {"conv2d:c=4,h=8,w=8,o=6,k=3+max_pool:k=3,pad=2", "padding at most half"},
        {"dense:m=1,n=1,k=1+max_pool:k=1", "can follow only a conv2d"},
        {"expression:y=x", "first field must be 'shape'"},
        {"expression:shape=4x0,y=x", "a size from 1"},
        {"expression:shape=99999x99999,y=x", "too large"},
        {"expression:shape=4x8,x=1,y=x", "a stride for each axis"},
        {"expression:shape=4x8,x=500000000:1,y=x", "too large"},
        {"expression:shape=4x8,t1=x", "with y the last at its end"},
        {"expression:shape=4x8,y=x+foo(x)", "or a function at 'foo(x)'"},
        {"expression:shape=4x8,y=max(x)", "another operand at ')'"},
        {"expression:shape=4x8,y=x1", "must depend on x"},
        {"expression:shape=4x8,t1=x*x,y=x+1", "does not depend on all"},
        {"expression:shape=4x8,y=less(x,1)", "must be f32, f16, i8, u8 or i16"},
        {"expression:shape=8,x_type=i64,y=x", "expected f32, f16, i8, u8 or i16"},
        {"expression:shape=8,t1=x*x,x_type=i8,y=t1", "types before all terms"},
        {"expression:shape=8,x_type=i8,y=x+1", "'+' does not take"},
        {"expression:shape=8,x_type=i8,y=x+128i8", "that its type holds at '128i8'"},
        {"expression:shape=8,y=i8(exp(x))", "'i8' would magnify"},
        {"expression:shape=8,y=i8(x*1e10)", "too large a number"},
        {"expression:shape=4x8,x_type=i8,y=sum(f32(x))", "needs f32 throughout"},
        {"expression:shape=4x8,varying=1,x=1:4,y=sum(x)", "a fixed stride of 0 or 1"},
        {"expression:shape=4x8,varying=1:3,y=sum(x)", "a fixed stride of 0 or 1"},
        {"dense:m=4,n=4,k=8+input:shape=4x8,varying=0,y=x*x", "does not go with 'varying'"},
        {"dense:m=4,n=4,k=8+input:shape=4x8,x_type=i8,y=f32(x)", "in f32 throughout"},
        {"dense:m=4,n=4,k=8+load:y=x*x", "only a pool or a gather"},
        {"pool:c=4,h=8,w=8,k=2,mean=1,x_type=i8", "it sums in f32"},
        {"pool:c=4,h=8,w=8,k=2,mean=1+store:y=i8(x)", "the rounding of a sum"},
        {"gather:length=4,count=4+load:y=x+x1", "of one element"},
        {"expression:shape=4x8,y=less(x,1)+1", "does not take an operand of that type"},
        {"expression:shape=8,y=sum(x)", "two or three axes"},
        {"expression:shape=4x8,y=sum(sum(x))", "does not vary"},
        {"expression:shape=4x8,y=floor(exp(x))", "'floor' would magnify"},
        {"expression:shape=4x8,y=1/(x-sum(x))", "'/' would magnify"},
        {"matmul:m=1", "unknown operator 'matmul'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(workload_parse(&test_arena, cases[i][0], &(struct task){0}, &test_error), cases[i][1]);
        assert_contains(test_error.text, "example");
    }
    assert_fails(workload_parse(&test_arena, "reduction:length=8", &(struct task){0}, &test_error), "nothing to tune");
}

/* Straight from the definition. */
static double convolve_at(const struct conv2d *conv, const float *x, const float *w, int64_t index)
{
    const struct window *v = &conv->vertical, *h = &conv->horizontal;
    int64_t filter = index % conv->filters, pixel = index / conv->filters, run = conv->channels / conv->groups;
    int64_t column = pixel % window_outputs(h), row = pixel / window_outputs(h) % window_outputs(v),
            image = pixel / window_outputs(h) / window_outputs(v);
    int64_t plane = MAX(v->input * h->input, conv->x_pitch);
    double sum = 0;
    for (int64_t k = 0; k < v->size * h->size * run; k++) {
        int64_t down = row * v->stride - v->pad_before + k / run / h->size * v->dilation,
                across = column * h->stride - h->pad_before + k / run % h->size * h->dilation;
        int64_t channel = filter / (conv->filters / conv->groups) * run + k % run;
        if (down >= 0 && down < v->input && across >= 0 && across < h->input)
            sum += (double)x[conv->x_planar ? (image * conv->channels + channel) * plane + down * h->input + across
                                            : ((image * v->input + down) * h->input + across) *
                                                      MAX(conv->channels, conv->x_pitch) +
                                                  channel] *
                   w[filter * v->size * h->size * run + k];
    }
    return sum;
}

static double follow_at(const struct task *task, float *const operands[], int64_t pixel, int64_t channel)
{
    struct conv2d tail = pair_tail(task).conv;
    const struct window *v = &tail.vertical, *h = &tail.horizontal;
    bool pools = task->kind == &max_pool_pair_kind;
    int64_t strip = pixel / window_outputs(h);
    double result = pools ? -INFINITY : 0;
    for (int64_t tap = 0; tap < v->size * h->size; tap++) {
        int64_t down = strip % window_outputs(v) * v->stride - v->pad_before + tap / h->size,
                across = pixel % window_outputs(h) * h->stride - h->pad_before + tap % h->size;
        if (down < 0 || down >= v->input || across < 0 || across >= h->input)
            continue;
        int64_t index = ((strip / window_outputs(v) * v->input + down) * h->input + across) * tail.channels + channel;
        double value = convolve_at(&task->conv, operands[OPERAND_X], operands[OPERAND_W], index);
        result = pools ? fmax(result, value) : result + value * operands[OPERAND_NEXT_W][tap * tail.channels + channel];
    }
    return result;
}

static void check_element(const struct task *task, float *const operands[], int64_t index)
{
    int64_t pitch = conv_y_pitch(&task->conv), pixel = index / pitch, channel = index % pitch;
    if (channel >= task->conv.filters) {
        assert_true(isnan(operands[OPERAND_Y][index]));
        return;
    }
    double wanted = task->kind->follows ? follow_at(task, operands, pixel, channel)
                                        : convolve_at(&task->conv, operands[OPERAND_X], operands[OPERAND_W],
                                                      pixel * task->conv.filters + channel);
    assert_true(fabs(operands[OPERAND_Y][index] - wanted) < 1e-5);
}

TEST(the_blocked_reference_is_a_convolution)
{
    struct random random = {2};
    for (int checked = 0; checked < 120;) {
        struct task task = random_task(&random);
        if (task.kind == &dense_kind || task.type != TYPE_F32)
            continue;
        task.epilogue = task.follower.epilogue = (struct epilogue){0};
        void *operands[OPERAND_COUNT];
        task_trial_operands(&test_arena, &task, operands);
        task_compute(&test_arena, &task, operands);
        for (int64_t i = 0; i < task_elements(&task, OPERAND_Y); i += 23)
            check_element(&task, (float *const *)operands, i);
        checked++;
    }
}

int run_workload_tests(void)
{
    const struct CMUnitTest workloads[] = {UNIT_TEST(equal_tasks_have_one_spelling), UNIT_TEST(so_do_equal_expressions),
                                           UNIT_TEST(a_spelling_reads_back_as_its_task),
                                           UNIT_TEST(mistakes_name_the_field),
                                           UNIT_TEST(the_blocked_reference_is_a_convolution)};
    return cmocka_run_group_tests(workloads, NULL, NULL);
}
