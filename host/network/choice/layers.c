#include "host/network/choice/layers.h"

#include "common/base/text.h"
#include "host/candidate/footprint.h"
#include "host/candidate/records.h"
#include "host/rewrite/alternatives.h"
#include "host/task/box.h"

#include <math.h>
#include <string.h>

static void tunables_add_tasks(struct arena *arena, tunable_list *list, const struct graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node->kind == NODE_USER)
            tunables_add_kernel(arena, list, node->user.kernel);
        else if (node_is_tunable(node))
            tunables_add_task(arena, list, &node->task);
    }
}

void tunables_add_graph(struct arena *arena, tunable_list *list, const struct graph *graph)
{
    tunables_add_tasks(arena, list, graph);
    fusion_list fusions = graph_fusions(arena, graph);
    for (int i = 0; i < fusions.count; i++) {
        int position = tunables_add_task(arena, list, &fusions.items[i].fused.task);
        list->items[position].uses--;
        list->items[position].alternative_uses++;
    }
}

/* Whether the log's winner is ruled out because the layer must be more accurate. */
static bool won_by_mixing(const struct search_space *search_space, const struct group *group)
{
    const struct record *best = group ? group_standing(group, NULL, NULL).best : NULL;
    const struct task *task = search_space->tunable.task;
    for (int i = 0; best && task && task->accuracy != ACCURACY_USUAL && i < template_count; i++)
        if (text_equal(templates[i]->name, best->template))
            return templates[i]->mixes_neighbours;
    return false;
}

static const char *why_own_records_fail(struct arena *arena, const struct search_space *search_space,
                                        const struct group *group)
{
    const struct record *best = group_standing(group, NULL, NULL).best;
    if (!best)
        return arena_printf(arena, "all %d of its trials failed", group->records.count);
    if (won_by_mixing(search_space, group))
        return arena_printf(arena, "its records are for %s, and this layer must be %s", best->template,
                            search_space->tunable.task->accuracy == ACCURACY_EXACT ? "exact" : "more accurate");
    for (int family = 0; family < search_space->domain.family_count; family++) {
        struct record current = {0};
        search_space_describe(arena, search_space, &(struct candidate){.family = (uint8_t)family}, &current);
        if (text_equal(current.template, best->template) && current.template_version != best->template_version)
            return arena_printf(arena, "its records are for template version %d of %s, not %d", best->template_version,
                                best->template, current.template_version);
        if (text_equal(current.template, best->template))
            return arena_printf(arena, "its records hold configs that %s does not have", best->template);
    }
    return arena_printf(arena, "its records are for the template %s, which does not take this layer", best->template);
}

static const char *why_not_tuned(struct arena *arena, const struct search_space *search_space, const struct log *log)
{
    struct record_key key = search_space_key(search_space, false);
    const char *reason = log->groups.count ? "the log has no record of it" : "there is no tuning log";
    int closest = 0;
    for (int i = 0; i < log->groups.count; i++) {
        const struct record_key *other = &log->groups.items[i]->key;
        bool same_code = records_apply(&search_space->tunable, &search_space->target, other->target);
        int closeness = !same_task(other->task, key.task) ? 0 : !same_code ? 1 : other->emulated ? 2 : 3;
        if (closeness <= closest)
            continue;
        closest = closeness;
        reason =
            closeness == 1 ? arena_printf(arena, "its records are for the target %s, not %s", other->target, key.target)
            : closeness == 2
                ? "its records are emulated, and those times pick nothing"
                : arena_printf(arena, "its records are for a thread count of %d, not %d", other->threads, key.threads);
    }
    return reason;
}

struct choice choose_config(struct arena *arena, const struct search_space *search_space, const struct log *log)
{
    const struct group *group = records_find(arena, log, search_space);
    struct standing standing = search_space_standing(search_space, group);
    struct choice choice = {
        .candidate = search_space->defaults[0], .record = standing.best, .seconds = standing.seconds};
    if (standing.best) {
        choice.was_searched = group->records.count > search_space->default_count;
        search_space_recognize(search_space, standing.best, &choice.candidate);
    } else if (group) {
        choice.reason = why_own_records_fail(arena, search_space, group);
    } else {
        choice.reason = why_not_tuned(arena, search_space, log);
    }
    return choice;
}

