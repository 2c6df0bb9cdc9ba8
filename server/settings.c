#include "server/settings_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "server/clock.h"

enum {
    NAME_SIZE = 64
};

/* Copies `text` with `from` replaced by `to`. */
static void respell(char name[NAME_SIZE], const char *prefix, const char *text, char from,
                    char to) {
    (void)snprintf(name, NAME_SIZE, "%s%s", prefix, text);
    for (char *at = name; (at = strchr(at, from));) {
        *at = to;
    }
}

/* Only the daemon's settings have one: what `compile` writes depends on its arguments alone. */
static bool variable_name(const struct setting *setting, char name[NAME_SIZE]) {
    if (!(setting->commands & COMMAND_SERVE) || setting->kind == SETTING_SWITCH) {
        return false;
    }
    respell(name, "DEALIAS_", setting->flag + strlen("--"), '-', '_');
    for (char *at = name; *at; at++) {
        *at = (char)toupper((unsigned char)*at);
    }
    return true;
}

/* K, M and G are powers of 1024, with or without B or iB. Returns 0 for anything else. */
static double byte_unit(const char *suffix) {
    static const char prefixes[] = "KMGT";
    double unit = 1;
    const char *prefix = *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : NULL;
    if (prefix) {
        unit = (double)(UINT64_C(1024) << 10 * (prefix - prefixes));
        suffix += suffix[1] == 'i' ? 2 : 1;
    }
    return !*suffix || strcasecmp(suffix, "B") == 0 ? unit : 0;
}

static bool parse_number(const struct setting *setting, const char *text, uint64_t *field) {
    char *end;
    double number = strtod(text, &end);
    double unit = !*end;
    if (setting->kind == SETTING_BYTES) {
        unit = byte_unit(end);
    } else if (setting->kind == SETTING_SECONDS) {
        unit = !*end || strcmp(end, "s") == 0;
    }
    number *= unit;
    if (end == text || unit == 0 || !(number >= setting->least && number <= setting->most)) {
        return false;
    }
    *field = (uint64_t)(setting->kind == SETTING_SECONDS ? number * SECOND : number);
    return setting->kind != SETTING_COUNT || (double)*field == number;
}

static bool parse_choice(const char *choices, const char *text, uint64_t *field) {
    *field = 0;
    for (struct span rest = span_of(choices); rest.size; ++*field) {
        if (span_equal(span_take_until(&rest, '|'), span_of(text))) {
            return true;
        }
    }
    return false;
}

static bool push(struct text_list *list, const char *text, const char *origin,
                 struct problem *problem) {
    if (list->count == MAX_REPEATS) {
        return problem_set(problem, PROBLEM_USAGE, "%s may come %d times.", origin, MAX_REPEATS);
    }
    list->items[list->count++] = text;
    return true;
}

/* `origin` is the flag or the variable that gave `text`. */
static bool apply(struct settings *settings, const struct setting *setting, const char *origin,
                  const char *text, struct problem *problem) {
    static const char *const wanted[] = {
        [SETTING_COUNT] = "a whole number",
        [SETTING_BYTES] = "a size in bytes (or with K, M or G)",
        [SETTING_SECONDS] = "a number of seconds",
    };
    void *field = (char *)settings + setting->offset;
    switch (setting->kind) {
    case SETTING_TEXT:
        *(const char **)field = text;
        return true;
    case SETTING_LIST:
        return push(field, text, origin, problem);
    case SETTING_SWITCH:
        *(bool *)field = true;
        return !text || problem_set(problem, PROBLEM_USAGE, "%s takes no value.", origin);
    case SETTING_CHOICE:
        return parse_choice(setting->placeholder, text, field) ||
               problem_set(problem, PROBLEM_USAGE, "%s takes %s, not '%s'.", origin,
                           setting->placeholder, text);
    default:
        return parse_number(setting, text, field) ||
               problem_set(problem, PROBLEM_USAGE, "%s takes %s from %.15g to %.15g, not '%s'.",
                           origin, wanted[setting->kind], setting->least, setting->most, text);
    }
}

/* The arguments that are left, with `--flag=value` taken apart. */
struct argument_reader {
    char **next;
    char flag[NAME_SIZE];
    const char *value; /* NULL if none has been read for the flag */
    uint64_t given;    /* a bit for each row of the table */
};

static bool take_value(struct argument_reader *reader, struct problem *problem) {
    if (!reader->value && *reader->next) {
        reader->value = *reader->next++;
    }
    return reader->value || problem_set(problem, PROBLEM_USAGE, "%s needs a value.", reader->flag);
}

static bool is_boolean(const struct dealias_option *option) {
    return strstr(option->values, "true") != NULL;
}

