#pragma once

#include "common/base/base.h"

#include <pb_decode.h>

/* Walks the fields of a protobuf message with nanopb, without copying: weights stay where the file has them. */
struct protobuf {
    pb_istream_t stream;
    const uint8_t *end;
    bool broken; /* the walk stopped early: the message is cut short or malformed */

    /* The current field. */
    uint32_t tag;
    pb_wire_type_t type;
    uint64_t number;    /* a varint, or the bits of a fixed-width value */
    struct bytes bytes; /* of a string or message; empty for any other type */
};

struct protobuf protobuf_open(struct bytes message);
bool protobuf_next(struct protobuf *);

/* Walks the values of the current field, which is repeated and may be packed, each into `number`. */
struct protobuf protobuf_open_values(const struct protobuf *, pb_wire_type_t element_type);
bool protobuf_next_value(struct protobuf *values);
