#pragma once

#include "common/base/error.h"
#include "common/base/text.h"
#include "host/cost/features.h"

/* Boosted trees from features to a number. Start from {0}; until it is trained, it predicts 0, as NULL does. */
struct model {
    void *booster;
};

/* Replaces what the model knew. */
MUST_USE bool model_train(struct model *, const struct features rows[], const float labels[], int count, int rounds,
                          struct error *);
MUST_USE bool model_predict(const struct model *, const struct features rows[], int count, float out[], struct error *);
void model_free(struct model *);
/* "XGBoost 1.7.4" */
struct label model_version(void);
