/* Gives a damaged recording back what its feature sections held, as far as another source knows it. */
#pragma once

#include "order/recording.h"

/** Where a lost description comes from. Both may be left out. */
struct reel_donors {
	const struct reel_meta *formats; // Borrowed; its tracepoint formats.
	const struct reel_meta *machine; // Borrowed; what it says about its machine, and its event names.
};

/** Whether the recording lacks this tracepoint's format: by its name, or by its id where the name is lost too. */
bool reel_repair_wants_format(const struct reel_recording *recording, const char *system, const char *name,
			      uint64_t id);
/**
 * Before the scan. A tracepoint whose format is not found gets a stand-in with no fields of its own, aloud, since perf
 * refuses a file otherwise; a later repair can replace that.
 */
struct reel_error *reel_repair_describe(struct reel_recording *recording, const struct reel_donors *donors);
/** Gives such stand-ins to the tracepoints of an output that have no format. `path` names the input in the note. */
struct reel_error *reel_repair_stand_in(struct reel_meta *meta, const char *path, const struct reel_observer *observer);
/** Runs a pass, and fails if the samples of some tracepoint do not have the size that its format calls for. */
struct reel_error *reel_repair_check_formats(struct reel_recording *recording);
