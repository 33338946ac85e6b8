/* Changes of layout within registers. */
#pragma once

#include "host/loop/build.h"

enum { SHUFFLE_BYTES = 16 };

/* Transposes a square of `lanes` vectors in place. Those from `count` on are taken to hold anything. */
void transpose_vectors(struct builder *, expr vectors[], int count);
/* Stores strands[0][0], strands[1][0], ..., strands[0][1], ..., with `to.count` elements of each strand. */
void store_interleaved(struct builder *, struct access to, const expr strands[], int count);
