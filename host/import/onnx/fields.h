#pragma once

#include "host/graph/graph.h"
#include "host/import/protobuf.h"

/* Protobuf fields, for the decoders of this folder. A message that does not decode fails the graph. */

enum { TENSOR_NAME = 8 };

bool next_field(struct graph *, struct protobuf *);
bool next_value(struct graph *, struct protobuf *values);
const char *field_text(struct graph *, const struct protobuf *);
/* The last field with that tag: its bytes, and its number if `number` is not NULL. */
struct bytes find_field(struct graph *, struct bytes message, uint32_t tag, uint64_t *number);
const char *find_text(struct graph *, struct bytes message, uint32_t tag);
