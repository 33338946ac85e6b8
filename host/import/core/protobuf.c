#include "host/import/core/protobuf.h"

struct protobuf protobuf_open(struct bytes message)
{
    const uint8_t *data = message.data ? message.data : (const uint8_t *)"";
    return (struct protobuf){.stream = pb_istream_from_buffer(data, message.size), .end = data + message.size};
}

static bool read_value(struct protobuf *p)
{
    uint32_t narrow = 0;
    p->bytes = (struct bytes){0};
    p->number = 0;
    switch (p->type) {
    case PB_WT_VARINT:
        return pb_decode_varint(&p->stream, &p->number);
    case PB_WT_64BIT:
        return pb_decode_fixed64(&p->stream, &p->number);
    case PB_WT_32BIT:
        p->broken = !pb_decode_fixed32(&p->stream, &narrow);
        p->number = narrow;
        return !p->broken;
    case PB_WT_STRING:
        if (!pb_decode_varint32(&p->stream, &narrow))
            return false;
        p->bytes = (struct bytes){p->end - p->stream.bytes_left, MIN(narrow, p->stream.bytes_left)};
        return pb_read(&p->stream, NULL, narrow);
    default:
        return false;
    }
}

bool protobuf_next(struct protobuf *p)
{
    bool at_end;
    if (!p->stream.bytes_left || p->broken)
        return false;
    p->broken = !pb_decode_tag(&p->stream, &p->type, &p->tag, &at_end) || !p->tag || !read_value(p);
    return !p->broken;
}

struct protobuf protobuf_open_values(const struct protobuf *field, pb_wire_type_t element_type)
{
    struct protobuf values = protobuf_open(field->bytes);
    values.type = element_type;
    values.number = field->number;
    values.tag = field->type != PB_WT_STRING; /* here: whether an unpacked value is waiting */
    values.broken = values.tag && field->type != element_type;
    return values;
}

bool protobuf_next_value(struct protobuf *values)
{
    if (values->broken || (!values->tag && !values->stream.bytes_left))
        return false;
    values->broken = !values->tag && !read_value(values);
    values->tag = 0;
    return !values->broken;
}
