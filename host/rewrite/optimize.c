#include "host/rewrite/optimize.h"

#include "host/graph/holes.h"
#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/precision/accuracy.h"
#include "host/precision/half_cache.h"
#include "host/precision/half_tensors.h"
#include "host/precision/halves.h"
#include "host/precision/sensitivity.h"
#include "host/rewrite/expressions.h"
#include "host/rewrite/rewrites.h"

#define NAMED(function) .name = #function, .apply = function

/* In the order in which they run. Each goes over all nodes before the next begins. */
static const struct rewrite {
    const char *name;
    void (*apply)(struct graph *, struct node *);
    bool reads_sensitivity;
} rewrites[] = {
    /* The copies that fuse_attention has added. */
    {NAMED(keep_heads_together)},
    {NAMED(read_heads_in_place)},

    /* Fusing. */
    {NAMED(convert_sums_in_task)},
    {NAMED(fuse_into_task), .reads_sensitivity = true},
    {NAMED(requantize_in_task)},
    {NAMED(add_second_stage)},
    {NAMED(sum_levels)},
    {NAMED(fuse_maps)},
    {NAMED(round_once)}, /* once activations that are spelled out have gone into their tasks */
    {NAMED(fuse_maps)},
    {NAMED(drop_zero_bias)},
    {NAMED(fuse_prologue)},
    {NAMED(fuse_epilogue)},
    {NAMED(fuse_narrow_maps)},

    /* Leaving copies out. */
    {NAMED(read_slice_in_place)},
    {NAMED(shuffle_weights_instead)},
    {NAMED(interleave_directly)},
    {NAMED(merge_copies)},
    {NAMED(flatten_concat)},
    {NAMED(write_pieces_in_place)},
};

static void optimize(struct graph *graph, void *context)
{
    (void)context;
    graph_check_holes(graph);
    /* Scores may be too large for a tensor, so attention comes before the check of sizes. */
    graph_visit(graph, fuse_attention);
    graph_prune(graph);
    graph_check_tensors(graph);
    halve_caches(graph);
    graph_tidy_after(graph, "fuse_attention");

    for (const struct rewrite *rewrite = rewrites; rewrite < rewrites + COUNT_OF(rewrites); rewrite++) {
        if (rewrite->reads_sensitivity)
            mark_sensitivity(graph);
        graph_visit(graph, rewrite->apply);
        graph_tidy_after(graph, rewrite->name);
    }
    mark_sensitivity(graph);
    choose_accuracies(graph);
    halve_constants(graph); /* late, since the others read constants as floats */
    graph_tidy_after(graph, "halve_constants");
    make_expressions(graph);
    graph_tidy_after(graph, "make_expressions");
    graph_visit(graph, place_maps);
    graph_visit(graph, make_task);
    graph_visit(graph, choose_usual_sizes);
    graph_tidy_after(graph, "make_task");
    graph->with_half_tensors = graph_with_half_tensors(graph);
}

bool graph_optimize(struct graph *graph, struct error *err)
{
    return graph_try(graph, optimize, NULL, err);
}
