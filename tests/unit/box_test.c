/* A kernel that is made for one set of sizes is right at any other that its box allows, and stays within its tensors.
 */
#include "common/base/text.h"
#include "host/task/box.h"
#include "host/task/workload.h"
#include "tests/unit/kernel_checks.h"
#include "tests/unit/random_task.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static long rounds(long usual)
{
    const char *factor = getenv("RANDOM_ROUNDS");
    return usual * (factor ? strtol(factor, NULL, 10) : 1);
}

/* The two vary in the same numbers. */
static void check_at(struct task tuned, const struct task *live, const char *template, struct random *random)
{
    struct box box = *tuned.box;
    for (int i = 0; i < MAX_BOX; i++) {
        assert_int_equal(box.numbers[i].varies, task_varies_in(live, i));
        box.numbers[i].most = MAX(box.numbers[i].most, live->box->numbers[i].most);
    }
    tuned.box = &box;
    const char *target = test_targets[random_below(random, TEST_TARGETS)];
    check_kernel(space_for(&tuned, target, 1 + (int)random_below(random, 4)), live, template, random);
    arena_free(&test_arena);
}

/* Gives each number that varies a value from `least` up to twice its own. False if the task cannot have those. */
static bool resize(struct task *task, const char *varying, int least, struct random *random)
{
    struct error why;
    if (!box_parse(&test_arena, varying, task, &why) || !task->box)
        return false;
    int64_t *numbers[MAX_BOX];
    for (int i = 0, count = task->kind->numbers(task, numbers); i < count; i++) {
        bool is_padding = task->kind != &dense_kind && task->kind != &gather_kind && i >= WINDOW_PADS;
        if (task_varies_in(task, i))
            *numbers[i] = least - is_padding + random_below(random, 2 * (int)*numbers[i] + 1);
    }
    return box_parse(&test_arena, varying, task, &why) && task_check(task, &why);
}

static bool check_resized(struct task task, const char *template, struct random *random)
{
    struct text varying = {.arena = &test_arena};
    for (int i = 0, count = task.kind->numbers(&task, (int64_t *[MAX_BOX]){0}); i < count; i++)
        if (random_below(random, i < WINDOW_PADS ? 2 : 5) == 0)
            text_add(&varying, "%s%d", varying.length ? ":" : "", i);
    struct task live = task;
    if (!varying.length || !resize(&task, varying.data, 2, random) || !resize(&live, varying.data, 1, random))
        return false;
    check_at(task, &live, template, random);
    return true;
}

TEST(layers_of_every_type_take_their_sizes_at_run_time)
{
    struct random random = {21};
    for (long done = 0; done < rounds(70);)
        done += check_resized(random_task(&random), NULL, &random);
}

TEST(so_do_fast_methods_pools_and_gathers)
{
    static const char *const cases[][2] = {
        {"conv2d:c=19,h=9,w=10,o=21,k=3,pad=1,bias=1", "conv2d.winograd"},
        {"conv2d:n=2,c=6,h=12,w=14,o=24,k=3,stride=2,pad=1", "conv2d.winograd"},
        {"conv2d:n=2,c=5,h=6,w=9,o=20,k=3,stride=2,pad=1,bias=1", "conv2d.rows"},
        {"conv2d:c=40,h=4,w=7,o=9,k=5,pad=2,type=half", "conv2d.rows"},
        {"pool:n=2,c=37,h=9,w=8,k=3,stride=2,pad=1"},
        {"pool:c=20,h=9,w=8,kh=2,kw=3,pad_w=1,y_pitch=23,mean=1"},
        {"gather:outer=3,length=5,inner=45,count=9,taps=4"},
    };
    struct random random = {22};
    for (long done = 0; done < rounds(3L * COUNT_OF(cases));) {
        const char *const *own = cases[done % COUNT_OF(cases)];
        struct task task;
        assert_ok(workload_parse(&test_arena, own[0], &task, &test_error));
        done += check_resized(task, own[1], &random);
    }
}

static struct task parse_at(const char *const parts[3], int64_t first, int64_t second)
{
    struct task task;
    const char *text =
        arena_printf(&test_arena, "%s%lld%s%lld%s", parts[0], (long long)first, parts[1], (long long)second, parts[2]);
    assert_ok(workload_parse(&test_arena, text, &task, &test_error));
    return task;
}

TEST(so_do_attention_expressions_and_strassens_method)
{
    static const char *const cases[][4] = {
        {"attention:heads=2,m=70,n=70,k=20,v=24,mask_rows=70,live_m=", ",live_n=", ""},
        {"attention:batch=2,m=70,n=70,k=8,v=9,fill_rows=1,zero_nan=1,live_m=", ",live_n=", ",varying=0"},
        {"attention:heads=4,m=70,n=70,k=16,v=8,group=2,heads_first=1,half_cache=1,mask_rows=70,live_m=", ",live_n=",
         ""},
        {"expression:shape=", "x", ",varying=0:1,t1=exp(x-highest(x)),y=t1/sum(t1)"},
        {"expression:shape=3x", "x", ",varying=1:2,t1=x-sum(x)/7,y=t1/sqrt(sum(t1*t1)+1e-05)"},
        {"expression:shape=", "x", ",varying=0:1,y=lowest(x)"},
        {"expression:shape=", "x", ",varying=0:1,x1=0:1,y=gate(x,x)*x1"},
        {"conv2d:c=64,h=", ",w=", ",o=65,k=1,residual=1,varying=1:2", "conv2d.strassen"},
    };
    struct random random = {23};
    for (long i = 0; i < rounds(4L * COUNT_OF(cases)); i++) {
        const char *const *own = cases[i % COUNT_OF(cases)];
        int most = own[3] ? 9 : 66;
        int64_t sizes[4];
        for (int j = 0; j < COUNT_OF(sizes); j++)
            sizes[j] = (j < 2 ? 4 : own[0][0] == 'e' ? 2 : 1) + random_below(&random, most);
        struct task live = parse_at(own, sizes[2], sizes[3]);
        check_at(parse_at(own, sizes[0], sizes[1]), &live, own[3], &random);
    }
}

int run_box_tests(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(layers_of_every_type_take_their_sizes_at_run_time),
                                       UNIT_TEST(so_do_fast_methods_pools_and_gathers),
                                       UNIT_TEST(so_do_attention_expressions_and_strassens_method)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
