#include "cli/reading.h"

#include <inttypes.h>

#include "base/units.h"
#include "cli/console.h"
#include "cli/input_folder.h"
#include "cli/standard_streams.h"
#include "os/parallel.h"
#include "symbols/stack_names.h"

#define FIELD(member) offsetof(struct reel_reading, member)

static struct reel_error *set_threads(void *field, const char *value)
{
	uint64_t count;
	REEL_TRY(reel_parse_number(value, REEL_MAX_THREADS, &count));
	*(unsigned *)field = count;
	return count ? NULL : reel_error_new(REEL_ERR_USAGE, "at least one thread is needed");
}

/* A repeated option is refused: keeping only the last would mislead someone who meant both. */
static struct reel_error *set_selector(void *field, const char *value)
{
	if (*(const char **)field)
		return reel_error_new(REEL_ERR_USAGE, "given twice; join lists with commas, and conditions with &&");
	return reel_option_string(field, value);
}

static const struct reel_option input_options[] = {
	{ 'i', "input", "FILE", reel_option_list, FIELD(inputs),
	  "a recording, a folder of them, or - for a pipe; repeatable (default perf.data)" },
	{ 'j', "jobs", "THREADS", set_threads, FIELD(threads), "how many threads to use (default: all usable CPUs)" },
	{ 0, "strict", NULL, reel_option_flag, FIELD(strict), "fail if an input is damaged" },
	{ 0, "progress", NULL, reel_option_flag, FIELD(progress), "show progress even without a terminal" },
	{ 'f', "force", NULL, reel_option_ignore, 0, NULL },
	{ 0 },
};

static const struct reel_option selector_options[] = {
	{ 0, "time", "START,END", set_selector, FIELD(selection.time),
	  "from START until before END: seconds, +2s, -500ms, 10%, or wall-clock; or trigger" },
	{ 0, "pid", "LIST", set_selector, FIELD(selection.pid), "these processes" },
	{ 0, "tid", "LIST", set_selector, FIELD(selection.tid), "these threads" },
	{ 0, "comm", "LIST", set_selector, FIELD(selection.comm), "threads with these names" },
	{ 'c', "comms", "LIST", set_selector, FIELD(selection.comm), NULL },
	{ 'C', "cpu", "LIST", set_selector, FIELD(selection.cpu), "these CPUs, such as 0-3,8" },
	{ 'e', "event", "LIST", set_selector, FIELD(selection.event), "samples of these events" },
	{ 0, "where", "EXPR", set_selector, FIELD(selection.where),
	  "samples for which EXPR holds, such as 'prev_state == 2'" },
	{ 0 },
};

static const struct reel_option span_options[] = {
	{ 0, "span", "SPAN", reel_option_list, FIELD(spans),
	  "offcpu, wakeup, cpu-wait, syscall, block, irq, sched-stat, or 'NAME = START -> END'; repeatable" },
	{ 0, "min-duration", "TIME", reel_option_duration, FIELD(span_options.min_duration),
	  "leave out shorter spans" },
	{ 0 },
};

static const struct reel_option symbol_options[] = {
	{ 0, "symfs", "DIR", reel_option_string, FIELD(symbol_options.symfs), "look for binaries under DIR" },
	{ 0, "kallsyms", "FILE", reel_option_string, FIELD(symbol_options.kallsyms),
	  "the recorded kernel's /proc/kallsyms" },
	{ 0, "buildid-dir", "DIR", reel_option_string, FIELD(symbol_options.buildid_dir),
	  "the build-id cache (default ~/.debug)" },
	{ 0, "debuginfod", NULL, reel_option_flag, FIELD(symbol_options.debuginfod),
	  "ask the servers in $DEBUGINFOD_URLS for missing files" },
	{ 0, "inline", NULL, reel_option_flag, FIELD(symbol_options.inlines), "show inlined functions in stacks" },
	{ 0, "no-inline", NULL, reel_option_unflag, FIELD(symbol_options.inlines), NULL },
	{ 0, "source-lines", NULL, reel_option_flag, FIELD(symbol_options.source_lines),
	  "show source files and lines" },
	{ 0, "no-demangle", NULL, reel_option_flag, FIELD(symbol_options.no_demangle),
	  "leave C++ and Rust names as they are stored" },
	{ 0, "demangle", NULL, reel_option_unflag, FIELD(symbol_options.no_demangle), NULL },
	{ 0 },
};

struct reel_error *reel_reading_parse(struct reel_reading *reading, const struct reel_command *command,
				      const struct reel_option *options, void *target, int argc, char **argv)
{
	const struct reel_option_group groups[] = {
		{ "Options", options, target },
		{ "Input", input_options, reading },
		{ "Selectors", selector_options, reading },
		{ "Spans", reading->uses & REEL_READING_SPANS ? span_options : NULL, reading },
		{ "Symbols", reading->uses & REEL_READING_SYMBOLS ? symbol_options : NULL, reading },
	};
	return reel_options_parse(command, groups, REEL_COUNT(groups), argc, argv, &reading->inputs);
}

static const char *name_of(const struct reel_input *input)
{
	return strcmp(input->path, "-") == 0 ? "standard input" : input->path;
}

static void describe_damage(const struct reel_input *input, struct reel_buffer *text)
{
	const struct reel_damage *first = input->damage.items;
	reel_buffer_printf(text, "%s is damaged", name_of(input));
	if (input->damage.count)
		reel_buffer_printf(text, ": %s (%s%soffset %" PRIu64 ")", first->reason,
				   input->file_count > 1 ? first->file : "", input->file_count > 1 ? ", " : "",
				   first->offset);
	if (input->damage_count > 1)
		reel_buffer_printf(text, ", and %" PRIu64 " more that 'perfreel info' lists", input->damage_count - 1);
	if (input->damaged_bytes)
		reel_buffer_printf(text, "; %s could not be read", reel_format_size(input->damaged_bytes).text);
}

