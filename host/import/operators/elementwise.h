/* Operators that work element by element, and mean the same in every format. Each import_ function can stand in
 * a table of operators. */
#pragma once

#include "host/import/core/operation.h"

/* The variant is an enum op. */
struct view import_unary(struct operation *);
struct view import_variadic(struct operation *);

struct view import_ceiling(struct operation *);
struct view import_reciprocal(struct operation *);
struct view import_sign(struct operation *);
struct view import_not(struct operation *);
struct view import_is_nan(struct operation *);
struct view import_select(struct operation *);
/* The first input to the power of `y`, which is the second in some shape. It has the first's type. */
struct view power_of(struct operation *, struct view y);

/* Of the first input. f16 is only a way to store: such a tensor is rounded, and then held as f32. */
struct view cast_to(struct operation *, int64_t element_type);
