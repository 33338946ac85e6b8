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

MUST_USE bool npy_parse(struct arena *, struct bytes file, struct npy *out, struct error *);
MUST_USE bool npy_read(struct arena *, const char *path, struct npy *out, struct error *);
MUST_USE bool npy_write(const char *path, const struct npy *, struct error *);
/* Any type converts to a float type. To an integer type, every value must survive. */
MUST_USE bool npy_convert(struct arena *, struct npy *, enum dtype to, struct error *);
