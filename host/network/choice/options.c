#include "host/network/choice/options.h"

#include "host/candidate/records.h"
#include "host/loop/identity.h"

#include <string.h>

#define USUAL_SECONDS_PER_CYCLE 1e-9
/* A record is worth a place among the options if it needs at most this share of a faster one's scratch. */
#define LESS_SCRATCH 0.75
#define BEATEN 1.001 /* how much slower a record counts than one that it has lost to, at least */

struct lister {
    struct catalog *catalog;
    const struct search_space *search_space;
    const struct group *group; /* or NULL */
    struct table *footprints;
    option_list options;
    int64_t most_packed, most_scratch; /* of the records that are looked at now */
};

struct catalog catalog_create(struct chooser *chooser, const struct layer layers[], int count)
{
    double seconds = 0, cycles = 0;
    for (const struct layer *layer = layers; layer < layers + count; layer++) {
        if (layer->choice.record) {
            seconds += layer->choice.seconds;
            cycles += layer_cycles(chooser, layer);
        }
    }
    return (struct catalog){chooser, cycles > 0 ? seconds / cycles : USUAL_SECONDS_PER_CYCLE,
                            .lists.arena = chooser->arena, .packings.arena = chooser->arena};
}

static const void *packing_of(const struct lister *l, const struct candidate *candidate)
{
    struct arena scratch = {0};
    struct table *packings = &l->catalog->packings;
    struct bytes identity = kernel_identity(&scratch, search_space_lower_packing(&scratch, l->search_space, candidate));
    void **token = table_insert(packings, identity.data, identity.size);
    arena_free(&scratch);
    if (!*token)
        *token = ARENA_NEW(packings->arena, char);
    return *token;
}

static bool has_option(const struct lister *l, const struct candidate *candidate)
{
    for (int i = 0; i < l->options.count; i++)
        if (memcmp(&l->options.items[i].choice.candidate, candidate, sizeof *candidate) == 0)
            return true;
    return false;
}

static struct option add_option(struct lister *l, struct choice choice, double seconds)
{
    struct option option = {choice, footprint_recall(l->footprints, l->search_space, &choice.candidate), seconds,
                            packing_of(l, &choice.candidate)};
    if (!has_option(l, &choice.candidate))
        LIST_PUSH(l->catalog->chooser->arena, l->options, option);
    return option;
}

static bool is_small_enough(const void *context, const struct record *record)
{
    const struct lister *l = context;
    struct candidate candidate;
    if (!search_space_recognize(l->search_space, record, &candidate))
        return false;
    struct footprint footprint = footprint_recall(l->footprints, l->search_space, &candidate);
    return footprint.bytes[PART_PACKED] <= l->most_packed &&
           footprint_scratch(footprint, l->search_space->problem.threads) <= l->most_scratch;
}

/* It has lost to an option of `beaten_by` seconds, perhaps in a retiming, so its own trial must not make it faster. */
static bool add_winner(struct lister *l, double beaten_by, struct option *out)
{
    struct standing standing = group_standing(l->group, is_small_enough, l);
    if (!standing.best)
        return false;
    struct choice choice = {.record = standing.best, .seconds = standing.seconds};
    search_space_recognize(l->search_space, standing.best, &choice.candidate);
    *out = add_option(l, choice, MAX(proven_seconds(l->group, standing.best), BEATEN * beaten_by));
    return true;
}

static void add_records(struct lister *l)
{
    struct option winner = {0};
    l->most_packed = l->most_scratch = INT64_MAX;
    while (add_winner(l, winner.seconds, &winner)) {
        struct option leaner = winner;
        do {
            int64_t scratch = footprint_scratch(leaner.footprint, l->search_space->problem.threads);
            l->most_scratch = (int64_t)(LESS_SCRATCH * (double)scratch) - 1;
        } while (l->most_scratch >= 0 && add_winner(l, leaner.seconds, &leaner));
        l->most_packed = winner.footprint.bytes[PART_PACKED] - 1;
        l->most_scratch = INT64_MAX;
    }
}

