#include "analysis/latency.h"
#include "cli/console.h"
#include "cli/profile_options.h"
#include "cli/text_output.h"
#include "os/io.h"
#include "spans/span_definition.h"
#include "text/diff_text.h"

#define PER_SECOND "second"

struct request {
	struct reel_diff diff;
	struct reel_diff_style style;
	struct reel_code_filter code;
	const char *output, *baseline_time, *comms, *per;
	bool json, folded;
	size_t named_spans; // How many came from --span. The one of --per may follow them.
	struct reel_reading sides[REEL_DIFF_SIDES];
	bool *kinds[REEL_DIFF_SIDES]; // Owned.
};

static void request_release(struct request *request)
{
	reel_diff_release(&request->diff);
	reel_code_filter_release(&request->code);
	for (enum reel_diff_side side = 0; side < REEL_DIFF_SIDES; side++) {
		reel_reading_release(&request->sides[side]);
		free(request->kinds[side]);
	}
}

static struct reel_error *set_sort(void *field, const char *value)
{
	struct reel_diff_options *options = field;
	REEL_AUTO_FREE char *names = strdup(value);
	REEL_TRY_ALLOC(names);
	char *rest;
	for (char *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
		if (strcmp(name, "stack") == 0)
			options->by_stack = true;
		else
			REEL_TRY(reel_sort_parse(&options->sort, name));
	}
	if (reel_sort_has(&options->sort, REEL_SORT_TRACE))
		return reel_error_new(REEL_ERR_USAGE,
				      "payloads differ in every run; select samples with --where instead");
	return NULL;
}

static struct reel_error *set_compute(void *field, const char *value)
{
	*(bool *)field = strcmp(value, "ratio") == 0;
	if (*(bool *)field || strcmp(value, "delta") == 0 || strcmp(value, "delta-abs") == 0)
		return NULL;
	return reel_error_new(REEL_ERR_USAGE,
			      "expected delta, delta-abs or ratio, not '%s'; --per weighs the two sides", value);
}

/* perf's -o picks the column to sort by, of which two recordings have one. Anything else names an output. */
static struct reel_error *set_order_or_output(void *field, const char *value)
{
	return strcmp(value, "0") == 0 || strcmp(value, "1") == 0 ? NULL : reel_option_string(field, value);
}

#define FIELD(member) offsetof(struct request, member)
#define FLAG(member) NULL, reel_option_flag, FIELD(member)

static const struct reel_option options[] = {
	{ 's', "sort", "KEYS", set_sort, FIELD(diff.options),
	  "rows by stack, span, comm, pid, tid, cpu, dso, sym, addr, srcline (default dso,sym)" },
	{ 0, "children", FLAG(diff.options.children), "compare inclusive cost" },
	{ 0, "per", "second|SPAN", reel_option_string, FIELD(per),
	  "divide each side's cost by its length, or by its number of such spans" },
	{ 0, "baseline-time", "START,END", reel_option_string, FIELD(baseline_time),
	  "the baseline's stretch; with one file, compare it with that of --time" },
	{ 0, "significant", FLAG(style.only_significant), "only changes that noise does not explain" },
	{ 0, "top", "ROWS", reel_option_u64, FIELD(style.most_rows), "at most this many rows for each event" },
	{ 0, "percent-limit", "PERCENT", reel_option_percent, FIELD(style.least_percent),
	  "leave out rows that are cheaper on both sides" },
	{ 'b', "baseline-only", FLAG(style.only_baseline), "only rows that the baseline has" },
	{ 'c', "compute", "delta|ratio", set_compute, FIELD(style.as_ratio),
	  "show a change in percent, or as a ratio" },
	{ 'd', "dsos", "LIST", reel_option_names, FIELD(code.dsos), "only samples in these files" },
	{ 'S', "symbols", "LIST", reel_option_names, FIELD(code.symbols), "only samples in these functions" },
	{ 't', "field-separator", "TEXT", reel_option_separator, FIELD(style.separator),
	  "put TEXT between columns of plain numbers" },
	{ 'q', "quiet", FLAG(style.is_quiet), "rows alone, without comments" },
	{ 0, "json", FLAG(json), "print one JSON object" },
	{ 0, "folded", FLAG(folded), "print each stack with both costs, for a differential flame graph" },
	{ 'o', "output", "FILE", set_order_or_output, FIELD(output), "write here instead of to standard output" },
	{ 'C', "comms", "LIST", reel_option_string, FIELD(comms), NULL },
	{ 0, "no-children", NULL, reel_option_unflag, FIELD(diff.options.children), NULL },
	/* Periods are always shown, and there are no shares. */
	{ 'p', "period", NULL, reel_option_ignore, 0, NULL },
	{ 'F', "formula", NULL, reel_option_ignore, 0, NULL },
	{ 'v', "verbose", NULL, reel_option_ignore, 0, NULL },
	{ 'm', "modules", NULL, reel_option_ignore, 0, NULL },
	{ 0, "order", "N", reel_option_ignore, 0, NULL },
	{ 0, "percentage", "KIND", reel_option_ignore, 0, NULL },
	{ 'D', "dump-raw-trace", NULL, reel_option_refuse, 0, "'perfreel dump' prints every record" },
	{ 0, "stream", NULL, reel_option_refuse, 0, "perf diff reads the same files" },
	{ 0, "cycles-hist", NULL, reel_option_refuse, 0, "perf diff reads the same files" },
	{ 0 },
};

