#pragma once

#include "host/import/user_kernel.h"
#include "host/record/log.h"
#include "host/search/search.h"
#include "host/template/template.h"

/* Something that can be tuned: a layer, or a user's kernel. */
struct tunable {
    const char *name; /* its task, in canonical spelling */
    double flops;     /* 0 when unknown */
    int uses;         /* how many layers it stands for */
    const struct task *task;
    const struct user_kernel *kernel;
    int alternative_uses; /* in how many places it could stand in for other layers, if it proves faster */
};

/* How much its speed may matter to a network. */
static inline int tunable_weight(const struct tunable *tunable)
{
    return tunable->uses + tunable->alternative_uses;
}

typedef LIST(struct tunable) tunable_list;

/* Its position, or -1. */
int tunables_find(const tunable_list *, const char *task);
/* Adds to the uses of an equal one, if there is one. Returns its position. */
int tunables_add_task(struct arena *, tunable_list *, const struct task *);
int tunables_add_kernel(struct arena *, tunable_list *, const struct user_kernel *);

/* A tunable on one target and thread count, with every candidate that it could have. It must not move. */
struct subject {
    struct domain domain;
    struct tunable tunable;
    struct target target;
    struct problem problem;
    const struct template *templates[MAX_FAMILIES]; /* NULL for a user's kernel */
    /* One for each family that has a valid one. The first is the default config: the fastest by estimate. */
    struct candidate defaults[MAX_FAMILIES];
    int default_count;
    int default_digest; /* of the default config; above 0 */
};

/* NULL if no config is valid. */
const struct subject *subject_create(struct arena *, const struct tunable *, const struct target *, int threads,
                                     struct error *);
struct record_key subject_key(const struct subject *, bool emulated);

const char *subject_template_name(const struct subject *, int family);
/* Fills in the record's template and config. */
void subject_describe(struct arena *, const struct subject *, const struct candidate *, struct record *);
/* The candidate that a record is about. False if its template, version or knobs are not this hone's. */
bool subject_recognize(const struct subject *, const struct record *, struct candidate *out);
/* The family of the record's template, whatever its version; or -1. */
int subject_family(const struct subject *, const struct record *);
bool subject_is_outdated(const struct subject *, const struct record *);
/* The valid candidate that keeps most of a record's knobs, from another version or task. False without its template. */
bool subject_adapt(const struct subject *, const struct record *, struct candidate *out);
/* Among the records that this hone recognizes. */
struct standing subject_standing(const struct subject *, const struct group *);

/* For layers only. */
const struct kernel *subject_lower(struct arena *, const struct subject *, const struct candidate *);
const struct kernel *subject_lower_packing(struct arena *, const struct subject *, const struct candidate *);
