/* Tells the signal that ends a process from a wake-up by the task that a thread was waiting for. */
#pragma once

#include "analysis/critical_path/history.h"

/** If a fatal signal ended the thread's last wait, makes that a wait which never ended. Its sender is no cause. */
void reel_kills_reopen_wait(struct reel_history *history, struct reel_thread_history *thread);
