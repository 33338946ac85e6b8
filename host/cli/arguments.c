#include "host/cli/arguments.h"

#include "common/runtime/pool.h"
#include "common/trust/credential.h"
#include "common/wire/protocol.h"
#include "host/fleet/names.h"
#include "host/report/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum flag_type { SWITCH, TEXT, NAME, TEXTS, COMPILER_FLAG, INTEGER, NUMBER, DURATION, SIZE, PRECISION };

#define AT(member) offsetof(struct arguments, member)
#define LONGEST_SECONDS 1e9
#define USUAL_WAIT_SECONDS 60.0

static const struct flag {
    const char *name, *value;
    enum flag_type type;
    size_t offset;
    unsigned group;
    const char *help;
    int64_t min, max; /* for a duration, `min` says whether it must be above 0 */
} flags[] = {
    {"-o", "DIR", TEXT, AT(output), FLAGS_OUTPUT, "the folder to write into", 0, 0},
    {"--name", "NAME", TEXT, AT(name), FLAGS_BUILD, "the library's name and the prefix of its functions (net)", 0, 0},
    {"--layers", NULL, SWITCH, AT(lists_layers), FLAGS_BUILD, "list each layer, with its task and config's source", 0,
     0},
    {"--strict", NULL, SWITCH, AT(strict), FLAGS_BUILD, "fail unless every layer is tuned", 0, 0},
    {"--input", "[NAME=]FILE", TEXTS, AT(inputs), FLAGS_RUN,
     "a .npy file for an input; repeatable (seeded random values)", 0, 0},
    {"--output-dir", "DIR", TEXT, AT(output_folder), FLAGS_RUN, "where output0.npy and the rest go (here)", 0, 0},
    {"--profile", NULL, SWITCH, AT(profile), FLAGS_RUN, "also show where the time goes", 0, 0},
    {"--expect", "[NAME=]FILE", TEXTS, AT(expected), FLAGS_RUN,
     "a .npy file that an output must agree with; repeatable", 0, 0},
    {"--tolerance", "X", NUMBER, AT(tolerance), FLAGS_RUN,
     "the relative error, in the 2-norm, that --expect allows (1e-4)", 0, 0},
    {"-o", "FILE.hone", TEXT, AT(output), FLAGS_QUANTIZE, "the quantized model to write", 0, 0},
    {"--samples", "[NAME=]PATH", TEXTS, AT(samples), FLAGS_QUANTIZE,
     "real inputs: a .npy or .npz file, or a folder of them; repeatable", 0, 0},
    {"--max-error", "X", NUMBER, AT(max_error), FLAGS_QUANTIZE,
     "how far the outputs may move, as a share of their spread (0.12)", 0, 0},
    {"--weight-bits", "4|8", INTEGER, AT(weight_bits), FLAGS_QUANTIZE,
     "round only weights, in blocks, as for a language model", 4, 8},
    {"--max-drop", "X", NUMBER, AT(max_drop), FLAGS_QUANTIZE, "or how far your own metric may fall", 0, 0},
    {"--ask-metric", NULL, SWITCH, AT(ask_metric), FLAGS_QUANTIZE,
     "print each library's path, and read its metric from standard input", 0, 0},
    {"--time", "90s|5m|2h", DURATION, AT(goal.seconds), FLAGS_QUANTIZE,
     "time the layers on the board for so long (1m with a board, else none)", 1, 0},
    {"--trial", "ID", TEXT, AT(trial), FLAGS_REPLAY, "the trial's id, or its first few characters", 0, 0},
    {"--emit", "loops|llvm|asm", TEXT, AT(emit), FLAGS_REPLAY, "print its code in place of running it", 0, 0},
    {"--emit", "imported|typed|graph", TEXT, AT(emit), FLAGS_TASKS,
     "print the network at that step, in place of the list", 0, 0},
    {"--role", "board|tracker|operator", TEXT, AT(role), FLAGS_ENROLL, "what the key may do (board)", 0, 0},
    {"-o", "FILE", TEXT, AT(output), FLAGS_REPORT, "the page to write (report.html)", 0, 0},
    {"-o", "FILE", TEXT, AT(output), FLAGS_IMAGE, "the image to write", 0, 0},
    {"--netboot", "DIR", TEXT, AT(netboot), FLAGS_IMAGE, "the folder to write for a TFTP server", 0, 0},
    {"--target", "TARGET", TEXT, AT(target), FLAGS_IMAGE, "rpi3, rpi4, rpi5 or rpi-zero2", 0, 0},
    {"--wifi", "SSID", TEXT, AT(wifi), FLAGS_IMAGE, "the Wi-Fi network to join", 0, 0},
    {"--wifi-password-file", "FILE", TEXT, AT(wifi_password_file), FLAGS_IMAGE, "holds its password", 0, 0},
    {"--firmware", "PATH", TEXTS, AT(firmware), FLAGS_IMAGE,
     "Wi-Fi firmware that Debian lacks: a file or a folder; repeatable", 0, 0},
    {"--name", "NAME", TEXT, AT(name), FLAGS_IMAGE, "the name of the key that its boards share (image- and 6 digits)",
     0, 0},
    {"--name", "NAME", TEXT, AT(name), FLAGS_INSTALL, "the name of the board and its key (its HOST)", 0, 0},
    {"--listen", "ADDR:PORT", TEXT, AT(listen), FLAGS_INSTALL,
     "where the agent listens, without a tracker (0.0.0.0:9090)", 0, 0},
    {"--ssh", "COMMAND", TEXT, AT(ssh), FLAGS_INSTALL, "how to run ssh, such as 'ssh -i key' (ssh)", 0, 0},
    {"--uninstall", NULL, SWITCH, AT(uninstall), FLAGS_INSTALL, "remove the agent, its key and its user", 0, 0},
    {"--listen", "ADDR:PORT", TEXT, AT(listen), FLAGS_SERVE, "where boards and tuners reach it", 0, 0},
    {"--config", "FILE", TEXT, AT(config), FLAGS_SERVE, "from 'hone enroll --role tracker' (this user's keys)", 0, 0},
    {"--reboot", "NAME", TEXTS, AT(reboot), FLAGS_ERRANDS, "reboot this board; repeatable", 0, 0},
    {"--blink", "NAME", TEXTS, AT(blink), FLAGS_ERRANDS, "blink this board's LED for 10 s; repeatable", 0, 0},
    {"--benchmark", NULL, SWITCH, AT(benchmark), FLAGS_DOCTOR,
     "also time some layers, beside the times that were predicted", 0, 0},
    {"--force", NULL, SWITCH, AT(force), FLAGS_REVOKE, "even if this machine has not enrolled that name", 0, 0},
    {"--board", "ADDR:PORT", TEXTS, AT(boards), FLAGS_AGENT, "a board that listens; repeatable", 0, 0},
    {"--tracker", "ADDR:PORT", TEXT, AT(tracker), FLAGS_TRACKER, "the tracker ($HONE_TRACKER)", 0, 0},
    {"--pool", "NAME", NAME, AT(pool), FLAGS_POOL, "the tracker's pool of boards", 0, 0},
    {"--log", "FILE", TEXT, AT(log), FLAGS_LOG, "the tuning log (" DEFAULT_LOG ")", 0, 0},
    {"--board", "BOARD", TEXTS, AT(boards), FLAGS_BOARD, "local, ADDR:PORT or qemu:TARGET; repeatable (local)", 0, 0},
    {"--target", "TARGET", TEXT, AT(target), FLAGS_TARGET,
     "native, x86-64-v2 to -v4[-vnni], rpi3 to rpi5, rpi-zero2, or a profile", 0, 0},
    {"--threads", "N", INTEGER, AT(threads), FLAGS_TARGET, "the most threads to use (all the board's cores)", 1,
     POOL_MAX_THREADS},
    {"--time", "90s|5m|2h", DURATION, AT(goal.seconds), FLAGS_SEARCH,
     "wall time for the whole run (until gains dry up)", 1, 0},
    {"--trials", "N", INTEGER, AT(goal.trials), FLAGS_SEARCH, "distinct configs a task, those in the log included", 1,
     INT32_MAX},
    {"--early-stop", "N", INTEGER, AT(goal.early_stop), FLAGS_SEARCH, "end a task after N trials without a gain", 1,
     INT32_MAX},
    {"--tuner", "xgb|ga|random|grid", TEXT, AT(tuner), FLAGS_SEARCH, "how candidates are chosen (xgb)", 0, 0},
    {"--seed", "N", INTEGER, AT(seed), FLAGS_SEARCH, "the tuner's random seed (0)", 0, INT64_MAX},
    {"--history", "LOG", TEXTS, AT(history), FLAGS_SEARCH, "more records to learn from; repeatable", 0, 0},
    {"--shard", "K/N", TEXT, AT(shard), FLAGS_SEARCH, "tune the Kth of N shares of the tasks", 0, 0},
    {"--retry-failed", NULL, SWITCH, AT(goal.retry_failed), FLAGS_SEARCH,
     "measure the log's failed and busy configs again", 0, 0},
    {"--number", "N", INTEGER, AT(policy.number), FLAGS_TIMING, "calls in one timed interval (1)", 1, 1000000000},
    {"--repeat", "N", INTEGER, AT(policy.repeat), FLAGS_TIMING, "timed intervals (3)", 1, MAX_REPEAT},
    {"--min-repeat-ms", "MS", INTEGER, AT(policy.min_repeat_ms), FLAGS_TIMING,
     "the shortest interval; calls are added to fill it (3, or 0 with --number)", 0, 3600000},
    {"--cooldown-ms", "MS", INTEGER, AT(policy.cooldown_ms), FLAGS_TIMING, "a pause after each candidate (0)", 0,
     3600000},
    {"--compile-timeout", "DURATION", DURATION, AT(policy.compile_seconds), FLAGS_COMPILE, "the limit for one compile",
     1, 0},
    {"--run-timeout", "DURATION", DURATION, AT(policy.run_seconds), FLAGS_TIMING,
     "the limit for one trial (from the task's size and speed)", 1, 0},
    {"--wait", "DURATION", DURATION, AT(wait_seconds), FLAGS_WAIT,
     "how long to wait for a tracker, or a lost, busy or hot board", 0, 0},
    {"--shape", "NAME=1x3x224x224", TEXTS, AT(shapes), FLAGS_MODEL,
     "an input's shape, or a named size; 1..512 lets one vary; repeatable", 0, 0},
    {"--state", "OUTPUT=INPUT", TEXTS, AT(states), FLAGS_MODEL,
     "feed this output to that input on the next run; * matches alike; repeatable", 0, 0},
    {"--bound", "[TENSOR=]N", TEXTS, AT(bounds), FLAGS_MODEL,
     "the greatest value of a size that follows from the data; repeatable", 0, 0},
    {"--signature", "NAME", TEXT, AT(signature), FLAGS_MODEL,
     "which function of a TFLite model (serving_default, or the only one)", 0, 0},
    {"--from", "TENSOR", TEXTS, AT(from), FLAGS_MODEL, "start the model at this tensor; repeatable", 0, 0},
    {"--to", "TENSOR", TEXTS, AT(to), FLAGS_MODEL, "end the model at this tensor; repeatable", 0, 0},
    {"--last", "OUTPUT", TEXTS, AT(last), FLAGS_MODEL, "compute this output for only the last position; repeatable", 0,
     0},
    {"--kernel", "OPERATOR=FILE.c", TEXTS, AT(kernels), FLAGS_MODEL,
     "compute nodes of this type with your C; repeatable", 0, 0},
    {"--precision", "exact|half", PRECISION, AT(precision), FLAGS_MODEL,
     "exact: no Winograd or Strassen; half: float layers may use 16 bits", 0, 0},
    {"--max-memory", "SIZE", SIZE, AT(goal.max_memory), FLAGS_MEMORY,
     "the most that weights and workspace may take, such as 110M", 0, 0},
    {"-I", "DIR", COMPILER_FLAG, AT(compiler_flags), FLAGS_KERNEL, "where a kernel's headers are; repeatable", 0, 0},
    {"-D", "NAME[=VALUE]", COMPILER_FLAG, AT(compiler_flags), FLAGS_KERNEL, "a macro for a kernel; repeatable", 0, 0},
    {"--json", NULL, SWITCH, AT(json), FLAGS_JSON, "print one JSON array", 0, 0},
    {"--help", NULL, SWITCH, AT(help), ~0U, "show this", 0, 0},
};

