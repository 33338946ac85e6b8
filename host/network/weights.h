/* The constants that a library stores. Each distinct packing of the same values is stored once. */
#pragma once

#include "common/base/table.h"
#include "host/graph/graph.h"
#include "host/loop/ir.h"

struct weight {
    const struct view *views; /* one for each parameter of the packing but its last */
    int view_count;
    const struct kernel *packing; /* or NULL, for the elements of one view as they are */
    int64_t offset;
};

/* Which constants are equal. Finding out reads them all, so layouts of one graph share it. */
struct originals {
    struct table by_contents, by_tensor, sources;
};

struct originals originals_create(struct arena *);
/* The same token for all views of the same values. */
const void *originals_source(struct originals *, const struct view views[], int count);

/* Start from {.originals = ..., .offsets.arena = ...}. */
struct weights {
    LIST(struct weight) list;
    int64_t bytes, plain_bytes; /* of all, and of those with no packing */
    struct originals *originals;
    struct table offsets;
};

/* Of the values that they are made of. It reads them all. */
uint64_t weights_hash(const struct weights *);
/* Returns where they are stored. Equal packing kernels must be one object. */
int64_t weights_add(struct weights *, const struct view views[], const struct kernel *packing);
