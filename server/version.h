/* The release, as --version, the health routes and the metrics name it. */
#ifndef DEALIAS_SERVER_VERSION_H
#define DEALIAS_SERVER_VERSION_H

#define DEALIAS_VERSION "0.1.0"

#endif