bool looks_like(const char *typed, const char *name)
{
    enum { LONGEST = 32 };
    int length = (int)strnlen(typed, LONGEST), distances[LONGEST + 1];
    for (int i = 0; i <= length; i++)
        distances[i] = i;
    for (const char *letter = name; *letter; letter++) {
        int diagonal = distances[0]++;
        for (int i = 1; i <= length; i++) {
            int replaced = diagonal + (typed[i - 1] != *letter);
            diagonal = distances[i];
            distances[i] = MIN(replaced, MIN(distances[i], distances[i - 1]) + 1);
        }
    }
    return length > 2 && distances[length] <= 2;
}

/* "90s", "5m", "1h30m", "250ms", or plain seconds. */
static bool parse_duration(const char *text, double *out)
{
    static const char *const units[] = {"", "ms", "s", "m", "min", "h"};
    static const double seconds[] = {1, 1e-3, 1, 60, 60, 3600};
    *out = 0;
    do {
        char *end, unit[8];
        double amount = strtod(text, &end);
        size_t length = strcspn(end, "0123456789");
        text_copy(unit, MIN(sizeof unit, length + 1), end);
        int index = text_index(units, COUNT_OF(units), text_trim(unit));
        if (end == text || index < 0 || !(amount >= 0) || isinf(amount) || (index == 0 && *out > 0))
            return false;
        *out = MIN(*out + amount * seconds[index], LONGEST_SECONDS);
        text = end + length;
    } while (*text);
    return true;
}

