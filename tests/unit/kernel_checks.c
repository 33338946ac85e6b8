#include "tests/unit/kernel_checks.h"

#include "host/codegen/native.h"
#include "host/task/trial_values.h"
#include "host/task/workload.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A copy that ends where its mapping does, so that reading or writing beyond it is a fault. */
struct fenced {
    uint8_t *mapping, *data;
    size_t length;
};

static struct fenced fenced_copy(const void *data, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
    uint8_t *mapping = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED && mprotect(mapping + room, page, PROT_NONE) == 0);
    return (struct fenced){mapping, memcpy(mapping + room - size, data, size), room + page};
}

static void run(const struct kernel *kernel, void *const parameters[])
{
    const struct native_kernel *native = native_compile(&test_arena, kernel, &test_error);
    assert_ok(native);
    native_run(native, parameters);
}

void *run_candidate(const struct search_space *space, const struct candidate *candidate, const struct task *task,
                    void *const operands[])
{
    const struct kernel *packing = search_space_lower_packing(&test_arena, space, candidate);
    void *packed = arena_alloc(&test_arena, (size_t)packed_bytes(packing), 1);
    struct fenced copies[OPERAND_COUNT] = {0};
    void *sources[OPERAND_COUNT], *parameters[OPERAND_COUNT];
    int source_count = 0, count = 0;
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!operands[operand])
            continue;
        copies[operand] = fenced_copy(operands[operand], (size_t)task_bytes(task, operand));
        if (task_packs(task, operand))
            sources[source_count++] = copies[operand].data;
        parameters[count++] = operand == OPERAND_W ? packed : copies[operand].data;
    }
    sources[source_count] = packed;
    run(packing, sources);
    run(search_space_lower(&test_arena, space, candidate), parameters);

    void *y = arena_copy(&test_arena, copies[OPERAND_Y].data, (size_t)task_bytes(task, OPERAND_Y));
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++)
        if (copies[operand].mapping)
            munmap(copies[operand].mapping, copies[operand].length);
    return y;
}

/* Moves levels to the ends of their ranges, mostly to one, so that neither products nor sums cancel. */
static void make_extreme(const struct task *task, void *const operands[], struct random *random)
{
    const struct types *types = task_types_of(task);
    static const enum operand levels[] = {OPERAND_X, OPERAND_W, OPERAND_W_ZERO, OPERAND_X_ZERO};
    for (int i = 0; i < COUNT_OF(levels) && types->x == DTYPE_I8; i++) {
        bool high = random_below(random, 2);
        int most = levels[i] == OPERAND_W && task->w_max ? task->w_max : -INT8_MIN;
        for (int64_t j = 0; j < task_elements(task, levels[i]); j++)
            ((int8_t *)operands[levels[i]])[j] =
                (int8_t)(high == !random_below(random, 16) ? -most : MIN(most, INT8_MAX));
    }
    /* Such sums are far larger than those at random. */
    float *scales = types->x == DTYPE_I8 ? operands[OPERAND_SCALE] : NULL;
    for (int64_t j = 0; scales && j < task_elements(task, OPERAND_SCALE); j++)
        scales[j] /= 4 * sqrtf((float)task_depth(task));
}

static int64_t first_difference(const struct task *task, const void *got, const void *wanted)
{
    enum dtype dtype = task_operand(task, OPERAND_Y).dtype;
    int64_t count = task_elements(task, OPERAND_Y);
    double largest = 0;
    for (int64_t i = 0; i < count && dtype_is_float(dtype); i++)
        largest = fmax(largest, fabs(dtype_load(dtype, wanted, i).real));
    for (int64_t i = 0; i < count; i++) {
        union scalar a = dtype_load(dtype, got, i), b = dtype_load(dtype, wanted, i);
        if (a.integer != b.integer &&
            !(dtype_is_float(dtype) && fabs(a.real - b.real) <= task_tolerance(task) * largest))
            return i;
    }
    return -1;
}

const struct search_space *space_for(const struct task *task, const char *target_name, int threads)
{
    struct target target;
    struct tunable tunable = tunable_of_task(&test_arena, task);
    assert_ok(target_load(target_name, &target, &test_error));
    const struct search_space *space = search_space_create(&test_arena, &tunable, &target, threads, &test_error);
    assert_ok(space);
    return space;
}

/* With `template`, it is one of that. */
struct candidate random_candidate(const struct search_space *space, const char *template, struct random *random)
{
    struct search search = search_create(&test_arena, &space->domain, random_next(random));
    struct candidate candidate = space->defaults[random_below(random, space->default_count)];
    if (random_below(random, 3))
        assert_true(search_take_random(&search, &candidate));
    while (template && !text_equal(search_space_template_name(space, candidate.family), template))
        if (!search_take_random(&search, &candidate))
            fail_msg("%s does not take %s on %s", template, space->tunable.name, space->target.name);
    return candidate;
}

void check_kernel(const struct search_space *space, const struct task *task, const char *template,
                  struct random *random)
{
    struct candidate candidate = random_candidate(space, template, random);
    void *operands[OPERAND_COUNT];
    task_trial_operands(&test_arena, task, operands);
    if (random_below(random, 2))
        make_extreme(task, operands, random);
    const void *got = run_candidate(space, &candidate, task, operands);
    task_compute(&test_arena, task, operands);
    int64_t wrong = first_difference(task, got, operands[OPERAND_Y]);
    struct record record = {0};
    search_space_describe(&test_arena, space, &candidate, &record);
    if (wrong >= 0)
        fail_msg("y[%lld] is wrong for %s on %s, by the kernel of %s with %s %s", (long long)wrong,
                 workload_spell(&test_arena, task), space->target.name, space->tunable.name, record.template,
                 record.knob_values);
}

const char *const test_targets[TEST_TARGETS] = {"x86-64-v2", "x86-64-v3",      "x86-64-v4",      "rpi3",
                                                "rpi4",      "rpi4-32",        "x86-64-v3-vnni", "x86-64-v4-vnni",
                                                "rpi5",      "aarch64-dotprod"};
