/* `hone quantize --weight-bits`: the weights of dense layers and embeddings, in blocks. */
#pragma once

#include "host/quantize/study.h"

/* What has become of a layer or an embedding. */
struct block_outcome {
    const char *node;
    enum layer_precision precision;
    const char *reason; /* why it has more bits than were asked for, or "" */
};

struct block_result {
    struct recipe recipe;
    LIST(struct block_outcome) outcomes;
    int64_t bytes, float_bytes; /* of all those weights */
    struct findings findings;   /* on the held-out samples, if there are samples */
};

/* The study's bench may lack samples. `bits` is 4 or 8. */
MUST_USE bool quantize_in_blocks(struct study *, int bits, struct block_result *out, struct error *);
