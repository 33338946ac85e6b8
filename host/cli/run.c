#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/outputs.h"
#include "host/cli/what.h"
#include "host/graph/view.h"
#include "host/import/npy.h"
#include "host/measure/inference.h"
#include "host/network/choice/plan.h"
#include "host/network/interface.h"
#include "host/report/agreement.h"
#include "host/report/columns.h"
#include "host/report/layers.h"
#include "host/report/profile.h"
#include "host/report/results.h"
#include "host/tune/probes.h"

#include <string.h>

#define USUAL_TOLERANCE 1e-4

/* What the command finds out. */
struct outcome {
    struct inference inference;
    agreement_list agreements;
    double tolerance;
    double peak_flops; /* or 0 */
};

/* Reads each --input, whose shape then also settles the model's open sizes. They are the first of the hints. */
static bool read_inputs(struct context *context, struct npy arrays[], struct error *err)
{
    const string_list *given = &context->arguments.inputs;

    for (int i = 0; i < given->count; i++) {
        const char *word = given->items[i], *equals = file_exists(word) ? NULL : strchr(word, '=');
        const char *path = equals ? equals + 1 : word;
        if (!npy_read(context->arena, path, &arrays[i], err))
            return false;
        LIST_PUSH(
            context->arena, context->import.hints,
            (struct shape_hint){.name = equals ? arena_string(context->arena, word, (size_t)(equals - word)) : NULL,
                                .source = word,
                                .shape = arrays[i].shape,
                                .is_file = true,
                                .dtype = arrays[i].dtype});
    }
    return true;
}

static bool bind_inputs(struct context *context, const struct graph *graph, struct npy arrays[],
                        struct inference *inference, struct error *err)
{
    if (!context->arguments.inputs.count) {
        listener_note(context->listener, "no --input was given, so the inputs are seeded random values");
        return true;
    }

    inference->inputs = ARENA_ARRAY(context->arena, const void *, graph->inputs.count);
    for (int i = 0; i < context->arguments.inputs.count; i++) {
        const struct shape_hint *hint = &context->import.hints.items[i];
        const struct port *port = &graph->inputs.items[hint->input];
        if (!npy_convert(context->arena, &arrays[i], port->view.tensor->dtype, err))
            return error_wrap(err, "%s, for the input '%s'", hint->source, port->name);
        inference->inputs[hint->input] = arrays[i].data;
    }
    for (int i = 0; i < graph->inputs.count; i++)
        if (!inference->inputs[i])
            return error_input(err, "the input '%s' (%s) has no file; add --input %s=FILE.npy",
                               graph->inputs.items[i].name, shape_label(&graph->inputs.items[i].view.shape).text,
                               graph->inputs.items[i].name);
    inference->slots = network_slots_of_files(context->arena, graph, context->import.hints.items,
                                              context->arguments.inputs.count, STATE_EMPTY, err);
    return inference->slots != NULL;
}

static bool read_expectations(struct context *context, const struct graph *graph, struct outcome *outcome,
                              struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    outcome->tolerance = arguments->tolerance == NOT_GIVEN ? USUAL_TOLERANCE : arguments->tolerance;
    if (!arguments->expected.count)
        return arguments->tolerance == NOT_GIVEN ||
               error_input(err, "--tolerance is for --expect, which was not given");
    if (graph->inputs.count && !arguments->inputs.count)
        return error_input(err, "--expect needs the --input from which those outputs came");
    return agreements_read(context->arena, arguments->expected, &graph->outputs, &outcome->agreements, err);
}

static struct npy output_of(const struct inference *inference, int index)
{
    enum dtype dtype = view_dtype(&inference->network->graph->outputs.items[index].view);
    return (struct npy){dtype, inference->output_shapes[index], (void *)inference->outputs[index]};
}

static void judge_outputs(struct arena *arena, struct outcome *outcome)
{
    for (int i = 0; i < outcome->agreements.count; i++) {
        struct agreement *one = &outcome->agreements.items[i];
        const struct tensor *tensor = outcome->inference.network->graph->outputs.items[one->output].view.tensor;
        struct npy got = output_of(&outcome->inference, one->output);
        agreement_judge(arena, one, &got, tensor->meaning, outcome->tolerance);
    }
}

/* A profile is of use without it. */
static double measure_peak(struct context *context, struct measurer *measurer)
{
    struct peak peak;
    struct error err;
    if (!context->arguments.profile || measurer->board.emulated)
        return 0;
    if (probe_peak(context->arena, measurer, &peak, &err))
        return peak.flops * measurer->kind.threads;
    listener_note(context->listener, "cannot measure the board's peak: %s", err.text);
    return 0;
}

static bool write_outputs(struct context *context, const struct inference *inference, const char *const paths[],
                          struct error *err)
{
    const port_list *outputs = &inference->network->graph->outputs;
    for (int i = 0; i < outputs->count; i++) {
        const struct view *view = &outputs->items[i].view;
        const char *path = paths[i];
        if (!path)
            continue;
        struct npy array = output_of(inference, i);
        if (!npy_write(path, &array, err))
            return false;
        listener_note(context->listener, "wrote %s: '%s', %s %s", path, outputs->items[i].name,
                      shape_label(&inference->output_shapes[i]).text, dtype_names[view->tensor->dtype]);
    }
    return true;
}

