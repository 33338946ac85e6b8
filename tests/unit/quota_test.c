#include "common/base/file.h"
#include "common/runtime/quota.h"
#include "tests/unit/unit.h"

#include <limits.h>

static void put(const char *folder, const char *name, const char *content)
{
    assert_ok(make_folders(test_path(folder), 0700, &test_error));
    test_file(arena_printf(&test_arena, "%s/%s", folder, name), content);
}

/* `kind` is the end of the mount's line. */
static const char *mount_line(const char *root, const char *folder, const char *kind)
{
    return arena_printf(&test_arena, "30 1 0:26 %s %s rw,nosuid shared:9 - %s\n", root, test_path(folder), kind);
}

static int quota_with(const char *groups, const char *mounts)
{
    put("process", "cgroup", groups);
    put("process", "mountinfo", mounts);
    return quota_in_cores(test_path("process"));
}

TEST(the_least_quota_of_the_enclosing_groups_counts)
{
    const char *mount = mount_line("/", "v2", "cgroup2 cgroup2 rw");
    put("v2/pod", "cpu.max", "250000 100000\n");
    put("v2/pod/wide", "cpu.max", "800000 100000\n");
    put("v2/pod/wide/open", "cpu.max", "max 100000\n");
    put("v2/pod/a:b", "cpu.max", "1000 50000\n");

    assert_int_equal(quota_with("0::/pod/wide/open\n", mount), 3);
    assert_int_equal(quota_with("0::/pod/a:b\n", mount), 1);
    assert_int_equal(quota_with("0::/\n", mount), INT_MAX);
}

TEST(a_container_sees_its_own_group_as_the_root)
{
    put("own root", "cpu.max", "200000 100000\n");
    const char *mount = mount_line("/", "own\\040root", "cgroup2 cgroup2 rw");
    assert_int_equal(quota_with("0::/\n", mount), 2);
    assert_int_equal(quota_with("0::/../other\n", mount), INT_MAX);
}

TEST(version_1_is_found_among_other_hierarchies)
{
    put("v1", "cpu.cfs_quota_us", "400000\n");
    put("v1", "cpu.cfs_period_us", "100000\n");
    put("v1/open", "cpu.cfs_quota_us", "-1\n");
    put("v1/open/job", "cpu.cfs_quota_us", "100000\n");
    put("v1/open/job", "cpu.cfs_period_us", "50000\n");
    const char *mounts = arena_printf(&test_arena, "%s%s%s", mount_line("/", "sets", "cgroup cgroup rw,cpuset"),
                                      mount_line("/", "unified", "cgroup2 cgroup2 rw"),
                                      mount_line("/docker/1", "v1", "cgroup cgroup rw,cpu,cpuacct"));

    assert_int_equal(quota_with("5:cpuset:/docker/1/open/job\n4:cpu,cpuacct:/docker/1\n0::/\n", mounts), 4);
    assert_int_equal(quota_with("4:cpu,cpuacct:/docker/1/open\n", mounts), 4);
    assert_int_equal(quota_with("4:cpu,cpuacct:/docker/1/open/job\n", mounts), 2);
    assert_int_equal(quota_with("4:cpu,cpuacct:/docker/12\n", mounts), INT_MAX);
}

TEST(what_cannot_be_read_is_no_limit)
{
    put("odd", "cpu.max", "100000\n");
    assert_int_equal(quota_with("0::/\n", mount_line("/", "odd", "cgroup2 cgroup2 rw")), INT_MAX);
    assert_int_equal(quota_with("\n0\n0:\n0::/\n", "\n1 2 3 \\0\n- cgroup2\n"), INT_MAX);
    assert_int_equal(quota_in_cores(test_path("nowhere")), INT_MAX);
}

int run_quota_tests(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(the_least_quota_of_the_enclosing_groups_counts),
        UNIT_TEST(a_container_sees_its_own_group_as_the_root),
        UNIT_TEST(version_1_is_found_among_other_hierarchies),
        UNIT_TEST(what_cannot_be_read_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