static bool parse_precision(const char *text, enum precision *out, struct error *err)
{
    static const char *const names[] = {
        [PRECISION_USUAL] = "default", [PRECISION_EXACT] = "exact", [PRECISION_HALF] = "half"};
    int index = text_index(names, COUNT_OF(names), text);
    *out = (enum precision)MAX(index, 0);
    return index >= 0 || error_input(err, "--precision needs exact, half or default, not '%s'", text);
}

static bool assign(struct arena *arena, const struct flag *flag, const char *value, struct arguments *out,
                   struct error *err)
{
    void *place = (char *)out + flag->offset;
    switch (flag->type) {
    case SWITCH:
        *(bool *)place = true;
        return !value || error_input(err, "%s takes no value", flag->name);
    case TEXT:
    case NAME:
        *(const char **)place = value;
        return flag->type == TEXT || check_rack_name(flag->name + 2, value, err);
    case TEXTS:
    case COMPILER_FLAG:
        LIST_PUSH(arena, *(string_list *)place,
                  flag->type == TEXTS ? value : arena_printf(arena, "%s%s", flag->name, value));
        return true;
    case NUMBER:
        return (parse_number(value, place) && *(double *)place >= 0) ||
               error_input(err, "%s needs a number of 0 or more, such as 1e-3, not '%s'", flag->name, value);
    case PRECISION:
        return parse_precision(value, place, err);
    case SIZE:
        return (parse_bytes(value, place) && *(int64_t *)place > 0) ||
               error_input(err, "%s needs a whole size above zero, such as 800K, 110M or 2G, not '%s'", flag->name,
                           value);
    case INTEGER:
        return parse_integer(value, flag->min, flag->max, place) ||
               error_input(err, "%s needs a whole number from %lld to %lld, not '%s'", flag->name, (long long)flag->min,
                           (long long)flag->max, value);
    default:
        return (parse_duration(value, place) && (!flag->min || *(double *)place > 0)) ||
               error_input(err, "%s needs a duration%s, such as 500ms, 90s, 5m or 2h, not '%s'", flag->name,
                           flag->min ? " above zero" : "", value);
    }
}

