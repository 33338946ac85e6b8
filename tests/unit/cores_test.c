#include "common/base/cores.h"
#include "common/base/file.h"
#include "tests/unit/unit.h"

static void show(const char *file, const char *value)
{
    const char *name = arena_printf(&test_arena, "cores/devices/%s", file);
    assert_ok(make_folders(path_folder(&test_arena, test_path(name)), 0700, &test_error));
    test_file(name, value);
}

static void show_for(int core, const char *file, const char *value)
{
    show(arena_printf(&test_arena, "system/cpu/cpu%d/%s", core, file), value);
}

static void pair_up(int first, int second)
{
    const char *list = arena_printf(&test_arena, "%d%c%d\n", first, second == first + 1 ? '-' : ',', second);
    show_for(first, "topology/thread_siblings_list", list);
    show_for(second, "topology/thread_siblings_list", list);
}

static cpu_set_t range(int first, int last)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int core = first; core <= last; core++)
        CPU_SET(core, &set);
    return set;
}

static const char *order_among(int first, int last)
{
    cpu_set_t allowed = range(first, last);
    struct cores cores = cores_choose(test_path("cores"), &allowed);
    assert_int_equal(cores.count + cores.left_out, last - first + 1);
    struct text text = {.arena = &test_arena};
    for (int i = 0; i < cores.count; i++)
        text_join(&text, " ", arena_printf(&test_arena, "%d", cores.order[i]));
    return text_string(&text);
}

static const char *spare_among(int count, int threads)
{
    cpu_set_t allowed = range(0, count - 1), spare = cores_spare(test_path("cores"), &allowed, threads);
    struct text text = {.arena = &test_arena};
    for (int core = 0; core < count; core++)
        if (CPU_ISSET(core, &spare))
            text_join(&text, " ", arena_printf(&test_arena, "%d", core));
    return text_string(&text);
}

TEST(a_hybrid_laptop_measures_on_its_fastest_kind_and_compiles_on_the_rest)
{
    remove_tree(test_path("cores"));
    show("cpu_core/cpus", "0-3\n");
    show("cpu_atom/cpus", "4-5\n");
    show("cpu_lowpower/cpus", "6-7\n");
    pair_up(0, 1);
    pair_up(2, 3);
    assert_string_equal(order_among(0, 7), "3 1 2 0");
    assert_string_equal(order_among(4, 7), "5 4");
    assert_string_equal(order_among(6, 7), "7 6");
    assert_string_equal(spare_among(8, 0), "0 1 2 3 4 5 6 7");
    assert_string_equal(spare_among(8, 1), "0 1 4 5 6 7");
    assert_string_equal(spare_among(8, 4), "4 5 6 7");
}

TEST(siblings_come_last_however_they_are_numbered)
{
    remove_tree(test_path("cores"));
    for (int core = 0; core < 3; core++)
        pair_up(core, core + 3);
    assert_string_equal(order_among(0, 5), "5 4 3 2 1 0");
    assert_string_equal(order_among(0, 3), "3 2 1 0");
    assert_string_equal(spare_among(6, 2), "0 3");
    assert_string_equal(spare_among(6, 3), "");
}

TEST(compact_cores_are_known_by_their_top_clock)
{
    static const char *const clocks[] = {"5100000", "4900000", "3300000", "3300000"};
    remove_tree(test_path("cores"));
    for (int core = 0; core < COUNT_OF(clocks); core++)
        show_for(core, "cpufreq/cpuinfo_max_freq", clocks[core]);
    assert_string_equal(order_among(0, 3), "1 0");
}

int run_core_tests(void)
{
    const struct CMUnitTest cores[] = {
        UNIT_TEST(a_hybrid_laptop_measures_on_its_fastest_kind_and_compiles_on_the_rest),
        UNIT_TEST(siblings_come_last_however_they_are_numbered),
        UNIT_TEST(compact_cores_are_known_by_their_top_clock),
    };
    return cmocka_run_group_tests(cores, NULL, NULL);
}
