/* The float model that is being quantized, and what is known of it so far. */
#pragma once

#include "common/base/table.h"
#include "host/import/model.h"
#include "host/precision/recipe.h"

enum { NO_LAYER = -1, MAX_SUBJECT_LAYERS = 1200 };

/* A tensor that could be rounded: a value of the model, or else one layer's x as it stands. */
struct site {
    const char *value; /* or NULL */
    int axis;          /* of its channels, in the value */
    int64_t channels, elements;
    int source;        /* the layer whose epilogue would round it, or NO_LAYER */
    LIST(int) readers; /* the layers whose x has some of its channels */
    bool has_other_readers;
    bool may_round; /* for all its readers. Otherwise each layer rounds a copy */
    float most[2];  /* how far it can lie below 0, and above */

    /* From calibration. */
    struct channel_grid grid; /* no channels if it was ever infinite or NaN */
    const float *means, *variances, *magnitudes;
};

struct feed {
    int site, channel;
};

/* One way to compute a layer. */
struct form {
    bool is_offered;
    struct layer_recipe recipe;
    int largest_weight; /* as a level */
    double noise;       /* the variance that it adds to the layer's results, as a share of their own */
    double seconds;     /* on the target */
};

/* A product with constant float weights. */
struct subject_layer {
    const char *node;
    int ordinal;
    struct task task;
    struct view w;
    const struct feed *feeds; /* by channel of x; NULL in a loop or branch, where x cannot be observed */
    LIST(int) sites;          /* the distinct ones of those */

    struct form forms[LAYER_PRECISIONS];
    const float *weight_noise; /* by column: the deviation that the weights of LAYER_I8 add */
    double influence;          /* the outputs' squared error for each unit of noise; 0 if it has no effect on them */
};

/* A tensor by which the model's results are judged: an output, or what an output is picked from. */
struct end {
    const char *output;
    const char *value; /* NULL for the output itself */
};

struct subject {
    struct arena *arena;
    const char *path;
    struct bytes file;
    struct import_options options;

    const struct graph *graph;  /* as imported */
    struct table values, names; /* of that graph: from a name to its view, and from a tensor to its first name */
    LIST(struct subject_layer) layers;
    struct table layer_numbers;
    LIST(struct site) sites;
    LIST(struct end) ends;
};

/* Given the first four fields, imports the model and finds its layers, sites and ends. */
MUST_USE bool subject_open(struct subject *, struct error *);
/* Two of its steps. */
void find_sites(struct subject *);
void find_ends(struct subject *);

/* Call it for each node of one import, in turn. `ordinals` starts from {.arena = ...}. NO_LAYER if it is none. */
int subject_layer_of(const struct subject *, struct table *ordinals, const struct node *);
/* NULL if the model has no whole value that is this tensor. */
const char *subject_name_of(const struct subject *, const struct tensor *);
/* The weights as [column][depth]. */
float *subject_layer_weights(struct arena *, const struct subject_layer *);

/* The model with changes. Any of these may be left out. */
struct variant {
    const struct recipe *recipe;
    struct view (*revise)(void *context, struct graph *, const char *value, struct view);
    void (*change_layer)(void *context, struct graph *, struct node *product, int layer);
    void (*finish)(void *context, struct graph *);
    void *context;
    bool shows_ends; /* each is an output, by the name that end_port() gives */
};

/* Both give NULL on failure. The first only imports it, and the second readies it to be planned. */
struct graph *import_variant(struct arena *, const struct subject *, const struct variant *, struct error *);
struct graph *optimize_variant(struct arena *, const struct subject *, const struct variant *, struct error *);
const char *end_port(struct arena *, const struct end *);
