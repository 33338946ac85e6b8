#include "common/base/file.h"
#include "common/runtime/quota.h"
#include "host/cli/ask_metric.h"
#include "host/cli/outputs.h"
#include "host/cli/tuning.h"
#include "host/cli/what.h"
#include "host/import/hone/quantized_file.h"
#include "host/import/mapping.h"
#include "host/quantize/summary.h"
#include "host/report/quantized.h"
#include "host/report/results.h"

#include <limits.h>

#define USUAL_MAX_ERROR 0.12
#define USUAL_TUNING_SECONDS 60.0

struct quantizing {
    struct onlooker onlooker;
    struct context *context;
    struct samples *samples;
    string_list shapes; /* the user's, and those that the samples settle */
    struct log log;
    struct target target;
    int threads;

    struct subject subject;
    struct pool pool;
    struct study study;
    struct asker asker;
    struct mix_search search;
};

static void advance(struct onlooker *onlooker, const char *stage, int done, int total)
{
    progress_stage(&((struct quantizing *)onlooker)->context->progress, stage, done, total);
}

static bool measures_times(const struct arguments *arguments)
{
    return arguments->boards.count || arguments->tracker || arguments->pool || arguments->goal.seconds != NOT_GIVEN;
}

static bool check_weight_bits(const struct arguments *arguments, struct error *err)
{
    if (arguments->weight_bits != 4 && arguments->weight_bits != CHAR_BIT)
        return error_input(err, "--weight-bits is 4 or 8");
    if (arguments->ask_metric || measures_times(arguments))
        return error_input(err, "--weight-bits leaves no choice that a metric or a board could guide; leave those out\n"
                                "'hone tune' takes the result");
    return arguments->max_error == NOT_GIVEN || arguments->samples.count ||
           error_input(err, "--max-error needs --samples, on which the error is measured");
}

static bool check_flags(const struct arguments *arguments, struct error *err)
{
    if (!arguments->output)
        return error_input(err, "say where the quantized model goes, with -o FILE.hone");
    if (arguments->weight_bits != NOT_GIVEN && !check_weight_bits(arguments, err))
        return false;
    if (!arguments->samples.count && arguments->weight_bits == NOT_GIVEN)
        return error_input(err, "give some of the model's real inputs, with --samples FILE.npy; about 100 will do");
    if (arguments->precision != PRECISION_USUAL)
        return error_input(err, "'hone quantize' chooses each layer's precision itself; leave out --precision");
    if (arguments->ask_metric != (arguments->max_drop != NOT_GIVEN))
        return error_input(err, "--max-drop bounds the metric that --ask-metric asks for; give both, or neither");
    return arguments->max_drop == NOT_GIVEN || arguments->max_error == NOT_GIVEN ||
           error_input(err, "--max-drop takes the place of --max-error; give one of them");
}

/* A board that cannot be reached is better found out before the long work than after. */
static bool choose_machine(struct quantizing *job, struct error *err)
{
    const struct arguments *arguments = &job->context->arguments;
    if (!measures_times(arguments)) {
        bool ok = target_load(arguments->target ? arguments->target : "native", &job->target, err);
        job->threads = arguments->threads ? (int)arguments->threads : job->target.cores;
        return ok;
    }

    struct measurers measurers;
    bool ok = check_log_place(own_log_path(job->context), err) && open_measurers(job->context, true, &measurers, err);
    if (ok) {
        job->target = measurers.list.items[0]->board.target;
        job->threads = MIN(measurers.list.items[0]->kind.threads, POOL_MAX_THREADS);
        measurers_close(&measurers);
    }
    return ok;
}

static bool open_model(struct quantizing *job, struct error *err)
{
    struct context *context = job->context;
    struct subject *subject = &job->subject;
    *subject = (struct subject){.arena = context->arena, .path = context->arguments.operands.items[0]};
    for (int i = 0; i < context->arguments.shapes.count; i++)
        LIST_PUSH(context->arena, job->shapes, context->arguments.shapes.items[i]);

    bool has_samples = context->arguments.samples.count;
    job->samples = has_samples ? samples_open(context->arena, &context->arguments.samples, err) : NULL;
    if ((has_samples && !job->samples) || !check_not_quantized_file(subject->path, err) ||
        !read_import_flags(context, err))
        return false;
    context->import.external = ARENA_NEW(context->arena, model_part_list);
    const struct graph *graph =
        has_samples ? samples_import(context->arena, job->samples, subject->path, &context->import, &job->shapes, err)
                    : model_import(context->arena, subject->path, &context->import, err);
    if (!graph || !check_replacements(context, err) ||
        !file_map(context->arena, subject->path, MAX_MODEL_SIZE, &subject->file, err))
        return false;

    subject->options = context->import;
    return subject_open(subject, err) || error_wrap(err, "%s", subject->path);
}

