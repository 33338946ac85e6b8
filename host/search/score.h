/* A candidate's score is the logarithm of its speed over the best speed on its task. The estimate from its loops gives
 * a first guess, and models learn by how much measurements differ from that. So a row and its label mean the same on
 * every task and board. */
#pragma once

#include "host/cost/features.h"

/* Turns one task's measured rows, fastest first, into rows and labels to learn from. The first time must be finite.
 * Returns the anchor, which ties the task's estimates to its scores. */
float score_rows(struct features rows[], const double seconds[], int count, float labels[]);
/* Replaces the row's estimate by its first guess, and returns that. */
float guess_score(struct features *row, float anchor);
