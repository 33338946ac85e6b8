#include "common/base/random.h"
#include "host/graph/ops/ops.h"
#include "host/graph/verify.h"
#include "host/network/memory_plan.h"
#include "host/precision/precision.h"
#include "host/rewrite/optimize.h"
#include "tests/unit/unit.h"

static void reshape_at_random(struct graph *graph, void *context)
{
    struct random *random = context;
    static int32_t counting[360], before[360], after[360];
    for (int i = 0; i < COUNT_OF(counting); i++)
        counting[i] = i;
    struct view view = graph_constant(graph, DTYPE_I32, &(struct shape){1, {360}}, counting);
    for (int step = 0; step < 300; step++) {
        struct shape shape = {1 + random_below(random, 6), {1, 1, 1, 1, 1, 1}};
        static const int factors[] = {2, 2, 2, 3, 3, 5};
        for (int i = 0; i < COUNT_OF(factors); i++)
            shape.sizes[random_below(random, shape.rank)] *= factors[i];
        view_read(&view, before);
        view = graph_reshape(graph, view, shape);
        view_read(&view, after);
        assert_memory_equal(before, after, sizeof before);

        int order[MAX_RANK] = {0, 1, 2, 3, 4, 5}, first = random_below(random, shape.rank),
            second = random_below(random, shape.rank);
        order[first] = second;
        order[second] = first;
        if (random_below(random, 4) == 0)
            view = view_slice(view, first, shape.sizes[first] - 1, shape.sizes[first], -1);
        view = view_permute(view, order);
    }
}

TEST(a_reshape_keeps_the_order_of_elements_whatever_the_strides)
{
    assert_ok(graph_try(graph_create(&test_arena, 0), reshape_at_random, &(struct random){5}, &test_error));
}

static struct view pointwise(struct graph *graph, struct view x)
{
    const struct window unit = {.stride = 1, .dilation = 1};
    struct view w = graph_broadcast(graph, graph_scalar(graph, DTYPE_F32, 2), &(struct shape){4, {8, 8, 1, 1}});
    return graph_conv(graph, x, w, 1, (const struct window[]){unit, unit});
}

static void build_block(struct graph *graph, void *context)
{
    (void)context;
    struct view x = pointwise(graph, graph_add_input(graph, "x", DTYPE_F32, &(struct shape){4, {1, 8, 5, 5}}));
    x = graph_binary(graph, OP_MULTIPLY, x, graph_activate(graph, x, (struct activation){.kind = ACTIVATION_SIGMOID}));
    const int64_t border[MAX_RANK] = {0, 0, 1, 1};
    x = pointwise(graph, graph_pad(graph, x, border, border, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0)));
    struct view y = graph_with(graph, OP_ADD, graph_with(graph, OP_MULTIPLY, pointwise(graph, x), 3), 1);
    y = graph_activate(graph, graph_binary(graph, OP_ADD, x, y), (struct activation){.kind = ACTIVATION_RELU});
    graph_add_output(graph, "y", view_permute(y, (const int[]){0, 2, 3, 1}));
}

static struct graph *optimized_block(void)
{
    struct graph *graph = graph_create(&test_arena, 0);
    assert_ok(graph_try(graph, build_block, NULL, &test_error));
    assert_ok(graph_choose_precision(graph, PRECISION_USUAL, &test_error));
    assert_ok(graph_optimize(graph, &test_error));
    return graph;
}

TEST(padding_scales_residuals_and_activations_all_fuse)
{
    struct graph *graph = optimized_block();
    assert_int_equal(graph->nodes.count, 4); /* one change of layout, and three convolutions */
    struct node **nodes = graph->nodes.items;
    assert_int_equal(nodes[1]->task.epilogue.activation.kind, ACTIVATION_SILU);
    assert_int_equal(nodes[2]->task.conv.vertical.pad_before, 1);
    const struct epilogue *last = &nodes[3]->task.epilogue;
    assert_true(last->bias && last->residual && last->activation.kind == ACTIVATION_RELU);
    assert_true(view_element(&nodes[3]->inputs[OPERAND_W], 9).real == 6);
}

TEST(the_verifier_finds_a_broken_graph)
{
    struct graph *graph = optimized_block();
    assert_ok(graph_verify(graph, &test_error));
    struct node **nodes = graph->nodes.items, *first = nodes[0];

    nodes[3]->task.epilogue.residual = false;
    assert_fails(graph_verify(graph, &test_error), "not those of its task");
    nodes[2]->task.conv.filters++;
    assert_fails(graph_verify(graph, &test_error), "another type or size");
    first->inputs[0].offset++;
    assert_fails(graph_verify(graph, &test_error), "reads outside a tensor");
    nodes[0] = nodes[1];
    nodes[1] = first;
    assert_fails(graph_verify(graph, &test_error), "before that is computed");
}

TEST(memory_is_shared_only_between_allocations_that_never_meet)
{
    struct random random = {6};
    struct allocation allocations[200];
    int64_t sum = 0;
    for (int i = 0; i < COUNT_OF(allocations); i++) {
        allocations[i] = (struct allocation){
            .bytes = 1 + random_below(&random, 5000), .first = i, .last = i + random_below(&random, 6)};
        sum += allocations[i].bytes;
    }
    int64_t total = plan_memory(allocations, COUNT_OF(allocations));
    assert_true(total < sum / 10);
    for (const struct allocation *a = allocations; a < allocations + COUNT_OF(allocations); a++) {
        assert_true(a->offset % 64 == 0 && a->offset + a->bytes <= total);
        for (const struct allocation *b = allocations; b < a; b++)
            assert_true(b->last < a->first || a->offset >= b->offset + b->bytes || b->offset >= a->offset + a->bytes);
    }
}

int run_graph_tests(void)
{
    const struct CMUnitTest graphs[] = {UNIT_TEST(a_reshape_keeps_the_order_of_elements_whatever_the_strides),
                                        UNIT_TEST(padding_scales_residuals_and_activations_all_fuse),
                                        UNIT_TEST(the_verifier_finds_a_broken_graph),
                                        UNIT_TEST(memory_is_shared_only_between_allocations_that_never_meet)};
    return cmocka_run_group_tests(graphs, NULL, NULL);
}
