/* The inputs that a user gives `hone quantize`. They stay in their files, and are read one at a time. */
#pragma once

#include "host/import/model.h"

struct samples;

/* One input for each of a graph's ports, in its type, and dense at the sizes in force. */
struct sample {
    const void **inputs;
    const int64_t *slots; /* as network_first_slots() gives them, but for the sizes that this sample sets */
    const char *source;   /* for messages: "photos.npy, sample 7" */
};

/* `given` holds the values of --samples. Reads only headers. NULL on failure. */
struct samples *samples_open(struct arena *, const string_list *given, struct error *);
/* Known once samples_import() has succeeded. Repeats are left out, unless the model has state. */
int samples_count(const struct samples *);
/* Frees the temporary copy of any array whose rows could not be read where they lay. The process's end does so too. */
void samples_close(struct samples *);

/* Imports the model once. Sizes that the model and `options` leave open are settled by the samples: one in which they
 * all agree is fixed, and another varies from their least to their greatest. `shapes` gains a value of --shape for
 * each, and `options` the same as hints, so that later imports need no samples. Then reads every sample, and refuses
 * the set if it does not suit the model or could not calibrate it. NULL on failure. */
struct graph *samples_import(struct arena *, struct samples *, const char *model_path, struct import_options *options,
                             string_list *shapes, struct error *);

/* For a graph that was imported with those options. Further inputs, after the model's own, are left NULL. */
MUST_USE bool samples_read(struct arena *, const struct samples *, int index, const struct graph *, struct sample *out,
                           struct error *);
