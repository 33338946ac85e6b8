/* What `hone quantize` found, as its summary says. docs/hone-file.md lists the keys. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>
#include <stdio.h>

/* A stored summary may lack anything. A number is then NAN and a text empty. Each text is one printable line. */

struct output_error {
    const char *name, *part;
    double error, answers, answers_changed;
};

struct quantized_layer {
    const char *node, *precision, *reason;
    double seconds;
};

/* One mix of precisions. It always has a time and an error. */
struct trade_off {
    double seconds, error, drop;
    bool is_measured, is_chosen;
};

struct quantized_summary {
    const char *model, *target;
    bool has_measured_times;
    double threads, calibration_samples, held_out_samples;
    double max_error, error, max_drop, drop, float_metric;
    double seconds, float_seconds, bytes, float_bytes;
    LIST(struct output_error) outputs;
    LIST(struct quantized_layer) layers;
    LIST(struct trade_off) curve; /* the fastest first */
};

struct quantized_summary quantized_summary_read(struct arena *, const json_t *summary);
bool layer_stayed_wide(const struct quantized_layer *);

/* Each is plain text, and empty if the summary does not say. */
const char *quantized_bound_text(struct arena *, const struct quantized_summary *);
const char *quantized_machine_text(struct arena *, const struct quantized_summary *);
/* "52 i8, 1 f32" */
const char *quantized_precisions_text(struct arena *, const struct quantized_summary *);
/* "-" for NAN. */
struct label label_error(double error);

/* About a dozen lines, within 100 columns. */
void quantized_print(const json_t *summary, FILE *);