static json_t *outcome_to_json(const struct outcome *outcome, const struct measurer *measurer, struct coverage coverage,
                               const struct layer_times *times)
{
    const struct inference *inference = &outcome->inference;
    json_t *object =
        json_pack("{so so si sb sf si si sf}", "board", json_text(measurer->board.name), "target",
                  json_text(inference->network->target.name), "threads", measurer->kind.threads, "emulated",
                  measurer->board.emulated, "seconds", inference->seconds, "tunable_layers", coverage.tunable,
                  "tuned_layers", coverage.tuned, "tuned_seconds", coverage.tuned_seconds);
    if (outcome->agreements.count)
        json_object_set_new(object, "expected", agreements_to_json(&outcome->agreements));
    if (outcome->peak_flops > 0)
        json_object_set_new(object, "peak_gflops", json_real(outcome->peak_flops / 1e9));
    if (inference->profile)
        json_object_set_new(object, "layers", profile_to_json(times));
    return json_pack("[o]", object);
}

static void print_outcome(struct context *context, const struct outcome *outcome, const struct measurer *measurer)
{
    const struct inference *inference = &outcome->inference;
    const struct network *network = inference->network;
    struct layer_times times = {network->layers, inference->layer_seconds, network->graph->nodes.count,
                                outcome->peak_flops};
    struct coverage coverage = coverage_of(times.layers, times.count);
    if (coverage.tuned < coverage.tunable)
        listener_note(context->listener, "%d of %d layers have their default config; of the first, %s",
                      coverage.tunable - coverage.tuned, coverage.tunable, coverage.first_reason);
    if (context->arguments.json) {
        print_json(outcome_to_json(outcome, measurer, coverage, &times), stdout);
        return;
    }

    if (inference->profile)
        profile_print(&times, stdout);
    struct text line = {.arena = context->arena};
    text_add(&line, "latency %s on %s (%s, %s%s); ", label_seconds(inference->seconds).text, measurer->board.name,
             network->target.name, label_count(measurer->kind.threads, "thread").text,
             measurer->board.emulated ? ", emulated: not a real board's time" : "");
    if (coverage.tuned)
        text_add(&line, "the sum of its %s is %s", label_count(coverage.tuned, "tuned layer").text,
                 label_seconds(coverage.tuned_seconds).text);
    else
        text_add(&line, "no layer is tuned");
    print_wrapped(line.data, stdout);
    agreements_print(&outcome->agreements, stdout);
}

static bool run_on_board(struct context *context, const struct graph *graph, const struct log *log,
                         struct outcome *outcome, struct error *err)
{
    const char **paths = choose_array_files(context, graph->outputs.count, err);
    if (!paths)
        return false;

    struct inference *inference = &outcome->inference;
    struct measurers measurers;
    bool ok = open_measurers(context, true, &measurers, err);
    struct measurer *measurer = ok ? measurers.list.items[0] : NULL;
    if (ok) {
        struct plan_request request = {&measurer->board.target, measurer->kind.threads, log,
                                       context->arguments.goal.max_memory};
        inference->network = network_plan(context->arena, graph, &request, err);
    }
    ok = ok && inference->network && infer(context->arena, measurer, inference, err) &&
         write_outputs(context, inference, paths, err);
    outcome->peak_flops = ok ? measure_peak(context, measurer) : 0;
    measurers_close(&measurers);
    if (!ok)
        return false;

    judge_outputs(context->arena, outcome);
    print_outcome(context, outcome, measurer);
    return check_agreements(&outcome->agreements, outcome->tolerance, err);
}

static bool run(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct npy *arrays = ARENA_ARRAY(context->arena, struct npy, arguments->inputs.count);
    struct outcome outcome = {.inference.profile = arguments->profile};
    struct what what;
    struct log log;
    if (!check_one_board(context, err) || !read_inputs(context, arrays, err) ||
        !what_load(context, arguments->operands.items[0], &what, err))
        return false;
    if (!what.graph || what.task)
        return error_input(
            err,
            "'hone run' takes a model; 'hone tune' times a workload or a kernel, and 'hone replay' one trial of it");
    return read_expectations(context, what.graph, &outcome, err) &&
           bind_inputs(context, what.graph, arrays, &outcome.inference, err) &&
           read_own_log(context, false, &log, err) && run_on_board(context, what.graph, &log, &outcome, err);
}

const struct command run_command = {
    .name = "run",
    .operands = "MODEL",
    .summary = "Run a model on a board, write its outputs, and print its latency",
    .example = "hone run resnet50.onnx --input image.npy --output-dir out --profile",
    .flag_groups = FLAGS_RUN | FLAGS_LOG | FLAGS_JSON | FLAGS_TARGET | FLAGS_MEASURING | FLAGS_COMPILE | FLAGS_KERNEL |
                   FLAGS_MODEL | FLAGS_MEMORY,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
