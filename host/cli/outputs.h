/* Whether a command may write where it was told to. Each asks before it starts work, so a refusal changes nothing. */
#pragma once

#include "common/base/own_file.h"
#include "host/cli/command.h"
#include "host/network/library/library.h"

/* For -o FILE. Also makes its folder. */
MUST_USE bool check_output_file(struct context *, const char *path, const struct mark *, struct error *);
/* `library` needs only its name and folder. */
MUST_USE bool check_library_files(struct arena *, const struct library *, struct error *);
/* For a log that is about to be appended to. Reading it then refuses a plain file that is no log. */
MUST_USE bool check_log_place(const char *path, struct error *);

/* Where 'hone run' writes each of `count` outputs: NULL where that file is one that --expect names, and so is kept.
 * Also makes the folder. NULL on failure. */
const char **choose_array_files(struct context *, int count, struct error *);
