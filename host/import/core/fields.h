#pragma once

#include "host/import/core/protobuf.h"
#include "host/import/core/source.h"

/* Protobuf fields, for the decoders of models. A message that does not decode fails the graph. */

bool next_field(struct graph *, struct protobuf *);
bool next_value(struct graph *, struct protobuf *values);
const char *field_text(struct graph *, const struct protobuf *);
/* The last field with that tag: its bytes, and its number if `number` is not NULL. */
struct bytes find_field(struct graph *, struct bytes message, uint32_t tag, uint64_t *number);
const char *find_text(struct graph *, struct bytes message, uint32_t tag);
float float_of(uint64_t bits);
/* Appends the values of a repeated field to an attribute's integers. */
void add_integers(struct graph *, const struct protobuf *field, struct attribute *);
/* Reads a tensor's elements from a repeated field, as many as there is room for. Returns how many there are.
 * Each number holds an element's bits, or for integers its value: either way, its low bytes are the element. */
size_t read_elements(struct graph *, struct bytes message, uint32_t tag, enum dtype, void *out, size_t room);
