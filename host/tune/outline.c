#include "host/tune/outline.h"

#include "host/network/choice/cover.h"
#include "host/precision/half_tensors.h"

#include <string.h>

/* A line of the log has its limit. */
enum { MOST_PARTS = 400, LONGEST_NAME = 300 };

static bool has_new_trials(const struct tuning *tuning)
{
    for (int i = 0; i < tuning->tasks.count; i++)
        if (tuning->tasks.items[i]->counts.total)
            return true;
    return false;
}

/* Tasks that might only stand in for others have no layers. */
static part_list parts_of(struct arena *arena, const struct graph *graph)
{
    tunable_list tunables = {0};
    part_list parts = {0};
    tunables_add_graph(arena, &tunables, graph);
    for (int i = 0; i < tunables.count && parts.count < MOST_PARTS; i++)
        if (strlen(tunables.items[i].name) <= LONGEST_NAME)
            LIST_PUSH(arena, parts, (struct network_part){tunables.items[i].name, tunables.items[i].uses});
    return parts;
}

bool log_outlines(struct tuning *tuning, struct error *err)
{
    for (int i = 0; i < tuning->models.count && has_new_trials(tuning); i++) {
        const struct model_file *model = &tuning->models.items[i];
        const struct target *target = &tuning->tasks.items[0]->setup->search_space->target;
        struct outline outline = {model->path, graph_digest(tuning->arena, model->graph)};
        if (find_outline(tuning->log, outline.graph))
            continue;
        outline.parts = parts_of(tuning->arena, graph_for_target(model->graph, target));
        LIST_PUSH(tuning->arena, tuning->log->outlines, outline);
        if (!log_write(tuning->writer, outline_to_json(&outline), err))
            return false;
    }
    return true;
}
