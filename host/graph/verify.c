#include "host/graph/verify.h"

#include "host/graph/strides.h"
#include "host/graph/view.h"

#include <string.h>

/* Each returns what is wrong, or NULL. */

static bool lies_within(const struct view *view, int64_t count)
{
    struct reach reach = view_reach(view);
    return !shape_elements(&view->shape) || (reach.first >= 0 && reach.end <= count);
}

static const char *check_map(const struct node *node)
{
    const struct formula *formula = node->map.formula;
    for (int i = 0; i < node->input_count; i++)
        if (!shape_equal(&node->inputs[i].shape, &node->inputs[0].shape))
            return "its inputs differ in shape";
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        int first = term->operands[0];
        if (term->kind == TERM_INPUT && (first >= node->input_count || view_dtype(&node->inputs[first]) != term->dtype))
            return "its formula reads an input as another type";
        for (int j = 0; term->kind == TERM_APPLY && j < op_arity(term->op); j++)
            if (term->operands[j] >= i)
                return "its formula uses a term before computing it";
    }
    bool fits =
        formula_dtype(formula) == node->output->dtype && shape_elements(&node->inputs[0].shape) == node->output->count;
    return fits ? NULL : "its output is not what its formula gives";
}

static const char *check_concat(const struct node *node)
{
    int64_t filled = 0;
    for (int i = 0; i < node->input_count; i++) {
        const struct view *piece = &node->inputs[i], *place = &node->places[i];
        if (!shape_equal(&piece->shape, &place->shape) || view_dtype(piece) != node->output->dtype)
            return "a piece does not fit its place";
        if (!lies_within(place, node->output->count))
            return "a place is outside its output";
        filled += shape_elements(&piece->shape);
    }
    return filled == node->output->count ? NULL : "its pieces do not fill its output";
}

static const char *check_split(const struct node *node, const struct axis_split *split, int64_t results)
{
    const struct view *x = &node->inputs[0];
    struct view greatest = {NULL, x->shape}; /* sizes that were equal in a branch no longer seem so */
    memcpy(greatest.strides, x->strides, sizeof x->strides);
    if (!view_is_contiguous(&greatest) || shape_elements(&x->shape) != split->outer * split->length * split->inner)
        return "its input does not lie as it expects";
    return node->output->count == split->outer * results * split->inner ? NULL : "its output has another size";
}

static const char *check_task(const struct node *node)
{
    const struct task *task = &node->task;
    struct error ignored;
    if (!task_check(task, &ignored) || node->output->dtype != task_operand(task, OPERAND_Y).dtype)
        return "its task is impossible, or gives another type";
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        const struct view *view = &node->inputs[operand];
        int64_t count = task_elements(task, operand);
        if (operand == OPERAND_BOX)
            continue;
        if (!count != !view->tensor)
            return "its operands are not those of its task";
        if (!count)
            continue;
        struct reach reach = view_reach(view);
        int64_t given = view_is_constant(view) ? shape_elements(&view->shape) : reach.end - reach.first;
        if (view_dtype(view) != task_operand(task, operand).dtype || given != count)
            return "an operand has another type or size than its task's";
    }
    return NULL;
}

static bool conversions_fit(const struct node *node)
{
    bool may_convert = node->kind == NODE_REDUCE || node->kind == NODE_GATHER || node->kind == NODE_POOL;
    if (node->prologue && (!may_convert || formula_survey(node->prologue).input != view_dtype(&node->inputs[0])))
        return false;
    return !node->epilogue || (may_convert && formula_dtype(node->epilogue) == node->output->dtype);
}

static const char *check_node(const struct node *node, const bool computed[])
{
    for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++) {
        if (input->tensor && !view_is_constant(input) && !computed[tensor_owner(input->tensor)->id])
            return "it reads a tensor before that is computed";
        if (input->tensor && !lies_within(input, input->tensor->count))
            return "it reads outside a tensor";
        if ((node->kind == NODE_MAP || node->kind == NODE_CONCAT || node->kind == NODE_STORE) && !view_has_steps(input))
            return "it reads two axes that vary as one";
    }
    if (computed[node->output->id])
        return "its output is computed twice";
    if (!conversions_fit(node))
        return "its prologue or epilogue has another type than its tensor";

    switch (node->kind) {
    case NODE_MAP:
        return check_map(node);
    case NODE_CONCAT:
        return check_concat(node);
    case NODE_REDUCE:
        return check_split(node, &node->reduce.split, 1);
    case NODE_GATHER:
        return check_split(node, &node->gather.split, node->gather.count);
    case NODE_POOL:
        return node->output->count == conv_pixels(&node->task.pool.conv) * node->task.pool.conv.filters
                   ? NULL
                   : "its output has another size";
    case NODE_RUNNING:
        return check_split(node, &node->reduce.split, node->reduce.split.length);
    case NODE_RANKING:
        return check_split(node, &node->reduce.split, node->reduce.count);
    case NODE_STORE:
        return lies_within(node->places, node->output->count) && view_dtype(node->inputs) == node->output->dtype
                   ? NULL
                   : "its value does not fit its place";
    case NODE_SCATTER:
        return shape_elements(&node->inputs[0].shape) == task_elements(&node->task, OPERAND_X)
                   ? NULL
                   : "it has no row for each index";
    case NODE_PRODUCT:
        return view_dtype(&node->inputs[OPERAND_X]) == node->output->dtype ? NULL : "its output has another type";
    case NODE_ROUTINE: /* until it is a task */
    case NODE_CONTROL:
    case NODE_USER:
        return NULL;
    default:
        return check_task(node);
    }
}

bool graph_verify(const struct graph *graph, struct error *err)
{
    struct arena scratch = {0};
    bool *computed = ARENA_ARRAY(&scratch, bool, graph->tensor_count);
    for (int i = 0; i < graph->inputs.count; i++)
        computed[graph->inputs.items[i].view.tensor->id] = true;

    const char *problem = NULL, *name = "";
    for (int i = 0; i < graph->nodes.count && !problem; i++) {
        const struct node *node = graph->nodes.items[i];
        name = node->name;
        problem = check_node(node, computed);
        computed[node->output->id] = true;
    }
    for (int i = 0; i < graph->outputs.count && !problem; i++) {
        name = graph->outputs.items[i].name;
        const struct tensor *output = graph->outputs.items[i].view.tensor;
        problem = computed[output->id] || !output->count ? NULL : "nothing computes it";
    }
    arena_free(&scratch);
    return !problem || error_set(err, ERROR_WORK, "'%.200s': %s", name, problem);
}
