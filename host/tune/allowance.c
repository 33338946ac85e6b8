#include "host/tune/allowance.h"

#include "host/network/choice/course.h"
#include "host/network/choice/plan.h"
#include "host/tune/proposal.h"

#include <string.h>

/* The part of the spare memory by which a search may pass what is chosen now. More scratch can serve every layer. */
enum { SPARE_PARTS = 16 };

static bool is_valid_and_allowed(const struct domain *domain, const struct candidate *candidate)
{
    const struct confinement *confinement = (const struct confinement *)domain;
    const struct search_space *search_space = confinement->search_space;
    int64_t most_packed = confinement->bounds.bytes[PART_PACKED];
    return confinement->least_packed[candidate->family] <= most_packed &&
           search_space->domain.valid(&search_space->domain, candidate) &&
           footprint_within(footprint_of(search_space, candidate), confinement->bounds);
}

static void describe(const struct domain *domain, const struct candidate *candidate, struct features *out)
{
    const struct domain *whole = &((const struct confinement *)domain)->search_space->domain;
    whole->describe(whole, candidate, out);
}

static void begin_confinement(struct tuning_task *task)
{
    const struct search_space *search_space = task->setup->search_space;
    struct confinement *confinement = ARENA_NEW(task->arena, struct confinement);
    *confinement = (struct confinement){search_space->domain, search_space, .footprints.arena = task->arena,
                                        .by_size = candidates_by_size(task->arena, search_space)};
    confinement->domain.valid = is_valid_and_allowed;
    confinement->domain.describe = describe;
    for (int i = 0; i < confinement->by_size.count; i++) {
        const struct candidate *candidate = &confinement->by_size.items[i];
        int64_t *least = &confinement->least_packed[candidate->family];
        int64_t packed = candidate_packed_bytes(search_space, candidate);
        *least = *least ? MIN(*least, packed) : packed;
    }
    task->confinement = confinement;
    task->search.domain = &confinement->domain;
}

void allowance_enter(struct tuning_task *task, int which)
{
    struct confinement *confinement = task->confinement;
    if (!confinement)
        return;
    const struct footprint *bounds = &confinement->allowances.items[which];
    confinement->current = which;
    if (memcmp(bounds, &confinement->bounds, sizeof *bounds) == 0)
        return;
    confinement->bounds = *bounds;
    search_forget(&task->search);
    task->curve = (struct curve){task->curve.default_settled, .default_seconds = task->curve.default_seconds};
    task->advised_at = 0;
    task->exhausted = false;

    bool default_settled = task->curve.default_settled; /* its logged failure may be waiting for a retry */
    for (int i = 0; i < task->group->records.count; i++) {
        struct candidate candidate;
        if (search_space_recognize(task->setup->search_space, task->group->records.items[i], &candidate))
            tuning_task_learn(task, &candidate, task->group->records.items[i]);
    }
    task->curve.default_settled = default_settled;
}

void allowance_rotate(struct tuning_task *task)
{
    int count = task->confinement ? task->confinement->allowances.count : 0;
    for (int tried = 0; tried < count; tried++) {
        allowance_enter(task, (task->confinement->current + 1) % count);
        if (tuning_task_has_work(task))
            return;
    }
}

static void add_allowance(struct tuning_task *task, struct footprint allowance)
{
    struct confinement *confinement = task->confinement;
    for (int i = 0; i < confinement->allowances.count; i++)
        if (memcmp(&confinement->allowances.items[i], &allowance, sizeof allowance) == 0)
            return;
    LIST_PUSH(task->arena, confinement->allowances, allowance);
}

/* The network's scratch, and whatever the limit leaves. */
static struct footprint allowance_in(const struct network *network, int64_t limit, int64_t packed)
{
    const struct network_facts *facts = &network->facts;
    int64_t unused = limit - network_bytes(network), more = MAX(unused, network->spare_bytes / SPARE_PARTS);
    return (struct footprint){{[PART_PACKED] = packed + unused,
                               [PART_SHARED] = (int64_t)facts->shared_scratch_bytes + more,
                               [PART_THREAD] = (int64_t)facts->thread_scratch_bytes + more / facts->threads}};
}

static int64_t least_packed(const struct confinement *confinement)
{
    int64_t least = INT64_MAX;
    for (int family = 0; family < MAX_FAMILIES; family++)
        least = confinement->least_packed[family] ? MIN(least, confinement->least_packed[family]) : least;
    return least;
}

/* The sizes that the network could afford for one layer, so that the choice among them rests on measurements. */
static void require_sizes(struct tuning_task *task, const struct network *network)
{
    const struct confinement *confinement = task->confinement;
    for (int i = 0; network->spare_bytes && i < confinement->by_size.count; i++) {
        const struct candidate *candidate = &confinement->by_size.items[i];
        int64_t packed = candidate_packed_bytes(confinement->search_space, candidate);
        if (packed - least_packed(confinement) <= network->spare_bytes)
            tuning_task_require(task, candidate);
    }
}

/* The layer's own search space lacks some templates, if it must be exact. */
static void require_choice(struct tuning_task *task, const struct layer *layer)
{
    const struct search_space *own = task->setup->search_space;
    struct candidate candidate = layer->choice.candidate;
    for (int family = 0; family < own->domain.family_count; family++)
        if (own->templates[family] == layer->search_space->templates[layer->choice.candidate.family])
            candidate.family = (uint8_t)family;
    tuning_task_require(task, &candidate);
}

static void allow_network(struct tuning_task *task, const struct network *network, int64_t limit)
{
    const char *name = task->setup->search_space->tunable.name;
    bool is_used = false;
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct layer *layer = &network->layers[i];
        if (!layer->search_space || !same_task(layer->search_space->tunable.name, name))
            continue;
        add_allowance(task, allowance_in(network, limit, network->packed_sizes[i]));
        require_choice(task, layer);
        is_used = true;
    }
    if (is_used)
        require_sizes(task, network);
}

bool allowances_assign(const struct tuning *tuning, const tuning_task_list *tasks, struct arena *arena,
                       tunable_list *used, struct error *err)
{
    const struct search_space *any = tasks->items[0]->setup->search_space;
    struct plan_request request = {&any->target, any->problem.threads, tuning->log, tuning->goal.max_memory};
    const struct network **networks = ARENA_ARRAY(arena, const struct network *, tuning->graphs.count);
    for (int i = 0; i < tuning->graphs.count; i++) {
        networks[i] = network_plan(arena, tuning->graphs.items[i].graph, &request, err);
        if (!networks[i])
            return error_wrap(err, "%s", tuning->graphs.items[i].name);
        tunables_add_course(arena, used, &(struct course){networks[i]->graph, networks[i]->layers});
    }

    for (int i = 0; i < tasks->count; i++) {
        struct tuning_task *task = tasks->items[i];
        if (!task->confinement)
            begin_confinement(task);
        task->confinement->allowances.count = 0;
        for (int j = 0; j < tuning->graphs.count; j++)
            allow_network(task, networks[j], request.max_memory);
        if (!task->confinement->allowances.count) /* an alternative, which may yet prove faster */
            add_allowance(task, allowance_in(networks[0], request.max_memory, least_packed(task->confinement)));
        allowance_rotate(task);
    }
    return true;
}
