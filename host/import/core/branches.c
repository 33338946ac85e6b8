/* Branches. One side may not fit the sizes that a library is built for, and a run then has to take the other. */

#include <string.h>

#include "host/graph/flow/checks.h"
#include "host/graph/flow/control.h"
#include "host/import/core/importer.h"

enum { THEN, ELSE, SIDES };

struct side {
    struct operation *op;
    const struct source *body;
    struct scope *scope;
    struct view *results; /* NULL if it does not fit */
    const char *misfit;
};

/* The state that an output of the node becomes, or NULL. */
static struct state *state_of(const struct operation *op, int output)
{
    struct state *state = find_value(op->importer, op->node->outputs.items[output])->grows;
    return state && state->cell ? state : NULL;
}

/* Merged decoders, such as Whisper's, give an empty tensor for a cache that a step leaves as it is. */
static bool is_placeholder(const struct view *result, const struct shape *state)
{
    for (int axis = 0; axis < MIN(result->shape.rank, state->rank); axis++)
        if (!result->shape.sizes[axis] && state->sizes[axis] && axis != kept_axis(state))
            return true;
    return false;
}

static void import_side(struct graph *graph, void *context)
{
    struct side *side = context;
    struct operation *op = side->op;
    (void)graph;
    side->results = import_body(op, side->body, op->inputs + 1, op->node->inputs.count - 1);
    for (int i = 0; i < op->node->outputs.count; i++) {
        const struct state *state = state_of(op, i);
        if (state && is_placeholder(&side->results[i], &state->cell->shape))
            side->results[i] = state->input->view;
    }
}

static void try_side(struct side *side, const struct size *condition)
{
    struct graph *graph = side->op->graph;
    struct importer *importer = side->op->importer;
    struct error *failure = ARENA_NEW(graph->arena, struct error);
    int known = importer->problems.count;

    graph_open_branch(graph, condition);
    side->scope = graph->scope;
    if (!graph_try(graph, import_side, side, failure)) {
        /* What hone lacks is no misfit: the model itself would run. */
        bool is_unsupported = failure->is_unsupported;
        for (int i = known; i < importer->problems.count; i++)
            is_unsupported |= importer->problems.items[i].is_unsupported;
        GRAPH_REQUIRE_SUPPORTED(graph, !is_unsupported, "%s", failure->text);
        side->misfit = known < importer->problems.count ? importer->problems.items[known].text : failure->text;
        importer->problems.count = known;
    }
    graph->name = side->op->node->name;
    graph->label = side->op->node->op;
    graph_close_branch(graph);
}

/* PyTorch writes squeeze(axis) as a branch on whether the size is 1. A rank cannot vary, so the squeeze is what is
 * meant. */
static void rule_out_higher_ranks(struct side sides[SIDES], int count)
{
    for (int i = 0; i < count; i++) {
        int excess = sides[ELSE].results[i].shape.rank - sides[THEN].results[i].shape.rank;
        if (excess) {
            sides[excess > 0 ? ELSE : THEN].misfit = "it gives more dimensions than the other";
            return;
        }
    }
}

static struct view take_side(struct side *side)
{
    struct operation *op = side->op;
    import_side(op->graph, side);
    memcpy(op->outputs, side->results, (size_t)op->node->outputs.count * sizeof *side->results);
    return op->outputs[0];
}

/* A state that one side hands on as it is need not be copied there and back, unless something reads the copy. */
static bool keeps_state(const struct state *state, const struct view *result)
{
    return !state->output->is_read && state->output->grows == state && !state->changes_if &&
           view_equal(result, &state->input->view);
}

static struct view join_sides(struct operation *op, const struct side sides[SIDES],
                              const struct size *const conditions[SIDES])
{
    int count = op->node->outputs.count;
    bool *is_unused[SIDES];
    for (int side = THEN; side < SIDES; side++) {
        is_unused[side] = ARENA_ARRAY(op->graph->arena, bool, count + 1);
        for (int i = 0; i < count; i++) {
            REQUIRE_SUPPORTED(op, !sides[side].results[i].tensor->members,
                              "a sequence that depends on which branch a run takes is not supported");
            struct state *state = state_of(op, i);
            is_unused[side][i] = state && keeps_state(state, &sides[side].results[i]);
            if (state && is_unused[side][i])
                state->changes_if = conditions[side == THEN ? ELSE : THEN];
        }
    }

    const struct view *results[] = {sides[THEN].results, sides[ELSE].results};
    graph_join_branches(op->graph, conditions[THEN], results, (const bool *[]){is_unused[THEN], is_unused[ELSE]}, count,
                        op->outputs);
    return op->outputs[0];
}

struct view import_if(struct operation *op)
{
    struct graph *graph = op->graph;
    struct side sides[] = {{op, attribute_body(op, "then_branch")}, {op, attribute_body(op, "else_branch")}};
    struct view truth = input_of(op, 0);
    int count = op->node->outputs.count;
    REQUIRE(op, view_dtype(&truth) == DTYPE_BOOL && shape_elements(&truth.shape) == 1,
            "its condition must be one bool");
    REQUIRE(op, sides[THEN].body->outputs.count == count && sides[ELSE].body->outputs.count == count,
            "each branch must give its %d outputs", count);

    const struct size *from_sizes = graph_derived_size(graph, &truth, 0);
    const struct size *condition = from_sizes ? from_sizes : graph_size_at(graph, &truth, 0, 0, 1);
    if (size_is_constant(condition))
        return take_side(&sides[condition->constant ? THEN : ELSE]);

    const struct size *conditions[] = {condition,
                                       size_step(graph->sizes, size_constant(graph->sizes, 1), condition, -1)};
    try_side(&sides[THEN], conditions[THEN]);
    try_side(&sides[ELSE], conditions[ELSE]);
    REQUIRE(op, sides[THEN].results || sides[ELSE].results, "%s", sides[THEN].misfit);
    if (from_sizes && sides[THEN].results && sides[ELSE].results)
        rule_out_higher_ranks(sides, count);
    if (sides[THEN].results && sides[ELSE].results && !sides[THEN].misfit && !sides[ELSE].misfit)
        return join_sides(op, sides, conditions);

    graph_drop_scope(graph, sides[ELSE].scope);
    graph_drop_scope(graph, sides[THEN].scope);
    bool must_hold = !sides[THEN].misfit;
    graph_require_none(graph, graph_with(graph, OP_EQUAL, truth, !must_hold),
                       arena_printf(graph->arena, "it takes its %s branch, which does not fit these sizes: %.300s",
                                    must_hold ? "else" : "then", sides[must_hold ? ELSE : THEN].misfit));
    return take_side(&sides[must_hold ? THEN : ELSE]);
}
