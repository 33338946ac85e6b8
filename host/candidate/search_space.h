#pragma once

#include "host/candidate/tunable.h"
#include "host/record/log.h"
#include "host/search/search.h"
#include "host/template/template.h"

/* A tunable on one target and thread count, with every candidate that it could have. It must not move. */
struct search_space {
    struct domain domain;
    struct tunable tunable;
    struct target target;
    struct problem problem;
    const struct template *templates[MAX_FAMILIES]; /* NULL for a user's kernel */
    /* One for each family that has a valid one. The first is the default config: the fastest by estimate,
     * unless a slightly slower one has far smaller weights. */
    struct candidate defaults[MAX_FAMILIES];
    int default_count;
    int default_digest; /* of the default config; above 0 */
};

/* NULL if no config is valid. */
const struct search_space *search_space_create(struct arena *, const struct tunable *, const struct target *,
                                               int threads, struct error *);
struct record_key search_space_key(const struct search_space *, bool emulated);

const char *search_space_template_name(const struct search_space *, int family);
/* Fills in the record's template and config. */
void search_space_describe(struct arena *, const struct search_space *, const struct candidate *, struct record *);
/* The candidate that a record is about. False if its template, version or knobs are not this hone's. */
bool search_space_recognize(const struct search_space *, const struct record *, struct candidate *out);
/* The family of the record's template, whatever its version; or -1. */
int search_space_family(const struct search_space *, const struct record *);
bool search_space_is_outdated(const struct search_space *, const struct record *);
/* The valid candidate that keeps most of a record's knobs, from another version or task. False without its template. If
 * the record's own search space is given, only the knobs in which it differs from its default count. */
bool search_space_adapt(const struct search_space *, const struct record *, const struct search_space *of_record,
                        struct candidate *out);
/* Among the records that this hone recognizes. */
struct standing search_space_standing(const struct search_space *, const struct group *);

/* A user's kernel gives ones with no code, which only say what memory it needs in a network. */
const struct kernel *search_space_lower(struct arena *, const struct search_space *, const struct candidate *);
const struct kernel *search_space_lower_packing(struct arena *, const struct search_space *, const struct candidate *);
