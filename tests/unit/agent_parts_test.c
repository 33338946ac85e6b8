#include "agent/run/timing.h"
#include "common/base/file.h"
#include "tests/unit/unit.h"

/* A kernel whose every call takes the same time, on a clock that only counts. */
struct steady {
    struct timed timed;
    double seconds;
    uint32_t intervals[16];
    int count, preempted_run;
};

static double run_steady(struct timed *timed, uint32_t count)
{
    struct steady *steady = (struct steady *)timed;
    steady->intervals[steady->count++ % 16] = count;
    timed->preempted = steady->count == steady->preempted_run;
    return count * steady->seconds * (timed->preempted ? 3 : 1);
}

TEST(each_repeat_is_number_calls)
{
    struct steady steady = {.timed.run = run_steady, .seconds = 0.5};
    wire_Verdict verdict = {0};
    time_calls(&steady.timed, &(wire_Timing){.number = 4, .repeat = 3}, 0.5, &verdict);
    assert_int_equal(steady.count, 3);
    assert_memory_equal(steady.intervals, ((uint32_t[]){4, 4, 4}), 3 * sizeof(uint32_t));
    assert_int_equal(verdict.seconds_count, 3);
    assert_true(verdict.seconds[2] == 0.5);
}

TEST(a_short_interval_is_dropped_and_the_larger_number_carries_on)
{
    struct steady steady = {.timed.run = run_steady, .seconds = 0.0625};
    wire_Verdict verdict = {0};
    time_calls(&steady.timed, &(wire_Timing){.number = 1, .repeat = 2, .min_repeat_ms = 1000}, 0.0625, &verdict);
    assert_memory_equal(steady.intervals, ((uint32_t[]){1, 17, 17}), 3 * sizeof(uint32_t));
    assert_int_equal(verdict.seconds_count, 2);

    steady.count = 0;
    verdict = (wire_Verdict){0};
    time_calls(&steady.timed, &(wire_Timing){.number = 15, .repeat = 1, .min_repeat_ms = 1000}, 0.0625, &verdict);
    assert_int_equal(verdict.number, 25); /* 17 would do, but it grows by at least 1.618 */
}

TEST(a_hopeless_kernel_is_cut_after_one_call)
{
    struct steady steady = {.timed.run = run_steady, .seconds = 1};
    wire_Verdict verdict = {0};
    time_calls(&steady.timed, &(wire_Timing){.number = 1, .repeat = 3, .cutoff = 0.1}, 1, &verdict);
    assert_int_equal(verdict.outcome, wire_Verdict_Outcome_TOO_SLOW);
    assert_int_equal(steady.count, 0);
}

TEST(a_middling_kernel_is_cut_after_one_interval_which_evictions_help_to_fill)
{
    struct steady steady = {.timed = {run_steady, .between_calls = 0.01}, .seconds = 1e-3};
    wire_Timing timing = {.number = 1, .repeat = 3, .min_repeat_ms = 5, .cutoff = 2e-3, .second_cutoff = 9e-4};
    wire_Verdict verdict = {0};
    time_calls(&steady.timed, &timing, 1e-3, &verdict);
    assert_int_equal(verdict.outcome, wire_Verdict_Outcome_TOO_SLOW);
    assert_true(verdict.seconds_count == 1 && verdict.number == 1 && verdict.seconds[0] == 1e-3);
}

TEST(an_interval_that_lost_its_core_is_taken_again)
{
    struct steady steady = {.timed.run = run_steady, .seconds = 1e-3, .preempted_run = 2};
    wire_Verdict verdict = {0};
    time_calls(&steady.timed, &(wire_Timing){.number = 1, .repeat = 1}, 1e-3, &verdict);
    assert_true(steady.count == 3 && verdict.seconds[0] == 1e-3 && verdict.unspoiled);
}

TEST(a_cold_first_call_does_not_cut_a_quick_kernel)
{
    struct steady steady = {.timed.run = run_steady, .seconds = 1e-5};
    wire_Verdict verdict = {0};
    time_calls(&steady.timed, &(wire_Timing){.number = 1, .repeat = 3, .cutoff = 2e-5}, 1e-3, &verdict);
    assert_int_equal(verdict.outcome, wire_Verdict_Outcome_OK);
}

int run_agent_part_tests(void)
{
    const struct CMUnitTest agent_parts[] = {
        UNIT_TEST(each_repeat_is_number_calls),
        UNIT_TEST(a_short_interval_is_dropped_and_the_larger_number_carries_on),
        UNIT_TEST(a_hopeless_kernel_is_cut_after_one_call),
        UNIT_TEST(a_middling_kernel_is_cut_after_one_interval_which_evictions_help_to_fill),
        UNIT_TEST(an_interval_that_lost_its_core_is_taken_again),
        UNIT_TEST(a_cold_first_call_does_not_cut_a_quick_kernel)};
    return cmocka_run_group_tests(agent_parts, NULL, NULL);
}
