#include "host/report/layers.h"

#include "host/network/chain/chain.h"
#include "host/report/columns.h"
#include "host/report/progress.h"
#include "host/report/results.h"

struct coverage coverage_of(const struct layer layers[], int count)
{
    struct coverage coverage = {0};
    for (const struct layer *layer = layers; layer < layers + count; layer++) {
        coverage.tunable += layer->search_space != NULL;
        coverage.tuned += layer->choice.record != NULL;
        coverage.searched += layer->choice.record && layer->choice.was_searched;
        coverage.tuned_seconds += layer->choice.record ? layer->choice.seconds : 0;
        coverage.first_reason = coverage.first_reason ? coverage.first_reason : layer->choice.reason;
    }
    return coverage;
}

bool check_all_tuned(const struct layer layers[], int count, struct error *err)
{
    struct coverage coverage = coverage_of(layers, count);
    for (const struct layer *layer = layers; layer < layers + count; layer++) {
        const struct choice *choice = &layer->choice;
        if (layer->search_space && !choice->record && !choice->is_of_other_layout)
            return error_set(err, ERROR_WORK,
                             "--strict: %d of %d layers are not tuned, so nothing was built; of the first, %s",
                             coverage.tunable - coverage.tuned, coverage.tunable, choice->reason);
    }
    return true;
}

static const char *name_of(const struct layer *layer)
{
    return layer->node ? layer->node->name : "kernel";
}

json_t *layer_to_json(const struct layer *layer)
{
    json_t *object = json_pack("{so so}", "layer", json_text(name_of(layer)), layer->search_space ? "task" : "operator",
                               json_text(layer_title(layer)));
    if (layer->chain)
        json_object_set_new(object, "bands", json_integer(layer->chain->schedule.bands));
    if (node_is_expression(layer->node))
        json_object_set_new(object, "operator", json_text(layer->node->label));
    return object;
}

void layers_print(const struct layer layers[], int count, bool json, FILE *file)
{
    struct arena scratch = {0};
    struct columns table = {.arena = &scratch, .alignment = "llll"};
    table.fit = terminal_width(file) == INT_MAX ? LONG_TEXT_WRAPS : LONG_TEXT_IS_CUT;
    json_t *array = json_array();
    for (const struct layer *layer = layers; layer < layers + count; layer++) {
        const struct choice *choice = &layer->choice;
        if (!layer->search_space)
            continue;
        const char *state = choice->record ? "tuned" : "default";
        const char *title = task_title(&scratch, layer_title(layer));
        if (layer->chain)
            title = arena_printf(&scratch, "%d bands of %s", layer->chain->schedule.bands, title);
        COLUMNS_ROW(&table, name_of(layer), title, state,
                    choice->record ? label_seconds(choice->seconds).text : choice->reason);
        json_t *object = layer_to_json(layer);
        json_object_update_new(object,
                               json_pack("{ss ss so si}", "state", state, "template",
                                         search_space_template_name(layer->search_space, choice->candidate.family),
                                         "target", json_text(layer->search_space->target.name), "threads",
                                         layer->search_space->problem.threads));
        json_object_update_new(object, choice->record ? json_pack("{sf so}", "seconds", choice->seconds, "id",
                                                                  json_text(choice->record->id))
                                                      : json_pack("{so}", "reason", json_text(choice->reason)));
        json_array_append_new(array, object);
    }
    if (json)
        print_json(json_incref(array), file);
    else
        columns_print(&table, file);
    json_decref(array);
    arena_free(&scratch);
}

/* The layers that have one reason for their default configs. */
struct untuned {
    const char *reason, *first;
    int count;
};

void layers_summarize(const struct layer layers[], int count, FILE *file)
{
    enum { MOST_REASONS = 5 };
    struct untuned groups[MOST_REASONS + 1] = {[MOST_REASONS].reason = "other reasons, which --layers lists"};
    for (const struct layer *layer = layers; layer < layers + count; layer++) {
        if (!layer->search_space || layer->choice.record)
            continue;
        struct untuned *group = groups;
        while (group < groups + MOST_REASONS && group->count && !text_equal(group->reason, layer->choice.reason))
            group++;
        group->reason = group->reason ? group->reason : layer->choice.reason;
        group->first = group->count++ ? group->first : name_of(layer);
    }

    struct arena scratch = {0};
    struct columns table = {.arena = &scratch, .alignment = "lrl", .fit = LONG_FIRST_ENTRY_GETS_A_LINE};
    struct coverage coverage = coverage_of(layers, count);
    if (coverage.tuned)
        COLUMNS_ROW(&table, "tuned", label_count(coverage.tuned, "layer").text,
                    arena_printf(&scratch, "%s in all", label_seconds(coverage.tuned_seconds).text));
    for (const struct untuned *group = groups; group < groups + COUNT_OF(groups); group++) {
        enum { NAME_WIDTH = 40 };
        if (!group->count)
            continue;
        const char *first = group->count < coverage.tunable ? cut_to_width(&scratch, group->first, NAME_WIDTH) : "";
        COLUMNS_ROW(&table, "default", label_count(group->count, "layer").text,
                    *first ? arena_printf(&scratch, "%s; the first is %s", group->reason, first) : group->reason);
    }
    columns_print(&table, file);
    arena_free(&scratch);
}
