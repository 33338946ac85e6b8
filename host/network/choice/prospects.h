/* What narrower types would be likely to gain a network of floats. */
#pragma once

#include "host/network/network.h"

/* How many times as fast the whole would be, by the estimate. 1 where there is nothing to gain. */
struct prospects {
    double quantized, half;
};

struct prospects network_prospects(const struct network *);
