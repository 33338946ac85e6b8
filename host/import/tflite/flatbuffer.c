#include "host/import/tflite/flatbuffer.h"

enum { OFFSET_WIDTH = 4, FIELD_WIDTH = 2, FIELDS_HEADER = 4 };

static struct bytes range_of(struct graph *graph, struct bytes file, uint64_t position, uint64_t size)
{
    GRAPH_REQUIRE(graph, range_fits(position, size, file.size),
                  "the file is truncated or damaged: it begins as a TFLite model, but points outside its %zu bytes",
                  file.size);
    return (struct bytes){file.data + position, (size_t)size};
}

static uint64_t read_unsigned(struct graph *graph, struct bytes file, uint64_t position, size_t width)
{
    const uint8_t *data = range_of(graph, file, position, width).data;
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value |= (uint64_t)data[i] << 8 * i;
    return value;
}

static int64_t read_signed(struct graph *graph, struct bytes file, uint64_t position, size_t width)
{
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (int64_t)((read_unsigned(graph, file, position, width) ^ sign) - sign);
}

static uint64_t follow(struct graph *graph, struct bytes file, uint64_t position)
{
    return position + read_unsigned(graph, file, position, OFFSET_WIDTH);
}

static struct flat_table table_at(struct graph *graph, struct bytes file, uint64_t position)
{
    uint64_t offsets = position - (uint64_t)read_signed(graph, file, position, OFFSET_WIDTH);
    size_t size = range_of(graph, file, offsets, read_unsigned(graph, file, offsets, FIELD_WIDTH)).size;
    GRAPH_REQUIRE(graph, position && size >= FIELDS_HEADER, "the file is damaged: a table in it has no list of fields");
    return (struct flat_table){graph, file, position, offsets + FIELDS_HEADER,
                               (int)(size - FIELDS_HEADER) / FIELD_WIDTH};
}

struct flat_table flat_root(struct graph *graph, struct bytes file)
{
    return table_at(graph, file, follow(graph, file, 0));
}

/* 0 if the field is absent. */
static uint64_t field_position(const struct flat_table *table, int field)
{
    if (field >= table->field_count)
        return 0;
    uint64_t offset =
        read_unsigned(table->graph, table->file, table->offsets + (size_t)field * FIELD_WIDTH, FIELD_WIDTH);
    return offset ? table->position + offset : 0;
}

bool flat_has(const struct flat_table *table, int field)
{
    return field_position(table, field) != 0;
}

int64_t flat_integer(const struct flat_table *table, int field, size_t width, int64_t otherwise)
{
    uint64_t position = field_position(table, field);
    return position ? read_signed(table->graph, table->file, position, width) : otherwise;
}

struct flat_table flat_table(const struct flat_table *table, int field)
{
    uint64_t position = field_position(table, field);
    return position ? table_at(table->graph, table->file, follow(table->graph, table->file, position))
                    : (struct flat_table){table->graph, .file = table->file};
}

struct flat_vector flat_vector(const struct flat_table *table, int field, size_t width)
{
    struct flat_vector vector = {table->graph, table->file, .width = width};
    uint64_t position = field_position(table, field);
    if (position) {
        position = follow(table->graph, table->file, position);
        vector.count = (int64_t)read_unsigned(table->graph, table->file, position, OFFSET_WIDTH);
        vector.position = position + OFFSET_WIDTH;
        flat_bytes(&vector);
    }
    return vector;
}

struct bytes flat_bytes(const struct flat_vector *vector)
{
    return range_of(vector->graph, vector->file, vector->position, (uint64_t)vector->count * vector->width);
}

static uint64_t element_position(const struct flat_vector *vector, int64_t index)
{
    GRAPH_REQUIRE(vector->graph, index >= 0 && index < vector->count,
                  "the file is damaged: it refers to item %lld of a list of %lld", (long long)index,
                  (long long)vector->count);
    return vector->position + (size_t)index * vector->width;
}

int64_t flat_integer_at(const struct flat_vector *vector, int64_t index)
{
    return read_signed(vector->graph, vector->file, element_position(vector, index), vector->width);
}

struct flat_table flat_table_at(const struct flat_vector *vector, int64_t index)
{
    return table_at(vector->graph, vector->file, follow(vector->graph, vector->file, element_position(vector, index)));
}

struct bytes flat_range(const struct flat_table *table, uint64_t position, uint64_t size)
{
    return range_of(table->graph, table->file, position, size);
}
