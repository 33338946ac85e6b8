/* Sizes that follow from the data, and the bounds that --bound gives them. */

#include "host/graph/flow/checks.h"
#include "host/graph/flow/control.h"
#include "host/import/core/importer.h"

#include <string.h>

/* Where there is none, the rest of the model is still searched for obstacles, as if this had been given. */
enum { INVENTED_BOUND = 64 };

static struct size_bound *bound_named(const struct source *file, const char *tensor)
{
    for (int i = 0; i < file->bounds.count; i++)
        if (text_equal(file->bounds.items[i].tensor, tensor))
            return &file->bounds.items[i];
    return NULL;
}

void read_bounds(struct graph *graph, struct source *file)
{
    const string_list *flags = &file->options->bounds;
    for (int i = 0; i < flags->count; i++) {
        const char *flag = flags->items[i], *equals = strrchr(flag, '=');
        struct size_bound bound = {.tensor = equals ? arena_string(graph->arena, flag, (size_t)(equals - flag)) : ""};
        GRAPH_REQUIRE(graph,
                      equals != flag && parse_integer(equals ? equals + 1 : flag, 1, MAX_ELEMENTS - 1, &bound.most),
                      "--bound needs a positive number below 2^29, not '%s'\nexamples: --bound 1000, or --bound "
                      "frames=1000 for the tensor of that name",
                      flag);
        GRAPH_REQUIRE(graph, !bound_named(file, bound.tensor), "--bound %s: that bound is given twice", flag);
        LIST_PUSH(graph->arena, file->bounds, bound);
    }
}

void check_bounds_are_used(struct graph *graph, const struct source *file)
{
    bool is_whole = !file->options->from.count && !file->options->to.count;
    for (int i = 0; is_whole && i < file->bounds.count; i++) {
        const struct size_bound *bound = &file->bounds.items[i];
        GRAPH_REQUIRE(
            graph, bound->is_used || !*bound->tensor,
            "--bound %s=%lld: no tensor of that name gives or gets a size from the data\nwithout --bound, hone "
            "lists those that need one",
            bound->tensor, (long long)bound->most);
    }
}

static struct size_bound *bound_among(const struct source *file, const string_list *tensors)
{
    struct size_bound *bound = NULL;
    for (int i = 0; !bound && i < tensors->count; i++)
        bound = *tensors->items[i] ? bound_named(file, tensors->items[i]) : NULL;
    return bound;
}

int64_t given_bound(const struct operation *op)
{
    struct size_bound *bound = bound_among(op->source, &op->node->outputs);
    bound = bound ? bound : bound_among(op->source, &op->node->inputs);
    bound = bound ? bound : bound_named(op->source, "");
    if (!bound)
        return 0;
    bound->is_used = true;
    return bound->most;
}

static int64_t invent_bound(const struct operation *op)
{
    struct arena *arena = op->graph->arena;
    const char *tensor = op->node->outputs.count ? op->node->outputs.items[0] : op->node->name;
    if (*op->doubt < DOUBT_ALL) /* a stand-in may stand for a constant */
        add_problem(op->importer, op->node, true, NEEDS_BOUND);
    if (!op->source->unbounded)
        op->source->unbounded = shell_word(arena, tensor);
    *op->doubt = MAX(*op->doubt, DOUBT_SIZES);
    return INVENTED_BOUND;
}

const struct size *size_from_data(const struct operation *op, const struct view *integers, int64_t index)
{
    struct graph *graph = op->graph;
    REQUIRE(op, !dtype_is_float(view_dtype(integers)), "its sizes are %s, not integers",
            dtype_names[view_dtype(integers)]);
    int64_t most = given_bound(op);
    most = most ? most : invent_bound(op);

    struct view element = graph_element(graph, integers, index);
    const char *reason = arena_printf(
        graph->arena, "a size that follows from the data is negative, or passes its --bound of %lld", (long long)most);
    graph_require_between(graph, element, size_constant(graph->sizes, 0), size_constant(graph->sizes, most), reason);
    return graph_size_at(graph, &element, 0, 0, most);
}
