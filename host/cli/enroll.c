#include "common/base/text.h"
#include "host/cli/command.h"

static bool run(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    const char *name = arguments->operands.items[0];
    int role = arguments->role ? text_index(role_names, ROLE_FLEET, arguments->role) : ROLE_BOARD;
    if (role < 0)
        return error_input(err, "--role needs board, tracker or operator, not '%s'", arguments->role);
    if (!arguments->output)
        return error_input(err, "say where the files go, with -o DIR");
    if (arguments->pool && role != ROLE_BOARD)
        return error_input(err, "only a board belongs to a pool");
    struct keys keys;
    if (!check_name("name", name, err) || (arguments->pool && !check_name("pool", arguments->pool, err)) ||
        !keys_open(context->arena, &keys, err))
        return false;
    if (keys.created)
        listener_note(context->listener, KEYS_CREATED_NOTE, keys.folder);

    struct identity identity = {.role = (enum role)role};
    TEXT_COPY(identity.name, name);
    const char *path = keys_enroll(context->arena, &keys, &identity, arguments->pool, arguments->output, err);
    if (!path)
        return false;
    printf("%s\n", path);
    fflush(stdout);
    if (role == ROLE_BOARD)
        listener_note(context->listener, "copy that folder and hone-agent to the board, and run there: hone-agent "
                                         "--config agent.conf --listen 0.0.0.0:9090");
    if (role == ROLE_OPERATOR)
        listener_note(context->listener, "%s puts that file in $HONE_HOME/keys, or else in ~/.local/share/hone/keys",
                      name);
    return true;
}

const struct command enroll_command = {
    .name = "enroll",
    .operands = "NAME -o DIR",
    .summary = "Make the key and config for a board, or the key for another operator",
    .example = "hone enroll pi-kitchen -o pi-kitchen",
    .flag_groups = FLAGS_OUTPUT | FLAGS_ENROLL,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
