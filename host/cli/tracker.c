#include "host/fleet/tracker/tracker.h"
#include "common/base/text.h"
#include "host/cli/command.h"
#include "host/fleet/enrollment.h"

#include <signal.h>

static bool configure(struct context *context, struct tracker_config *out, struct error *err)
{
    struct keys keys;
    if (context->arguments.config)
        return tracker_config_read(context->arena, context->arguments.config, out, err);
    if (!keys_open(context->arena, context->listener, &keys, err))
        return false;
    const char *path = local_config(context->arena, &keys, ROLE_TRACKER, err);
    if (!path)
        return error_hint(err, "'hone enroll NAME --role tracker -o DIR' there makes a config for --config here");
    if (!tracker_config_read(context->arena, path, out, err))
        return false;
    out->revocations_path = keys.revocations_path;
    return true;
}

static bool run(struct context *context, struct error *err)
{
    const char *listen = context->arguments.listen;
    struct tracker_config config;
    if ((listen && !check_address(listen, err)) || !configure(context, &config, err))
        return false;
    if (listen)
        TEXT_COPY(config.listen, listen);
    if (!*config.listen)
        return error_input(err, "say where to listen, with --listen ADDR:PORT\nexample: --listen 0.0.0.0:9190");
    struct tracker *tracker = tracker_open(context->arena, &config, context->listener, err);
    if (!tracker)
        return false;
    signal(SIGPIPE, SIG_IGN); /* it must outlive whatever reads its notes */
    printf("hone: tracker listening on %s\n", tracker_address(tracker).text);
    fflush(stdout);
    tracker_serve(tracker);
    return true;
}

const struct command tracker_command = {
    .name = "tracker",
    .operands = "--listen ADDR:PORT",
    .summary = "Run the tracker, which boards join and tuners lease them from",
    .example = "hone tracker --listen 0.0.0.0:9190",
    .flag_groups = FLAGS_SERVE,
    .run = run,
};