static struct reel_error *check_damage(const struct reel_reading *reading, bool warn)
{
	REEL_EACH(part, &reading->recording->parts) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		if (part->input->damage_count)
			describe_damage(part->input, &text);
		else if (part->totals.orphan_records)
			reel_buffer_printf(&text, "%s is damaged", name_of(part->input));
		else
			continue;
		if (part->totals.orphan_records)
			reel_buffer_printf(&text, "; %s samples name no event and were left out",
					   reel_format_count(part->totals.orphan_records).text);
		if (reading->strict)
			return reel_error_new(REEL_ERR_CORRUPT, "%s; without --strict, its whole records are read",
					      reel_buffer_string(&text));
		if (warn)
			reel_note(reel_console(), "warning: %s; its whole records were read",
				  reel_buffer_string(&text));
	}
	return NULL;
}

struct reel_error *reel_reading_list_inputs(struct reel_reading *reading)
{
	if (!reading->inputs.count)
		REEL_TRY(reel_option_list(&reading->inputs, reel_default_input()));
	return reel_inputs_expand_folders(&reading->inputs, &reading->folder_files);
}

static struct reel_error *open_query(struct reel_reading *reading)
{
	if (reading->uses & REEL_READING_SYMBOLS)
		REEL_TRY(reel_symbols_new(&reading->symbol_options, reel_console(), &reading->symbols));
	const struct reel_query_options query = {
		.selection = &reading->selection,
		.spans = reading->spans.items,
		.span_count = reading->spans.count,
		.span_options = &reading->span_options,
		.for_sums = reading->uses & REEL_READING_SUMS,
		.may_read_once = reading->uses & REEL_READING_ONCE && !reading->strict,
		.for_cut = reading->uses & REEL_READING_CUT,
	};
	REEL_TRY(reel_query_open(reading->recording, &query, &reading->query));
	return check_damage(reading, false);
}

struct reel_error *reel_reading_open(struct reel_reading *reading)
{
	REEL_TRY(reel_reading_list_inputs(reading));
	if (reading->progress)
		reel_console_force_progress();
	const struct reel_recording_options options = {
		.input = { .observer = reel_console(), .stand_in = reading->stand_in },
		.threads = reading->threads,
		.stream = reading->uses & REEL_READING_STREAM,
		.trusts_indexes = !(reading->uses & REEL_READING_CHECK) && !reading->strict,
	};
	REEL_TRY(reel_recording_open(reading->inputs.items, reading->inputs.count, &options, &reading->recording));
	REEL_TRY_ALLOC(reading->namer = reel_stack_namer_new(&reading->symbol_options, 0));
	REEL_EACH(part, &reading->recording->parts)
		part->input->meta->namer = reading->namer;
	if (reading->prepare)
		REEL_TRY(reading->prepare(reading));
	return open_query(reading);
}

struct reel_error *reel_reading_start_again(struct reel_reading *reading)
{
	reel_symbols_free(REEL_TAKE(reading->symbols));
	reel_query_free(REEL_TAKE(reading->query));
	return open_query(reading);
}

struct reel_error *reel_reading_check_output(const struct reel_reading *reading, const char *path)
{
	REEL_EACH(part, &reading->recording->parts)
		if (reel_input_includes(part->input, path))
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "the output %s is also an input; choose another name with -o", path);
	return NULL;
}

/* Seconds count on the recording's clock, which people take for seconds since its start. */
static struct reel_error *check_time(const struct reel_reading *reading)
{
	struct reel_range range = reading->query->range;
	uint64_t first, last;
	if (!reading->selection.time || !reading->recording->is_scanned)
		return NULL;
	REEL_TRY(reel_recording_bounds(reading->recording, &first, &last));
	if (first && (range.end <= first || range.start > last))
		reel_note(reel_console(),
			  "warning: --time %s lies outside the samples, which run from %s to %s; "
			  "to count from the first one, write times such as +0.5s",
			  reading->selection.time, reel_format_seconds(first).text, reel_format_seconds(last).text);
	return NULL;
}

struct reel_error *reel_reading_finish(struct reel_reading *reading)
{
	const struct reel_observer *console = reel_console();
	uint64_t lost = 0;
	REEL_EACH(part, &reading->recording->parts)
		lost = reel_add_saturating(lost, reel_totals_lost(&part->totals));
	if (reading->symbols)
		reel_symbols_tell_missing_names(reading->symbols);
	if (lost)
		reel_note(console,
			  "warning: %s events were lost while recording; record with larger rings (-m) or a lower rate",
			  reel_format_count(lost).text);
	if (reading->recording->late_records)
		reel_note(
			console,
			"warning: %s records arrived too late and are out of order; save the pipe to a file for exact order",
			reel_format_count(reading->recording->late_records).text);
	REEL_TRY(check_time(reading));
	return check_damage(reading, true);
}

void reel_reading_release(struct reel_reading *reading)
{
	reel_symbols_free(reading->symbols);
	reel_query_free(reading->query);
	reel_stack_namer_free(reading->namer);
	reel_recording_free(reading->recording);
	reel_vec_release(&reading->inputs);
	reel_vec_release(&reading->spans);
	reel_intern_release(&reading->folder_files);
}
