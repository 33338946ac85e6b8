/* What ONNX's and ONNX Runtime's attention operators share. Tensors are [batch][heads][token][element]. */
#pragma once

#include "host/import/onnx/onnx.h"

enum { HEAD_AXIS = 1, TOKEN_AXIS, KEY_AXIS };

/* From [batch][token][heads * element]. A tensor that has its heads apart already stays as it is. */
struct view split_heads(struct operation *, struct view, int64_t heads);
struct view join_heads(struct graph *, struct view);
/* In as many dimensions as the first input has. */
struct view heads_as_given(struct operation *, struct view);

/* By the attribute scale, for which ONNX Runtime takes 0 to mean the usual one. */
double scale_of_scores(struct operation *, const struct view *queries);
/* [batch][heads][query][key]. Keys and values may have fewer heads. A `cap` above 0 bounds the scores softly. */
struct view scores_of(struct operation *, struct view queries, struct view keys, double scale, double cap);
struct view weigh_values(struct operation *, struct view weights, struct view values);

/* Whether each key lies at most `behind` before its query, and at most `ahead` after it; -1 is no limit. The first
 * query has the i64 position `first`. No tensor if there is no limit at all. */
struct view keys_in_window(struct graph *, const struct shape *scores, struct view first, int64_t behind,
                           int64_t ahead);
/* Of two conditions, either of which may be absent. */
struct view both(struct graph *, struct view, struct view);

struct rotation {
    struct view cosine, sine; /* [batch][1][token][pair] */
    int64_t turned;           /* of each head's first elements */
    bool is_interleaved;      /* a pair's elements are neighbours */
};

struct view rotate_heads(struct operation *, struct view, const struct rotation *);
