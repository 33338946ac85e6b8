/* Templates, the loop IR and the emitter, without an agent. */

#include "common/runtime/pool.h"
#include "common/wire/blob.h"
#include "host/candidate/search_space.h"
#include "host/codegen/native.h"
#include "host/loop/build.h"
#include "host/loop/print.h"
#include "host/loop/verify.h"
#include "host/template/bilinear/toom_cook.h"
#include "tests/unit/random_task.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <time.h>

TEST(every_default_and_random_config_lowers_to_sound_ir)
{
    static const char *const names[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", "rpi3", "rpi4-32"};
    struct random random = {3};
    for (int i = 0; i < 300; i++) {
        struct target target;
        struct task task = random_task(&random);
        tunable_list tunables = {0};
        tunables_add_task(&test_arena, &tunables, &task);
        assert_ok(target_load(names[i % COUNT_OF(names)], &target, &test_error));
        const struct search_space *search_space =
            search_space_create(&test_arena, tunables.items, &target, 1 + i % 4, &test_error);
        assert_ok(search_space);
        assert_true(search_space->default_count == search_space->domain.family_count || task.type != TYPE_F32);
        struct search search = search_create(&test_arena, &search_space->domain, (uint64_t)i);
        struct candidate candidate = search_space->defaults[0];
        for (int j = 0; j < 4 && (j < search_space->default_count || search_take_random(&search, &candidate)); j++) {
            candidate = j < search_space->default_count ? search_space->defaults[j] : candidate;
            struct features features;
            assert_ok(kernel_verify(search_space_lower(&test_arena, search_space, &candidate), &test_error));
            assert_ok(kernel_verify(search_space_lower_packing(&test_arena, search_space, &candidate), &test_error));
            search_space->domain.describe(&search_space->domain, &candidate, &features);
            for (int feature = 0; feature < FEATURE_COUNT; feature++)
                assert_true(isfinite(features.values[feature]));
        }
        arena_free(&test_arena);
    }
}

TEST(the_verifier_finds_a_variable_out_of_scope)
{
    struct builder b = ir_begin(&test_arena, 4);
    const struct array *y = ir_array(&b, STORAGE_PARAMETER, "y", DTYPE_F32, 64);
    ir_stage(&b, "broken", 2);
    expr i = ir_loop(&b, "i", 4);
    ir_end(&b);
    ir_store(&b, y, i, 4, ir_zeros(&b));
    ir_end(&b);
    assert_fails(kernel_verify(b.kernel, &test_error), "outside its scope");
}

static void run_natively(const struct kernel *kernel, void *const parameters[])
{
    const struct native_kernel *native = native_compile(&test_arena, kernel, &test_error);
    assert_ok(native);
    native_run(native, parameters);
}

TEST(tables_and_shuffles_print_and_run)
{
    struct builder b = ir_begin(&test_arena, 4);
    const struct array *x = ir_array(&b, STORAGE_PARAMETER, "x", DTYPE_F32, 4),
                       *y = ir_array(&b, STORAGE_PARAMETER, "y", DTYPE_F32, 4);
    const struct array *table = ir_table(&b, "table", DTYPE_F32, (const float[]){5, 6, 7, 8}, 4);
    expr zero = ir_stage(&b, "mix", 1);
    ir_store(&b, y, zero, 3,
             ir_shuffle(&b, ir_load(&b, x, zero, 4), ir_load(&b, table, zero, 4), (const int[]){7, 0, 5, 1}, 4));
    ir_end(&b);
    struct text text = {.arena = &test_arena};
    kernel_print(&text, "f", b.kernel);
    assert_contains(text.data, "y[0 : 3] = shuffle(x[0 : 4], table[0 : 4], 7 0 5 1)");
    float out[4] = {0};
    run_natively(b.kernel, (void *[]){(float[]){1, 2, 3, 4}, out});
    assert_true(out[0] == 8 && out[1] == 1 && out[2] == 6 && out[3] == 0);
}

static void count_visits(void *const *captures, int32_t begin, int32_t end, int32_t thread)
{
    int *visits = captures[0], *last_thread = captures[1];
    for (int32_t i = begin; i < end; i++) {
        visits[i]++;
        last_thread[i] = thread;
    }
}

/* With more threads than cores, offers are often withdrawn; after a pause, the threads are asleep. */
TEST(the_pool_runs_each_item_once_on_no_more_threads_than_asked)
{
    static struct pool pool;
    struct random random = {7};
    assert_true(pool_start(&pool, 6, NULL));
    for (int loop = 0; loop < 5000; loop++) {
        int visits[200] = {0}, threads[200] = {0}, count = 1 + random_below(&random, 200), most = 1 + loop % 7;
        if (loop % 1000 == 999)
            nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
        pool.services.parallel_for(&pool.services, count_visits, (void *[]){visits, threads}, count, most);
        for (int i = 0; i < COUNT_OF(visits); i++)
            assert_true(visits[i] == (i < count) && threads[i] < MIN(most, 6));
    }
    pool_stop(&pool);
}

static double apply_row(const struct matrix *matrix, int row, const double values[])
{
    double sum = 0;
    for (int i = 0; i < matrix->columns; i++)
        sum += matrix->at[row][i] * values[i];
    return sum;
}

static void check_filtering(const struct filtering *f, int taps, int stride, struct random *random)
{
    double x[MAX_MATRIX_SIZE], w[MAX_MATRIX_SIZE], products[MAX_MATRIX_SIZE] = {0};
    for (int i = 0; i < MAX_MATRIX_SIZE; i++) {
        x[i] = random_unit(random);
        w[i] = random_unit(random);
    }
    for (int point = 0; point < f->points; point++)
        products[point] = apply_row(&f->in, point, x) * apply_row(&f->weights, point, w);
    for (int output = 0; output < f->outputs; output++) {
        double wanted = 0;
        for (int tap = 0; tap < taps; tap++)
            wanted += x[output * stride + tap] * w[tap];
        assert_true(fabs(apply_row(&f->out, output, products) / (double)f->divisor - wanted) < 1e-11);
    }
}

TEST(every_minimal_filtering_is_exact)
{
    struct random random = {8};
    struct filtering f;
    for (int i = 0; i < 7 * 14 * 2; i++) {
        int outputs = 1 + i % 7, taps = 1 + i / 7 % 14, stride = 1 + i / (7 * 14);
        if (!filtering_create(outputs, taps, stride, &f))
            continue;
        assert_int_equal(f.points, filtering_points(outputs, taps, stride));
        check_filtering(&f, taps, stride, &random);
        if (filtering_create_whole(outputs, taps, stride, 15, &f))
            check_filtering(&f, taps, stride, &random);
    }
    assert_true(filtering_create(6, 3, 1, &f) && f.points == 8);
    assert_false(filtering_create(7, 3, 1, NULL));
}

/* Whether some config of Winograd's method has a patch of this size. */
static bool offers_patch(int64_t channels, int64_t height, int64_t width)
{
    const struct window axis = {48, 3, 1, 1, 1, 1};
    struct target target;
    tunable_list tunables = {0};
    tunables_add_task(&test_arena, &tunables,
                      &(struct task){&conv2d_kind, .conv = {1, channels, 32, 1, .vertical = axis, axis}});
    assert_ok(target_load("rpi4", &target, &test_error));
    const struct search_space *search_space = search_space_create(&test_arena, tunables.items, &target, 1, &test_error);
    struct candidate candidate = {.family = (uint8_t)(search_space->domain.family_count - 1)};
    const struct space *space = &search_space->domain.spaces[candidate.family];
    assert_string_equal(search_space_template_name(search_space, candidate.family), "conv2d.winograd");
    for (int i = 0; i < space->count; i++)
        if (text_starts(space->knobs[i].name, "patch_"))
            config_set_at_most(space, &candidate.config, i, text_ends(space->knobs[i].name, "height") ? height : width);
    return search_space->domain.valid(&search_space->domain, &candidate);
}

TEST(large_patches_are_only_for_layers_where_they_are_accurate)
{
    assert_true(offers_patch(16, 6, 6) && offers_patch(64, 6, 4) && offers_patch(512, 4, 4) &&
                offers_patch(2048, 2, 2));
    assert_false(offers_patch(64, 6, 6) || offers_patch(512, 6, 4) || offers_patch(2048, 4, 4));
}

TEST(the_threads_knob_limits_a_kernel)
{
    struct target target;
    tunable_list tunables = {0};
    tunables_add_task(&test_arena, &tunables, &(struct task){&dense_kind, .dense = {.batch = 1, 200, 50, 200}});
    assert_ok(target_load("rpi4", &target, &test_error));
    const struct search_space *search_space = search_space_create(&test_arena, tunables.items, &target, 4, &test_error);
    struct candidate candidate = search_space->defaults[0];
    const struct space *space = &search_space->domain.spaces[candidate.family];
    assert_string_equal(space->knobs[space->count - 1].name, "threads");
    for (uint8_t choice = 0; choice < 4; choice++) {
        candidate.config.choices[space->count - 1] = choice;
        assert_int_equal(search_space_lower(&test_arena, search_space, &candidate)->most_threads,
                         choice ? 4 - choice : 0);
    }
}

int run_code_tests(void)
{
    const struct CMUnitTest code[] = {UNIT_TEST(every_default_and_random_config_lowers_to_sound_ir),
                                      UNIT_TEST(the_verifier_finds_a_variable_out_of_scope),
                                      UNIT_TEST(tables_and_shuffles_print_and_run),
                                      UNIT_TEST(the_pool_runs_each_item_once_on_no_more_threads_than_asked),
                                      UNIT_TEST(every_minimal_filtering_is_exact),
                                      UNIT_TEST(large_patches_are_only_for_layers_where_they_are_accurate),
                                      UNIT_TEST(the_threads_knob_limits_a_kernel)};
    return cmocka_run_group_tests(code, NULL, NULL);
}
