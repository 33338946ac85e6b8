#include "host/graph/print.h"

#include "host/graph/view.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"
#include "host/task/workload.h"

#include <ctype.h>

struct printer {
    struct text *out;
    int *numbers; /* by tensor, from 1 */
    int count;
};

static void print_tensor(struct printer *p, const struct tensor *tensor)
{
    tensor = tensor->shares ? tensor->shares : tensor;
    if (!p->numbers[tensor->id])
        p->numbers[tensor->id] = ++p->count;
    text_add(p->out, "%%%d", p->numbers[tensor->id] - 1);
}

static void print_name(struct printer *p, const char *name)
{
    char *line = arena_printf(p->out->arena, "%s", name);
    text_make_one_line(line);
    text_add(p->out, " \"%s\"", line);
}

static void print_layout(struct printer *p, const struct view *view)
{
    text_add(p->out, "[%s]", shape_label(&view->shape).text);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.varying[axis])
            text_add(p->out, " with %s along %d", size_text(p->out->arena, view->shape.varying[axis]), axis);
    for (int axis = 0; axis < view->shape.rank && !view_is_contiguous(view); axis++)
        text_add(p->out, "%s%lld", axis ? "," : " strides ",
                 view->shape.sizes[axis] > 1 ? (long long)view->strides[axis] : 0);
    if (view->offset)
        text_add(p->out, " from %lld", (long long)view->offset);
}

static void print_view(struct printer *p, const struct view *view)
{
    if (view_is_constant(view))
        text_add(p->out, "constant");
    else
        print_tensor(p, view->tensor);
    text_add(p->out, " %s", dtype_names[view_dtype(view)]);
    print_layout(p, view);
}

static void print_operand(struct text *out, const struct formula *formula, int position)
{
    const struct term *term = &formula->terms[position];
    if (term->kind == TERM_APPLY || term->kind == TERM_REDUCE)
        text_add(out, "t%d", position);
    else if (term->kind == TERM_INPUT)
        text_add(out, "x%d", term->operands[0]);
    else if (dtype_is_float(term->dtype))
        text_add(out, "%.*g", term->dtype == DTYPE_F64 ? 17 : 9, term->value.real);
    else
        text_add(out, "%lld", (long long)term->value.integer);
}

static void print_formula(struct text *out, const struct formula *formula)
{
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        if (term->kind != TERM_APPLY && term->kind != TERM_REDUCE)
            continue;
        const char *name = term->kind == TERM_REDUCE ? expression_function_name(formula, term) : op_names[term->op];
        bool infix = !isalpha((unsigned char)*name);
        text_add(out, "  t%d = %s%s", i,
                 infix                 ? ""
                 : term->op == OP_CAST ? dtype_names[term->dtype]
                                       : name,
                 infix ? "" : "(");
        for (int j = 0; j < term_arity(term); j++) {
            if (j)
                text_add(out, "%s%s ", infix ? " " : ",", infix ? name : "");
            print_operand(out, formula, term->operands[j]);
        }
        text_add(out, "%s\n", infix ? "" : ")");
    }
}

static void print_conversion(struct text *out, const char *when, const struct formula *formula)
{
    if (!formula)
        return;
    text_add(out, "  %s:\n", when);
    print_formula(out, formula);
}

static void print_map(struct text *out, const struct formula *formula)
{
    text_add(out, formula->count == 1 ? "copy" : formula_is_tabled(formula) ? "map by table" : "map");
}

static void print_split(struct text *out, const char *what, const struct axis_split *split)
{
    text_add(out, "%s along the middle of [%lldx%lldx%lld]", what, (long long)split->outer, (long long)split->length,
             (long long)split->inner);
}

static void print_control(struct text *out, const struct node *node)
{
    const struct control *control = &node->control;
    const char *slot = control->slot ? control->slot->name : "",
               *value = control->value ? size_text(out->arena, control->value) : "";
    if (control->kind == CONTROL_CELL || control->kind == CONTROL_SIZES)
        text_add(out, control->kind == CONTROL_SIZES ? "sizes" : node->output->is_state ? "state" : "cell");
    else if (control->kind == CONTROL_ALIAS || control->kind == CONTROL_JOIN)
        text_add(out, control->kind == CONTROL_ALIAS ? "alias" : "concat");
    else if (control->kind == CONTROL_MEASURE || control->kind == CONTROL_SET)
        text_add(out, "%s = %s", slot, control->value ? value : "x0");
    else if (control->kind == CONTROL_BEGIN)
        text_add(out, "for %s below %s%s", slot, value, node->input_count ? ", while x0" : "");
    else
        text_add(out, control->kind == CONTROL_CHECK ? "check that %s >= 0" : "end%s", value);
    for (int64_t i = 0; control->kind == CONTROL_SIZES && i < node->output->count; i++)
        text_add(out, "%s %s", i ? "," : "", size_text(out->arena, node->output->sizes[i]));
}

static const char *const reductions[] = {"sum", "product", "max", "min", "argmax", "argmin"};