/* By a record of the same template, if there is one, since each template misses its estimate in its own way. */
static double estimate_seconds(const struct lister *l, const struct candidate *candidate)
{
    const struct option *like = NULL;
    for (int i = l->options.count - 1; i >= 0; i--) {
        const struct option *option = &l->options.items[i];
        bool has_kin = like && like->choice.candidate.family == candidate->family;
        if (option->choice.record && (!has_kin || option->choice.candidate.family == candidate->family))
            like = option;
    }
    double scale = like ? like->seconds / candidate_cycles(l->search_space, &like->choice.candidate)
                        : l->catalog->seconds_per_cycle;
    return scale * candidate_cycles(l->search_space, candidate);
}

/* By candidate: its record with the best status. */
static struct table index_trials(const struct lister *l)
{
    struct table trials = {.arena = l->footprints->arena};
    for (int i = 0; l->group && i < l->group->records.count; i++) {
        const struct record *record = l->group->records.items[i];
        struct candidate candidate;
        if (!search_space_recognize(l->search_space, record, &candidate))
            continue;
        void **place = table_insert(&trials, &candidate, sizeof candidate);
        if (!*place || record->status < ((const struct record *)*place)->status)
            *place = (void *)record;
    }
    return trials;
}

/* Of the records that store no more than this candidate. */
static double fastest_record(const struct lister *l, const struct candidate *candidate)
{
    int64_t packed = footprint_recall(l->footprints, l->search_space, candidate).bytes[PART_PACKED];
    for (const struct option *option = l->options.items; option < l->options.items + l->options.count; option++)
        if (option->choice.record && option->footprint.bytes[PART_PACKED] <= packed)
            return option->seconds;
    return 0;
}

/* Every log offers these, so that tuning never raises the least memory that a network needs. */
static void add_candidate(struct lister *l, const struct table *trials, const struct choice *usual,
                          const struct candidate *candidate)
{
    const struct record *trial = table_find(trials, candidate, sizeof *candidate);
    bool was_timed = trial && !status_failed(trial->status);
    bool is_usual = memcmp(candidate, &usual->candidate, sizeof *candidate) == 0;
    if (has_option(l, candidate) || (trial && !was_timed && !is_usual))
        return;

    struct choice choice = {
        .candidate = *candidate, .reason = usual->reason, .is_of_other_layout = usual->is_of_other_layout};
    if (trial && trial->status == STATUS_OK)
        choice = (struct choice){*candidate, trial, .seconds = median(trial->seconds, trial->repeat),
                                 .was_searched = usual->was_searched};
    else if (usual->record)
        choice.reason = "its tuned configs need too much memory; tune with the same --max-memory";
    add_option(l, choice,
               was_timed ? MAX(proven_seconds(l->group, trial), BEATEN * fastest_record(l, candidate))
                         : estimate_seconds(l, candidate));
}

static void add_candidates(struct lister *l)
{
    struct arena *scratch = l->footprints->arena;
    const struct chooser *chooser = l->catalog->chooser;
    struct choice usual = choose_config(chooser->arena, l->search_space, chooser->log);
    struct table trials = index_trials(l);
    candidate_list by_size = candidates_by_size(scratch, l->search_space);
    for (int i = 0; i < by_size.count; i++) {
        add_candidate(l, &trials, &usual, &by_size.items[i]);
        candidate_list leaner = candidates_with_less_scratch(scratch, l->search_space, by_size.items[i]);
        for (int j = 0; j < leaner.count; j++)
            add_candidate(l, &trials, &usual, &leaner.items[j]);
    }
}

const option_list *catalog_options(struct catalog *catalog, const struct search_space *search_space)
{
    struct chooser *chooser = catalog->chooser;
    void **known = table_insert(&catalog->lists, (const void *)&search_space, sizeof(void *));
    if (*known)
        return *known;

    struct arena scratch = {0};
    struct table footprints = {.arena = &scratch};
    struct lister l = {catalog, search_space, records_find(&scratch, chooser->log, search_space),
                       .footprints = &footprints};
    add_records(&l);
    add_candidates(&l);
    arena_free(&scratch);
    *known = arena_copy(chooser->arena, &l.options, sizeof l.options);
    return *known;
}
