#include "host/compile/subject.h"

#include "common/base/text.h"
#include "host/op/workload.h"

#include <math.h>
#include <string.h>

#define USER_TEMPLATE "user.kernel"
enum { USER_TEMPLATE_VERSION = 1, ORDERLY_TRIES = 4096 };

int tunables_find(const tunable_list *list, const char *task)
{
    for (int i = 0; i < list->count; i++)
        if (same_task(list->items[i].name, task))
            return i;
    return -1;
}

static int add(struct arena *arena, tunable_list *list, struct tunable tunable)
{
    int position = tunables_find(list, tunable.name);
    if (position < 0) {
        position = list->count;
        LIST_PUSH(arena, *list, tunable);
    }
    list->items[position].uses++;
    return position;
}

int tunables_add_task(struct arena *arena, tunable_list *list, const struct task *task)
{
    return add(arena, list,
               (struct tunable){.name = workload_spell(arena, task),
                                .flops = task_flops(task),
                                .task = arena_copy(arena, task, sizeof *task)});
}

int tunables_add_kernel(struct arena *arena, tunable_list *list, const struct user_kernel *kernel)
{
    return add(arena, list, (struct tunable){.name = kernel->task, .kernel = kernel});
}

const struct kernel *subject_lower(struct arena *arena, const struct subject *subject,
                                   const struct candidate *candidate)
{
    return template_lower(arena, subject->templates[candidate->family], &subject->problem,
                          &subject->domain.spaces[candidate->family], &candidate->config);
}

const struct kernel *subject_lower_packing(struct arena *arena, const struct subject *subject,
                                           const struct candidate *candidate)
{
    return template_lower_packing(arena, subject->templates[candidate->family], &subject->problem,
                                  &subject->domain.spaces[candidate->family], &candidate->config);
}

static bool valid(const struct domain *domain, const struct candidate *candidate)
{
    const struct subject *subject = (const struct subject *)domain;
    if (subject->tunable.kernel)
        return user_kernel_allows(subject->tunable.kernel, &candidate->config);
    return template_valid(subject->templates[candidate->family], &subject->problem, &domain->spaces[candidate->family],
                          &candidate->config);
}

static void describe(const struct domain *domain, const struct candidate *candidate, struct features *out)
{
    const struct subject *subject = (const struct subject *)domain;
    struct arena scratch = {0};
    if (subject->tunable.kernel)
        features_of_config(&domain->spaces[0], &candidate->config, out);
    else
        features_of_kernel(subject_lower(&scratch, subject, candidate), &subject->target, subject->problem.threads,
                           out);
    arena_free(&scratch);
}

static void add_templates(struct arena *arena, struct subject *subject)
{
    struct domain *domain = &subject->domain;
    float least_estimate = INFINITY;
    for (int i = 0; i < template_count; i++) {
        if (!templates[i]->accepts(subject->tunable.task))
            continue;
        struct candidate candidate = {.family = (uint8_t)domain->family_count++};
        struct space *space = &domain->spaces[candidate.family];
        subject->templates[candidate.family] = templates[i];
        template_declare_knobs(arena, templates[i], &subject->problem, space);
        template_choose_default(templates[i], &subject->problem, space, &candidate.config);
        if (!valid(domain, &candidate))
            continue;
        struct features features;
        describe(domain, &candidate, &features);
        subject->defaults[subject->default_count++] = candidate;
        if (features.values[FEATURE_ESTIMATE] < least_estimate) {
            least_estimate = features.values[FEATURE_ESTIMATE];
            subject->defaults[subject->default_count - 1] = subject->defaults[0];
            subject->defaults[0] = candidate;
        }
    }
}

/* Each knob's first value or, if "require" forbids that, the first config that it allows. */
static void add_user_space(struct subject *subject)
{
    struct domain *domain = &subject->domain;
    domain->spaces[domain->family_count++] = subject->tunable.kernel->space;
    for (int64_t i = 0; i < MIN(space_size(&domain->spaces[0]), ORDERLY_TRIES) && !subject->default_count; i++) {
        subject->defaults[0].config = space_config_at(&domain->spaces[0], i);
        subject->default_count = valid(domain, &subject->defaults[0]);
    }
}

static int digest_default(const struct subject *subject)
{
    struct arena scratch = {0};
    struct record record = {0};
    subject_describe(&scratch, subject, &subject->defaults[0], &record);
    uint64_t hash =
        hash_text(arena_printf(&scratch, "%s %d %s", record.template, record.template_version, record.knob_values));
    arena_free(&scratch);
    return 1 + (int)(hash % 999999);
}

