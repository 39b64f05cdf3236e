/* The command line of `perfreel record`. Parsing it opens nothing, so the daemon checks its configuration with it. */
#pragma once

#include "capture/options.h"
#include "cli/options.h"
#include "cli/watching.h"
#include "recorder/shared/settings.h"
#include "spans/spans.h"

/** A vector as in base/vec.h. */
struct reel_event_requests {
	struct reel_event_request *items;
	size_t count, capacity;
};

/** `REEL_LOCAL(reel_record_options) options = { 0 };` Its strings point into argv. */
struct reel_record_options {
	struct reel_recorder_settings settings;
	struct reel_capture_options capture; // All but its events, which are the next member.
	struct reel_event_requests events;
	struct reel_words_list spans, wait_rules;
	struct reel_span_options span_options;
	struct reel_watching watching;
	struct reel_words_list command; // Ends with a NULL that is not counted.
	char *output;			// Owned; or NULL for the default.
	const char *user;		// -u; or NULL.
	struct reel_buffer user_pids;	// That user's processes, as a list for `capture`.
	bool explain, overwrite, is_quiet, is_dry_run, is_frequency_strict, wants_thread_counts;
};

/** argv[0] is the command's name. `command` gives the help. `more` is a further group of options, or NULL. */
struct reel_error *reel_record_options_parse(struct reel_record_options *options, const struct reel_command *command,
					     const struct reel_option_group *more, int argc, char **argv);
void reel_record_options_release(struct reel_record_options *options);
