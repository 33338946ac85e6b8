#include "common/base/text.h"
#include "common/runtime/pool.h"
#include "host/candidate/records.h"
#include "host/cli/outputs.h"
#include "host/cli/what.h"
#include "host/graph/flow/varying.h"
#include "host/network/choice/plan.h"
#include "host/network/choice/prospects.h"
#include "host/network/library/header.h"
#include "host/network/library/library.h"
#include "host/network/library/library_name.h"
#include "host/report/layers.h"

#include <string.h>

typedef LIST(struct record_key) key_list;

struct machine {
    struct target target;
    int threads;
};

static void add_machine(struct arena *arena, key_list *machines, const char *target, int threads)
{
    struct record_key key = {"", target, threads, false};
    for (int i = 0; i < machines->count; i++)
        if (same_machine(&machines->items[i], &key))
            return;
    LIST_PUSH(arena, *machines, key);
}

/* The distinct targets and thread counts for which the log has any of these tasks. 0 or NULL matches all.
 * An emulator's records pick no config, and so no machine either. */
static key_list machines_in(struct arena *arena, const struct log *log, const tunable_list *tunables,
                            const struct target *target, int64_t threads)
{
    key_list own = {0}, borrowed = {0};
    for (int i = 0; i < log->groups.count; i++) {
        const struct record_key *key = &log->groups.items[i]->key;
        for (const struct tunable *tunable = tunables->items; tunable < tunables->items + tunables->count; tunable++) {
            if (key->emulated || !same_task(tunable->name, key->task) || (threads && threads != key->threads))
                continue;
            if (!target || text_equal(target->name, key->target))
                add_machine(arena, &own, key->target, key->threads);
            else if (records_apply(tunable, target, key->target))
                add_machine(arena, &borrowed, target->name, key->threads);
        }
    }
    return own.count ? own : borrowed;
}

static bool refines(const char *name, const char *older)
{
    struct target target;
    struct error ignored; /* the log may name a profile that is not here */
    return !strchr(name, '/') && target_load(name, &target, &ignored) && text_equal(target.refines, older);
}

/* A target and one that refines it are two names of one board, of which the more exact stands. */
static key_list without_refined(struct arena *arena, key_list machines)
{
    key_list kept = {0};
    for (int i = 0; i < machines.count; i++) {
        const char *target = machines.items[i].target;
        for (int j = 0; j < machines.count; j++)
            if (refines(machines.items[j].target, target))
                target = machines.items[j].target;
        add_machine(arena, &kept, target, machines.items[i].threads);
    }
    return kept;
}

static bool load_intended_target(const struct intended_machine *intended, struct target *out, struct error *err)
{
    if (intended->profile)
        return target_parse(intended->target, intended->profile, out, err) ||
               error_wrap(err, "the profile that the model was quantized for");
    if (!target_is_shipped(intended->target))
        return error_input(err, "the model was quantized for the target %s, which this hone lacks\ngive --target",
                           intended->target);
    return target_load(intended->target, out, err);
}

/* What --target and --threads say, or else a .hone file. */
struct wish {
    const struct target *target; /* or NULL */
    int usual_threads;           /* or 0 */
};

/* A file's threads belong to its target. */
static bool read_wish(struct context *context, struct wish *out, struct error *err)
{
    const struct intended_machine *intended = &context->import.intended;
    const char *flag = context->arguments.target;
    struct target *target = ARENA_NEW(context->arena, struct target), own;
    struct error ignored;
    *out = (struct wish){.target = flag || intended->target ? target : NULL, .usual_threads = intended->threads};
    if (!flag)
        return !intended->target || load_intended_target(intended, target, err);
    if (!target_load(flag, target, err))
        return false;

    bool is_own =
        intended->target && load_intended_target(intended, &own, &ignored) && text_equal(own.name, target->name);
    out->usual_threads = is_own ? intended->threads : 0;
    return true;
}

static bool choose_machine(struct context *context, const struct log *log, const tunable_list *tunables,
                           struct machine *out, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct wish wish;
    if (!read_wish(context, &wish, err))
        return false;
    const struct target *target = wish.target;
    if (target)
        out->target = *target;

    int64_t threads = arguments->threads ? arguments->threads : wish.usual_threads;
    key_list found = machines_in(context->arena, log, tunables, target, threads);
    if (!found.count && !arguments->threads) /* tuning with other threads is a later word than the file's */
        found = machines_in(context->arena, log, tunables, target, 0);
    if (!found.count && !target) /* other threads are no reason to build for another processor */
        found = machines_in(context->arena, log, tunables, NULL, 0);
    found = without_refined(context->arena, found);

    bool several = false;
    for (int i = 1; i < found.count; i++)
        several |= !arguments->threads || !text_equal(found.items[i].target, found.items[0].target);
    if (several) {
        (void)error_input(err,
                          "%s has records for several targets or thread counts; choose one:", own_log_path(context));
        for (int i = 0; i < found.count; i++)
            (void)error_hint(err, "--target %s --threads %d", found.items[i].target, found.items[i].threads);
        return false;
    }
    if (!target && !target_load(found.count ? found.items[0].target : "native", &out->target, err))
        return found.count
                   ? error_hint(err,
                                "the log's records are for that target; give the path of its profile with --target")
                   : false;
    out->threads = arguments->threads   ? (int)arguments->threads
                   : found.count        ? MIN(found.items[0].threads, POOL_MAX_THREADS)
                   : wish.usual_threads ? wish.usual_threads
                                        : out->target.cores;
    return true;
}

