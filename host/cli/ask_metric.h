/* --ask-metric: builds each library for this machine, names it on standard output, and reads its score from standard
 * input. docs/precision.md has the exchange. */
#pragma once

#include "host/quantize/choice/search.h"

struct asker {
    struct metric metric;
    double compile_seconds;
};

struct asker asker_create(double compile_seconds);