/* `--verify` alone means `--verify true`. */
static bool read_compile_option(struct settings *settings, const struct dealias_option *option,
                                struct argument_reader *reader, struct problem *problem) {
    const char *next = *reader->next ? *reader->next : "";
    if (is_boolean(option) && !reader->value && strcmp(next, "true") != 0 &&
        strcmp(next, "false") != 0) {
        reader->value = "true";
    }
    return take_value(reader, problem) &&
           push(&settings->option_names, option->name, "An option", problem) &&
           push(&settings->option_values, reader->value, "An option", problem);
}

static bool read_flag(struct settings *settings, enum command command,
                      struct argument_reader *reader, struct problem *problem) {
    for (const struct setting *setting = setting_table; setting->flag; setting++) {
        if (setting->commands & command && strcmp(setting->flag, reader->flag) == 0) {
            reader->given |= UINT64_C(1) << (setting - setting_table);
            return (setting->kind == SETTING_SWITCH || take_value(reader, problem)) &&
                   apply(settings, setting, setting->flag, reader->value, problem);
        }
    }
    struct dealias_option option;
    for (size_t i = 0; command == COMMAND_COMPILE && dealias_describe_option(i, &option); i++) {
        char flag[NAME_SIZE];
        respell(flag, "--", option.name, '_', '-');
        if (strcmp(flag, reader->flag) == 0) {
            return read_compile_option(settings, &option, reader, problem);
        }
    }
    return problem_set(problem, PROBLEM_USAGE, "There is no flag %s; --help lists them.",
                       reader->flag);
}

static bool read_argument(struct settings *settings, enum command command,
                          struct argument_reader *reader, struct problem *problem) {
    const char *argument = *reader->next++;
    if (argument[0] == '-' && argument[1]) {
        argument = strcmp(argument, "-h") == 0 ? "--help" : argument;
        size_t length = strcspn(argument, "=");
        (void)snprintf(reader->flag, sizeof reader->flag, "%.*s", (int)length, argument);
        reader->value = argument[length] ? argument + length + 1 : NULL;
        return read_flag(settings, command, reader, problem);
    }
    if (command != COMMAND_COMPILE || settings->input) {
        return problem_set(problem, PROBLEM_USAGE, "'%s' is one argument too many; see --help.",
                           argument);
    }
    settings->input = argument;
    return true;
}

static bool apply_variable(struct settings *settings, const struct setting *setting,
                           uint64_t *given, struct problem *problem) {
    char variable[NAME_SIZE];
    const char *text = variable_name(setting, variable) ? getenv(variable) : NULL;
    if (!text || !*text) {
        return true;
    }
    *given |= UINT64_C(1) << (setting - setting_table);
    return apply(settings, setting, variable, text, problem);
}

bool settings_read(struct settings *settings, enum command command, char **arguments,
                   struct problem *problem) {
    *settings = (struct settings){0};
    struct argument_reader reader = {.next = arguments};
    while (*reader.next) {
        if (!read_argument(settings, command, &reader, problem)) {
            return false;
        }
    }
    for (size_t i = 0; setting_table[i].flag && !settings->help; i++) {
        if (setting_table[i].commands & command && !(reader.given >> i & 1) &&
            !apply_variable(settings, &setting_table[i], &reader.given, problem)) {
            return false;
        }
    }
    /* Whoever limits bodies means archives too, unless they say otherwise. */
    uint64_t max_archive = settings->max_archive ? settings->max_archive : settings->max_body;
    for (size_t i = 0; setting_table[i].flag; i++) {
        const struct setting *setting = &setting_table[i];
        if (setting->commands & command && !(reader.given >> i & 1) && setting->fallback) {
            apply(settings, setting, setting->flag, setting->fallback, problem);
        }
    }
    settings->max_archive = max_archive ? max_archive : settings->max_archive;
    return true;
}

static void print_setting(const struct setting *setting, FILE *stream) {
    char variable[NAME_SIZE];
    (void)fprintf(stream, "  %s", setting->flag);
    if (setting->placeholder) {
        (void)fprintf(stream, " %s", setting->placeholder);
    }
    if (setting->fallback) {
        (void)fprintf(stream, "  (default %s)", setting->fallback);
    }
    if (variable_name(setting, variable)) {
        (void)fprintf(stream, "  [%s]", variable);
    }
    (void)fprintf(stream, "\n        %s\n", setting->help);
}

void settings_print_help(enum command command, FILE *stream) {
    struct dealias_option option;
    for (size_t i = 0; command == COMMAND_COMPILE && dealias_describe_option(i, &option); i++) {
        char flag[NAME_SIZE];
        respell(flag, "--", option.name, '_', '-');
        (void)fprintf(stream, "  %s %s\n        %s\n", flag,
                      is_boolean(&option) ? "[true|false]" : option.values, option.help);
    }
    for (const struct setting *setting = setting_table; setting->flag; setting++) {
        if (setting->commands & command) {
            print_setting(setting, stream);
        }
    }
}
