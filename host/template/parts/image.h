/* A copy of a convolution's images with their padding written out, so that every tap is in bounds. */
#pragma once

#include "host/template/parts/operands.h"

enum image_layout {
    IN_GROUPS, /* the channels of each group are filled up to a multiple of the dot's products */
    AS_IT_IS,
    FOLDED,
};
/* Adds a stage that copies x into scratch as the dot takes it, channels last and with real zeros around it.
 * Makes the operands' x the copy, and *conv and *images describe it. */
void lower_image_copy(struct builder *, struct operands *, struct conv2d *conv, struct images *images,
                      enum image_layout);
/* The same convolution with a stride of 1, on a padded image whose pixels each hold those under one step of the old
 * stride, as channels: [row in the step][column in the step][channel]. */
struct conv2d conv_folded(const struct conv2d *);