static bool have_one_name(const char *span, const char *other)
{
	const char *names[2];
	size_t length = reel_span_definition_name(span, &names[0]);
	return length == reel_span_definition_name(other, &names[1]) && memcmp(names[0], names[1], length) == 0;
}

static bool is_per_span(const struct request *request)
{
	return request->per && strcmp(request->per, PER_SECOND) != 0;
}

static struct reel_error *apply_defaults(struct request *request, struct reel_reading *given)
{
	struct reel_diff_options *diff = &request->diff.options;
	if (!given->inputs.count && !request->baseline_time)
		REEL_TRY(reel_option_list(&given->inputs, "perf.data.old"));
	if (!given->inputs.count || (given->inputs.count == 1 && !request->baseline_time))
		REEL_TRY(reel_option_list(&given->inputs, "perf.data"));
	if (given->inputs.count > 2)
		return reel_error_new(REEL_ERR_USAGE, "name two recordings; 'perfreel merge' makes one of several");
	if (strcmp(given->inputs.items[0], "-") == 0 && strcmp(*reel_vec_last(&given->inputs), "-") == 0)
		return reel_error_new(REEL_ERR_USAGE, "a pipe cannot be read twice; save it to a file");
	if (given->inputs.count == 1 && !given->selection.time)
		return reel_error_new(REEL_ERR_USAGE, "name the stretch to compare with the baseline by --time");
	if (request->folded && request->json)
		return reel_error_new(REEL_ERR_USAGE,
				      "--folded and --json exclude each other; --sort stack gives JSON the stacks");
	diff->by_stack |= request->folded;
	if (diff->by_stack && diff->children)
		return reel_error_new(REEL_ERR_USAGE, "a whole stack has no inclusive cost; leave out --children");
	if (!diff->sort.count)
		REEL_TRY(reel_sort_parse(&diff->sort, "dso,sym"));
	if (given->symbol_options.source_lines)
		reel_sort_add(&diff->sort, REEL_SORT_SRCLINE);
	given->symbol_options.source_lines = reel_sort_has(&diff->sort, REEL_SORT_SRCLINE);
	given->selection.comm = request->comms ? request->comms : given->selection.comm;
	diff->inlines = given->symbol_options.inlines;
	diff->code_filter = reel_code_filter_is_empty(&request->code) ? NULL : &request->code;
	request->style.per = request->per;
	request->named_spans = given->spans.count;
	bool needs_span = is_per_span(request);
	REEL_EACH(span, &given->spans)
		needs_span = needs_span && !have_one_name(*span, request->per);
	return needs_span ? reel_option_list(&given->spans, request->per) : NULL;
}

static struct reel_error *count_seconds(const struct reel_reading *reading, double *seconds)
{
	struct reel_range range = reading->query->range;
	uint64_t first, last;
	REEL_TRY(reel_recording_bounds(reading->recording, &first, &last));
	*seconds =
		(double)reel_sub_saturating(REEL_MIN(range.end, last), REEL_MAX(range.start, first)) / REEL_SECONDS(1);
	return NULL;
}

/* Spans are counted whatever --event and --where say, as those choose the cost. */
static struct reel_error *count_spans(const struct request *request, const struct reel_reading *side, double *count)
{
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SPANS,
					     .threads = side->threads,
					     .selection = side->selection,
					     .span_options = side->span_options };
	reading.selection.event = reading.selection.where = NULL;
	REEL_TRY(reel_option_list(&reading.inputs, side->inputs.items[0]));
	REEL_EACH(span, &side->spans)
		if (have_one_name(*span, request->per))
			REEL_TRY(reel_option_list(&reading.spans, *span));
	const struct reel_latency_options plain = { 0 };
	REEL_LOCAL(reel_latency) latency = { 0 };
	REEL_TRY(reel_latency_prepare(&plain, &reading.selection, &reading.span_options));
	REEL_TRY(reel_reading_open(&reading));
	REEL_TRY(reel_latency_compute(reading.query, &plain, &latency));
	*count = (double)latency.tables.items[0].all.durations.count;
	return NULL;
}

