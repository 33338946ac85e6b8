#include "host/quantize/summary.h"

#include "common/base/file.h"
#include "host/record/record.h"

#include <math.h>

/* JSON has no infinity. */
static json_t *finite_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *describe_outputs(struct arena *arena, const struct findings *findings)
{
    json_t *outputs = json_array();
    for (int i = 0; i < findings->list.count; i++) {
        const struct finding *finding = &findings->list.items[i];
        const char *part = finding->part, *value = finding->end->value;
        if (value)
            part = arena_printf(arena, "picked from %s%s%s", value, *part ? ", " : "", part);
        json_t *output = json_pack("{so so so}", "name", json_text(finding->end->output), "part", json_text(part),
                                   "error", finite_or_null(finding->error));
        if (finding->answers) {
            json_object_set_new(output, "answers", json_integer(finding->answers));
            json_object_set_new(output, "answers_changed", json_integer(finding->changed));
        }
        json_array_append_new(outputs, output);
    }
    return outputs;
}

static const char *why_wide(const struct mix_search *search, int number)
{
    const struct subject_layer *layer = &search->study->subject->layers.items[number];
    enum layer_precision chosen = search->chosen->mix.precisions[number], fastest = search->fastest.precisions[number];
    if (chosen == LAYER_I8)
        return "";
    if (!layer->forms[LAYER_HALF].is_offered)
        return "its weights or inputs are infinite, or too large";
    if (layer->influence == 0)
        return "no sample showed its effect on the outputs";
    if (chosen != search->attempts.items[0].mix.precisions[number])
        return "too much error for the time that it would save";
    if (chosen != fastest)
        return "8 bits would save next to no time";
    if (!layer->feeds)
        return "in a loop or branch, whose ranges are not observed";
    return chosen == LAYER_ROWS ? "" : "no faster in 8 bits";
}

static json_t *describe_layers(const struct mix_search *search)
{
    const struct subject *subject = search->study->subject;
    json_t *layers = json_array();
    for (int l = 0; l < subject->layers.count; l++) {
        const struct subject_layer *layer = &subject->layers.items[l];
        enum layer_precision precision = search->chosen->mix.precisions[l];
        json_array_append_new(layers, json_pack("{so ss ss sf}", "node", json_text(layer->node), "precision",
                                                layer_precision_names[precision], "reason", why_wide(search, l),
                                                "seconds", layer->forms[precision].seconds));
    }
    return layers;
}

static const struct attempt *nearest_tried(const struct mix_search *search, int position)
{
    for (int distance = 0;; distance++) {
        for (int i = position - distance; i <= position + distance; i += MAX(2 * distance, 1)) {
            const struct attempt *attempt = i >= 0 && i < search->attempts.count ? &search->attempts.items[i] : NULL;
            if (attempt == search->chosen || (attempt && attempt->is_tried && isfinite(attempt->findings.error)))
                return attempt;
        }
    }
}

/* A mix that was not tried is taken to stray from its prediction as the nearest one that was. */
static json_t *describe_curve(const struct mix_search *search)
{
    json_t *curve = json_array();
    for (int i = 0; i < search->attempts.count; i++) {
        const struct attempt *own = &search->attempts.items[i], *known = own->is_tried ? own : nearest_tried(search, i);
        double seconds = own->mix.seconds * known->cost.seconds / known->mix.seconds;
        double error = own->mix.error * known->findings.error / known->mix.error;
        if (seconds >= search->float_cost.seconds || !isfinite(error))
            continue;
        json_t *point =
            json_pack("{sf sf sb sb}", "seconds", seconds, "error", own->is_tried ? own->findings.error : error,
                      "measured", own->is_tried, "chosen", own == search->chosen);
        if (search->bound.metric && own->is_tried)
            json_object_set_new(point, "drop", json_real(own->drop));
        json_array_append_new(curve, point);
    }
    json_array_append_new(curve, json_pack("{sf sf sb sb}", "seconds", search->float_cost.seconds, "error", 0.0,
                                           "measured", true, "chosen", false));
    return curve;
}

/* Findings count only if there were samples. */
static json_t *begin_summary(const struct study *study, int threads, const struct findings *findings)
{
    json_t *summary = json_pack("{so so si si si}", "model", json_text(path_name(study->subject->path)), "target",
                                json_text(study->bench.target->name), "threads", threads, "calibration_samples",
                                study->calibration.count, "held_out_samples", study->held_out.count);
    if (study->held_out.count) {
        json_object_set_new(summary, "error", finite_or_null(findings->error));
        json_object_set_new(summary, "outputs", describe_outputs(study->subject->arena, findings));
    }
    return summary;
}

json_t *summarize_blocks(const struct study *study, int threads, const struct block_result *result)
{
    json_t *summary = begin_summary(study, threads, &result->findings), *layers = json_array();
    for (int i = 0; i < result->outcomes.count; i++) {
        const struct block_outcome *outcome = &result->outcomes.items[i];
        json_array_append_new(layers, json_pack("{so ss ss}", "node", json_text(outcome->node), "precision",
                                                layer_precision_names[outcome->precision], "reason", outcome->reason));
    }
    json_object_set_new(summary, "bytes", json_integer(result->bytes));
    json_object_set_new(summary, "float_bytes", json_integer(result->float_bytes));
    json_object_set_new(summary, "layers", layers);
    return summary;
}

json_t *summarize(const struct mix_search *search)
{
    const struct attempt *chosen = search->chosen;
    json_t *summary = begin_summary(search->study, search->timer.request.threads, &chosen->findings);
    json_object_set_new(summary, "times", json_string(search->timer.has_measurements ? "measured" : "estimated"));
    json_object_set_new(summary, search->bound.metric ? "max_drop" : "max_error", json_real(search->bound.most));
    if (search->bound.metric) {
        json_object_set_new(summary, "drop", json_real(chosen->drop));
        json_object_set_new(summary, "float_metric", json_real(search->float_score));
    }

    json_object_set_new(summary, "seconds", json_real(chosen->cost.seconds));
    json_object_set_new(summary, "float_seconds", json_real(search->float_cost.seconds));
    json_object_set_new(summary, "bytes", json_integer(chosen->cost.bytes));
    json_object_set_new(summary, "float_bytes", json_integer(search->float_cost.bytes));
    json_object_set_new(summary, "layers", describe_layers(search));
    json_object_set_new(summary, "curve", describe_curve(search));
    return summary;
}
