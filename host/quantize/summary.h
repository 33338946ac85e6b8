#pragma once

#include "host/quantize/blocks/blocks.h"
#include "host/quantize/choice/search.h"

#include <jansson.h>

/* Of a search that has succeeded: what --json prints, and the .hone file keeps. The caller owns it. */
json_t *summarize(const struct mix_search *);
json_t *summarize_blocks(const struct study *, int threads, const struct block_result *);