static struct reel_error *open_side(struct request *request, const struct reel_reading *given, enum reel_diff_side side,
				    struct reel_diff_input *input)
{
	struct reel_reading *reading = &request->sides[side];
	const char *path = side == REEL_BEFORE ? given->inputs.items[0] : *reel_vec_last(&given->inputs);
	*reading = *given;
	reading->inputs = reading->spans = (struct reel_words_list){ 0 };
	REEL_TRY(reel_option_list(&reading->inputs, path));
	if (side == REEL_BEFORE && request->baseline_time)
		reading->selection.time = request->baseline_time;
	REEL_EACH(span, &given->spans)
		REEL_TRY(reel_option_list(&reading->spans, *span));
	input->divisor = 1;
	if (is_per_span(request))
		REEL_TRY(strcmp(path, "-") != 0 ?
				 count_spans(request, reading, &input->divisor) :
				 reel_error_new(REEL_ERR_USAGE,
						"--per SPAN reads its input twice; save the pipe to a file"));
	reading->spans.count = request->named_spans;
	REEL_TRY(reel_reading_open(reading));
	if (request->per && !is_per_span(request))
		REEL_TRY(count_seconds(reading, &input->divisor));
	if (!input->divisor)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "--per %s: %s has %s in this selection", request->per, path,
				      is_per_span(request) ? "no such span" : "no length");
	REEL_TRY(reel_reading_summed_kinds(reading, &request->kinds[side]));
	*input = (struct reel_diff_input){ reading->query, reading->symbols, request->kinds[side], input->divisor };
	return NULL;
}

/* Without stacks a function has only its own cost, so it would seem to have changed by all that it calls. */
static void note_missing_stacks(const struct request *request, const struct reel_diff_event *event)
{
	const struct reel_diff_options *diff = &request->diff.options;
	for (enum reel_diff_side side = 0; side < REEL_DIFF_SIDES; side++)
		if ((diff->children || diff->by_stack) && event->sides_with_stacks == 1U << !side)
			reel_note(
				reel_console(),
				"%s has no stacks for %s, so these rows do not compare like with like; record both with -g",
				request->sides[side].inputs.items[0], event->event->name);
}

/* Notes the events that cannot be compared, and gives the first that can. */
static struct reel_error *check_events(const struct request *request, const struct reel_diff_event **first)
{
	size_t compared = 0;
	REEL_EACH(event, &request->diff.events) {
		if (event->rows.count && !compared++)
			*first = event;
		note_missing_stacks(request, event);
		if (!event->rows.count)
			reel_note(reel_console(), "only %s has the event %s, so it is left out",
				  request->sides[event->sides >> REEL_AFTER].inputs.items[0], event->event->name);
	}
	if (request->folded && compared > 1)
		reel_note(reel_console(), "these are the stacks of %s; --event chooses another", (*first)->event->name);
	return compared ?
		       NULL :
		       reel_error_new(
			       REEL_ERR_UNSUPPORTED,
			       "no event has samples here and is in both recordings; record both with the same -e, or widen the selection");
}

extern const struct reel_command reel_command_diff;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(reel_reading) given = { .uses = REEL_READING_SYMBOLS | REEL_READING_SPANS | REEL_READING_SUMS };
	REEL_LOCAL(request) request = { 0 };
	REEL_TRY(reel_reading_parse(&given, &reel_command_diff, options, &request, argc, argv));
	REEL_TRY(apply_defaults(&request, &given));
	struct reel_diff_input inputs[REEL_DIFF_SIDES];
	REEL_TRY(open_side(&request, &given, REEL_BEFORE, &inputs[REEL_BEFORE]));
	REEL_TRY(open_side(&request, &given, REEL_AFTER, &inputs[REEL_AFTER]));
	REEL_AUTO(reel_outfile) output = NULL;
	if (request.output)
		REEL_TRY(reel_reading_check_output(&request.sides[REEL_BEFORE], request.output));
	REEL_TRY(reel_text_output_open(&request.sides[REEL_AFTER], request.output, &output));
	REEL_TRY(reel_diff_compute(&request.diff, inputs));
	reel_console_clear();
	const struct reel_diff_event *first = NULL;
	REEL_TRY(check_events(&request, &first));
	REEL_LOCAL(reel_buffer) text = { 0 };
	if (request.folded)
		reel_diff_folded(&request.diff, first, &request.style, &text);
	else
		(request.json ? reel_diff_json : reel_diff_print)(&request.diff, &request.style, &text);
	REEL_TRY(reel_io_flush(output->fd, output->name, &text));
	REEL_TRY(reel_reading_finish(&request.sides[REEL_BEFORE]));
	return reel_text_output_finish(&request.sides[REEL_AFTER], output);
}

const struct reel_command reel_command_diff = {
	.name = "diff",
	.summary = "say what became slower between two recordings",
	.usage = "[OPTIONS] [BEFORE [AFTER]]",
	.details =
		"Compares cost, not share, and matches functions by name. The largest change comes first, and one that\n"
		"sampling explains is marked as noise. The default inputs are perf.data.old and perf.data.",
	.examples = "perfreel diff good.data slow.data --top 10\n"
		    "perfreel diff good.data slow.data --per request --children\n"
		    "perfreel diff perf.data --baseline-time +0s,+10s --time -10s, --span offcpu --sort stack\n"
		    "perfreel diff good.data slow.data --folded | flamegraph.pl >change.svg",
	.run = run,
};
