/* Attention, recognized at its last product. The nodes that it stands for are left with no reader. */
#pragma once

#include "host/graph/graph.h"

/* What attention_pattern.c finds for attention.c. */
struct attention_pattern {
    const struct node *scores; /* a dense task */
    double scale;
    double cap;             /* 0, or what the tanh of the scaled product is multiplied by */
    struct view fill, mask; /* as many elements as the scores, in their order; or absent */
    bool zero_nan;
};

bool find_attention(struct graph *, struct view weights, struct attention_pattern *out);
/* Of a dense task of floats: its w as the model gave it, [batch axes][k][n], before it was laid out. */
struct view values_of(struct graph *, const struct node *product, const struct shape *weights);
/* Looks through copies and, if `scale` is given, through constant factors, which go into that. */
struct view view_behind(struct view, double *scale);
