/* A tensor becomes f16 where that risks nothing new. It must be in range, because a layer in halves has made it or
 * will read it, and either fails its check otherwise. And it must have no bits to lose: it is made of such layers'
 * results, or goes only to such layers. */
#include "host/precision/half_tensors.h"

#include "host/graph/view.h"
#include "host/task/kinds/expression.h"
#include "host/task/workload.h"

#include <string.h>

struct facts {
    int leader;     /* among the tensors that must share a type: a concatenation's pieces, a residual and its sum, or
                       attention's */
    bool is_halved; /* of a leader */

    /* From its producer. */
    bool was_half;  /* its values are results of layers in halves */
    bool is_coarse; /* or are computed from those */

    /* From its readers. */
    bool will_be_half;   /* a layer in halves reads all of it */
    bool has_other_uses; /* than being such a layer's x */
    bool is_given_out;   /* it is an output, or is copied into one */
};

static struct facts *leader_of(struct facts all[], const struct tensor *tensor)
{
    struct facts *own = &all[tensor->id], *leader = own;
    while (leader != &all[leader->leader])
        leader = &all[leader->leader];
    own->leader = leader->leader;
    return leader;
}

static bool is_halved(struct facts all[], const struct tensor *tensor)
{
    return tensor && leader_of(all, tensor)->is_halved;
}

static void share_type(struct facts all[], const struct tensor *first, const struct tensor *second)
{
    struct facts *leader = leader_of(all, first), *other = leader_of(all, second);
    leader->is_halved &= other->is_halved;
    other->leader = leader->leader;
}

static bool is_half_layer(const struct node *node)
{
    return node_is_product(node) && node->task.type == TYPE_HALF;
}

static bool is_attention(const struct node *node)
{
    return node->kind == NODE_TASK && node->task.kind == &attention_kind;
}

static bool is_of_tokens(int input)
{
    return input == OPERAND_X || input == OPERAND_KEYS || input == OPERAND_VALUES;
}

static bool only_copies(const struct node *node)
{
    return node_is_control(node, CONTROL_JOIN) ||
           (node_is_expression(node) && expression_only_copies(node->task.expression));
}

static bool is_pool_or_gather(const struct node *node)
{
    return node->kind == NODE_TASK && (node->task.kind == &pool_kind || node->task.kind == &gather_kind);
}

/* Whether each of its results is an element of x. */
static bool only_picks(const struct node *node)
{
    if (!is_pool_or_gather(node) || node->task.conversions.load || node->task.conversions.store)
        return false;
    return node->task.kind == &pool_kind ? !node->task.pool.mean : !task_elements(&node->task, OPERAND_X1 + 1);
}

static bool has_room_for_casts(const struct expression *e)
{
    return e->formula.count + e->input_count < MAX_TERMS;
}

/* An exponential overflows as a matter of course, which would fail the check. */
static bool overflows_harmlessly(const struct formula *formula)
{
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++)
        if (term->kind == TERM_APPLY && (term->op == OP_EXP || term->op == OP_EXPM1 || term->op == OP_POWER))
            return true;
    return false;
}

static bool can_read_halves(const struct node *node, int input)
{
    if (node_is_expression(node))
        return has_room_for_casts(node->task.expression) && !node->task.expression->interleaves;
    if (is_attention(node))
        return is_of_tokens(input);
    if (is_half_layer(node))
        return input == OPERAND_X || input == OPERAND_RESIDUAL;
    if (is_pool_or_gather(node) || (node->kind == NODE_TASK && node->task.kind == &reduction_kind))
        return input == OPERAND_X && !node->task.conversions.load;
    return node_is_control(node, CONTROL_JOIN);
}

static bool can_write_halves(const struct node *node)
{
    if (node_is_expression(node)) {
        const struct expression *e = node->task.expression;
        return has_room_for_casts(e) && !expression_reduces(e) && !e->interleaves && !overflows_harmlessly(&e->formula);
    }
    if (is_pool_or_gather(node))
        return !node->task.conversions.load && !node->task.conversions.store;
    return is_half_layer(node) || is_attention(node) || node_is_control(node, CONTROL_JOIN);
}

