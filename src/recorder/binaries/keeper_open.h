/* Opens a mapped file for whoever needs its content while recording. */
#pragma once

#include "tasks/maps.h"

struct reel_keeper;

/**
 * The keeper's hold on the file, else the file by any way that still leads to it; or -1. `keeper` may be NULL.
 * It can wait for the file system.
 */
int reel_keeper_open(struct reel_keeper *keeper, uint32_t pid, const struct reel_mapping *mapping);
