/* Arrays that stay in their .npy or .npz files, and are read whole or by rows: the entries of the first axis.
 * Errors do not name the file. */
#pragma once

#include "host/import/npy.h"

struct stored_array {
    const char *path;
    const char *key; /* its name in a .npz file, or NULL */
    struct npy_header header;

    int64_t member; /* of that file */
    bool is_compressed;
    const struct unpacked *unpacked; /* NULL, or what holds its rows instead */
    int64_t unpacked_offset;
};

typedef LIST(struct stored_array) stored_array_list;

/* A temporary file that has no name. Start from {0}. */
struct unpacked {
    int fd;
    int64_t size;
    bool is_open;
};

/* Adds the arrays of a file, reading only their headers. Borrows `path`. */
MUST_USE bool stored_arrays_find(struct arena *, const char *path, stored_array_list *out, struct error *);

/* Comes before any row is read. Copies the array if its rows are compressed, or interleaved as Fortran's are. */
MUST_USE bool stored_array_prepare_rows(struct stored_array *, struct unpacked *, struct error *);
void unpacked_close(struct unpacked *);

#define WHOLE_ARRAY (-1)

/* Without the first axis, unless `row` is WHOLE_ARRAY. */
struct shape stored_array_shape(const struct stored_array *, int64_t row);
/* The caller has checked that this shape fits. Any thread may call. */
MUST_USE bool stored_array_read(struct arena *, const struct stored_array *, int64_t row, struct npy *out,
                                struct error *);
