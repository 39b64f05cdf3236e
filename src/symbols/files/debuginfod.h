/* Files from the debuginfod servers in $DEBUGINFOD_URLS. The client library is loaded only here, when asked for. */
#pragma once

#include "format/build_id.h"

struct reel_debuginfod;

struct reel_error *reel_debuginfod_new(struct reel_debuginfod **client);
void reel_debuginfod_free(struct reel_debuginfod *client);
/** The debug file or else the executable. -1 if no server has it, or `client` is NULL. Any thread may call it. */
int reel_debuginfod_open(struct reel_debuginfod *client, const struct reel_build_id *id, bool debug);
