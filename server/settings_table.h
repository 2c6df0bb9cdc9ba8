/* The rows of the table behind settings.h. */
#ifndef DEALIAS_SERVER_SETTINGS_TABLE_H
#define DEALIAS_SERVER_SETTINGS_TABLE_H

#include "server/settings.h"

enum setting_kind {
    SETTING_TEXT,
    SETTING_LIST,
    SETTING_SWITCH,
    SETTING_CHOICE, /* the index of the value among those in `placeholder` */
    SETTING_COUNT,
    SETTING_BYTES,
    SETTING_SECONDS,
};

struct setting {
    const char *flag;
    const char *placeholder;
    unsigned commands;
    enum setting_kind kind;
    size_t offset;
    const char *fallback; /* as a user would write it; NULL leaves the field zero */
    double least;         /* in the user's unit */
    double most;
    const char *help;
};

/* Ends with a row that has no flag. */
extern const struct setting setting_table[];

#endif