static void allow_what_nodes_can(const struct graph *graph, struct facts all[])
{
    for (int id = 0; id < graph->tensor_count; id++)
        all[id].leader = id;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        const struct tensor *y = node->output;
        all[y->id].is_halved = y->dtype == DTYPE_F32 && !y->shares && !y->sensitivity && can_write_halves(node);
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j].tensor)
                all[node->inputs[j].tensor->id].is_halved &= can_read_halves(node, j);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        all[graph->outputs.items[i].view.tensor->id].is_given_out = true;

    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node->output->whole)
            share_type(all, node->output->whole, node->output);
        if (is_half_layer(node) && node->task.epilogue.residual)
            share_type(all, node->inputs[OPERAND_RESIDUAL].tensor, node->output);
        for (int j = 0; is_attention(node) && j < node->input_count; j++)
            if (is_of_tokens(j))
                share_type(all, node->inputs[j].tensor, node->output);
    }
}

static void learn_from_readers(const struct graph *graph, struct facts all[])
{
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const struct node *node = graph->nodes.items[i];
        struct facts *y = &all[node->output->id];
        y->has_other_uses |= y->is_given_out || !is_halved(all, node->output);
        for (int j = 0; j < node->input_count; j++) {
            const struct view *view = &node->inputs[j];
            if (!view->tensor)
                continue;
            struct facts *x = &all[view->tensor->id];
            bool is_layers_x = is_half_layer(node) && j == OPERAND_X;
            struct view distinct = view_without_repeats(*view);
            bool reads_all = shape_elements(&distinct.shape) == view->tensor->count;
            x->is_given_out |= only_copies(node) && y->is_given_out;
            x->will_be_half |= reads_all && (is_layers_x || (only_copies(node) && y->will_be_half));
            x->has_other_uses |= !is_layers_x && (!(only_copies(node) || only_picks(node)) || y->has_other_uses);
        }
    }
}

static void learn_from_producer(struct facts all[], const struct node *node)
{
    struct facts *y = &all[node->output->id];
    if (is_half_layer(node)) {
        y->was_half = y->is_coarse = !node->task.epilogue.residual || is_halved(all, node->output);
        return;
    }
    if (is_attention(node)) { /* a mean of the values */
        y->was_half = y->is_coarse = is_halved(all, node->output);
        return;
    }
    y->was_half = only_copies(node) || only_picks(node);
    y->is_coarse = node->kind == NODE_TASK || only_copies(node);
    bool reads_a_result = false;
    for (int j = 0; j < node->input_count; j++) {
        const struct view *view = &node->inputs[j];
        if (!view->tensor || (is_pool_or_gather(node) && j != OPERAND_X))
            continue;
        y->was_half &= all[view->tensor->id].was_half;
        y->is_coarse &= all[view->tensor->id].is_coarse || view_is_constant(view);
        reads_a_result |= !view_is_constant(view);
    }
    y->is_coarse &= reads_a_result;
}

/* True if it has ruled out a tensor, which may rule out others. */
static bool rule_out_risks(const struct graph *graph, struct facts all[])
{
    bool has_changed = false;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        learn_from_producer(all, node);
        const struct facts *y = &all[node->output->id];
        bool is_in_range = y->was_half || y->will_be_half,
             loses_nothing = !y->is_given_out && (y->is_coarse || !y->has_other_uses);
        if (is_halved(all, node->output) && !(is_in_range && loses_nothing)) {
            leader_of(all, node->output)->is_halved = false;
            has_changed = true;
        }
    }
    return has_changed;
}

/* Below, the node's tensors have their new types. */

static void retype_expression(struct arena *arena, struct node *node)
{
    struct expression *e = arena_copy(arena, node->task.expression, sizeof *e);
    const struct formula *old = &node->task.expression->formula;
    bool stays_half = expression_only_copies(e) && node->output->dtype == DTYPE_F16;
    int moved[MAX_TERMS] = {0};
    e->formula.count = 0;
    for (int i = 0; i < old->count; i++) {
        struct term term = old->terms[i];
        for (int j = 0; j < term_arity(&term); j++)
            term.operands[j] = moved[term.operands[j]];
        if (term.kind == TERM_INPUT)
            term.dtype = view_dtype(&node->inputs[expression_operand(term.operands[0])]);
        moved[i] = formula_term(&e->formula, term);
        if (term.dtype != old->terms[i].dtype && !stays_half)
            moved[i] = formula_cast(&e->formula, moved[i], DTYPE_F32);
    }
    if (formula_dtype(&e->formula) != node->output->dtype)
        formula_cast(&e->formula, e->formula.count - 1, node->output->dtype);
    node->task.expression = e;
}

