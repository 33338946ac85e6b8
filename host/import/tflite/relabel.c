/* Many of LiteRT's operators work on levels, and never look at their tensors' scales. hone computes with the values
 * that levels stand for. To get the same, it gives all of such an operator's tensors one grid: a scale and a zero
 * point. A tensor that has another is relabelled: it keeps its levels, and so changes its values. */

#include "host/import/tflite/subgraph.h"

#include "common/base/text.h"
#include "host/graph/ops/ops.h"

#include <math.h>

/* These move, pick or average levels, so any grid will do. The result's is the one that pads and activations use. */
static const char level_movers[] =
    "AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP EXPAND_DIMS "
    "GATHER GATHER_ND MAXIMUM MAX_POOL_2D MINIMUM MIRROR_PAD PAD PADV2 REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_BILINEAR "
    "RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT "
    "SPLIT_V SQUEEZE STRIDED_SLICE TILE TOPK_V2 TRANSPOSE UNPACK";
/* These take levels for plain integers. */
static const char integer_operators[] = "FLOOR_DIV FLOOR_MOD NEG SCATTER_ND";

static struct view relabel(struct operation *op)
{
    struct view scaled = graph_with(op->graph, OP_MULTIPLY, input_of(op, 0), attribute_real(op, "factor", 1));
    return graph_with(op->graph, OP_ADD, scaled, attribute_real(op, "shift", 0));
}

const struct known_operator relabelling[] = {{"hone.relabel", relabel, 0, "factor shift"}, {0}};

/* Also of a constant. It is not quantized unless the whole tensor has one grid. */
static struct declaration labelled(const struct tflite_tensor *tensor)
{
    if (!tensor)
        return (struct declaration){0};
    struct tflite_tensor computed = *tensor;
    computed.is_computed = true;
    return tflite_declaration(&computed);
}

static bool is_off_grid(const struct declaration *tensor, const struct declaration *grid)
{
    return tensor->is_quantized && tensor->element_type == grid->element_type &&
           (tensor->scale != grid->scale || tensor->zero_point != grid->zero_point);
}

/* Declares a tensor like the one of that name, but on the grid. */
static struct declaration twin_on(struct tflite *file, const struct declaration *grid, struct declaration tensor)
{
    struct arena *arena = file->graph->arena;
    tensor.name = tflite_unique_name(file, arena_printf(arena, "%s/relabelled", tensor.name), file->body->nodes.count);
    tensor.scale = grid->scale;
    tensor.zero_point = grid->zero_point;
    LIST_PUSH(arena, file->body->others, tensor);
    return tensor;
}

static void add_relabelling(struct tflite *file, const struct declaration *from, const struct declaration *to)
{
    struct arena *arena = file->graph->arena;
    double factor = (double)to->scale / from->scale;
    double shift = ((double)from->zero_point - (double)to->zero_point) * to->scale;

    source_spend(file->graph, file->source, sizeof(struct source_node) + sizeof(struct declaration));
    struct source_node node = {.name = to->name, .op = "relabel", .domain = "hone"};
    LIST_PUSH(arena, node.inputs, from->name);
    LIST_PUSH(arena, node.outputs, to->name);
    LIST_PUSH(arena, node.attributes, (struct attribute){.name = "factor", .text = "", .real = factor});
    LIST_PUSH(arena, node.attributes, (struct attribute){.name = "shift", .text = "", .real = shift});
    LIST_PUSH(arena, file->body->nodes, node);
}

/* False if the operator heeds scales, or has none that will do. */
static bool choose_grid(const char *op, const struct tflite_tensor *result, struct declaration *grid)
{
    *grid = labelled(result);
    if (!grid->is_quantized || !isfinite(grid->scale) || grid->scale <= 0)
        return false;
    if (is_listed(integer_operators, op)) {
        grid->scale = 1;
        grid->zero_point = 0;
        return true;
    }
    bool joins_levels = text_equal(op, "CONCATENATION") && grid->element_type == TFLITE_I16;
    return joins_levels || is_listed(level_movers, op);
}

void tflite_relabel(struct tflite *file, const struct flat_vector *inputs, const struct flat_vector *outputs,
                    struct source_node *node)
{
    struct declaration grid;
    if (node->refusal || !choose_grid(node->op, tflite_operand_at(file, outputs, 0), &grid))
        return;

    for (int i = 0; i < inputs->count; i++) {
        struct declaration own = labelled(tflite_operand_at(file, inputs, i));
        if (!is_off_grid(&own, &grid))
            continue;
        own.name = node->inputs.items[i]; /* a variable's latest value has a name of its own */
        struct declaration twin = twin_on(file, &grid, own);
        add_relabelling(file, &own, &twin);
        node->inputs.items[i] = twin.name;
    }
    for (int i = 0; i < outputs->count; i++) {
        struct declaration own = labelled(tflite_operand_at(file, outputs, i));
        if (!is_off_grid(&own, &grid))
            continue;
        struct declaration twin = twin_on(file, &grid, own);
        add_relabelling(file, &twin, &own);
        node->outputs.items[i] = twin.name;
    }
}
