#include "cli/explaining.h"

#include "cli/console.h"

/** --time chooses the cases, whose causes may lie outside it. */
static struct reel_error *scan_whole(struct reel_reading *reading)
{
	return reading->selection.time ? reel_recording_scan(reading->recording, REEL_ALL_TIME) : NULL;
}

static struct reel_error *explain_input(const struct reel_reading *all, const char *path,
					const struct reel_explain_options *options, const char *output,
					struct reel_explanation *explanation)
{
	REEL_LOCAL(reel_reading) reading = { REEL_READING_SYMBOLS | REEL_READING_SPANS,
					     .prepare = scan_whole,
					     .threads = all->threads,
					     .strict = all->strict,
					     .progress = all->progress,
					     .selection = all->selection,
					     .span_options = all->span_options,
					     .symbol_options = all->symbol_options };
	reading.selection.event = NULL;
	// Stacks and wakers come from the history. Only a condition can need them in the spans.
	reading.span_options.no_stacks = reading.span_options.no_wakers = !reading.selection.where;
	REEL_TRY(reel_option_list(&reading.inputs, path));
	REEL_EACH(span, &all->spans)
		REEL_TRY(reel_option_list(&reading.spans, *span));
	REEL_TRY(reel_reading_open(&reading));
	if (output)
		REEL_TRY(reel_reading_check_output(&reading, output));
	REEL_TRY(reel_explain_recording(explanation, reading.query, reading.symbols, options));
	// With many inputs, the same names would be reported missing again and again.
	if (explanation->file_count > 1)
		reel_symbols_free(REEL_TAKE(reading.symbols));
	return reel_reading_finish(&reading);
}

struct reel_error *reel_explain_inputs(struct reel_reading *reading, struct reel_explain_options options,
				       const char *output, struct reel_explanation *explanation)
{
	REEL_TRY(reel_reading_list_inputs(reading));
	options.spans = reading->spans.items;
	options.span_count = reading->spans.count;
	options.tids = reading->selection.tid;
	options.is_one_of_many = reading->inputs.count > 1;
	if (options.subject == REEL_EXPLAIN_WORST && options.tids && !options.span_count && !options.worst)
		options.subject = REEL_EXPLAIN_TIDS;
	REEL_AUTO(reel_error) last = NULL;
	REEL_EACH(path, &reading->inputs) {
		REEL_AUTO(reel_error) error = explain_input(reading, *path, &options, output, explanation);
		if (!error)
			continue;
		bool is_of_input = error->code == REEL_ERR_CORRUPT || error->code == REEL_ERR_LIMIT ||
				   (error->code == REEL_ERR_UNSUPPORTED && !(output && strstr(error->message, output)));
		if (!options.is_one_of_many || reading->strict || !is_of_input)
			return REEL_TAKE(error);
		reel_note(reel_console(), "warning: %s is left out: %s", *path, error->message);
		reel_error_free(last);
		last = REEL_TAKE(error);
	}
	if (last && !explanation->file_count)
		return reel_error_new(last->code, "none of the recordings can be explained");
	// A recorder's last window lies among its snapshots, and nothing need have gone wrong in it.
	bool drops_untriggered = reading->folder_files.strings.count && !options.span_count && !options.worst &&
				 options.subject == REEL_EXPLAIN_WORST;
	return reel_explain_finish(explanation, drops_untriggered);
}