const struct subject *subject_create(struct arena *arena, const struct tunable *tunable, const struct target *target,
                                     int threads, struct error *err)
{
    struct subject *subject = ARENA_NEW(arena, struct subject);
    subject->domain = (struct domain){.valid = valid, .describe = describe};
    subject->tunable = *tunable;
    subject->target = *target;
    subject->problem = (struct problem){tunable->task, &subject->target, threads};
    if (tunable->kernel)
        add_user_space(subject);
    else
        add_templates(arena, subject);
    if (!subject->default_count) {
        struct search search = search_create(arena, &subject->domain, 0);
        subject->default_count = search_take_random(&search, &subject->defaults[0]);
    }
    if (subject->default_count) {
        subject->default_digest = digest_default(subject);
        return subject;
    }
    if (tunable->kernel)
        (void)error_set(err, ERROR_WORK, "%s has no valid config: none meets all of its 'require' lines",
                        tunable->kernel->path);
    else
        (void)error_set(err, ERROR_WORK, "%s has no valid config on %s: its packed weights would pass 2 GiB",
                        tunable->name, target->name);
    return NULL;
}

struct record_key subject_key(const struct subject *subject, bool emulated)
{
    return (struct record_key){subject->tunable.name, subject->target.name, subject->problem.threads, emulated};
}

const char *subject_template_name(const struct subject *subject, int family)
{
    return subject->templates[family] ? subject->templates[family]->name : USER_TEMPLATE;
}

static int family_version(const struct subject *subject, int family)
{
    return subject->templates[family] ? subject->templates[family]->version : USER_TEMPLATE_VERSION;
}

void subject_describe(struct arena *arena, const struct subject *subject, const struct candidate *candidate,
                      struct record *record)
{
    record->template = subject_template_name(subject, candidate->family);
    record->template_version = family_version(subject, candidate->family);
    record->is_default = memcmp(candidate, &subject->defaults[0], sizeof *candidate) == 0;
    record->yardstick = subject->default_digest;
    record_set_config(arena, record, &subject->domain.spaces[candidate->family], &candidate->config);
}

/* Knobs that are newer than the record keep their first values. */
static bool read_config(const struct subject *subject, const struct record *record, struct candidate *out)
{
    const struct template *template = subject->templates[out->family];
    struct space space = subject->domain.spaces[out->family];
    if (template && template->first_knobs && record->knob_count == template->first_knobs)
        space.count = template->first_knobs;
    return record_get_config(record, &space, &out->config);
}

int subject_family(const struct subject *subject, const struct record *record)
{
    for (int family = 0; family < subject->domain.family_count; family++)
        if (text_equal(record->template, subject_template_name(subject, family)))
            return family;
    return -1;
}

bool subject_is_outdated(const struct subject *subject, const struct record *record)
{
    int family = subject_family(subject, record);
    return family >= 0 && record->template_version != family_version(subject, family);
}

bool subject_recognize(const struct subject *subject, const struct record *record, struct candidate *out)
{
    int family = subject_family(subject, record);
    out->family = (uint8_t)MAX(family, 0);
    return family >= 0 && record->template_version == family_version(subject, family) &&
           read_config(subject, record, out) && valid(&subject->domain, out);
}

/* Knobs that only fit together are kept if all can be. Otherwise the default takes on one at a time. */
bool subject_adapt(const struct subject *subject, const struct record *record, struct candidate *out)
{
    int family = subject_family(subject, record), start = 0;
    while (start < subject->default_count && subject->defaults[start].family != family)
        start++;
    if (start == subject->default_count)
        return false;
    const struct space *space = &subject->domain.spaces[family];
    struct candidate whole = *out = subject->defaults[start];
    for (int pass = 0; pass < 2; pass++) {
        for (int knob = 0; knob < space->count; knob++) {
            int choice = record_choice(record, &space->knobs[knob]);
            struct candidate step = *out;
            if (choice >= 0)
                whole.config.choices[knob] = step.config.choices[knob] = (uint8_t)choice;
            *out = valid(&subject->domain, &step) ? step : *out;
        }
    }
    *out = valid(&subject->domain, &whole) ? whole : *out;
    return true;
}

static bool recognized(const void *subject, const struct record *record)
{
    return subject_recognize(subject, record, &(struct candidate){0});
}

struct standing subject_standing(const struct subject *subject, const struct group *group)
{
    return group_standing(group, recognized, subject);
}
