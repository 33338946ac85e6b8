#include "host/fleet/install.h"

#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/socket.h"
#include "common/base/text.h"
#include "common/wire/machine.h"
#include "host/fleet/program.h"
#include "host/fleet/upgrade.h"
#include "host/target/support.h"

#include <ctype.h>
#include <mbedtls/base64.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_MARK "hone-folder="
#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"
enum { SSH_FAILED = 255, BYTES_A_LINE = 57 };

bool destination_parse(struct arena *arena, const char *text, struct destination *out, struct error *err)
{
    const char *at = strrchr(text, '@'), *host = at ? at + 1 : text;
    struct address address;
    bool has_port = address_parse(host, &address, err);
    out->host = has_port ? arena_printf(arena, "%s", address.host)
                         : arena_string(arena, host + (*host == '['), strcspn(host + (*host == '['), "]"));
    out->port = has_port ? arena_printf(arena, "%s", address.port) : NULL;
    out->login = arena_printf(arena, "%.*s%s", (int)(host - text), text, out->host);
    return (*out->host && *text != '-' && *out->host != '-' && at != text && !strpbrk(text, " \t\n")) ||
           error_input(err, "'%s' is not a host; write it like pi@kitchen.lan or pi@10.0.0.7:2222", text);
}

static const char *name_for(struct arena *arena, const struct install_plan *plan, const struct destination *to)
{
    char *name = arena_printf(arena, "%.*s", MAX_NAME_LENGTH, plan->name ? plan->name : to->host);
    for (char *at = name; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) || strchr("._-", *at) ? *at : '-');
    return name;
}

/* Base64 keeps whatever a file holds from meaning anything to the shell. */
static void add_file(struct text *script, const char *name, struct bytes content)
{
    text_add(script, "base64 -d >%s <<'.'\n", name);
    for (size_t done = 0; done < content.size; done += BYTES_A_LINE) {
        unsigned char line[2 * BYTES_A_LINE];
        mbedtls_base64_encode(line, sizeof line, &(size_t){0}, content.data + done,
                              MIN(content.size - done, BYTES_A_LINE));
        text_add(script, "%s\n", (const char *)line);
    }
    text_add(script, ".\n");
}

static bool add_shipped_file(struct text *script, const char *name, struct error *err)
{
    struct bytes content;
    const char *path = support_path(script->arena, arena_printf(script->arena, "boards/service/%s", name), err);
    if (!path || !file_read(script->arena, path, MIB, &content, err))
        return false;
    add_file(script, name, content);
    return true;
}

static bool add_agent_files(struct text *script, const struct keys *keys, const struct install_plan *plan,
                            const char *name, struct error *err)
{
    struct arena *arena = script->arena;
    for (enum arch arch = 0; arch < ARCH_COUNT; arch++) {
        struct bytes program;
        if (!agent_program_read(arena, arch_names[arch], &program, err))
            return false;
        add_file(script, arena_printf(arena, "hone-agent.%s", arch_names[arch]), program);
    }
    const char *credential = keys_issue(arena, keys, name, ROLE_BOARD, err);
    if (!credential)
        return false;
    struct text config = {.arena = arena};
    text_add(&config,
             "version = 1\ncredential = board.credential\nstate = /var/lib/hone\nmay_reboot = yes\npool = %s\n",
             setting_spelling(arena, plan->pool));
    if (plan->tracker)
        text_add(&config, "tracker = %s\n", plan->tracker);
    if (plan->listen)
        text_add(&config, "listen = %s\n", plan->listen);
    add_file(script, "agent.conf", bytes_of(config.data));
    add_file(script, "board.credential", bytes_of(credential));
    if (keys->revocations->number)
        add_file(script, REVOCATIONS_FILE, bytes_of(keys->revocations->text));
    return add_shipped_file(script, "hone-agent.service", err);
}

static bool run_ssh(struct arena *arena, const struct install_plan *plan, const struct destination *to,
                    const char *command, struct program_call *call, struct error *err)
{
    LIST(const char *) words = {0};
    char *rest = arena_printf(arena, "%s -o ConnectTimeout=15 -o ServerAliveInterval=5 %s %s %s", plan->ssh,
                              to->port ? "-p" : "", to->port ? to->port : "",
                              !call->input.size && isatty(STDIN_FILENO) ? "-t" : ""); /* for sudo's password */
    for (const char *word; (word = text_word(&rest));)
        LIST_PUSH(arena, words, word);
    LIST_PUSH(arena, words, to->login);
    LIST_PUSH(arena, words, command);
    LIST_PUSH(arena, words, NULL);
    call->words = words.items;
    if (!program_exists(words.items[0]))
        return error_set(err, ERROR_WORK, "cannot find %s\ninstall an ssh client, such as the package openssh-client",
                         words.items[0]);
    if (!program_run(arena, call, err))
        return false;
    if (call->status == SSH_FAILED)
        return error_set(err, ERROR_FAULT, "ssh did not get in, for the reason above");
    return call->status == 0 ||
           error_set(err, ERROR_WORK, "it failed with status %d, for the reason above", call->status);
}

/* Two connections: the first brings the files, and the second is free to ask for sudo's password. */
bool install(struct arena *arena, const struct keys *keys, const struct install_plan *plan,
             const struct destination *to, struct error *err)
{
    struct text script = {.arena = arena};
    /* install.sh removes the folder that it is in, so a failure of mktemp must end this before cd. */
    text_add(&script, "set -e\numask 077\nfolder=$(mktemp -d)\ncd \"$folder\"\n"
                      "trap 'rm -rf \"$folder\"' EXIT\ntrap 'exit 1' HUP TERM PIPE\n");
    if (!add_shipped_file(&script, "install.sh", err) ||
        (!plan->removes && !add_agent_files(&script, keys, plan, name_for(arena, plan, to), err)))
        return false;
    text_add(&script, "echo \"" FOLDER_MARK "$PWD\"\ntrap - EXIT\n");

    char *output;
    if (!run_ssh(arena, plan, to, "sh -s", &(struct program_call){.input = bytes_of(script.data), .output = &output},
                 err))
        return false;
    char *mark = strstr(output, FOLDER_MARK);
    const char *folder = mark ? text_split(&mark, '\n') + strlen(FOLDER_MARK) : "";
    if (*folder != '/' || folder[strspn(folder, PATH_CHARACTERS)])
        return error_set(err, ERROR_WORK, "its shell did not name a plain temporary folder");
    const char *command = arena_printf(arena, "sh %s/install.sh %s", folder, plan->removes ? "remove" : "install");
    return run_ssh(arena, plan, to, command, &(struct program_call){0}, err);
}
