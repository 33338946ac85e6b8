#include "common/base/file.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

struct arena test_arena;
struct error test_error;
static char folder[] = "/tmp/hone-unit-XXXXXX";

static void ignore(struct listener *listener, const char *text)
{
    (void)listener, (void)text;
}

struct listener test_listener = {ignore};

int end_test(void **state)
{
    (void)state;
    arena_free(&test_arena);
    test_error = (struct error){0};
    return 0;
}

void fail_with(const char *message, const char *file, int line)
{
    print_error("%s\n", message);
    _fail(file, line);
    abort();
}

void expect_text(const char *text, const char *part, const char *file, int line)
{
    if (!strstr(text, part))
        fail_with(arena_printf(&test_arena, "'%s' is not in: %s", part, text), file, line);
}

const char *test_path(const char *name)
{
    return arena_printf(&test_arena, "%s/%s", folder, name);
}

const char *test_file(const char *name, const char *content)
{
    assert_ok(file_replace(test_path(name), bytes_of(content), 0600, &test_error));
    return test_path(name);
}

/* An argument picks tests by a pattern for their names, such as '*winograd*'. */
int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!mkdtemp(folder))
        return 1;
    int failures = run_base_tests() + run_workload_tests() + run_agent_part_tests() + run_sensor_tests() +
                   run_core_tests() + run_refusal_tests() + run_revocation_tests() + run_sample_tests() +
                   run_code_tests() + run_search_tests() + run_tuning_tests() + run_log_tests() + run_pragma_tests() +
                   run_graph_tests() + run_template_tests() + run_box_tests() + run_round_once_tests() +
                   run_memory_tests() + run_quota_tests() + run_estimate_tests() + run_quantized_file_tests();
    remove_tree(folder);
    return failures != 0;
}
