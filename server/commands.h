/* The commands of `dealias`. Each returns false on an error, which `main` reports. */
#ifndef DEALIAS_SERVER_COMMANDS_H
#define DEALIAS_SERVER_COMMANDS_H

#include "server/settings.h"

bool command_serve(const struct settings *settings, struct problem *problem);
bool command_compile(const struct settings *settings, struct problem *problem);
bool command_health(const struct settings *settings, struct problem *problem);

#endif
