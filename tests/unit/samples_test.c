#include "common/base/file.h"
#include "host/import/stored_array.h"
#include "host/quantize/samples.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#define SHAPE(...)                                                                                                     \
    (struct shape)                                                                                                     \
    {                                                                                                                  \
        .rank = COUNT_OF(((int64_t[]){__VA_ARGS__})), .sizes = { __VA_ARGS__ }                                         \
    }
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FORMAT(...) arena_printf(&test_arena, __VA_ARGS__)

enum { ONNX_FLOAT = 1, ONNX_INT64 = 7 };

/* Protocol buffers, as strings: no byte here is 0. */
static const char *varint(size_t value)
{
    return value < 128 ? FORMAT("%c", (int)value) : FORMAT("%c%s", (int)(value % 128 + 128), varint(value / 128));
}

static const char *number(int tag, size_t value)
{
    return FORMAT("%c%s", tag * 8, varint(value));
}

static const char *field(int tag, const char *content)
{
    return *content ? FORMAT("%c%s%s", tag * 8 + 2, varint(strlen(content)), content) : "";
}

/* Each input is like "image 1,3,height,?", and is copied to the output NAME_out. The input "ids" has integers. */
static const char *model(const char *const inputs[])
{
    struct text graph = {.arena = &test_arena};
    for (; *inputs; inputs++) {
        char *rest = FORMAT("%s", *inputs), *name = text_word(&rest), *output = FORMAT("%s_out", name);
        struct text axes = {.arena = &test_arena};
        for (const char *size; (size = text_split(&rest, ','));) {
            int64_t fixed;
            text_add(&axes, "%s", field(1, parse_integer(size, 1, 9999, &fixed) ? number(1, fixed) : field(2, size)));
        }

        const char *element = number(1, text_equal(name, "ids") ? ONNX_INT64 : ONNX_FLOAT);
        const char *type = field(2, field(1, FORMAT("%s%s", element, field(2, text_string(&axes)))));
        text_add(&graph, "%s", field(1, FORMAT("%s%s%s", field(1, name), field(2, output), field(4, "Identity"))));
        text_add(&graph, "%s%s", field(11, FORMAT("%s%s", field(1, name), type)), field(12, field(1, output)));
    }
    return test_file("model.onnx", FORMAT("%s%s%s", number(1, 8), field(7, graph.data), field(8, number(2, 13))));
}

/* Its elements count up from `first`. */
static struct npy counting(enum dtype dtype, struct shape shape, int first)
{
    struct npy array = {DTYPE_I64, shape, ARENA_ARRAY(&test_arena, int64_t, shape_elements(&shape))};
    for (int64_t i = 0; i < shape_elements(&shape); i++)
        ((int64_t *)array.data)[i] = first + i;
    assert_ok(npy_convert(&test_arena, &array, dtype, &test_error));
    return array;
}

static const char *save(const char *name, struct npy array)
{
    assert_ok(make_folders(path_folder(&test_arena, test_path(name)), 0700, &test_error));
    assert_ok(npy_write(test_path(name), &array, &test_error));
    return test_path(name);
}

static const char *floats(const char *name, struct shape shape)
{
    return save(name, counting(DTYPE_F32, shape, 0));
}

/* Each pair of words is a key and a .npy file. */
static const char *archive(const char *name, int method, const char *const pairs[])
{
    assert_ok(make_folders(path_folder(&test_arena, test_path(name)), 0700, &test_error));
    zip_t *zip = zip_open(test_path(name), ZIP_CREATE | ZIP_TRUNCATE, NULL);
    for (; *pairs; pairs += 2) {
        zip_int64_t index = zip_file_add(zip, FORMAT("%s.npy", pairs[0]), zip_source_file(zip, pairs[1], 0, -1), 0);
        assert_int_equal(zip_set_file_compression(zip, (zip_uint64_t)index, method, 0), 0);
    }
    assert_int_equal(zip_close(zip), 0);
    return test_path(name);
}

enum { HEADER_SIZE = 128 };

