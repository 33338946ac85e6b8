#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "host/fleet/listener.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* For the test that is running. Both are cleared after each. */
extern struct arena test_arena;
extern struct error test_error;
/* Ignores what it hears. */
extern struct listener test_listener;

int end_test(void **state);
#define UNIT_TEST(function) cmocka_unit_test_teardown(function, end_test)
#define TEST(function) static void function(__attribute__((unused)) void **state)

void expect_text(const char *text, const char *part, const char *file, int line);
_Noreturn void fail_with(const char *message, const char *file, int line);

#define assert_contains(text, part) expect_text(text, part, __FILE__, __LINE__)
#define assert_ok(call) ((call) ? (void)0 : fail_with(test_error.text, __FILE__, __LINE__))
#define assert_fails(call, part)                                                                                       \
    ((call) ? fail_with("it succeeded: " #call, __FILE__, __LINE__) : assert_contains(test_error.text, part))

/* A path in a folder that is removed when the tests end. */
const char *test_path(const char *name);
/* Writes a file there, and returns its path. */
const char *test_file(const char *name, const char *content);

int run_base_tests(void);
int run_workload_tests(void);
int run_agent_part_tests(void);
int run_sensor_tests(void);
int run_core_tests(void);
int run_refusal_tests(void);
int run_revocation_tests(void);
int run_code_tests(void);
int run_estimate_tests(void);
int run_search_tests(void);
int run_tuning_tests(void);
int run_log_tests(void);
int run_pragma_tests(void);
int run_graph_tests(void);
int run_template_tests(void);
int run_box_tests(void);
int run_round_once_tests(void);
int run_memory_tests(void);
int run_quota_tests(void);
int run_quantized_file_tests(void);
int run_sample_tests(void);
