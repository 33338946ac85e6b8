#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/what.h"
#include "host/codegen/module.h"
#include "host/fleet/errand.h"
#include "host/fleet/upgrade.h"
#include "host/network/library/library.h"
#include "host/report/examination.h"
#include "host/report/results.h"
#include "host/target/support.h"
#include "host/user_kernel/user_code.h"

#include <string.h>
#include <sys/stat.h>

#define LEASE_SECONDS 5.0

struct checkup {
    struct context *context;
    json_t *findings; /* or NULL, when they are printed as they come */
    int problems;
    enum error_kind kind; /* of the first */
};

/* Prints what was found or, after a failure, the error. */
static void print_finding(const char *topic, bool ok, char *text)
{
    printf("%-8s %-10s %s\n", ok ? "ok" : "PROBLEM", topic, text_split(&text, '\n'));
    for (const char *line; (line = text_split(&text, '\n'));)
        printf("%20s%s\n", "", line);
    fflush(stdout);
}

/* Tells what was found or, after a failure, the error. */
static void conclude(struct checkup *checkup, const char *topic, const char *found, struct error *err)
{
    char *text = found ? arena_printf(checkup->context->arena, "%s", found) : err->text;
    text_make_printable(text);
    if (checkup->findings)
        json_array_append_new(checkup->findings,
                              json_pack("{ss sb ss}", "topic", topic, "ok", found != NULL, "message", text));
    else
        print_finding(topic, found != NULL, text);
    if (!found && !checkup->problems++)
        checkup->kind = err->kind == ERROR_FAULT || err->kind == ERROR_REFUSED ? ERROR_FAULT : ERROR_WORK;
}

static bool has_program(struct arena *arena, const char *name)
{
    return program_exists(support_program(arena, name));
}

static const char *check_tools(struct arena *arena, struct error *err)
{
    struct text missing = {.arena = arena};
    for (int i = 0; i < needed_tool_count; i++)
        if (!has_program(arena, needed_tools[i]))
            text_join(&missing, ", ", needed_tools[i]);
    if (missing.length) {
        (void)error_set(err, ERROR_WORK, "cannot find %s\ninstall the packages lld-19 and llvm-19", missing.data);
        return NULL;
    }

    bool has_qemu = has_program(arena, "qemu-aarch64") && has_program(arena, "qemu-arm");
    return arena_printf(arena, "%s, %s%s%s", codegen_version(), model_version().text,
                        has_qemu ? ", QEMU" : "\nfor --board qemu:TARGET, install the package qemu-user",
                        user_code_can_compile() ? "" : "\nfor kernels of your own in C, install the package clang");
}

static const char *check_agents(struct arena *arena, struct error *err)
{
    for (enum arch arch = 0; arch < ARCH_COUNT; arch++) {
        struct bytes program;
        if (!agent_program_read(arena, arch_names[arch], &program, err) ||
            !support_path(arena, arena_printf(arena, "sysroot/%s/lib/runtime.o", arch_names[arch]), err))
            return NULL;
        if (!memmem(program.data, program.size, source_digest, strlen(source_digest))) {
            (void)error_set(err, ERROR_WORK, "the %s agent is of another build\nbuild or install hone again",
                            arch_names[arch]);
            return NULL;
        }
    }
    return arena_printf(arena, "%s (%.8s), for x86_64, aarch64 and armv7", HONE_RELEASE, source_digest);
}

static const char *check_keys(struct arena *arena, const struct operator_client *self, struct error *err)
{
    const struct keys *keys = self->keys;
    const char *paths[] = {keys->operator_path, credential_path(arena, keys->folder, ROLE_FLEET)};
    struct stat info;
    for (int i = 0; i < COUNT_OF(paths); i++) {
        if (stat(paths[i], &info) == 0 && info.st_mode & (S_IRWXG | S_IRWXO)) {
            (void)error_set(err, ERROR_WORK, "other users can read %s\nrun: chmod 600 %s", paths[i],
                            shell_word(arena, paths[i]));
            return NULL;
        }
    }
    if (!check_peer(&self->credential.identity, ROLE_OPERATOR, &self->revocations, err))
        return NULL;
    return arena_printf(arena, "the operator '%s', %s the fleet key, in %s", self->credential.identity.name,
                        file_exists(paths[1]) ? "and" : "without", keys->folder);
}

static void ignore(struct listener *listener, const char *text)
{
    (void)listener, (void)text;
}

/* One small trial, all the way, and then the probes. */
static bool examine(struct context *context, struct measurer *measurer, struct examination *out, struct error *err)
{
    struct arena *arena = context->arena;
    struct what what;
    tunable_list tunables = {0};
    if (!what_load(context, "dense:m=16,n=64,k=64", &what, err))
        return false;
    what_add_tunables(arena, &what, &tunables);

    out->board = &measurer->board;
    out->trial = probe_default(arena, measurer, tunables.items, measurer->kind.threads, err);
    return out->trial && probe_bandwidth(arena, measurer, &out->bytes_per_second, err) &&
           probe_peak(arena, measurer, &out->peak, err) &&
           (!context->arguments.benchmark || benchmark_run(arena, measurer, &out->benchmark, err)) &&
           board_inspect(&measurer->board, &out->inspection, err);
}

