/* What `record` does by itself or on request: triggers, their hook, and the control channels. */
#pragma once

#include "cli/options.h"
#include "cli/record_report.h"
#include "control/control.h"

/** Start from REEL_WATCHING_INIT. Then parse, prepare, attach, run the recorder, and finish. */
struct reel_watching {
	struct reel_words_list triggers_typed, switch_events;
	struct reel_firing_options firing;
	const char *perf_control, *socket, *group_name;
	bool no_socket;
	struct reel_record_report *report; // Borrowed; NULL unless snapshots are to be explained.

	REEL_VEC(struct reel_trigger_rule) rules;
	gid_t group;
	struct reel_triggers *triggers; // Owned; NULL if nothing is watched.
	struct reel_control *control;	// Owned; likewise.
};

#define REEL_WATCHING_INIT                                                                                             \
	((struct reel_watching){ .firing = { .after = REEL_UNSET,                                                      \
					     .cooldown = REEL_UNSET,                                                   \
					     .max_wait = REEL_UNSET,                                                   \
					     .per_hour = REEL_UNSET } })

/** For a group whose target is a struct reel_watching. */
extern const struct reel_option reel_watching_options[];

/** Parses the rules, and adds to `spans` the built-in ones that they name. It opens nothing. */
struct reel_error *reel_watching_prepare(struct reel_watching *watching, struct reel_words_list *spans,
					 uint64_t min_duration);
/** Steps through the events that the rules need, as -e takes them, from *position = 0 until NULL. */
const char *reel_watching_next_event(const struct reel_watching *watching, size_t *position);
/** Call it once the recorder has its other hooks. It does nothing for a plain recording. */
struct reel_error *reel_watching_attach(struct reel_watching *watching, const struct reel_trigger_scope *scope);
/** Tells of the firings that were held back. */
void reel_watching_finish(const struct reel_watching *watching);
/** Answers `ctl stop`, so call it once all files are complete. */
void reel_watching_release(struct reel_watching *watching);
