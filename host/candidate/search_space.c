#include "host/candidate/search_space.h"

#include "common/base/text.h"
#include "host/cost/estimate.h"
#include "host/user_kernel/user_code.h"

#include <math.h>
#include <string.h>

#define USER_TEMPLATE "user.kernel"
enum { USER_TEMPLATE_VERSION = 1, ORDERLY_TRIES = 4096 };

/* All that a network's plan needs to know of a user's kernel: it packs nothing, and has this scratch. */
static const struct kernel *stand_in(struct arena *arena, int64_t scratch_bytes)
{
    struct builder b = ir_begin(arena, 1);
    ir_array(&b, STORAGE_PARAMETER, "nothing", DTYPE_U8, 0);
    b.kernel->shared_bytes = scratch_bytes;
    return b.kernel;
}

const struct kernel *search_space_lower(struct arena *arena, const struct search_space *search_space,
                                        const struct candidate *candidate)
{
    if (search_space->tunable.kernel)
        return stand_in(arena, user_call_scratch_bytes(search_space->tunable.kernel));
    return template_lower(arena, search_space->templates[candidate->family], &search_space->problem,
                          &search_space->domain.spaces[candidate->family], &candidate->config);
}

const struct kernel *search_space_lower_packing(struct arena *arena, const struct search_space *search_space,
                                                const struct candidate *candidate)
{
    if (search_space->tunable.kernel)
        return stand_in(arena, 0);
    return template_lower_packing(arena, search_space->templates[candidate->family], &search_space->problem,
                                  &search_space->domain.spaces[candidate->family], &candidate->config);
}

static bool valid(const struct domain *domain, const struct candidate *candidate)
{
    const struct search_space *search_space = (const struct search_space *)domain;
    if (search_space->tunable.kernel)
        return user_kernel_allows(search_space->tunable.kernel, &candidate->config);
    return template_valid(search_space->templates[candidate->family], &search_space->problem,
                          &domain->spaces[candidate->family], &candidate->config);
}

static void describe(const struct domain *domain, const struct candidate *candidate, struct features *out)
{
    const struct search_space *search_space = (const struct search_space *)domain;
    struct arena scratch = {0};
    if (search_space->tunable.kernel)
        features_of_config(&domain->spaces[0], &candidate->config, out);
    else
        features_of_kernel(search_space_lower(&scratch, search_space, candidate), &search_space->target,
                           search_space->problem.threads, out);
    arena_free(&scratch);
}

/* Its cycles by estimate, and what its weights are worth in those. */
static double price_of(const struct search_space *search_space, const struct candidate *candidate)
{
    const struct problem *problem = &search_space->problem;
    struct arena scratch = {0};
    struct features features;
    const struct kernel *kernel = search_space_lower(&scratch, search_space, candidate);
    features_of_kernel(kernel, problem->target, problem->threads, &features);

    const struct array *w = task_elements(problem->task, OPERAND_W) ? kernel->arrays.items[OPERAND_W] : NULL;
    double bytes = w ? (double)(w->count * dtype_size(w->dtype)) : 0;
    arena_free(&scratch);
    return exp2f(features.values[FEATURE_ESTIMATE]) +
           memory_price(problem->target, problem->threads, bytes, sums_integers(task_types_of(problem->task)));
}

static void add_templates(struct arena *arena, struct search_space *search_space)
{
    struct domain *domain = &search_space->domain;
    double least_price = INFINITY;
    for (int i = 0; i < template_count; i++) {
        if (!template_accepts(templates[i], &search_space->problem))
            continue;
        struct candidate candidate = {.family = (uint8_t)domain->family_count++};
        struct space *space = &domain->spaces[candidate.family];
        search_space->templates[candidate.family] = templates[i];
        template_declare_knobs(arena, templates[i], &search_space->problem, space);
        template_choose_default(templates[i], &search_space->problem, space, &candidate.config);
        if (!valid(domain, &candidate)) {
            if (templates[i]->crosses_steps) { /* its steps do not come in pairs, in any config */
                *space = (struct space){0};
                domain->family_count--;
            }
            continue;
        }
        double price = price_of(search_space, &candidate);
        search_space->defaults[search_space->default_count++] = candidate;
        if (price < least_price && !templates[i]->crosses_steps) {
            least_price = price;
            search_space->defaults[search_space->default_count - 1] = search_space->defaults[0];
            search_space->defaults[0] = candidate;
        }
    }
}

/* Each knob's first value or, if "require" forbids that, the first config that it allows. */
static void add_user_space(struct search_space *search_space)
{
    struct domain *domain = &search_space->domain;
    domain->spaces[domain->family_count++] = search_space->tunable.kernel->space;
    for (int64_t i = 0; i < MIN(space_size(&domain->spaces[0]), ORDERLY_TRIES) && !search_space->default_count; i++) {
        search_space->defaults[0].config = space_config_at(&domain->spaces[0], i);
        search_space->default_count = valid(domain, &search_space->defaults[0]);
    }
}

