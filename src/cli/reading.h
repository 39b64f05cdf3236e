/* What all reading commands share: inputs, threads, selectors, spans and symbols. */
#pragma once

#include "base/intern.h"
#include "cli/options.h"
#include "query/query.h"
#include "symbols/symbols.h"

enum reel_reading_use {
	REEL_READING_SYMBOLS = 1, // Offers the symbol options, and opens `symbols`.
	REEL_READING_SPANS = 2,	  // Offers --span.
	REEL_READING_STREAM =
		4,		// One pass is enough, so a pipe is delivered as it comes. May be cleared until opening.
	REEL_READING_SUMS = 8,	// No pass asks for an order.
	REEL_READING_CUT = 16,	// What --time selects is written to a new recording.
	REEL_READING_ONCE = 32, // With SUMS: the first pass may stand in for the scan. See reel_reading_start_again.
	REEL_READING_CHECK = 64, // The scan counts and checks every record, whatever an index says.
};

/** `REEL_LOCAL(reel_reading) reading = { .uses = ... };` then parse, open, reel_query_run and finish. */
struct reel_reading {
	unsigned uses;
	struct reel_words_list inputs, spans;
	unsigned threads;
	bool strict, progress;
	struct reel_selection selection;
	struct reel_span_options span_options;
	struct reel_symbol_options symbol_options;
	const struct reel_meta *stand_in; // Borrowed; see reel_input_options.
	/** If set, called once the recording is open and before it is scanned: to add spans, formats or clock shifts.
	 */
	struct reel_error *(*prepare)(struct reel_reading *reading);
	void *context; // For `prepare`.

	struct reel_intern folder_files;  // The inputs that were found in folders.
	struct reel_recording *recording; // Owned.
	struct reel_query *query;	  // Owned.
	struct reel_symbols *symbols;	  // Owned; NULL without REEL_READING_SYMBOLS.
	struct reel_stack_namer *namer;	  // Owned.
};

/** Parses the command's own options, which are stored in `target`, along with the shared ones. */
struct reel_error *reel_reading_parse(struct reel_reading *reading, const struct reel_command *command,
				      const struct reel_option *options, void *target, int argc, char **argv);
/** Supplies the default input, and replaces folders by their recordings. Opening does this too. */
struct reel_error *reel_reading_list_inputs(struct reel_reading *reading);
/** Opens the recording and the query. With --strict, damage that is known by then is an error. */
struct reel_error *reel_reading_open(struct reel_reading *reading);
/** After a pass that failed with REEL_ERR_REPEAT: replaces the query and the symbols. */
struct reel_error *reel_reading_start_again(struct reel_reading *reading);
/** Refuses an output that is also an input. */
struct reel_error *reel_reading_check_output(const struct reel_reading *reading, const char *path);
/** After the last pass: warns of damage, losses, late records and missing symbols. With --strict, damage fails. */
struct reel_error *reel_reading_finish(struct reel_reading *reading);
void reel_reading_release(struct reel_reading *reading);