static void begin_study(struct quantizing *job)
{
    double compile_seconds = job->context->arguments.policy.compile_seconds;
    pool_start(&job->pool, MIN(usable_cores(), POOL_MAX_THREADS), NULL); /* without threads, it only takes longer */
    job->study = (struct study){
        .subject = &job->subject,
        .bench = {.subject = &job->subject,
                  .samples = job->samples,
                  .target = &job->target,
                  .pool = &job->pool,
                  .compile_seconds = compile_seconds == NOT_GIVEN ? DEFAULT_BUILD_SECONDS : compile_seconds},
        .onlooker = &job->onlooker,
    };
}

/* Takes the summary. */
static bool write_result(struct quantizing *job, const struct recipe *recipe, json_t *summary, struct error *err)
{
    struct context *context = job->context;
    const struct arguments *arguments = &context->arguments;
    bool names_profile = arguments->target && !text_equal(arguments->target, "native");
    struct quantized_model model = {.model_path = job->subject.path,
                                    .options = &job->subject.options,
                                    .shapes = job->shapes,
                                    .target = names_profile ? arguments->target : job->target.name,
                                    .threads = job->threads,
                                    .recipe = recipe,
                                    .summary = summary};
    bool ok = quantized_file_write(arguments->output, &model, err);
    progress_finish(&context->progress);
    if (ok && arguments->json)
        print_json(json_pack("[O]", summary), stdout);
    else if (ok)
        quantized_print(summary, stdout);
    json_decref(summary);
    fflush(stdout);

    if (ok)
        listener_note(context->listener, "wrote %s; 'hone build' takes it as a model%s", arguments->output,
                      job->search.chosen ? ", and 'hone report' draws what other bounds would give"
                      : job->samples     ? ""
                                         : ". Its error was not measured, for lack of --samples");
    return ok;
}

static bool time_on_boards(struct quantizing *job, struct error *err)
{
    struct context *context = job->context;
    struct goal goal = context->arguments.goal;
    goal.seconds = goal.seconds == NOT_GIVEN ? USUAL_TUNING_SECONDS : goal.seconds;
    tunable_list tunables = {0};
    return list_likely_tasks(context->arena, &job->search.timer, &tunables, err) &&
           tune_tasks(context, tunables, goal, &job->log, err);
}

static bool choose_mix(struct quantizing *job, struct error *err)
{
    const struct arguments *arguments = &job->context->arguments;
    if (!calibrate(&job->study, err) || !measure_influences(&job->study, err))
        return false;
    job->search = (struct mix_search){
        .study = &job->study,
        .timer = {&job->subject, {.target = &job->target, .threads = job->threads, .log = &job->log}},
        .bound = {arguments->max_error == NOT_GIVEN ? USUAL_MAX_ERROR : arguments->max_error},
    };
    if (arguments->ask_metric) {
        job->asker = asker_create(job->study.bench.compile_seconds);
        job->search.bound = (struct bound){arguments->max_drop, &job->asker.metric};
    }
    return (!measures_times(arguments) || time_on_boards(job, err)) && search_mixes(&job->search, err) &&
           write_result(job, recipe_of_mix(job->context->arena, &job->subject, &job->search.chosen->mix),
                        summarize(&job->search), err);
}

static bool round_blocks(struct quantizing *job, struct error *err)
{
    const struct arguments *arguments = &job->context->arguments;
    struct block_result result;
    if (!quantize_in_blocks(&job->study, (int)arguments->weight_bits, &result, err))
        return false;
    if (arguments->max_error != NOT_GIVEN && !(result.findings.error <= arguments->max_error))
        return error_set(err, ERROR_WORK, "with --weight-bits %d the error is %.3g, which is above --max-error %g",
                         (int)arguments->weight_bits, result.findings.error, arguments->max_error);
    return write_result(job, &result.recipe, summarize_blocks(&job->study, job->threads, &result), err);
}

static bool run(struct context *context, struct error *err)
{
    static struct quantizing job; /* a pool is large, and wants more alignment than an arena gives */
    job = (struct quantizing){.onlooker = {advance}, .context = context};
    bool ok = check_flags(&context->arguments, err) &&
              check_output_file(context, context->arguments.output, &quantized_file_mark, err) &&
              read_own_log(context, measures_times(&context->arguments), &job.log, err) && choose_machine(&job, err) &&
              open_model(&job, err);
    if (ok) {
        begin_study(&job);
        ok = (context->arguments.weight_bits == NOT_GIVEN ? choose_mix : round_blocks)(&job, err);
    }

    runner_close(job.study.original);
    if (job.study.subject)
        pool_stop(&job.pool);
    if (job.samples)
        samples_close(job.samples);
    return ok;
}

const struct command quantize_command = {
    .name = "quantize",
    .operands = "MODEL -o FILE.hone",
    .summary = "Find the fastest mix of precisions that keeps a model's outputs",
    .example = "hone quantize model.onnx --samples photos.npy --target rpi5 -o model.hone",
    .flag_groups = FLAGS_QUANTIZE | FLAGS_LOG | FLAGS_JSON | FLAGS_TARGET | FLAGS_BOARD | FLAGS_RACK | FLAGS_WAIT |
                   FLAGS_COMPILE | FLAGS_KERNEL | FLAGS_MODEL,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
