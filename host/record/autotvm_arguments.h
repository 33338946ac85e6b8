/* The arguments of an AutoTVM operator, taken in order. An operator is understood only if it takes them all. */
#pragma once

#include "common/base/base.h"

#include <jansson.h>

enum { MAX_SIZES = 6 };

struct logged_sizes {
    int count; /* 0 for anything but a whole number or a list of them */
    int64_t at[MAX_SIZES];
};

struct autotvm_arguments {
    const json_t *list;
    size_t next;
    const char *other_type; /* the first that was not float32 */
};

/* Without taking it. NULL beyond the last. */
const json_t *argument_ahead(const struct autotvm_arguments *, size_t distance);
struct logged_sizes sizes_of(const json_t *);

/* Each of these takes the next argument if it is of that kind, and otherwise leaves it. */

/* Python's None, in any of the ways that it is written. */
bool take_none(struct autotvm_arguments *);
struct logged_sizes take_sizes(struct autotvm_arguments *);
/* Returns its shape. */
struct logged_sizes take_tensor(struct autotvm_arguments *);
bool take_word(struct autotvm_arguments *, const char *word);
bool take_type(struct autotvm_arguments *);
bool take_flag(struct autotvm_arguments *, bool otherwise);
/* Such as "NCHW8c", which gives "NCHW": some order of the four `axes`, and perhaps blocks of them. */
bool take_layout(struct autotvm_arguments *, const char *axes, char out[5]);

/* Whether nothing is left but None. */
bool take_end(struct autotvm_arguments *);
