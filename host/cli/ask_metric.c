#include "host/cli/ask_metric.h"

#include "common/base/clock.h"
#include "common/base/draft.h"
#include "host/network/library/library.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_ANSWER = 100 };

static bool build(struct arena *arena, const struct asker *asker, const struct graph *graph, const char *folder,
                  struct error *err)
{
    struct target host;
    struct log no_log = log_create(arena);
    if (!target_load("native", &host, err))
        return false;
    struct plan_request request = {&host, host.cores, &no_log};
    struct library library = {.name = "net", .folder = folder, .network = network_plan(arena, graph, &request, err)};
    return library.network && library_build(&library, asker->compile_seconds, err);
}

static bool ask(const char *library, struct error *err)
{
    json_t *question = json_pack("{so}", "library", json_text(library));
    bool ok = json_dumpf(question, stdout, JSON_COMPACT) == 0 && putchar('\n') != EOF && fflush(stdout) == 0;
    json_decref(question);
    return ok || error_errno(err, ERROR_WORK, "cannot ask for the metric");
}

/* A byte at a time, so that the wait can be interrupted. The user's metric takes as long as it takes. */
static bool read_score(double *out, struct error *err)
{
    char line[LONGEST_ANSWER + 1] = "";
    for (int length = 0; length < LONGEST_ANSWER && (!length || line[length - 1] != '\n'); length++) {
        if (!wait_for_fd(STDIN_FILENO, POLLIN, INFINITY, err))
            return false;
        if (read(STDIN_FILENO, &line[length], 1) != 1)
            break;
    }
    const char *answer = text_trim(line);
    if (!*answer)
        return error_input(err, "--ask-metric: standard input gave no number for the library");
    return (parse_number(answer, out) && isfinite(*out)) ||
           error_input(err, "--ask-metric: the metric must be a finite number, not '%s'", answer);
}

static bool score(struct metric *metric, const struct graph *graph, double *out, struct error *err)
{
    const char *given = getenv("TMPDIR"), *temporary = given && *given ? given : "/tmp";
    struct arena scratch = {0};
    struct draft draft;
    bool ok = (draft_open(&draft, temporary, 0600) && draft_add_folder(&draft)) ||
              error_errno(err, ERROR_WORK, "cannot write in %s", temporary);
    ok = ok && build(&scratch, (const struct asker *)metric, graph, draft.folder, err) &&
         ask(arena_printf(&scratch, "%s/libnet.so", draft.folder), err) && read_score(out, err);
    draft_close(&draft);
    arena_free(&scratch);
    return ok;
}

struct asker asker_create(double compile_seconds)
{
    return (struct asker){{score}, compile_seconds};
}
