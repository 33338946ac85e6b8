#include "host/search/score.h"

#include <math.h>

enum { ANCHOR_ROWS = 6 };
#define WORST_SCORE (-1.25F) /* how much slower than this a candidate is does not matter */

float guess_score(struct features *row, float anchor)
{
    float *estimate = &row->values[FEATURE_ESTIMATE];
    *estimate = fmaxf(roundf(128 * (anchor - *estimate)) / 128, WORST_SCORE);
    return *estimate;
}

float score_rows(struct features rows[], const double seconds[], int count, float labels[])
{
    float sum = 0, anchors = 0;
    for (int i = 0; i < count; i++) {
        labels[i] = fmaxf((float)log2(seconds[0] / seconds[i]), WORST_SCORE);
        if (i < ANCHOR_ROWS && labels[i] > WORST_SCORE) {
            sum += rows[i].values[FEATURE_ESTIMATE] + labels[i];
            anchors++;
        }
    }
    for (int i = 0; i < count; i++)
        labels[i] -= guess_score(&rows[i], sum / anchors);
    return sum / anchors;
}