static bool unknown_flag(const char *name, unsigned groups, struct error *err)
{
    for (int i = 0; i < COUNT_OF(flags); i++)
        if (flags[i].group & groups && looks_like(name, flags[i].name))
            return error_input(err, "unknown flag '%s'; did you mean %s%s%s?", name, flags[i].name,
                               flags[i].value ? " " : "", flags[i].value ? flags[i].value : "");
    return error_input(err, "unknown flag '%s'", name);
}

/* Reads the flag at **words, and its value: attached, or the next word. */
static bool parse_flag(struct arena *arena, char *const **words, unsigned groups, struct arguments *out,
                       struct error *err)
{
    const char *word = text_equal(**words, "-h") ? "--help" : **words;
    bool is_long = word[1] == '-';
    const char *name = arena_string(arena, word, is_long ? strcspn(word, "=") : 2), *rest = word + strlen(name);
    const struct flag *flag = flags;
    while (flag < flags + COUNT_OF(flags) && !(flag->group & groups && text_equal(flag->name, name)))
        flag++;
    if (flag == flags + COUNT_OF(flags))
        return unknown_flag(is_long ? name : word, groups, err);
    const char *value = *rest                                                           ? rest + is_long
                        : flag->value && (*words)[1] && !text_starts((*words)[1], "--") ? *++*words
                                                                                        : NULL;
    if (flag->value && (!value || !*value))
        return error_input(err, "%s needs a value: %s %s", name, name, flag->value);
    return assign(arena, flag, value, out, err);
}

