#include "cli/console.h"
#include "cli/text_output.h"
#include "os/io.h"
#include "text/latency_text.h"

enum { DEFAULT_ROWS = 25, DEFAULT_WORST = 5, MAX_WORST = 10000 };

struct arguments {
	const char *by, *output;
	enum reel_latency_order order;
	uint64_t rows; // UINT64_MAX until it is given.
	unsigned worst;
	bool json, no_histogram;
};

static struct reel_error *set_order(void *field, const char *value)
{
	static const char *const names[] = {
		[REEL_LATENCY_BY_TOTAL] = "total",
		[REEL_LATENCY_BY_COUNT] = "count",
		[REEL_LATENCY_BY_MAX] = "max",
		[REEL_LATENCY_BY_KEY] = "key",
	};
	for (unsigned order = 0; order < REEL_COUNT(names); order++) {
		if (!strcmp(value, names[order])) {
			*(enum reel_latency_order *)field = order;
			return NULL;
		}
	}
	return reel_error_new(REEL_ERR_USAGE, "groups are sorted by total, count, max or key; to form them, use --by");
}

#define FIELD(member) offsetof(struct arguments, member)

static const struct reel_option options[] = {
	{ 'b', "by", "FIELDS", reel_option_string, FIELD(by),
	  "group by comm, pid, tid, cpu, fields of the span or its events, or expressions" },
	{ 0, "group-by", "FIELDS", reel_option_string, FIELD(by), NULL },
	{ 's', "sort", "ORDER", set_order, FIELD(order), "the groups' order: total (default), count, max or key" },
	{ 'n', "top", "N", reel_option_u64, FIELD(rows), "show N groups; 0 for all (default 25, in JSON all)" },
	{ 'w', "worst", "N", reel_option_unsigned, FIELD(worst), "list the N longest spans (default 5)" },
	{ 0, "no-histogram", NULL, reel_option_flag, FIELD(no_histogram), "leave out the histogram" },
	{ 0, "json", NULL, reel_option_flag, FIELD(json), "print one JSON object" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output), "write to FILE instead of standard output" },
	{ 0 },
};

/** Without --span: the spans that are stored, or else the presets that the recording was made for. */
static struct reel_error *choose_spans(struct reel_reading *reading)
{
	const struct reel_recording *recording = reading->recording;
	if (reading->spans.count)
		return NULL;
	for (size_t i = 0; i < recording->kinds.count; i++)
		if (reel_span_role(recording->kinds.items[i]) == REEL_ROLE_SPAN)
			REEL_TRY(reel_option_list(&reading->spans, reel_span_name(recording->kinds.items[i])));
	if (reading->spans.count)
		return NULL;
	size_t position = 0;
	for (const char *name; (name = reel_spans_next_preset(recording->parts.items[0].input->meta, &position));)
		REEL_TRY(reel_option_list(&reading->spans, name));
	if (reading->spans.count)
		return NULL;
	return reel_error_new(
		REEL_ERR_UNSUPPORTED,
		"the recording has no spans, and no preset's events; define one with --span 'NAME = START -> "
		"END', or record with: perfreel record --span offcpu -- COMMAND");
}

extern const struct reel_command reel_command_latency;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct arguments arguments = { .rows = UINT64_MAX, .worst = DEFAULT_WORST };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SPANS, .prepare = choose_spans };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_latency, options, &arguments, argc, argv));
	if (arguments.worst > MAX_WORST)
		return reel_error_new(REEL_ERR_USAGE, "--worst takes at most %d; 'perfreel script' lists every span",
				      MAX_WORST);
	const struct reel_latency_options wanted = { .by = arguments.by, .worst = arguments.worst };
	REEL_TRY(reel_latency_prepare(&wanted, &reading.selection, &reading.span_options));
	REEL_TRY(reel_reading_open(&reading));
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_text_output_open(&reading, arguments.output, &file));

	REEL_LOCAL(reel_latency) latency = { 0 };
	REEL_TRY(reel_latency_compute(reading.query, &wanted, &latency));
	REEL_TRY(reel_reading_finish(&reading));
	struct reel_latency_style style = { arguments.order, arguments.rows, arguments.no_histogram };
	if (arguments.rows == UINT64_MAX)
		style.rows = arguments.json ? 0 : DEFAULT_ROWS;
	REEL_LOCAL(reel_buffer) text = { 0 };
	(arguments.json ? reel_latency_json : reel_latency_print)(&latency, &style, &text);
	reel_console_clear();
	REEL_TRY(reel_io_flush(file->fd, file->name, &text));
	return reel_outfile_commit(file);
}

const struct reel_command reel_command_latency = {
	.name = "latency",
	.summary = "durations as tables: percentiles, a histogram and the worst cases",
	.usage = "[--span SPAN]... [OPTIONS] [FILE...]",
	.details = "Without --span it shows the spans that the recording holds, or else the presets that it has the\n"
		   "events for. The figures cover spans with both ends in the recording; the others are listed apart.",
	.examples = "perfreel latency --span wakeup --by comm\n"
		    "perfreel latency --span syscall --by name --sort max\n"
		    "perfreel latency --span offcpu --where 'state == \"D\"' --worst 20\n"
		    "perfreel latency --span 'gap = delta sched:sched_switch(@cpu)' --by cpu --json",
	.run = run,
};
