/* Reads FlatBuffers from bytes that nobody vouches for. Each function checks that all it reads lies in the file,
 * and fails through graph_fail if not. No read assumes any alignment. */
#pragma once

#include "host/graph/graph.h"

/* An absent table has no fields, and an absent vector no elements. Fields are numbered from 0. */
struct flat_table {
    struct graph *graph;
    struct bytes file;
    size_t position, offsets; /* of the table, and of its list of fields; `position` is 0 if it is absent */
    int field_count;
};

struct flat_vector {
    struct graph *graph;
    struct bytes file;
    size_t position, width; /* `position` is 0 if it is absent */
    int64_t count;
};

struct flat_table flat_root(struct graph *, struct bytes file);
bool flat_has(const struct flat_table *, int field);
/* A signed number of `width` bytes. */
int64_t flat_integer(const struct flat_table *, int field, size_t width, int64_t otherwise);
struct flat_table flat_table(const struct flat_table *, int field);
/* `width` is that of an element: 1 for a string, 4 for tables. */
struct flat_vector flat_vector(const struct flat_table *, int field, size_t width);

struct bytes flat_bytes(const struct flat_vector *);
int64_t flat_integer_at(const struct flat_vector *, int64_t index);
struct flat_table flat_table_at(const struct flat_vector *, int64_t index);
/* A range of the file itself. */
struct bytes flat_range(const struct flat_table *, uint64_t position, uint64_t size);
