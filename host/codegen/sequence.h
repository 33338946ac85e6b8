#pragma once

#include "common/runtime/library.h"
#include "host/codegen/module.h"
#include "host/op/size.h"

/* Code that calls a module's kernels, in order and in loops. */

/* An address: so many bytes into one of the regions that common/runtime/library.h lists. */
struct place {
    int region;
    int64_t offset;
    int port;                 /* which of the inputs, or of the outputs */
    const struct size *shift; /* NULL, or further elements of `unit` bytes */
    int unit;
};

static inline struct place place_of_slot(int64_t number)
{
    return (struct place){REGION_SLOTS, number * (int64_t)sizeof(int64_t)};
}

struct step {
    enum step_kind {
        STEP_CALL,    /* the places are all of the kernel's arguments but the services and the scratch. With a `number`,
                         the run ends with that status if the kernel overflows */
        STEP_SET,     /* the i64 at the place becomes the value */
        STEP_MEASURE, /* the i64 at the first place becomes that at the second, held between the bounds */
        STEP_CHECK,   /* the run ends with the status `number` if the value is below 0 */
        STEP_BEGIN,   /* the i64 at the first place counts up to the value, while the bool at any second is true */
        STEP_END,
    } kind;
    int layer; /* whose time a call counts toward */
    const char *kernel;
    const struct place *places;
    int place_count;
    const struct size *value;
    int64_t least, most;
    int number;
};

struct sequence {
    const struct step *steps;
    int count, layer_count;

    /* Where an agent's regions have each port. The inputs' begins with the values that the slots start from. */
    const int64_t *input_offsets, *output_offsets;
    int slot_count;
};

enum sequence_form {
    SEQUENCE_FOR_LIBRARY, /* void name(services, regions[]) */
    SEQUENCE_FOR_AGENT,   /* void name(services, region0, region1, ...) */
    SEQUENCE_PROFILED,    /* the same, and fills REGION_TIMES with doubles: each layer's seconds, and one more */
};

void module_add_sequence(struct module *, const char *name, const struct sequence *, enum sequence_form);
/* A constant that other objects can link to. */
void module_add_data(struct module *, const char *name, struct bytes);
