#pragma once

#include "host/graph/graph.h"
#include "host/tune/goal.h"
#include "host/user_kernel/user_kernel.h"

#include <stdio.h>

#define DEFAULT_LOG "hone.jsonl"

/* Every flag of every command. Text that was not given is NULL, and a number NOT_GIVEN. */
struct arguments {
    string_list operands;
    bool help, json, strict, lists_layers, profile, benchmark, force, uninstall, ask_metric;
    const char *log, *target, *tuner, *signature, *output, *output_folder, *name, *trial, *emit, *role, *shard;
    const char *tracker, *pool, *listen, *config, *ssh, *netboot, *wifi, *wifi_password_file;
    string_list boards, compiler_flags, shapes, states, bounds, kernels, from, to, inputs, reboot, blink, history,
        firmware, expected, samples, last;
    double wait_seconds, tolerance, max_error, max_drop;
    int64_t threads, seed, weight_bits;
    enum precision precision;
    struct goal goal;
    struct policy policy;
};

/* Which flags a command takes. */
enum flag_group {
    FLAGS_LOG = 1 << 0,
    FLAGS_JSON = 1 << 1,
    FLAGS_TARGET = 1 << 2,
    FLAGS_BOARD = 1 << 3,
    FLAGS_SEARCH = 1 << 4,
    FLAGS_COMPILE = 1 << 5,
    FLAGS_KERNEL = 1 << 6,
    FLAGS_MODEL = 1 << 7,
    FLAGS_OUTPUT = 1 << 8,
    FLAGS_BUILD = 1 << 9,
    FLAGS_RUN = 1 << 10,
    FLAGS_REPLAY = 1 << 11,
    FLAGS_ENROLL = 1 << 12,
    FLAGS_TIMING = 1 << 13,
    FLAGS_TRACKER = 1 << 14,
    FLAGS_POOL = 1 << 15,
    FLAGS_WAIT = 1 << 16,
    FLAGS_SERVE = 1 << 17,
    FLAGS_ERRANDS = 1 << 18,
    FLAGS_REVOKE = 1 << 19,
    FLAGS_IMAGE = 1 << 20,
    FLAGS_INSTALL = 1 << 21,
    FLAGS_AGENT = 1 << 22,
    FLAGS_REPORT = 1 << 23,
    FLAGS_TASKS = 1 << 24,
    FLAGS_MEMORY = 1 << 25,
    FLAGS_QUANTIZE = 1 << 26,
    FLAGS_DOCTOR = 1 << 27,
    FLAGS_RACK = FLAGS_TRACKER | FLAGS_POOL,
    FLAGS_MEASURING = FLAGS_BOARD | FLAGS_RACK | FLAGS_WAIT | FLAGS_TIMING,
};

/* `words` ends with NULL. */
MUST_USE bool arguments_parse(struct arena *, char *const words[], unsigned groups, struct arguments *out,
                              struct error *);
void flags_print_help(unsigned groups, FILE *);
/* Whether `typed` is close enough to `name` to be a slip for it. */
bool looks_like(const char *typed, const char *name);
