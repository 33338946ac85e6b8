/* What a .hone file holds, and how its manifest says so. */
#pragma once

#include "host/import/hone/container.h"
#include "host/import/model.h"
#include "host/precision/recipe.h"

/* A hole's floats take at most this many times the bytes of the integers that replace them, so a small file cannot
 * stand for a vast model. */
enum { MOST_HOLE_GROWTH = 16, MAX_HOLES = 2 * MAX_NODES };

struct stored_model {
    struct model_part model;
    model_part_list external;
    range_list holes; /* in those files' contents. They do not overlap, and each file's are in order */

    string_list shapes, states, bounds, from, to, last;
    const char *signature; /* or NULL */
    struct intended_machine machine;
    struct recipe recipe;
    const char *summary; /* JSON */
};

/* Sets errno on failure. */
MUST_USE bool stored_model_write(const struct stored_model *, int fd);
/* The recipe borrows from `file`, which must be aligned for floats. */
MUST_USE bool stored_model_read(struct arena *, struct bytes file, struct stored_model *out, struct error *);

/* An empty object, if it is no object. */
const char *summary_to_text(struct arena *, const json_t *summary);

/* The manifest's members for the recipe (stored_recipe.c). */
void recipe_write(struct container_writer *, const struct recipe *, json_t *manifest);
MUST_USE bool recipe_read(struct container *, const json_t *manifest, struct recipe *out);
/* How many bytes of holes its weights can make up for. */
int64_t recipe_hole_allowance(const struct recipe *);