/* The elements are left as a hole, which reads as zeros. */
static int create_with_header(const char *name, const char *dictionary, int64_t data_size)
{
    int fd = open(test_path(name), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dprintf(fd, "\x93NUMPY\x01%c%c%c%-*s\n", 0, HEADER_SIZE - 10, 0, HEADER_SIZE - 11, dictionary);
    assert_int_equal(ftruncate(fd, HEADER_SIZE + data_size), 0);
    return fd;
}

static struct {
    struct import_options options;
    string_list shapes;
    struct samples *samples;
    struct graph *graph;
} loaded;

static bool load_with(struct import_options options, const char *model_path, const char *const given[])
{
    string_list words = {0};
    for (; *given; given++)
        LIST_PUSH(&test_arena, words, *given);

    loaded.options = options;
    loaded.shapes = (string_list){0};
    loaded.samples = samples_open(&test_arena, &words, &test_error);
    loaded.graph = loaded.samples ? samples_import(&test_arena, loaded.samples, model_path, &loaded.options,
                                                   &loaded.shapes, &test_error)
                                  : NULL;
    return loaded.graph != NULL;
}

static bool load(const char *model_path, const char *const given[])
{
    return load_with((struct import_options){0}, model_path, given);
}

static struct sample sample(int index)
{
    struct sample out;
    assert_ok(samples_read(&test_arena, loaded.samples, index, loaded.graph, &out, &test_error));
    return out;
}

static void expect_counting(int index, int input, int first, int count)
{
    const struct view *view = &loaded.graph->inputs.items[input].view;
    struct sample read = sample(index);
    struct shape shape = shape_in_force(&view->shape, read.slots);
    assert_int_equal(shape_elements(&shape), count);
    assert_memory_equal(read.inputs[input], counting(view->tensor->dtype, SHAPE(count), first).data,
                        (size_t)count * dtype_size(view->tensor->dtype));
}

static struct import_options with_range(const char *name, int least, int most)
{
    struct import_options options = {0};
    LIST_PUSH(&test_arena, options.hints,
              (struct shape_hint){name, FORMAT("--shape %s", name), SHAPE(most), .least = {least}});
    return options;
}

TEST(samples_are_the_rows_of_a_file_with_or_without_the_batch)
{
    const char *files[] = {floats("a.npy", SHAPE(9, 2, 3)), floats("b.npy", SHAPE(9, 1, 2, 3)),
                           save("c.npy", counting(DTYPE_F64, SHAPE(9, 2, 3), 0))};
    for (int i = 0; i < COUNT_OF(files); i++) {
        assert_ok(load(model(WORDS("x batch,2,3")), WORDS(files[i])));
        assert_int_equal(samples_count(loaded.samples), 9);
        expect_counting(7, 0, 42, 6);
        assert_contains(sample(7).source, ".npy, sample 7");
    }
}

TEST(samples_fill_a_fixed_batch)
{
    assert_ok(load(model(WORDS("x 4,3")), WORDS(floats("a.npy", SHAPE(35, 3)))));
    assert_int_equal(samples_count(loaded.samples), 8);
    expect_counting(7, 0, 84, 12);

    assert_fails(load(model(WORDS("x 4,3")), WORDS(floats("a.npy", SHAPE(20, 3)))), "its 20 fill 5");
}

TEST(samples_in_files_of_batches_are_taken_apart)
{
    floats("batches/0.npy", SHAPE(6, 5));
    save("batches/1.npy", counting(DTYPE_F32, SHAPE(3, 5), 30));
    assert_ok(load(model(WORDS("x batch_size,5")), WORDS(test_path("batches"))));
    assert_int_equal(samples_count(loaded.samples), 9);
    expect_counting(7, 0, 35, 5);
}

TEST(samples_read_alike_however_they_are_stored)
{
    int fd = create_with_header("fortran.npy", "{'descr': '>i2', 'fortran_order': True, 'shape': (9, 2, 3), }", 0);
    for (int i = 0; i < 54; i++)
        assert_true(write_all(fd, (uint8_t[]){0, (uint8_t)(i % 9 * 6 + i / 9 % 2 * 3 + i / 18)}, 2));
    close(fd);

    const char *plain = floats("plain.npy", SHAPE(9, 2, 3)), *fortran = test_path("fortran.npy");
    const char *files[] = {fortran, archive("stored.npz", ZIP_CM_STORE, WORDS("arr_0", plain)),
                           archive("deflated.npz", ZIP_CM_DEFLATE, WORDS("ids", plain)),
                           archive("both.npz", ZIP_CM_DEFLATE, WORDS("ids", fortran))};
    for (int i = 0; i < COUNT_OF(files); i++) {
        assert_ok(load(model(WORDS("ids 1,2,3")), WORDS(files[i])));
        for (int index = 8; index >= 0; index--)
            expect_counting(index, 0, 6 * index, 6);
        samples_close(loaded.samples);
    }
}

TEST(samples_may_lie_in_a_file_of_more_than_four_gibibytes)
{
    int fd = create_with_header("huge.npy", "{'descr': '<f4', 'fortran_order': False, 'shape': (2000, 1048576), }",
                                4 * MIB * 2000);
    assert_int_equal(pwrite(fd, &(float){5}, 4, HEADER_SIZE + 4 * MIB * 1999), 4);
    close(fd);

    stored_array_list arrays = {0};
    struct npy row;
    assert_ok(stored_arrays_find(&test_arena, test_path("huge.npy"), &arrays, &test_error));
    assert_ok(stored_array_read(&test_arena, arrays.items, 1999, &row, &test_error));
    assert_true(row.shape.sizes[0] == MIB && *(const float *)row.data == 5);
}

/* Step i has a length of i + 1. */
static const char *folder_of_steps(void)
{
    for (int i = 0; i < 11; i++) {
        const char *ids = save("ids.npy", counting(DTYPE_I32, SHAPE(i + 1), 100 * i));
        archive(FORMAT("steps/step%d.npz", i), i % 2 ? ZIP_CM_STORE : ZIP_CM_DEFLATE,
                WORDS("mask", floats("mask.npy", SHAPE(1, i + 1)), "ids", ids));
    }
    test_file("steps/.DS_Store", "stray");
    test_file("steps/._step1.npz", "stray");
    test_file("steps/README", "stray");
    return test_path("steps");
}

TEST(samples_of_a_folder_come_in_natural_order_and_settle_sizes)
{
    const char *path = model(WORDS("mask batch,length", "ids batch,length"));
    assert_ok(load(path, WORDS(folder_of_steps())));
    for (int i = 0; i < 11; i++)
        expect_counting(i, 1, 100 * i, i + 1);
    assert_string_equal(loaded.shapes.items[0], "mask=1x1..11");
    assert_int_equal(loaded.graph->named_sizes.count, 1);

    loaded.graph = model_import(&test_arena, path, &loaded.options, &test_error);
    assert_ok(loaded.graph);
    expect_counting(4, 0, 0, 5);
}

TEST(samples_keep_to_the_users_shape)
{
    const char *path = model(WORDS("mask batch,length", "ids batch,length")), *steps = folder_of_steps();
    assert_ok(load_with(with_range("length", 1, 64), path, WORDS(steps)));
    assert_int_equal(loaded.graph->inputs.items[1].view.shape.sizes[1], 64);
    expect_counting(2, 1, 200, 3);

    assert_fails(load_with(with_range("length", 1, 9), path, WORDS(steps)),
                 "step9.npz, 'mask' has the shape 1x10, but the input 'mask' is [batch]x1..9, by --shape length");
}

TEST(samples_must_agree_in_a_size_that_inputs_share)
{
    const char *path = model(WORDS("mask 1,length", "ids 1,length"));
    const char *ids = FORMAT("ids=%s", folder_of_steps());
    assert_fails(load(path, WORDS(ids, floats("masks.npy", SHAPE(11, 4)))), "but length is 4");
}

TEST(samples_leave_a_derived_size_to_follow_the_others)
{
    for (int i = 0; i < 8; i++) {
        floats(FORMAT("short/%d.npy", i), SHAPE(i + 1));
        floats(FORMAT("long/%d.npy", i), SHAPE(i + 3));
    }
    assert_ok(load(model(WORDS("x 1,n", "y 1,n + 2")), WORDS(test_path("short"), test_path("long"))));
    assert_int_equal(loaded.graph->named_sizes.count, 1);
    expect_counting(3, 1, 0, 6);
}

TEST(samples_go_to_inputs_by_name_and_then_by_position)
{
    const char *path = model(WORDS("a 1,2", "b 1,3", "c 1,4"));
    const char *a = floats("a.npy", SHAPE(8, 2)), *b = floats("b.npy", SHAPE(8, 3)), *c = floats("c.npy", SHAPE(8, 4));
    assert_ok(load(path, WORDS(b, c, FORMAT("a:0=%s", a))));
    assert_ok(load(path, WORDS(archive("all.npz", ZIP_CM_STORE, WORDS("arr_1", c, "b", b, "arr_0", a)))));
    expect_counting(1, 2, 4, 4);

    assert_fails(load(path, WORDS(a, b)), "the input 'c' (1x4) has no samples");
    assert_fails(load(path, WORDS(a, b, c, c)), "more arrays than the model has inputs");
    assert_fails(load(path, WORDS(FORMAT("d=%s", a))), "no input 'd'; its inputs are: a, b, c");
    assert_fails(load(path, WORDS(FORMAT("a=%s", a), FORMAT("a=%s", a))), "'a' is given twice");
    assert_fails(load(path, WORDS(a, b, floats("more.npy", SHAPE(9, 4)))), "more.npy has 9 for 'c'");
}

TEST(samples_that_repeat_are_dropped_unless_there_is_state)
{
    struct npy array = counting(DTYPE_F32, SHAPE(10, 1), 0);
    ((float *)array.data)[3] = 2;
    const char *file = save("a.npy", array);
    assert_ok(load(model(WORDS("x 1,1")), WORDS(file)));
    assert_int_equal(samples_count(loaded.samples), 9);
    expect_counting(3, 0, 4, 1);
    assert_contains(sample(3).source, "sample 4");

    struct import_options options = {0};
    LIST_PUSH(&test_arena, options.states, "h_out=h");
    const char *path = model(WORDS("h 1,1", "x 1,1"));
    assert_ok(load_with(options, path, WORDS(file)));
    assert_int_equal(samples_count(loaded.samples), 10);
    assert_fails(load_with(options, path, WORDS(file, FORMAT("h=%s", file))), "'h' is a state");
}

TEST(samples_that_could_not_calibrate_are_refused)
{
    const char *path = model(WORDS("x 1,2"));
    assert_fails(load(path, WORDS(floats("a.npy", SHAPE(7, 2)))), "a.npy has too few samples: 7");
    assert_fails(load(path, WORDS(floats("a.npy", SHAPE(0, 2)))), "a.npy has too few samples: 0");

    struct npy array = counting(DTYPE_F64, SHAPE(20, 2), 0);
    double *values = array.data;
    values[15] = NAN;
    assert_fails(load(path, WORDS(save("a.npy", array))), "a.npy, sample 7: its element 1 is NaN");
    values[15] = 1e300;
    assert_fails(load(path, WORDS(save("a.npy", array))), "a.npy, sample 7: its element 1 is infinite");
    memset(values + 4, 0, 36 * sizeof *values);
    assert_fails(load(path, WORDS(save("a.npy", array))), "only 3 of the 20 differ");
    memset(values, 0, 40 * sizeof *values);
    assert_fails(load(path, WORDS(save("a.npy", array))), "the 20 samples are all alike");
}

TEST(samples_of_the_wrong_shape_or_type_are_explained)
{
    const char *path = model(WORDS("x 1,3,2,4"));
    assert_fails(load(path, WORDS(floats("a.npy", SHAPE(8, 3, 2, 5)))), "each sample is 3x2x5, but the input 'x' is");
    assert_fails(load(path, WORDS(floats("a.npy", SHAPE(8, 2, 4, 3)))), "wants channels first");
    assert_fails(load(path, WORDS(floats("a.npy", SHAPE(3, 2, 4)))), "that is a single sample");
    assert_fails(load(path, WORDS(save("a.npy", counting(DTYPE_U8, SHAPE(8, 3, 2, 4), 0)))), "raw pixels");
    assert_fails(load(model(WORDS("x 1,h,w,3")), WORDS(floats("a.npy", SHAPE(8, 3, 2, 4)))), "wants channels last");

    struct npy ids = counting(DTYPE_F32, SHAPE(8, 2), 0);
    ((float *)ids.data)[5] = 0.5F;
    assert_fails(load(model(WORDS("ids 1,2")), WORDS(save("a.npy", ids))), "sample 2, for the input 'ids'");
}

TEST(samples_in_bad_files_and_folders_are_explained)
{
    const char *path = model(WORDS("x 1,20")), *file = floats("a.npy", SHAPE(8, 20));
    const char *zipped = archive("a.npz", ZIP_CM_STORE, WORDS("x", file));
    assert_true(truncate(file, 200) == 0 && truncate(zipped, 200) == 0);
    assert_fails(load(path, WORDS(file)), "a.npy: the file is cut short");
    assert_fails(load(path, WORDS(zipped)), "a.npz: the .npz archive is cut short");
    assert_fails(load(path, WORDS(test_path("absent.npy"))), "absent.npy: cannot open it");
    assert_int_equal(mkfifo(test_path("pipe.npy"), 0600), 0);
    assert_fails(load(path, WORDS(test_path("pipe.npy"))), "not a regular file");

    assert_ok(make_folders(test_path("photos"), 0700, &test_error));
    assert_fails(load(path, WORDS(test_path("photos"))), "is empty");
    test_file("photos/cat.JPG", "picture");
    assert_fails(load(path, WORDS(test_path("photos"))), "numpy.save(");

    for (int i = 0; i < 8; i++)
        zipped = archive(FORMAT("damaged/%d.npz", i), ZIP_CM_STORE, WORDS("x", floats("a.npy", SHAPE(20))));
    int fd = open(zipped, O_WRONLY);
    assert_true(pwrite(fd, "!", 1, 180) == 1 && close(fd) == 0);
    assert_fails(load(path, WORDS(test_path("damaged"))), "7.npz, 'x': the .npz archive is damaged");

    archive("mixed/1.npz", ZIP_CM_STORE, WORDS("x", floats("mixed/0.npy", SHAPE(20))));
    assert_fails(load(path, WORDS(test_path("mixed"))), "each sample needs the same inputs");
}

int run_sample_tests(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(samples_are_the_rows_of_a_file_with_or_without_the_batch),
        UNIT_TEST(samples_fill_a_fixed_batch),
        UNIT_TEST(samples_in_files_of_batches_are_taken_apart),
        UNIT_TEST(samples_read_alike_however_they_are_stored),
        UNIT_TEST(samples_may_lie_in_a_file_of_more_than_four_gibibytes),
        UNIT_TEST(samples_of_a_folder_come_in_natural_order_and_settle_sizes),
        UNIT_TEST(samples_keep_to_the_users_shape),
        UNIT_TEST(samples_must_agree_in_a_size_that_inputs_share),
        UNIT_TEST(samples_leave_a_derived_size_to_follow_the_others),
        UNIT_TEST(samples_go_to_inputs_by_name_and_then_by_position),
        UNIT_TEST(samples_that_repeat_are_dropped_unless_there_is_state),
        UNIT_TEST(samples_that_could_not_calibrate_are_refused),
        UNIT_TEST(samples_of_the_wrong_shape_or_type_are_explained),
        UNIT_TEST(samples_in_bad_files_and_folders_are_explained),
    };
    return cmocka_run_group_tests_name("samples", tests, NULL, NULL);
}