static int digest_default(const struct search_space *search_space)
{
    struct arena scratch = {0};
    struct record record = {0};
    search_space_describe(&scratch, search_space, &search_space->defaults[0], &record);
    uint64_t hash =
        hash_text(arena_printf(&scratch, "%s %d %s", record.template, record.template_version, record.knob_values));
    arena_free(&scratch);
    return 1 + (int)(hash % 999999);
}

const struct search_space *search_space_create(struct arena *arena, const struct tunable *tunable,
                                               const struct target *target, int threads, struct error *err)
{
    struct search_space *search_space = ARENA_NEW(arena, struct search_space);
    search_space->domain = (struct domain){.valid = valid, .describe = describe};
    search_space->tunable = *tunable;
    search_space->target = *target;
    search_space->problem = (struct problem){tunable->task, &search_space->target, threads};
    if (tunable->kernel)
        add_user_space(search_space);
    else
        add_templates(arena, search_space);
    if (!search_space->default_count) {
        struct search search = search_create(arena, &search_space->domain, 0);
        search_space->default_count = search_take_random(&search, &search_space->defaults[0]);
    }
    if (search_space->default_count) {
        search_space->default_digest = digest_default(search_space);
        return search_space;
    }
    if (tunable->kernel)
        (void)error_set(err, ERROR_WORK, "%s has no valid config: none meets all of its 'require' lines",
                        tunable->kernel->path);
    else
        (void)error_set(err, ERROR_WORK, "%s has no valid config on %s: its packed weights would pass 2 GiB",
                        tunable->name, target->name);
    return NULL;
}

struct record_key search_space_key(const struct search_space *search_space, bool emulated)
{
    return (struct record_key){search_space->tunable.name, search_space->target.name, search_space->problem.threads,
                               emulated};
}

const char *search_space_template_name(const struct search_space *search_space, int family)
{
    return search_space->templates[family] ? search_space->templates[family]->name : USER_TEMPLATE;
}

static int family_version(const struct search_space *search_space, int family)
{
    return search_space->templates[family] ? search_space->templates[family]->version : USER_TEMPLATE_VERSION;
}

void search_space_describe(struct arena *arena, const struct search_space *search_space,
                           const struct candidate *candidate, struct record *record)
{
    record->template = search_space_template_name(search_space, candidate->family);
    record->template_version = family_version(search_space, candidate->family);
    record->is_default = memcmp(candidate, &search_space->defaults[0], sizeof *candidate) == 0;
    record->default_digest = search_space->default_digest;
    record_set_config(arena, record, &search_space->domain.spaces[candidate->family], &candidate->config);
}

int search_space_family(const struct search_space *search_space, const struct record *record)
{
    for (int family = 0; family < search_space->domain.family_count; family++)
        if (text_equal(record->template, search_space_template_name(search_space, family)))
            return family;
    return -1;
}

bool search_space_is_outdated(const struct search_space *search_space, const struct record *record)
{
    int family = search_space_family(search_space, record);
    return family >= 0 && record->template_version != family_version(search_space, family);
}

bool search_space_recognize(const struct search_space *search_space, const struct record *record, struct candidate *out)
{
    int family = search_space_family(search_space, record);
    out->family = (uint8_t)MAX(family, 0);
    return family >= 0 && record->template_version == family_version(search_space, family) &&
           record_get_config(record, &search_space->domain.spaces[family], &out->config) &&
           valid(&search_space->domain, out);
}

/* Of the record's template, or NULL. */
static const struct candidate *default_for(const struct search_space *search_space, const struct record *record)
{
    int family = search_space_family(search_space, record);
    for (int i = 0; i < search_space->default_count; i++)
        if (search_space->defaults[i].family == family)
            return &search_space->defaults[i];
    return NULL;
}

static bool kept_default(const struct search_space *search_space, const struct record *record, int knob)
{
    const struct candidate *usual = search_space ? default_for(search_space, record) : NULL;
    const struct space *space = usual ? &search_space->domain.spaces[usual->family] : NULL;
    return space && knob < space->count && record_choice(record, &space->knobs[knob]) == usual->config.choices[knob];
}

/* Knobs that only fit together are kept if all can be. Otherwise the default takes on one at a time. */
bool search_space_adapt(const struct search_space *search_space, const struct record *record,
                        const struct search_space *of_record, struct candidate *out)
{
    const struct candidate *usual = default_for(search_space, record);
    if (!usual)
        return false;
    const struct space *space = &search_space->domain.spaces[usual->family];
    struct candidate whole = *out = *usual;
    for (int pass = 0; pass < 2; pass++) {
        for (int knob = 0; knob < space->count; knob++) {
            int choice = kept_default(of_record, record, knob) ? -1 : record_choice(record, &space->knobs[knob]);
            struct candidate step = *out;
            if (choice >= 0)
                whole.config.choices[knob] = step.config.choices[knob] = (uint8_t)choice;
            *out = valid(&search_space->domain, &step) ? step : *out;
        }
    }
    *out = valid(&search_space->domain, &whole) ? whole : *out;
    return true;
}

static bool recognized(const void *search_space, const struct record *record)
{
    return search_space_recognize(search_space, record, &(struct candidate){0});
}

struct standing search_space_standing(const struct search_space *search_space, const struct group *group)
{
    return group_standing(group, recognized, search_space);
}
