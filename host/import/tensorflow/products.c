/* Matrix products. */

#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"
#include "host/import/tensorflow/operators.h"

#include <string.h>

static struct view matrices(struct operation *op, int index, bool transposed)
{
    struct view x = input_of(op, index);
    int rank = x.shape.rank, order[MAX_RANK];
    REQUIRE(op, rank >= 2, "it needs matrices, but an operand is %s", shape_label(&x.shape).text);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = transposed && axis >= rank - 2 ? 2 * rank - 3 - axis : axis;
    return view_permute(x, order);
}

struct view round_rows(struct operation *op, struct view x)
{
    bool symmetric = !attribute_integer(op, "asymmetric_quantize_inputs", 0);
    return round_dynamically(op, x, 1U << MAX(x.shape.rank - 1, 0), symmetric);
}

static struct view matmul(struct operation *op)
{
    bool batched = op->variant;
    struct view a = matrices(op, 0, attribute_integer(op, batched ? "adj_x" : "transpose_a", 0));
    struct view b = matrices(op, 1, attribute_integer(op, batched ? "adj_y" : "transpose_b", 0));
    return apply_fused_steps(op, graph_matmul(op->graph, round_rows(op, a), b));
}

static struct view fully_connected(struct operation *op)
{
    struct view x = input_of(op, 0), w = matrices(op, 1, true);
    REQUIRE(op, w.shape.rank == 2, "its weights need 2 dimensions, but are %s", shape_label(&op->inputs[1].shape).text);
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "weights_format", 0), "shuffled weights are not supported");
    if (!attribute_integer(op, "keep_num_dims", 0))
        x = reshape_to(op, x, (struct shape){2, {-1, w.shape.sizes[0]}});
    return add_bias(op, graph_matmul(op->graph, round_rows(op, x), w), 2);
}

const struct known_operator graphdef_products[] = {
    {"_FusedMatMul", matmul, false, "transpose_a transpose_b epsilon fused_ops leakyrelu_alpha"},
    {"BatchMatMul", matmul, true, "adj_x adj_y"},
    {"BatchMatMulV2", matmul, true, "adj_x adj_y"},
    {"BatchMatMulV3", matmul, true, "adj_x adj_y"},
    {"Einsum", import_einsum, 0, "equation"},
    {"MatMul", matmul, false, "transpose_a transpose_b"},
    {0},
};

const struct known_operator tflite_products[] = {
    {"BATCH_MATMUL", matmul, true, "adj_x adj_y asymmetric_quantize_inputs dynamic_range"},
    {"FULLY_CONNECTED", fully_connected, 0, "keep_num_dims weights_format asymmetric_quantize_inputs dynamic_range"},
    {0},
};
