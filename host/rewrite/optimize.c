#include "host/rewrite/optimize.h"

#include "host/graph/verify.h"
#include "host/rewrite/expressions.h"
#include "host/rewrite/halves.h"
#include "host/rewrite/rewrites.h"
#include "host/rewrite/sensitivity.h"

/* Counts each tensor's readers, and drops the nodes that no output depends on. */
static void prune(struct graph *graph)
{
    struct node **nodes = graph->nodes.items;
    for (int i = 0; i < graph->nodes.count; i++)
        nodes[i]->output->readers = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].view.tensor->readers++;
    for (int i = graph->nodes.count - 1; i >= 0; i--)
        for (int j = 0; j < nodes[i]->input_count && nodes[i]->output->readers; j++)
            if (nodes[i]->inputs[j].tensor)
                nodes[i]->inputs[j].tensor->readers++;
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++)
        if (nodes[i]->output->readers)
            nodes[kept++] = nodes[i];
    graph->nodes.count = kept;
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
    {NAMED(require_exactness), .reads_sensitivity = true},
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
    tidy_after(graph, "importing");
    for (const struct rewrite *rewrite = rewrites; rewrite < rewrites + COUNT_OF(rewrites); rewrite++) {
        if (rewrite->reads_sensitivity)
            mark_sensitivity(graph);
        for (int i = 0; i < graph->nodes.count; i++)
            rewrite->apply(graph, graph->nodes.items[i]);
        tidy_after(graph, rewrite->name);
    }
    mark_sensitivity(graph);
    halve_constants(graph); /* late, since the others read constants as floats */
    tidy_after(graph, "halve_constants");
    make_expressions(graph);
    tidy_after(graph, "make_expressions");
    for (int i = 0; i < graph->nodes.count; i++)
        make_loop_task(graph, graph->nodes.items[i]);
    tidy_after(graph, "make_loop_task");
}
