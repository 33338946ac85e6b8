/* How far each channel of a site reaches, and the grid that serves it with least error. */
#pragma once

#include "host/import/npy.h"
#include "host/quantize/subject.h"

/* Samples take turns in these, so that a range from one can be tried on the other. */
enum { FOLDS = 2 };

struct ranges;

struct ranges *ranges_create(struct arena *, const struct site *);
/* The tensor has its channels last. */
void ranges_observe(struct ranges *, const struct npy *, int fold);

/* Gives each site its grid and its statistics. `ranges` is by site. */
void choose_grids(struct subject *, struct ranges *const ranges[]);