static const struct formula *cast_between(struct arena *arena, enum dtype from, enum dtype to)
{
    struct formula *formula = ARENA_NEW(arena, struct formula);
    formula_cast(formula, formula_input(formula, 0, from), to);
    return formula;
}

static void retype_conversions(struct arena *arena, struct node *node)
{
    struct conversions *own = &node->task.conversions;
    enum dtype x = view_dtype(&node->inputs[OPERAND_X]), y = node->output->dtype;
    bool computes = !only_picks(node) || x != y;
    if (x != own->x && computes)
        own->load = cast_between(arena, x, DTYPE_F32);
    if (y != own->y && computes)
        own->store = cast_between(arena, DTYPE_F32, y);
    own->x = x;
    own->y = y;
}

static void retype(struct arena *arena, struct node *node)
{
    if (is_half_layer(node))
        node->task.type = half_type(view_dtype(&node->inputs[OPERAND_X]), node->output->dtype);
    else if (is_attention(node))
        node->task.attention.half_cache = node->task.attention.half_ends = 1;
    else if (node_is_expression(node))
        retype_expression(arena, node);
    else
        retype_conversions(arena, node);

    bool only_moves_halves =
        view_dtype(&node->inputs[OPERAND_X]) == DTYPE_F16 && (only_copies(node) || only_picks(node));
    node->task.must_fit_halves = node->output->dtype == DTYPE_F16 && !only_moves_halves;

    struct error why;
    if (!node->is_untuned && !node_is_product(node))
        node->is_untuned =
            !task_check_trials(&node->task, &why) || strlen(workload_spell(arena, &node->task)) > MAX_WORKLOAD_LENGTH;
}

/* By id. Inputs and constants are shared with the original, and have none. */
static struct tensor **copy_tensors(const struct graph *graph, struct facts all[])
{
    struct tensor **copies = ARENA_ARRAY(graph->arena, struct tensor *, graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct tensor *old = graph->nodes.items[i]->output;
        struct tensor *copy = copies[old->id] = arena_copy(graph->arena, old, sizeof *old);
        copy->dtype = is_halved(all, old) ? DTYPE_F16 : old->dtype;
    }
    return copies;
}

static struct node *copy_node(struct arena *arena, const struct node *old, struct tensor *const copies[])
{
    struct node *node = arena_copy(arena, old, sizeof *old);
    struct tensor *y = node->output = copies[old->output->id];
    y->producer = old->output->producer == old ? node : y->producer;
    y->whole = y->whole ? copies[y->whole->id] : NULL;
    y->shares = y->shares && copies[y->shares->id] ? copies[y->shares->id] : y->shares;

    bool has_changed = y->dtype != old->output->dtype;
    node->inputs = ARENA_ARRAY(arena, struct view, old->input_count);
    for (int j = 0; j < old->input_count; j++) {
        struct view *view = &node->inputs[j];
        *view = old->inputs[j];
        if (view->tensor && copies[view->tensor->id]) {
            view->tensor = copies[view->tensor->id];
            has_changed |= view->tensor->dtype != old->inputs[j].tensor->dtype;
        }
    }
    if (has_changed && node->kind == NODE_TASK)
        retype(arena, node);
    return node;
}

static const struct graph *copy_graph(const struct graph *graph, struct facts all[])
{
    struct graph *copy = arena_copy(graph->arena, graph, sizeof *graph);
    struct tensor **copies = copy_tensors(graph, all);
    copy->nodes.items = ARENA_ARRAY(graph->arena, struct node *, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        copy->nodes.items[i] = copy_node(graph->arena, graph->nodes.items[i], copies);
    return copy;
}

const struct graph *graph_with_half_tensors(const struct graph *graph)
{
    struct arena scratch = {0};
    struct facts *all = ARENA_ARRAY(&scratch, struct facts, graph->tensor_count);
    allow_what_nodes_can(graph, all);
    learn_from_readers(graph, all);
    while (rule_out_risks(graph, all))
        continue;

    bool has_any = false;
    for (int i = 0; i < graph->nodes.count; i++)
        has_any |= is_halved(all, graph->nodes.items[i]->output);
    const struct graph *copy = has_any ? copy_graph(graph, all) : NULL;
    arena_free(&scratch);
    return copy;
}