static void print_task(struct text *out, const struct node *node)
{
    static const char *const accuracies[] = {
        [ACCURACY_USUAL] = "", [ACCURACY_DEEP] = " (deep)", [ACCURACY_EXACT] = " (exact)"};
    const struct task *task = &node->task;
    struct task tuned = task_as_tuned(out->arena, task);
    if (!node->is_untuned)
        text_add(out, "task %s%s", workload_spell(out->arena, &tuned), accuracies[task->accuracy]);
    else if (task->kind == &expression_kind)
        print_map(out, &task->expression->formula);
    else
        text_add(out, "%s", workload_spell(out->arena, &tuned));
    if (task->kind == &reduction_kind || task->kind == &running_kind || task->kind == &ranking_kind)
        text_add(out, " by %s", reductions[task->along.how]);
    if (task->kind == &scatter_kind)
        text_add(out, " by %s", op_names[task->scatter.op]);
}

static void print_operation(struct text *out, const struct node *node)
{
    switch (node->kind) {
    case NODE_MAP:
        print_map(out, node->map.formula);
        break;
    case NODE_CONCAT:
        text_add(out, "concat");
        break;
    case NODE_REDUCE:
        print_split(out, reductions[node->reduce.how], &node->reduce.split);
        break;
    case NODE_GATHER:
        print_split(out, node->input_count > 2 ? "resample" : "gather", &node->gather.split);
        break;
    case NODE_POOL:
        text_add(out, "%s pool like %s", node->input_count > 1 ? "mean" : "max",
                 workload_spell(out->arena, &(struct task){&conv2d_kind, .conv = node->task.pool.conv}));
        break;
    case NODE_RUNNING:
    case NODE_RANKING:
        text_add(out, node->kind == NODE_RUNNING ? "running " : "ranking by ");
        print_split(out, reductions[node->reduce.how], &node->reduce.split);
        break;
    case NODE_STORE:
        text_add(out, "store");
        break;
    case NODE_SCATTER:
        text_add(out, "scatter by %s", op_names[node->task.scatter.op]);
        break;
    case NODE_ROUTINE:
        text_add(out, "%s", workload_spell(out->arena, &node->task));
        break;
    case NODE_CONTROL:
        print_control(out, node);
        break;
    case NODE_USER:
        text_add(out, "the user's kernel");
        break;
    case NODE_PRODUCT:
        text_add(out, "product %s", workload_spell(out->arena, &node->task));
        break;
    case NODE_TASK:
        print_task(out, node);
        break;
    }
}

static void print_node(struct printer *p, const struct node *node)
{
    const struct tensor *output = node->output;
    if (output->count) {
        print_tensor(p, output);
        text_add(p->out, " %s[%lld] = ", dtype_names[output->dtype], (long long)output->count);
    }
    print_operation(p->out, node);
    text_add(p->out, ", from");
    print_name(p, node->name);
    text_add(p->out, "\n");

    if (node->branch)
        text_add(p->out, "  if %s > 0\n", size_text(p->out->arena, node->branch->value));
    if (node->shift)
        text_add(p->out, "  at %s\n", size_text(p->out->arena, node->shift));
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i].tensor)
            continue;
        if ((node->kind == NODE_TASK && !node->is_untuned) || node->kind == NODE_PRODUCT)
            text_add(p->out, "  %s: ", operand_names[i]);
        else
            text_add(p->out, "  x%d: ", node->kind == NODE_TASK && i ? i - OPERAND_X1 + 1 : i);
        print_view(p, &node->inputs[i]);
        if (node->kind == NODE_CONCAT) {
            text_add(p->out, ", to ");
            print_layout(p, &node->places[i]);
        } else if (node_is_control(node, CONTROL_JOIN)) {
            text_add(p->out, ", already at %lld", (long long)node->inputs[i].tensor->offset_in_whole);
        }
        text_add(p->out, "\n");
    }
    if (node->kind == NODE_MAP)
        print_formula(p->out, node->map.formula);
    if (node->is_untuned && node_is_expression(node))
        print_formula(p->out, &node->task.expression->formula);
    bool is_task = node->kind == NODE_TASK;
    print_conversion(p->out, "as it reads", is_task ? node->task.conversions.load : node->prologue);
    print_conversion(p->out, "as it writes", is_task ? node->task.conversions.store : node->epilogue);
}

static void print_ports(struct printer *p, const char *word, const port_list *ports)
{
    for (int i = 0; i < ports->count; i++) {
        text_add(p->out, "%s", word);
        print_name(p, ports->items[i].name);
        text_add(p->out, ": ");
        print_view(p, &ports->items[i].view);
        text_add(p->out, "\n");
    }
}

void graph_print(struct text *out, const struct graph *graph)
{
    struct printer printer = {out, ARENA_ARRAY(out->arena, int, graph->tensor_count), 0};
    print_ports(&printer, "input", &graph->inputs);
    for (int i = 0; i < graph->nodes.count; i++)
        print_node(&printer, graph->nodes.items[i]);
    print_ports(&printer, "output", &graph->outputs);
}
