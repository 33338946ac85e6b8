#pragma once

#include "host/cli/arguments.h"
#include "host/fleet/operator.h"
#include "host/import/model.h"
#include "host/report/progress.h"

/* What a command has to work with. */
struct context {
    struct arena *arena;
    struct arguments arguments;
    struct import_options import; /* from the flags, and from the inputs of 'run' */
    struct progress progress;
    struct listener *listener;
    double start;
};

struct command {
    const char *name, *operands, *summary, *example;
    unsigned flag_groups;
    int least_operands, most_operands;
    bool (*run)(struct context *, struct error *);
};

void note_skipped(struct context *, const struct log *);
/* Reads logs, and says what had to be skipped. */
MUST_USE bool read_logs(struct context *, string_list paths, struct log *out, struct error *);
/* Reads --log. The default log need not exist, and neither need one that is about to be written. */
MUST_USE bool read_own_log(struct context *, bool will_write, struct log *out, struct error *);
const char *own_log_path(const struct context *);
/* The operands and --log; or else the default log. */
string_list logs_named(struct context *);
/* --tracker, or else $HONE_TRACKER, or NULL. */
const char *given_tracker(const struct context *);
/* The same, for a command that needs one. */
const char *needed_tracker(const struct context *, struct error *);
/* The boards that --board, --tracker, --pool, --target and --threads ask for. Close them in any case. */
MUST_USE bool open_measurers(struct context *, bool just_one, struct measurers *out, struct error *);
/* For commands that use one board. */
MUST_USE bool check_one_board(const struct context *, struct error *);
/* Opens this user's keys for a job at boards, or at a tracker, which may be NULL. */
MUST_USE bool as_operator(struct context *, const char *tracker,
                          bool (*job)(struct context *, struct operator_client *, struct error *), struct error *);
/* --wait, or else what suits the command. */
#define SHORT_WAIT_SECONDS 2.0
double wait_or(const struct context *, double seconds);
