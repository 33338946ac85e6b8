#include "common/base/file.h"
#include "host/import/hone/manifest.h"
#include "host/import/hone/quantized_file.h"
#include "host/precision/precision.h"
#include "host/report/quantized.h"
#include "host/rewrite/optimize.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <unistd.h>

enum { SIDE = 8, WEIGHT_BYTES = sizeof(float[SIDE][SIDE]) };
#define NOT_UNICODE "caf\xE9"

static struct bytes joined(const struct bytes parts[], size_t count)
{
    uint8_t *all = ARENA_ARRAY(&test_arena, uint8_t, 4 * KIB);
    size_t size = 0;
    for (size_t i = 0; i < count; size += parts[i++].size)
        memcpy(all + size, parts[i].data, parts[i].size);
    return (struct bytes){all, size};
}

#define JOIN(...) joined((struct bytes[]){__VA_ARGS__}, sizeof((struct bytes[]){__VA_ARGS__}) / sizeof(struct bytes))

static struct bytes number(int tag, int value)
{
    return JOIN({(uint8_t[]){(uint8_t)(tag << 3), (uint8_t)value}, 2});
}

static struct bytes field(int tag, struct bytes content)
{
    uint8_t header[] = {(uint8_t)(tag << 3 | 2), (uint8_t)(content.size | 0x80), (uint8_t)(content.size >> 7)};
    return JOIN({header, sizeof header}, content);
}

static struct bytes word(int tag, const char *text)
{
    return field(tag, bytes_of(text));
}

static struct bytes onnx_node(const char *op, const char *name, const char *a, const char *b, const char *result)
{
    return field(1, JOIN(word(1, a), word(1, b), word(2, result), word(3, name), word(4, op)));
}

static struct bytes onnx_weights(const char *name, struct bytes elements)
{
    return field(5, JOIN(number(1, SIDE), number(1, SIDE), number(2, 1), word(8, name), elements));
}

/* Three layers. Their weights are tied to an embedding, listed as floats, and in a file of their own. */
static const char *write_float_model(void)
{
    enum { RAW = 9, FLOATS = 4, INT64 = 7 };
    struct bytes zeros = {ARENA_ARRAY(&test_arena, uint8_t, WEIGHT_BYTES), WEIGHT_BYTES};
    struct bytes apart = JOIN(field(13, JOIN(word(1, "location"), word(2, "weights.bin"))), number(14, 1));
    struct bytes open_shape = field(2, field(1, word(2, "length")));
    struct bytes graph =
        JOIN(onnx_node("Gather", "embed", "table", "tokens", "a"), onnx_node("MatMul", "tied", "a", "table", "b"),
             onnx_node("MatMul", NOT_UNICODE, "b", "listed", "c"), onnx_node("MatMul", "external", "c", "apart", "y"),
             onnx_weights("table", field(RAW, zeros)), onnx_weights("listed", field(FLOATS, zeros)),
             onnx_weights("apart", apart),
             field(11, JOIN(word(1, "tokens"), field(2, field(1, JOIN(number(1, INT64), open_shape))))),
             field(12, word(1, "y")));
    struct bytes model = JOIN(number(1, 8), field(7, graph), field(8, number(2, 13)));
    assert_ok(file_replace(test_path("weights.bin"), zeros, 0600, &test_error));
    assert_ok(file_replace(test_path("float.onnx"), model, 0600, &test_error));
    return test_path("float.onnx");
}

static struct quantized_model example(void)
{
    static const char *const names[] = {"tied", NOT_UNICODE, "external"};
    static const char *shapes[] = {"length=1..4"};
    static const float ones[SIDE] = {1, 1, 1, 1, 1, 1, 1, 1};
    static const int8_t weights[SIDE * SIDE] = {-127, 127};
    static const struct import_options options;
    struct recipe *recipe = ARENA_NEW(&test_arena, struct recipe);
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct layer_recipe layer = {.node = names[i],
                                     .precision = LAYER_W8,
                                     .columns = SIDE,
                                     .depth = SIDE,
                                     .weights = weights,
                                     .scales = ones,
                                     .bias = ones};
        LIST_PUSH(&test_arena, recipe->layers, layer);
    }
    return (struct quantized_model){.model_path = write_float_model(),
                                    .options = &options,
                                    .shapes = {shapes, 1, 1},
                                    .target = "rpi5",
                                    .threads = 3,
                                    .recipe = recipe};
}

