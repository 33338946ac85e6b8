#include "host/network/choice/plan.h"

#include "common/base/text.h"
#include "host/network/choice/course.h"
#include "host/network/choice/fit.h"
#include "host/precision/half_tensors.h"

static bool check_addressable(const struct network *network, struct error *err)
{
    uint64_t largest = MAX((uint64_t)network->weights.bytes, network->facts.workspace_bytes);
    return largest < 2 * GIB - 64 * MIB ||
           error_input(err, "the network's %s take %s, and the limit is just under 2 GiB",
                       largest == network->facts.workspace_bytes ? "activations" : "weights",
                       label_bytes(largest).text);
}

const struct network *network_plan(struct arena *arena, const struct graph *graph, const struct plan_request *request,
                                   struct error *err)
{
    struct chooser chooser = chooser_create(arena, request->target, request->threads, request->log);
    struct course course;
    graph = graph_for_target(graph, request->target);
    if (!choose_course(&chooser, graph, &course, err))
        return NULL;
    const struct network *network = network_lay_out(arena, &chooser, course.graph, course.layers);
    if (request->max_memory && network_bytes(network) > request->max_memory)
        network = network_fit(&chooser, graph, network, request->max_memory, err);
    return network && check_addressable(network, err) ? network : NULL;
}
