/* Opens a mapped file for whoever needs its content while recording. */
#pragma once

#include "tasks/maps.h"

struct reel_keeper;

/**
 * The keeper's hold on the file, else the file by any way that still leads to it; or -1. `keeper` may be NULL.
 * A file on a remote mount is copied, so that only this call can wait for its server, and not for long.
 */
int reel_keeper_open(struct reel_keeper *keeper, uint32_t pid, const struct reel_mapping *mapping);
