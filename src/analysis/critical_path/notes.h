/* What the recorder noted about a wait. */
#pragma once

#include "analysis/critical_path/history.h"

/** The latest note of a wait that was taken before `time`, or else its first. NULL if it has none. */
const struct reel_wait_sighting *reel_wait_note(const struct reel_thread_history *thread,
						const struct reel_interval *wait, uint64_t time);
/** Whether the note names this thread, or its process. */
bool reel_note_names(const struct reel_history *history, const struct reel_wait_sighting *note, uint32_t thread);
