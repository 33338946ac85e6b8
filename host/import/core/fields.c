#include "host/import/core/fields.h"

#include <string.h>

bool next_field(struct graph *graph, struct protobuf *p)
{
    bool more = protobuf_next(p);
    GRAPH_REQUIRE(graph, !p->broken, "the file is damaged: a part of it does not decode");
    return more;
}

bool next_value(struct graph *graph, struct protobuf *values)
{
    bool more = protobuf_next_value(values);
    GRAPH_REQUIRE(graph, !values->broken, "the file is damaged: a list of numbers in it does not decode");
    return more;
}

const char *field_text(struct graph *graph, const struct protobuf *p)
{
    return arena_string(graph->arena, (const char *)p->bytes.data, p->bytes.size);
}

struct bytes find_field(struct graph *graph, struct bytes message, uint32_t tag, uint64_t *number)
{
    struct bytes found = {0};
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        found = p.tag == tag ? p.bytes : found;
        if (p.tag == tag && number)
            *number = p.number;
    }
    return found;
}

const char *find_text(struct graph *graph, struct bytes message, uint32_t tag)
{
    struct bytes text = find_field(graph, message, tag, NULL);
    return arena_string(graph->arena, (const char *)text.data, text.size);
}

float float_of(uint64_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void add_integers(struct graph *graph, const struct protobuf *field, struct attribute *attribute)
{
    for (struct protobuf values = protobuf_open_values(field, PB_WT_VARINT); next_value(graph, &values);)
        LIST_PUSH(graph->arena, attribute->integers, (int64_t)values.number);
}

size_t read_elements(struct graph *graph, struct bytes message, uint32_t tag, enum dtype dtype, void *out, size_t room)
{
    pb_wire_type_t type = dtype == DTYPE_F32 ? PB_WT_32BIT : dtype == DTYPE_F64 ? PB_WT_64BIT : PB_WT_VARINT;
    size_t width = (size_t)dtype_size(dtype), found = 0;
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);)
        for (struct protobuf values = protobuf_open_values(&p, type); p.tag == tag && next_value(graph, &values);
             found++)
            if (found < room)
                memcpy((uint8_t *)out + found * width, &values.number, width);
    return found;
}
