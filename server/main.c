#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/cli/report.h"
#include "server/commands.h"

enum exit_status {
    EXIT_DONE,
    EXIT_REFUSED,
    EXIT_USAGE_OR_IO,
    EXIT_INTERNAL,
};

static const struct command_entry {
    const char *name;
    enum command command;
    bool (*run)(const struct settings *settings, struct problem *problem);
    const char *arguments;
    const char *summary;
    const char *notes;
} commands[] = {
    {"compile", COMMAND_COMPILE, command_compile, "IN [-o OUT] [FLAGS]",
     "Compiles a .pt2 archive or its JSON, with no daemon.",
     "IN may be -. An OUT named *.pte is an ExecuTorch program; any other is the program in the\n"
     "form of IN, unless --output says otherwise.\n"
     "Exit status: 0 done, 1 the program was refused, 2 wrong usage or I/O, 3 internal error."},
#ifndef NO_DAEMON
    {"serve", COMMAND_SERVE, command_serve, "[FLAGS]", "Runs the daemon.",
     "A flag wins over its environment variable. Sizes may end in K, M or G."},
    {"health", COMMAND_HEALTH, command_health, "[FLAGS]", "Asks a daemon whether it is alive.",
     "Exit status: 0 it is, 1 it is not. Of a daemon with TLS, only the port is tried."},
#endif
    {0},
};

/* They need PyTorch. The Python package's `dealias` runs them, and this program for all else. */
static const struct package_command {
    const char *name;
    const char *arguments;
    const char *summary;
} package_commands[] = {
    {"convert", "MODEL -o OUT.pte", "Converts a model of transformers."},
    {"check", "IN.pt2 OUT.pte", "Compares a .pte file with PyTorch."},
    {"profile", "IN.pt2 OUT.pte", "Shows where a .pte file spends its time."},
    {"explain", "IN.pt2 OUT.pte N", "Finds the code behind an error from a device."},
    {0},
};

static void print_usage(FILE *stream) {
    (void)fputs("dealias removes in-place writes and view aliasing from torch.export programs,\n"
                "and lowers them to ExecuTorch.\n\n",
                stream);
    for (const struct command_entry *entry = commands; entry->name; entry++) {
        (void)fprintf(stream, "  dealias %-7s %-20s %s\n", entry->name, entry->arguments,
                      entry->summary);
    }
    (void)fputs("  dealias COMMAND --help\n  dealias --version\n\nWith the Python package:\n\n",
                stream);
    for (const struct package_command *entry = package_commands; entry->name; entry++) {
        (void)fprintf(stream, "  dealias %-7s %-20s %s\n", entry->name, entry->arguments,
                      entry->summary);
    }
}

static enum exit_status exit_status_of(const struct problem *problem) {
    if (strcmp(problem->code, "usage") == 0 || strcmp(problem->code, "io_error") == 0 ||
        strcmp(problem->code, "invalid_option") == 0) {
        return EXIT_USAGE_OR_IO;
    }
    return problem->status == 500 ? EXIT_INTERNAL : EXIT_REFUSED;
}

static enum exit_status run(const struct command_entry *entry, char **arguments) {
    struct settings settings;
    struct problem problem = {0};
    bool understood = settings_read(&settings, entry->command, arguments, &problem);
    if (understood && settings.help) {
        printf("Usage: dealias %s %s\n\n%s\n%s\n\n", entry->name, entry->arguments, entry->summary,
               entry->notes);
        settings_print_help(entry->command, stdout);
    } else if (!understood || !entry->run(&settings, &problem)) {
        enum exit_status status = exit_status_of(&problem);
        report_problem(&problem, status == EXIT_USAGE_OR_IO ? NULL : settings.input);
        return status;
    }
    return EXIT_DONE;
}

int main(int count, char **arguments) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* so that the write fails instead */
    /* libzip converts the date of each entry. With no TZ, libc looks up the zone anew each time. */
    setenv("TZ", "UTC0", true);
    tzset();
    const char *word = count > 1 ? arguments[1] : "";
    for (const struct command_entry *entry = commands; entry->name; entry++) {
        if (strcmp(word, entry->name) == 0) {
            return run(entry, arguments + 2);
        }
    }
    struct problem problem;
    for (const struct package_command *entry = package_commands; entry->name; entry++) {
        if (strcmp(word, entry->name) == 0) {
            problem_set(&problem, PROBLEM_USAGE,
                        "'%s' needs the Python package, and this is the plain binary. Run "
                        "`pip install './deploy/python[convert]'` in the repository, and use the "
                        "`dealias` that it installs.",
                        word);
            report_problem(&problem, NULL);
            return EXIT_USAGE_OR_IO;
        }
    }
    if (strcmp(word, "--version") == 0) {
        puts("dealias " DEALIAS_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (*word) {
        problem_set(&problem, PROBLEM_USAGE, "There is no command '%s'.", word);
        report_problem(&problem, NULL);
    }
    print_usage(stderr);
    return EXIT_USAGE_OR_IO;
}
