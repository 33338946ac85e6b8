#pragma once

#include "host/cli/arguments.h"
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

/* Reads logs, and says what had to be skipped. */
MUST_USE bool read_logs(struct context *, string_list paths, struct log *out, struct error *);
/* Reads --log. The default log need not exist, and neither need one that is about to be written. */
MUST_USE bool read_own_log(struct context *, bool will_write, struct log *out, struct error *);
const char *own_log_path(const struct context *);
/* The boards that --board, --target and --threads ask for. Close them in any case. */
MUST_USE bool open_stations(struct context *, station_list *out, struct error *);
/* For commands that use one board. */
MUST_USE bool check_one_board(const struct context *, struct error *);