static bool plan(struct context *context, const struct what *what, struct library *library, struct layer *kernel_layer,
                 struct error *err)
{
    struct arena *arena = context->arena;
    struct log log;
    struct machine machine;
    tunable_list tunables = {0};
    what_add_tunables(arena, what, &tunables);
    if (what->graph && what->graph->with_half_tensors) /* its records may be all that tell of the board */
        tunables_add_graph(arena, &tunables, what->graph->with_half_tensors);
    if (!read_own_log(context, false, &log, err) || !choose_machine(context, &log, &tunables, &machine, err))
        return false;
    if (what->graph) {
        struct plan_request request = {&machine.target, machine.threads, &log, context->arguments.goal.max_memory};
        library->network = network_plan(arena, what->graph, &request, err);
        return library->network != NULL;
    }
    library->search_space = search_space_create(arena, &tunables.items[0], &machine.target, machine.threads, err);
    if (!library->search_space)
        return false;
    *kernel_layer = (struct layer){.search_space = library->search_space,
                                   .choice = choose_config(arena, library->search_space, &log)};
    library->candidate = kernel_layer->choice.candidate;
    return true;
}

static void note_taken_name(struct context *context, const struct library *library)
{
    const char *name = library->name, *type = context_type(context->arena, name);
    if (library->network && !text_equal(type, name))
        listener_note(context->listener, "C or C++ has its own '%s', so a context's type is %s", name, type);
    if (name_hides_library(name))
        listener_note(context->listener, "link lib%s by its path: with -L, it would hide the system's lib%s", name,
                      name);
}

static void note_multiples(struct context *context, const struct graph *graph)
{
    for (int i = 0; i < graph->named_sizes.count; i++)
        if (graph->named_sizes.items[i]->multiple)
            listener_note(context->listener, "%s", multiple_text(context->arena, graph->named_sizes.items[i]));
}

static void note_growth(struct context *context, const struct network *network)
{
    const double much_larger = 1.5;
    int64_t model = network->graph->source_bytes, weights = network->weights.bytes;
    if (context->arguments.goal.max_memory || weights < model + MIB || (double)weights < much_larger * (double)model)
        return;
    bool can_halve = context->arguments.precision == PRECISION_USUAL && network_has_float_weights(network);
    listener_note(context->listener,
                  "the weights take %.1f times the model's %s; --max-memory SIZE trades speed for memory%s",
                  (double)weights / (double)model, label_bytes((uint64_t)model).text,
                  can_halve ? ", and --precision half halves float weights" : "");
}

static void note_prospects(struct context *context, const struct network *network)
{
    const double worth_saying = 1.25;
    struct prospects gains = network_prospects(network);
    const char *start = arena_printf(context->arena, "by estimate for %s,", network->target.name);
    if (gains.quantized >= worth_saying && gains.half >= worth_saying)
        listener_note(context->listener, "%s 'hone quantize' would make it %.1fx as fast, and --precision half %.1fx",
                      start, gains.quantized, gains.half);
    else if (gains.quantized >= worth_saying)
        listener_note(context->listener, "%s 'hone quantize' would make it %.1fx as fast", start, gains.quantized);
    else if (gains.half >= worth_saying)
        listener_note(context->listener, "%s --precision half would make it %.1fx as fast", start, gains.half);
}

static bool run(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct library library = {.name = arguments->name ? arguments->name : "net", .folder = arguments->output};
    struct layer kernel_layer;
    struct what what;
    if (!library.folder)
        return error_input(err, "say where the library goes, with -o DIR");
    if (!check_library_name(library.name, err) || !check_library_files(context->arena, &library, err) ||
        !what_load(context, arguments->operands.items[0], &what, err) ||
        !plan(context, &what, &library, &kernel_layer, err))
        return false;

    const struct network *network = library.network;
    const struct layer *layers = network ? network->layers : &kernel_layer;
    int count = network ? network->graph->nodes.count : 1;
    struct coverage coverage = coverage_of(layers, count);
    if (arguments->json || arguments->lists_layers)
        layers_print(layers, count, arguments->json, stdout);
    else
        layers_summarize(layers, count, stdout);
    fflush(stdout);
    if (arguments->strict && !check_all_tuned(layers, count, err))
        return false;
    if (!library_build(&library,
                       arguments->policy.compile_seconds == NOT_GIVEN ? DEFAULT_BUILD_SECONDS
                                                                      : arguments->policy.compile_seconds,
                       err))
        return false;

    note_taken_name(context, &library);
    int only_timed = coverage.tuned - coverage.searched;
    const char *unsearched =
        only_timed ? arena_printf(context->arena, ", and %d timed only with default configs", only_timed) : "";
    const char *details = !network ? ""
                                   : arena_printf(context->arena, " with %u thread%s; %s of weights, %s of workspace",
                                                  network->facts.threads, network->facts.threads == 1 ? "" : "s",
                                                  label_bytes((uint64_t)network->weights.bytes).text,
                                                  label_bytes((uint64_t)network_context_bytes(network)).text);
    listener_note(context->listener, "%d of %d layers tuned%s; wrote %s.h, lib%s.a and lib%s.so in %s, for %s%s",
                  coverage.searched, coverage.tunable, unsearched, library.name, library.name, library.name,
                  library.folder, network ? network->target.name : library.search_space->target.name, details);
    if (network) {
        note_multiples(context, network->graph);
        note_growth(context, network);
    }
    if (network && !what.task)
        note_prospects(context, network);
    return true;
}

const struct command build_command = {
    .name = "build",
    .operands = "WHAT -o DIR",
    .summary = "Write a C library, with the log's best configs; needs no board",
    .example = "hone build resnet50.onnx -o out --target rpi4",
    .flag_groups = FLAGS_OUTPUT | FLAGS_BUILD | FLAGS_LOG | FLAGS_JSON | FLAGS_TARGET | FLAGS_COMPILE | FLAGS_KERNEL |
                   FLAGS_MODEL | FLAGS_MEMORY,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