struct chooser chooser_create(struct arena *arena, const struct target *target, int threads, const struct log *log)
{
    struct originals originals = originals_create(arena);
    return (struct chooser){arena, target,           threads,
                            log,   {.arena = arena}, arena_copy(arena, &originals, sizeof originals)};
}

/* Layers that are tuned alike may still differ in their methods, and in the scratch that they need. */
static const char *layer_key(struct arena *arena, const struct node *node, const char *name)
{
    struct text key = {.arena = arena};
    text_add(&key, "%s %u", name, node->kind == NODE_TASK ? task_unspelled(&node->task) : 0);
    for (int i = 0; node->kind == NODE_TASK && i < MAX_BOX; i++)
        if (task_varies_in(&node->task, i))
            text_add(&key, " %d:%lld", i, (long long)node->task.box->numbers[i].most);
    return text_string(&key);
}

bool choose_layer(struct chooser *chooser, const struct node *node, struct layer *out, struct error *err)
{
    *out = (struct layer){.node = node};
    if (!node_is_tunable(node))
        return true;

    struct arena *arena = chooser->arena;
    struct tunable tunable =
        node->kind == NODE_TASK ? tunable_of_task(arena, &node->task) : tunable_of_kernel(node->user.kernel);
    const char *key = layer_key(arena, node, tunable.name);
    const struct layer *first = table_find(&chooser->layers, key, strlen(key));
    if (first) {
        *out = (struct layer){node, first->search_space, first->choice};
        return true;
    }

    out->search_space = search_space_create(arena, &tunable, chooser->target, chooser->threads, err);
    if (!out->search_space)
        return false;
    out->choice = choose_config(arena, out->search_space, chooser->log);
    /* One log serves a network in every format, whatever copies its layout takes. */
    out->choice.is_of_other_layout = node_is_copying_task(node) && chooser->log->groups.count &&
                                     !records_find(arena, chooser->log, out->search_space);
    *table_insert(&chooser->layers, key, strlen(key)) = arena_copy(arena, out, sizeof *out);
    return true;
}

const struct layer *choose_layers(struct chooser *chooser, const struct graph *graph, struct error *err)
{
    struct layer *layers = ARENA_ARRAY(chooser->arena, struct layer, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        if (!choose_layer(chooser, graph->nodes.items[i], &layers[i], err))
            return NULL;
    return layers;
}

const struct kernel *lower_untuned(struct arena *arena, const struct node *node, const struct target *target,
                                   int threads, const struct kernel **packing)
{
    struct task task = task_as_tuned(arena, &node->task);
    return template_lower_untuned(arena, &(struct problem){&task, target, threads}, packing);
}

double layer_cycles(const struct chooser *chooser, const struct layer *layer)
{
    if (layer->search_space)
        return candidate_cycles(layer->search_space, &layer->choice.candidate) * layer_repeats(layer);
    if (layer->node->kind == NODE_CONTROL)
        return 0;

    struct arena scratch = {0};
    struct features features;
    const struct kernel *kernel = lower_untuned(&scratch, layer->node, chooser->target, chooser->threads, NULL);
    features_of_kernel(kernel, chooser->target, chooser->threads, &features);
    arena_free(&scratch);
    return exp2f(features.values[FEATURE_ESTIMATE]);
}

double layer_cached_cycles(const struct chooser *chooser, const struct layer *layer)
{
    struct arena scratch = {0};
    const struct kernel *kernel = search_space_lower(&scratch, layer->search_space, &layer->choice.candidate);
    double cycles = cost_of_kernel(kernel, chooser->target, chooser->threads).cached_cycles;
    arena_free(&scratch);
    return cycles;
}

const char *layer_title(const struct layer *layer)
{
    return layer->search_space ? layer->search_space->tunable.name : layer->node->label;
}
