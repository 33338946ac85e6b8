/* How a Fourier transform is computed, and the table of complex numbers that it reads as x1. */
#pragma once

#include "host/task/task.h"

enum { GREATEST_RADIX = 13 };

struct fourier_plan {
    enum {
        FOURIER_DIRECT,
        FOURIER_PAIRED,  /* two real inputs make one complex one */
        FOURIER_CHIRPED, /* the length has a large prime factor, so it becomes a convolution: Bluestein's method */
    } method;
    int64_t points; /* of the complex transform that does the work. No prime factor is above GREATEST_RADIX */
    int64_t outputs, output_parts;

    /* The table begins with the whole steps around a circle. A chirp and its spectrum may follow. */
    int64_t circle, chirp_start, spectrum_start, table_entries;
};

struct fourier_plan fourier_plan(const struct fourier *);
void fourier_fill_table(const struct fourier *, enum dtype, void *table);