bool arguments_parse(struct arena *arena, char *const words[], unsigned groups, struct arguments *out,
                     struct error *err)
{
    *out = (struct arguments){
        .goal = {.trials = NOT_GIVEN, .early_stop = NOT_GIVEN, .seconds = NOT_GIVEN},
        .policy = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, .wait_seconds = NOT_GIVEN},
        .wait_seconds = NOT_GIVEN,
        .tolerance = NOT_GIVEN,
        .max_error = NOT_GIVEN,
        .max_drop = NOT_GIVEN,
        .weight_bits = NOT_GIVEN,
    };
    for (bool flags_over = false; *words; words++) {
        if (!flags_over && text_equal(*words, "--"))
            flags_over = true;
        else if (flags_over || (*words)[0] != '-' || !(*words)[1])
            LIST_PUSH(arena, out->operands, *words);
        else if (!parse_flag(arena, &words, groups, out, err))
            return false;
    }
    const char *ignores_load = getenv("HONE_IGNORE_LOAD");
    out->policy.ignores_load = ignores_load && text_equal(ignores_load, "1");
    out->policy.wait_seconds = out->wait_seconds == NOT_GIVEN ? USUAL_WAIT_SECONDS : out->wait_seconds;
    return true;
}

void flags_print_help(unsigned groups, FILE *file)
{
    struct arena scratch = {0};
    struct columns table = {.arena = &scratch, .alignment = "ll"};
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (flag->group & groups)
            COLUMNS_ROW(&table, arena_printf(&scratch, "  %s %s", flag->name, flag->value ? flag->value : ""),
                        flag->help);
    columns_print(&table, file);
    arena_free(&scratch);
}
