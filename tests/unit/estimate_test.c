#include "host/cost/estimate.h"
#include "host/template/parts/tiling.h"
#include "tests/unit/unit.h"

static const char least_profile[] = "arch = aarch64\nllvm_cpu = generic\nfeatures = neon\nvector_bytes = 16\n"
                                    "vector_registers = 32\nl1 = 32K\nl2 = 256K\n";

static struct target target_named(const char *name)
{
    struct target target;
    assert_ok(target_load(name, &target, &test_error));
    return target;
}

static const char *profile_with(const char *lines)
{
    return test_file("own.profile", arena_printf(&test_arena, "%s%s\n", least_profile, lines));
}

static double speedup_on_four(const char *name, struct work work)
{
    struct target target = target_named(name);
    return work_cycles(&target, &work, 1) / work_cycles(&target, &work, 4);
}

TEST(a_profile_has_the_usual_costs_but_for_those_that_it_gives)
{
    struct target usual = target_named("aarch64"), plain = target_named(profile_with(""));
    assert_memory_equal(&plain.costs, &usual.costs, sizeof usual.costs);
    assert_true(plain.needs_prefetch && !plain.large_cache);

    struct target own = target_named(profile_with("l1_miss_cycles = 3.5\nlarge_cache = 1\nneeds_prefetch = 0"));
    usual.costs.l1_miss = 3.5;
    assert_memory_equal(&own.costs, &usual.costs, sizeof usual.costs);
    assert_true(!own.needs_prefetch && own.large_cache);
}

TEST(a_cost_must_be_a_number_in_its_range)
{
    static const char *const lines[] = {"bus_growth = 2", "bus_growth = -1", "bus_growth = nan", "bus_growth = fast"};
    struct target target;
    for (int i = 0; i < COUNT_OF(lines); i++)
        assert_fails(target_load(profile_with(lines[i]), &target, &test_error),
                     "own.profile: bus_growth must be a number from 0 to 1");
}

TEST(threads_share_arithmetic_by_whole_items)
{
    assert_float_equal(speedup_on_four("rpi4", (struct work){.tile_cycles = 1e9, .items = 8}), 4, 0.01);
    assert_float_equal(speedup_on_four("rpi4", (struct work){.tile_cycles = 1e9, .items = 5}), 2.5, 0.01);
    assert_true(speedup_on_four("rpi4", (struct work){.tile_cycles = 1000, .items = 8}) < 1);
}

TEST(threads_share_one_bus)
{
    struct work copy = {.bus_bytes = 1e9, .items = 8};
    assert_float_equal(speedup_on_four("rpi4", copy), 1, 0.01);
    assert_float_equal(speedup_on_four("x86-64-v3", copy), 2, 0.01);
}

TEST(tensors_stay_in_a_cache_that_has_room_for_them)
{
    const double weights = 1000, small = 300 * KIB, large = 8 * MIB;
    struct target pi = target_named("rpi4"), pc = target_named("x86-64-v3");
    assert_true(layer_bus_bytes(&pi, 1, weights, small) == weights);
    assert_true(layer_bus_bytes(&pi, 4, weights, small) == weights);
    assert_true(layer_bus_bytes(&pi, 1, weights, large) > large);
    assert_true(layer_bus_bytes(&pc, 4, weights, large) == weights);
}

TEST(an_in_order_core_gains_by_splitting_its_loads)
{
    struct target target = target_named("rpi3");
    struct step plain = {.dot = dot_named("fma"), .rows = 8, .vectors = 2, .unroll = 4}, split = plain;
    split.pipelined = true;
    assert_true(step_cycles(&target, &split, MISSES_COUNTED) < step_cycles(&target, &plain, MISSES_COUNTED));
    assert_true(step_cycles(&target, &split, MISSES_USUAL) < step_cycles(&target, &plain, MISSES_USUAL));
}

TEST(prefetching_follows_the_profile_and_not_the_architecture)
{
    struct target board = target_named(profile_with("")), server = target_named(profile_with("needs_prefetch = 0"));
    assert_true(usual_prefetch(&(struct arithmetic){.target = &board}) > 0);
    assert_int_equal(usual_prefetch(&(struct arithmetic){.target = &server}), 0);
}

int run_estimate_tests(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_profile_has_the_usual_costs_but_for_those_that_it_gives),
        UNIT_TEST(a_cost_must_be_a_number_in_its_range),
        UNIT_TEST(threads_share_arithmetic_by_whole_items),
        UNIT_TEST(threads_share_one_bus),
        UNIT_TEST(tensors_stay_in_a_cache_that_has_room_for_them),
        UNIT_TEST(an_in_order_core_gains_by_splitting_its_loads),
        UNIT_TEST(prefetching_follows_the_profile_and_not_the_architecture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
