#include "host/rewrite/optimize.h"

#include "host/graph/ops.h"
#include "host/graph/verify.h"
#include "host/rewrite/accuracy.h"
#include "host/rewrite/expressions.h"
#include "host/rewrite/halves.h"
#include "host/rewrite/repeat.h"
#include "host/rewrite/rewrites.h"
#include "host/rewrite/sensitivity.h"

static bool is_needed(const struct node *node, const bool is_read[])
{
    const struct tensor *owner = tensor_owner(node->output);
    bool only_controls = node->kind == NODE_CONTROL && !owner->count;
    return only_controls || owner->is_state || is_read[owner->id];
}

/* A store at the end of a loop is needed by what reads its cell at the beginning, so one pass may not do. */
static bool *find_read_tensors(struct arena *arena, const struct graph *graph)
{
    bool *is_read = ARENA_ARRAY(arena, bool, graph->tensor_count), found_cell = true;
    for (int i = 0; i < graph->outputs.count; i++)
        is_read[graph->outputs.items[i].view.tensor->id] = true;
    while (found_cell) {
        found_cell = false;
        for (int i = graph->nodes.count - 1; i >= 0; i--) {
            const struct node *node = graph->nodes.items[i];
            for (int j = 0; j < node->input_count && is_needed(node, is_read); j++) {
                struct tensor *input = node->inputs[j].tensor;
                if (!input)
                    continue;
                const struct tensor *owner = tensor_owner(input);
                bool is_cell = input->shares || (owner->producer && owner->producer->kind == NODE_CONTROL);
                found_cell |= is_cell && !is_read[owner->id];
                is_read[owner->id] = true;
            }
        }
    }
    return is_read;
}

/* Counts each tensor's readers, and drops the nodes that no output depends on. A reader in another loop or branch
 * counts twice, which keeps rewrites from moving work in or out. */
static void prune(struct graph *graph)
{
    struct arena scratch = {0};
    const bool *is_read = find_read_tensors(&scratch, graph);
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        node->output->readers = 0;
        if (!is_needed(node, is_read))
            continue;

        graph->nodes.items[kept++] = node;
        for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++)
            if (input->tensor)
                input->tensor->readers += 1 + (input->tensor->producer && input->tensor->scope != node->output->scope);
    }
    graph->nodes.count = kept;
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].view.tensor->readers++;
    arena_free(&scratch);
}

#define NAMED(function) .name = #function, .apply = function

/* In the order in which they run. Each goes over all nodes before the next begins. */
static const struct rewrite {
    const char *name;
    void (*apply)(struct graph *, struct node *);
    bool reads_sensitivity;
} rewrites[] = {
    {NAMED(convert_sums_in_task)},
    {NAMED(fuse_into_task), .reads_sensitivity = true},
    {NAMED(requantize_in_task)},
    {NAMED(add_second_stage)},
    {NAMED(fuse_maps)},
    {NAMED(drop_zero_bias)},
    {NAMED(fuse_prologue)},
    {NAMED(fuse_epilogue)},
    {NAMED(fuse_narrow_maps)},
    {NAMED(read_slice_in_place)},
    {NAMED(shuffle_weights_instead)},
    {NAMED(interleave_directly)},
    {NAMED(flatten_concat)},
    {NAMED(write_pieces_in_place)},
};

static void tidy_after(struct graph *graph, const char *step)
{
    struct error why;
    prune(graph);
    GRAPH_REQUIRE(graph, graph_verify(graph, &why), "a bug in hone: after %s, %s", step, why.text);
}

void graph_optimize(struct graph *graph)
{
    prune(graph);
    graph_check_tensors(graph);
    tidy_after(graph, "importing");
    for (const struct rewrite *rewrite = rewrites; rewrite < rewrites + COUNT_OF(rewrites); rewrite++) {
        if (rewrite->reads_sensitivity)
            mark_sensitivity(graph);
        for (int i = 0; i < graph->nodes.count; i++)
            rewrite->apply(graph, graph->nodes.items[i]);
        tidy_after(graph, rewrite->name);
    }
    mark_sensitivity(graph);
    choose_accuracies(graph);
    halve_constants(graph); /* late, since the others read constants as floats */
    tidy_after(graph, "halve_constants");
    make_expressions(graph);
    tidy_after(graph, "make_expressions");
    repeat_in_force(graph);
    tidy_after(graph, "repeat_in_force");
    for (int i = 0; i < graph->nodes.count; i++)
        make_loop_task(graph, graph->nodes.items[i]);
    tidy_after(graph, "make_loop_task");
}
