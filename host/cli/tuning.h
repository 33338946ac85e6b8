/* What `hone tune` does, for another command. */
#pragma once

#include "host/cli/command.h"

/* On the boards that the flags name. The trials go to the log's file, and to `log`, which has been read from it. */
MUST_USE bool tune_tasks(struct context *, tunable_list, struct goal, struct log *log, struct error *);
