#include "host/graph/fold.h"

#include "host/graph/view.h"

int64_t node_fold_cost(const struct node *node)
{
    bool picks = node->kind == NODE_GATHER && node->input_count == 2 && !node->gather.split.varying[AXIS_LENGTH];
    bool reduces =
        node->kind == NODE_REDUCE && node->reduce.how < REDUCE_ARGMAX && !node->reduce.split.varying[AXIS_LENGTH];
    bool foldable = node->kind == NODE_MAP || node->kind == NODE_CONCAT || picks || reduces;
    for (int i = 0; foldable && i < node->input_count; i++)
        foldable = view_is_constant(&node->inputs[i]);
    return !foldable                   ? INT64_MAX
           : node->kind == NODE_REDUCE ? shape_elements(&node->inputs[0].shape)
                                       : node->output->count;
}

static union scalar element_at(const struct view *view, const int64_t position[])
{
    return dtype_load(view_dtype(view), view->tensor->data, view_offset_at(view, position));
}

/* Large tensors of levels are common, and have only so many values. */
static bool fold_by_table(const struct node *node, void *out)
{
    enum dtype dtype = view_dtype(&node->inputs[0]);
    uint8_t table[UINT8_MAX + 1], *bytes = out;
    if (dtype_size(dtype) > 1 || dtype_size(node->output->dtype) > 1 || node->output->count < COUNT_OF(table))
        return false;
    union scalar operands[MAX_FORMULA_INPUTS];
    for (int i = 1; i < node->input_count; i++) {
        if (!view_is_uniform(&node->inputs[i]))
            return false;
        operands[i] = view_element(&node->inputs[i], 0);
    }
    for (int byte = 0; byte < COUNT_OF(table); byte++) {
        operands[0] = dtype_load(dtype, &(uint8_t){(uint8_t)byte}, 0);
        dtype_store(node->output->dtype, table, byte, formula_evaluate(node->map.formula, operands));
    }

    view_read(&node->inputs[0], bytes);
    for (int64_t i = 0; i < node->output->count; i++)
        bytes[i] = table[bytes[i]];
    return true;
}

static void fold_map(const struct node *node, void *out)
{
    if (node->map.formula->count == 1) {
        view_read(&node->inputs[0], out);
        return;
    }
    if (fold_by_table(node, out))
        return;
    int64_t position[MAX_RANK] = {0};
    for (int64_t i = 0; i < node->output->count; i++, shape_advance(&node->inputs[0].shape, position)) {
        union scalar operands[MAX_FORMULA_INPUTS];
        for (int j = 0; j < node->input_count; j++)
            operands[j] = element_at(&node->inputs[j], position);
        dtype_store(node->output->dtype, out, i, formula_evaluate(node->map.formula, operands));
    }
}

static void fold_concat(const struct node *node, void *out)
{
    for (int i = 0; i < node->input_count; i++) {
        const struct view *piece = &node->inputs[i];
        int64_t position[MAX_RANK] = {0};
        for (int64_t left = shape_elements(&piece->shape); left > 0; left--, shape_advance(&piece->shape, position))
            dtype_store(node->output->dtype, out, view_offset_at(&node->places[i], position),
                        element_at(piece, position));
    }
}

static void fold_reduce(const struct node *node, void *out)
{
    const struct axis_split *split = &node->reduce.split;
    enum dtype dtype = node->output->dtype;
    enum dtype running = dtype == DTYPE_F32 && node->reduce.how == REDUCE_SUM ? DTYPE_F64 : dtype; /* lest it drift */
    for (int64_t i = 0; i < node->output->count; i++) {
        union scalar operands[2] = {reduction_identity(node->reduce.how, dtype)};
        for (int64_t k = 0; k < split->length; k++) {
            operands[1] = view_element(&node->inputs[0],
                                       (i / split->inner * split->length + k) * split->inner + i % split->inner);
            operands[0] = op_evaluate(reduction_op(node->reduce.how), running, running, operands);
        }
        dtype_store(dtype, out, i, operands[0]);
    }
}

static void fold_gather(const struct node *node, void *out)
{
    const struct axis_split *split = &node->gather.split;
    for (int64_t i = 0; i < node->output->count; i++) {
        int64_t row = i / split->inner, picked = view_element(&node->inputs[1], row % node->gather.count).integer;
        picked += picked < 0 ? split->length : 0;
        int64_t source = (row / node->gather.count * split->length + picked) * split->inner + i % split->inner;
        dtype_store(node->output->dtype, out, i, view_element(&node->inputs[0], source));
    }
}

const void *node_fold(struct arena *arena, const struct node *node)
{
    static void (*const folders[])(const struct node *, void *) = {
        [NODE_MAP] = fold_map, [NODE_CONCAT] = fold_concat, [NODE_REDUCE] = fold_reduce, [NODE_GATHER] = fold_gather};
    void *out = arena_alloc(arena, (size_t)node->output->count, (size_t)dtype_size(node->output->dtype));
    folders[node->kind](node, out);
    return out;
}
