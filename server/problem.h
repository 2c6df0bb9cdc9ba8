/* Errors as RFC 9457 documents, and users' text in any JSON of ours. */
#ifndef DEALIAS_SERVER_PROBLEM_H
#define DEALIAS_SERVER_PROBLEM_H

#include <cjson/cJSON.h>

#include "proto/base/error.h"

#define PROBLEM_CONTENT_TYPE "application/problem+json"

/* A string from malloc, or NULL. */
char *problem_print(const struct error *error);

/* Adds `text` unless it is NULL or empty. Bytes that are not UTF-8, as a client sends them or as
 * remain of a character that was cut off, become '?'. */
void document_add_text(cJSON *object, const char *key, const char *text);

/* Prints `document` on one line, with a line feed, into a string from malloc, and deletes it. */
char *document_finish(cJSON *document);

#endif
