/* How large each channel of each layer's x usually is, beside the others of its row. */
#pragma once

#include "host/quantize/study.h"

/* Runs the model with this recipe: on the calibration samples, or without samples on random tokens. `out` is by layer,
 * and gets each channel's mean square. It stays NULL where that could not be observed. */
MUST_USE bool observe_channels(struct study *, const struct recipe *, const double *out[], struct error *);
