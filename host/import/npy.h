#pragma once

#include "common/base/arena.h"
#include "common/base/dtype.h"
#include "common/base/error.h"
#include "host/op/shape.h"

/* An array in C order and little-endian, however its file stored it. */
struct npy {
    enum dtype dtype;
    struct shape shape;
    void *data;
};

/* How a file stores its array, which may have more than MAX_ELEMENTS. */
struct npy_header {
    enum dtype dtype;
    struct shape shape;
    bool big_endian, fortran_order;
    int64_t data_offset;
};

enum { NPY_MOST_HEADER_BYTES = 64 * 1024 };

/* Needs only the start of the file. Refuses one that is too short for its array. */
MUST_USE bool npy_parse_header(struct arena *, struct bytes start, int64_t file_size, struct npy_header *out,
                               struct error *);
/* Copies the stored elements to C order and little-endian. */
void npy_decode(const struct npy_header *, const uint8_t *from, uint8_t *to);

MUST_USE bool npy_parse(struct arena *, struct bytes file, struct npy *out, struct error *);
MUST_USE bool npy_read(struct arena *, const char *path, struct npy *out, struct error *);
MUST_USE bool npy_write(const char *path, const struct npy *, struct error *);
/* Any type converts to a float type. To an integer type, every value must survive. */
MUST_USE bool npy_convert(struct arena *, struct npy *, enum dtype to, struct error *);
