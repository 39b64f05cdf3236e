/* Makes the recording that `explain --attach` and `explain -- COMMAND` read. */
#pragma once

#include "base/buffer.h"

struct reel_live_recording {
	const char *pids;	    // Borrowed; or NULL, for a command.
	const char *const *command; // Borrowed.
	size_t command_words;
	const char *const *more; // Borrowed; further words for `record`.
	size_t more_words;
	uint64_t duration;   // With `pids`.
	bool frees_output;   // The command gets standard error for its standard output.
	const char *keep_as; // Borrowed; where the recording is to stay; or NULL.
	char *folder, *path; // Owned. The folder is a temporary one, or NULL.
	int status;	     // The command's.
};

struct reel_error *reel_live_recording_make(struct reel_live_recording *live);
/** Removes the recording, unless it is to stay. */
void reel_live_recording_release(struct reel_live_recording *live);