static struct bytes content_of(const char *path)
{
    struct bytes content;
    assert_ok(file_read(&test_arena, path, MIB, &content, &test_error));
    return content;
}

TEST(a_written_file_is_whole_but_for_the_weights_that_integers_replace)
{
    struct quantized_model model = example();
    const char *path = test_path("whole.hone");
    assert_ok(check_not_quantized_file(model.model_path, &test_error));
    assert_ok(quantized_file_write(path, &model, &test_error));
    assert_fails(check_not_quantized_file(path, &test_error), "is already quantized");
    unlink(model.model_path);
    unlink(test_path("weights.bin"));

    struct import_options options = {0};
    struct graph *graph = model_import(&test_arena, path, &options, &test_error);
    assert_ok(graph && graph_choose_precision(graph, PRECISION_USUAL, &test_error) &&
              graph_optimize(graph, &test_error));
    assert_int_equal(graph->holes.count, 2);
    assert_int_equal(graph->inputs.items[0].view.shape.sizes[0], 4);
    assert_string_equal(graph->recipe->layers.items[1].node, NOT_UNICODE);
    assert_memory_equal(graph->recipe->layers.items[2].weights, model.recipe->layers.items[2].weights,
                        (size_t)SIDE * SIDE);
    assert_string_equal(options.intended.target, "rpi5");
    assert_int_equal(options.intended.threads, 3);
}

TEST(a_profile_of_the_users_own_is_stored_whole)
{
    const char *profile = "arch = aarch64\nllvm_cpu = generic\nfeatures = neon\nvector_bytes = 16\n"
                          "vector_registers = 32\nl1 = 32K\nl2 = 1M\n";
    struct quantized_model model = example();
    struct stored_model stored;
    model.target = test_file("mine.profile", profile);
    assert_ok(quantized_file_write(test_path("mine.hone"), &model, &test_error));
    assert_ok(stored_model_read(&test_arena, content_of(test_path("mine.hone")), &stored, &test_error));
    assert_string_equal(stored.machine.target, "mine.profile");
    assert_string_equal(stored.machine.profile, profile);
}

TEST(a_file_that_would_not_load_does_not_replace_the_old_one)
{
    static const int8_t out_of_range[SIDE * SIDE] = {-128};
    struct quantized_model model = example();
    const char *path = test_file("old.hone", "old");
    model.recipe->layers.items[0].weights = out_of_range;
    assert_fails(quantized_file_write(path, &model, &test_error), "holds -128");
    assert_string_equal((const char *)content_of(path).data, "old");
}

TEST(a_printed_summary_stays_short_and_shows_the_worst)
{
    json_t *outputs = json_array(), *layers = json_array();
    for (int i = 0; i < 40; i++) {
        const char *name = arena_printf(&test_arena, "\x1b[2J\n%0300d", i);
        json_array_append_new(outputs, json_pack("{ss sf}", "name", name, "error", i / 100.0));
        json_array_append_new(layers, json_pack("{ss ss ss}", "node", name, "precision", "f32", "reason",
                                                i < 30 ? "no faster in 8 bits" : name));
    }
    json_t *summary =
        json_pack("{so so sf sf}", "outputs", outputs, "layers", layers, "seconds", 0.003, "float_seconds", 0.009);
    char *text = ARENA_ARRAY(&test_arena, char, MIB);
    FILE *out = fmemopen(text, MIB, "w");
    quantized_print(summary, out);
    fclose(out);
    json_decref(summary);

    assert_contains(text, "39: error 0.39\n");
    assert_contains(text, "3.00x float: 3 ms against 9 ms, estimated\n");
    assert_contains(text, "30 in f32 (no faster in 8 bits): ");
    assert_null(strchr(text, '\x1b'));
    int lines = 0;
    for (const char *line; (line = strsep(&text, "\n")); lines++)
        assert_in_range(strlen(line), 0, 100);
    assert_in_range(lines, 1, 15);
}

int run_quantized_file_tests(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_written_file_is_whole_but_for_the_weights_that_integers_replace),
        UNIT_TEST(a_profile_of_the_users_own_is_stored_whole),
        UNIT_TEST(a_file_that_would_not_load_does_not_replace_the_old_one),
        UNIT_TEST(a_printed_summary_stays_short_and_shows_the_worst),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
