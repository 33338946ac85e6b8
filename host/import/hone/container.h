/* The outside of a .hone file: a header with a checksum, a JSON manifest, and the sections of bytes that it refers to.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/text.h"

#include <jansson.h>

/* The name alone tells the file, so that one whose line ends a copy has changed is still known. */
#define CONTAINER_NAME "\x89HONE"
#define CONTAINER_MAGIC CONTAINER_NAME "\r\n\x1a"
#define MAX_CONTAINER_SIZE (64 * GIB)
#define error_damaged(err, ...) (error_input(err, __VA_ARGS__) || error_wrap(err, "the file is damaged"))

enum { CONTAINER_HEADER_SIZE = 32 };

/* Start from {.arena = ...}. It borrows the sections' bytes until it is written. */
struct container_writer {
    struct arena *arena;
    LIST(struct bytes) pieces;
    int64_t size;
};

/* Each gives what stands for the section in the manifest. */
json_t *container_add(struct container_writer *, const void *data, int64_t size);
json_t *container_add_pieces(struct container_writer *, const struct bytes pieces[], int count);
/* Sets errno on failure. Stops if the user interrupts. */
MUST_USE bool container_write(const struct container_writer *, const json_t *manifest, int fd);

struct container {
    struct arena *arena;
    struct bytes sections;
    size_t unclaimed; /* keeps a small file from standing for much, by naming one section many times */
    struct error *err;
};

/* Even if it is cut short. */
bool begins_as_container(struct bytes file);
/* The manifest, which the caller must release. NULL on failure. `file` must be aligned for floats. */
json_t *container_open(struct arena *, struct bytes file, struct container *out, struct error *);
/* Writes the size and checksum that the rest of a file calls for. It has at least a header. */
void container_seal(uint8_t *file, size_t size);

/* A model's names are any bytes, while JSON's strings are Unicode. */
json_t *name_to_json(const char *name);

/* Each reads a member of an object, and fails with an error that names its key. */
MUST_USE bool read_integer(struct container *, const json_t *object, const char *key, int64_t least, int64_t most,
                           int64_t *out);
MUST_USE bool read_name(struct container *, const json_t *object, const char *key, const char **out);
MUST_USE bool read_names(struct container *, const json_t *object, const char *key, string_list *out);
MUST_USE bool read_list(struct container *, const json_t *object, const char *key, size_t longest, const json_t **out);
/* It must have just `size` bytes. NULL on failure. */
const void *read_section(struct container *, const json_t *object, const char *key, int64_t size);