static bool check_board(struct checkup *checkup, struct measurer_plan plan, struct error *err)
{
    struct context *context = checkup->context;
    struct policy policy = context->arguments.policy;
    policy.wait_seconds = wait_or(context, plan.rack.tracker ? LEASE_SECONDS : 0);
    struct measurers measurers = {
        .arena = context->arena, .plan = plan, .policy = &policy, .listener = &(struct listener){ignore}};
    struct examination found = {0};
    bool ok = measurers_open(&measurers, err) && examine(context, measurers.list.items[0], &found, err);

    conclude(checkup, "board", ok ? examination_text(context->arena, &found) : NULL, err);
    if (ok && checkup->findings) {
        json_t *finding = json_array_get(checkup->findings, json_array_size(checkup->findings) - 1);
        json_object_update_new(finding, examination_to_json(&found));
    } else if (ok && found.benchmark.count) {
        examination_print_benchmark(context->arena, &found, stdout);
    }
    measurers_close(&measurers);
    return ok;
}

static void check_named_board(struct checkup *checkup, const char *spec, struct error *err)
{
    check_board(checkup, (struct measurer_plan){.specs = {&spec, 1, 1}}, err);
}

static bool check_listing(const struct operator_client *self, const wire_Listing *listing, struct error *err)
{
    const char *name = *listing->board.name ? listing->board.name : listing->address;
    if (!listing_is_present(listing))
        return error_set(err, ERROR_FAULT, "%s is %s: %s\n%s", name, listing_state(listing), listing->detail,
                         listing->state == wire_Listing_State_LOST
                             ? "check its power and cable; its console says why it cannot join"
                             : "give it a new key, with 'hone image' or 'hone install'");
    if (!greetings_match(&self->greeting, &listing->board, err))
        return error_hint(err, "run: hone upgrade --tracker %s", self->tracker);
    if (listing->health.under_voltage)
        return error_set(err, ERROR_FAULT, "%s is short of voltage\nuse a stronger power supply or a shorter cable",
                         name);
    return !listing->health.throttled ||
           error_set(err, ERROR_FAULT, "%s is throttled\nadd a heatsink or a fan, and check its power supply", name);
}

/* A board that is at work is left to it. */
static bool check_listed_board(struct checkup *checkup, const struct operator_client *self, const wire_Listing *listing,
                               struct error *err)
{
    if (!check_listing(self, listing, err)) {
        conclude(checkup, "board", NULL, err);
        return false;
    }
    if (listing->state == wire_Listing_State_LEASED) {
        const char *found = arena_printf(checkup->context->arena, "%s is leased by %s, and so was not measured",
                                         listing->board.name, listing->detail);
        conclude(checkup, "board", found, err);
        return true;
    }
    struct broker_plan rack = {self->tracker, listing->board.pool, .just_one = true, .only_id = listing->id};
    return check_board(checkup, (struct measurer_plan){.rack = rack}, err);
}

static void check_rack(struct checkup *checkup, struct operator_client *self, struct error *err)
{
    struct context *context = checkup->context;
    const char *pool = context->arguments.pool;
    roster boards;
    int ready = 0;
    if (!operator_list(self, context->arena, wait_or(context, 0), &boards, err)) {
        conclude(checkup, "tracker", NULL, err);
        return;
    }
    for (const wire_Listing *listing = boards.items; listing < boards.items + boards.count; listing++) {
        if (!interrupted() && (!pool || text_equal(listing->board.pool, pool)))
            ready += check_listed_board(checkup, self, listing, err);
    }
    (void)error_set(err, ERROR_FAULT, "%s has no board that is ready\n'hone image' and 'hone install' add boards",
                    self->tracker);
    conclude(checkup, "tracker", ready ? arena_printf(context->arena, "%s has %d ready", self->tracker, ready) : NULL,
             err);
}

static void check_fleet(struct checkup *checkup, struct error *err)
{
    struct context *context = checkup->context;
    const string_list *specs = &context->arguments.boards;
    struct operator_client *self = ARENA_NEW(context->arena, struct operator_client);
    struct keys keys;
    bool open = keys_open(context->arena, context->listener, &keys, err) &&
                operator_open(self, &keys, given_tracker(context), err);
    conclude(checkup, "keys", open ? check_keys(context->arena, self, err) : NULL, err);
    if (open && !specs->count && file_exists(credential_path(context->arena, keys.folder, ROLE_FLEET)))
        check_named_board(checkup, "local", err);
    for (int i = 0; open && i < specs->count; i++)
        check_named_board(checkup, specs->items[i], err);
    if (open && self->tracker)
        check_rack(checkup, self, err);
    else if (open)
        conclude(checkup, "tracker", "none is named; --tracker or HONE_TRACKER has one checked", err);
    operator_close(self);
}

static bool run(struct context *context, struct error *err)
{
    struct checkup checkup = {.context = context};
    if (given_tracker(context) && !needed_tracker(context, err))
        return false;
    checkup.findings = context->arguments.json ? json_array() : NULL;
    conclude(&checkup, "toolchain", check_tools(context->arena, err), err);
    conclude(&checkup, "agents", check_agents(context->arena, err), err);
    check_fleet(&checkup, err);
    if (checkup.findings)
        print_json(checkup.findings, stdout);
    return !checkup.problems ||
           error_set(err, checkup.kind, "found %d problem%s", checkup.problems, checkup.problems == 1 ? "" : "s");
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Check the toolchain, keys and tracker, measure each board, and say what to do",
    .example = "hone doctor --tracker lab:9190",
    .flag_groups = FLAGS_DOCTOR | FLAGS_BOARD | FLAGS_RACK | FLAGS_WAIT | FLAGS_JSON,
    .run = run,
};
