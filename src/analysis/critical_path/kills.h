/* The end of a process wakes threads without being what they waited for. */
#pragma once

#include "analysis/critical_path/history.h"

/**
 * Makes each wait that a fatal signal ended one that never ended, as the sender is no cause. And whichever thread of
 * an exiting process happens to be last wakes its parent and its peers: their waker becomes the one that called exit.
 * Call it once, when the history has been read.
 */
void reel_kills_correct_wakers(struct reel_history *history);
