#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/cli/command.h"
#include "host/import/mapping.h"
#include "host/report/columns.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_WORK_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_NO_BOARD = 3 };

extern const struct command tasks_command, quantize_command, tune_command, best_command, replay_command, build_command,
    run_command, report_command, doctor_command, enroll_command, revoke_command, tracker_command, boards_command,
    image_command, install_command, upgrade_command;

static const struct command *const commands[] = {
    &tasks_command,  &quantize_command, &tune_command,    &best_command,   &replay_command, &build_command,
    &run_command,    &report_command,   &doctor_command,  &enroll_command, &revoke_command, &tracker_command,
    &boards_command, &image_command,    &install_command, &upgrade_command};

static void print_overview(struct arena *arena, FILE *file)
{
    struct columns table = {.arena = arena, .alignment = "ll"};
    for (int i = 0; i < COUNT_OF(commands); i++)
        COLUMNS_ROW(&table, arena_printf(arena, "  hone %s %s", commands[i]->name, commands[i]->operands),
                    commands[i]->summary);
    print_wrapped("hone finds the fastest code for a network or a kernel, on the board that will run it.", file);
    fputc('\n', file);
    columns_print(&table, file);
    fputc('\n', file);
    print_wrapped("WHAT is a model (.onnx, .pb, .tflite, .hone), a kernel (.c), an AutoTVM log, or a workload such as "
                  "dense:m=1024,n=1024,k=1024.",
                  file);
    print_wrapped("Keys are in $HONE_HOME, or else in the XDG folders. 'hone COMMAND --help' lists a command's flags.",
                  file);
    print_wrapped(
        "Exit status: 0 done; 1 the work failed; 2 a bad argument or file; 3 no board or tracker, or it refused.",
        file);
}

static bool invoke(struct context *context, const struct command *command, char **words, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    bool ok = arguments_parse(context->arena, words, command->flag_groups, &context->arguments, err);
    if (ok && arguments->help) {
        print_wrapped(arena_printf(context->arena, "usage: hone %s %s%s[flags]", command->name, command->operands,
                                   *command->operands ? " " : ""),
                      stdout);
        putchar('\n');
        print_wrapped(arena_printf(context->arena, "%s.", command->summary), stdout);
        putchar('\n');
        flags_print_help(command->flag_groups, stdout);
        putchar('\n');
        print_wrapped(arena_printf(context->arena, "example: %s", command->example), stdout);
        return true;
    }
    if (ok && arguments->operands.count < command->least_operands)
        ok = error_input(err, "usage: hone %s %s", command->name, command->operands);
    if (ok && arguments->operands.count > command->most_operands)
        ok = error_input(err, "unexpected '%s'; usage: hone %s %s", arguments->operands.items[command->most_operands],
                         command->name, command->operands);
    return ok ? command->run(context, err)
              : error_hint(err, "example: %s\n'hone %s --help' lists the flags", command->example, command->name);
}

static bool dispatch(struct context *context, char **words, struct error *err)
{
    if (!*words) {
        print_overview(context->arena, stderr);
        return error_input(err, "give a command");
    }
    if (text_equal(*words, "--version"))
        return printf("hone %s (%.8s)\n", HONE_RELEASE, source_digest) > 0;
    if (text_equal(*words, "help") && words[1] && !text_equal(words[1], "help")) {
        char *reordered[] = {words[1], "--help", NULL};
        return dispatch(context, reordered, err);
    }
    if (text_equal(*words, "--help") || text_equal(*words, "-h") || text_equal(*words, "help")) {
        print_overview(context->arena, stdout);
        return true;
    }
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (text_equal(*words, commands[i]->name))
            return invoke(context, commands[i], words + 1, err);
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (looks_like(*words, commands[i]->name))
            return error_input(err, "unknown command '%s'; did you mean '%s'?", *words, commands[i]->name);
    return error_input(err, "unknown %s '%s'; 'hone --help' lists the commands", **words == '-' ? "flag" : "command",
                       *words);
}

static int report(struct error *err)
{
    text_make_printable(err->text);
    char *rest = err->text;
    for (const char *line, *prefix = "hone: "; (line = strsep(&rest, "\n")); prefix = "      ")
        fprintf(stderr, "%s%s\n", prefix, line);
    switch (err->kind) {
    case ERROR_INPUT:
        return EXIT_BAD_INPUT;
    case ERROR_FAULT:
    case ERROR_REFUSED:
        return EXIT_NO_BOARD;
    case ERROR_INTERRUPTED:
        return interrupted_exit_status();
    default:
        return EXIT_WORK_FAILED;
    }
}

/* Reading a mapped file beyond its end, once it has been cut short, raises this. */
static void explain_bus_error(int number, siginfo_t *info, void *unused)
{
    const char *path = mapped_file_at(info->si_addr);
    const char *words[] = {"hone: ", path, " was cut short while hone was reading it; run the command again\n"};
    (void)unused;
    for (int i = 0; path && i < COUNT_OF(words); i++)
        if (write(STDERR_FILENO, words[i], strlen(words[i])) < 0)
            break;
    if (path)
        _exit(EXIT_BAD_INPUT);
    raise(number);
}

int main(int argc, char **argv)
{
    static struct arena arena; /* lives as long as the process */
    static struct context context = {.arena = &arena, .listener = &context.progress.observer.listener};
    static struct error err;
    context.start = clock_now();
    progress_start(&context.progress);
    interrupt_on_signals();
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error like a full disk */
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = explain_bus_error, .sa_flags = SA_SIGINFO | SA_RESETHAND},
              NULL);

    bool ok = dispatch(&context, argv + MIN(argc, 1), &err) && check_mapped_files(&err);
    progress_finish(&context.progress);
    if (fflush(stdout) != 0 && ok)
        ok = error_errno(&err, ERROR_WORK, "cannot write the results");
    return ok ? 0 : report(&err);
}
