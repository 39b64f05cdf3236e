#include "base/escape.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/explaining.h"
#include "format/features.h"
#include "os/io.h"
#include "os/outfile.h"
#include "page/page.h"

extern const struct reel_command reel_command_view;

/** Above this size, the further passes that causes take are made only for snapshots, or with --explain. */
#define QUICK_SIZE REEL_MIB(64)

struct view {
	const char *output;
	struct reel_words_list baselines;
	uint64_t max_size;
	bool no_sched, explains;
	size_t spans_asked; // The others in reading.spans were added for the scheduler.
	struct reel_reading reading, baseline_reading;
	struct reel_overview overview, baseline;
	struct reel_diff diff;
	struct reel_explanation causes, worst;
};

static const struct reel_option options[] = {
	{ 'o', "output", "FILE", reel_option_string, offsetof(struct view, output),
	  "write the page here (perf.html); - is standard output" },
	{ 0, "baseline", "FILE", reel_option_list, offsetof(struct view, baselines),
	  "a recording to compare with; repeatable" },
	{ 0, "max-size", "SIZE", reel_option_size, offsetof(struct view, max_size),
	  "aggregate until the page fits (20 MB)" },
	{ 0, "no-sched", NULL, reel_option_flag, offsetof(struct view, no_sched),
	  "do not add the scheduler's spans that the events allow" },
	{ 0, "explain", NULL, reel_option_flag, offsetof(struct view, explains),
	  "find causes even in a large recording that no trigger saved" },
	{ 0 },
};

static void view_release(struct view *view)
{
	reel_explanation_release(&view->worst);
	reel_explanation_release(&view->causes);
	reel_diff_release(&view->diff);
	reel_overview_release(&view->baseline);
	reel_overview_release(&view->overview);
	reel_reading_release(&view->baseline_reading);
	reel_reading_release(&view->reading);
	reel_vec_release(&view->baselines);
}

/** Tries the span on a copy of each input's events, since a span that binds adds its own. */
static struct reel_error *can_find(const struct reel_recording *recording, const char *definition, bool *is_possible)
{
	*is_possible = false;
	REEL_EACH(part, &recording->parts) {
		REEL_AUTO(reel_meta) meta = NULL;
		REEL_AUTO(reel_spans) spans = NULL;
		REEL_TRY(reel_meta_clone(part->input->meta, &meta));
		const struct reel_live_spans trial = {
			.definitions = &definition, .count = 1, .meta = meta, .tasks = part->tasks, .system_wide = true
		};
		REEL_AUTO(reel_error) refusal = reel_spans_for_live(&trial, &spans);
		if (refusal)
			return refusal->code == REEL_ERR_NOMEM ? REEL_TAKE(refusal) : NULL;
	}
	*is_possible = true;
	return NULL;
}

static bool asks_for(const struct reel_reading *reading, const char *wanted)
{
	REEL_EACH(definition, &reading->spans) {
		const char *name;
		size_t length = reel_span_definition_name(*definition, &name);
		if (length == strlen(wanted) && memcmp(name, wanted, length) == 0)
			return true;
	}
	return false;
}

static bool is_thorough(const struct view *view)
{
	uint64_t size = 0;
	REEL_EACH(part, &view->reading.recording->parts)
		size = reel_add_saturating(size, part->input->stored_size);
	return view->explains || size <= QUICK_SIZE;
}

static struct reel_error *add_scheduler_spans(struct reel_reading *reading)
{
	static const char *const names[] = { "offcpu", "wakeup", "cpu-wait" };
	for (size_t i = 0; i < REEL_COUNT(names) - !is_thorough(reading->context); i++) {
		bool is_possible = false;
		if (!asks_for(reading, names[i]))
			REEL_TRY(can_find(reading->recording, names[i], &is_possible));
		if (is_possible)
			REEL_TRY(reel_option_list(&reading->spans, names[i]));
	}
	return NULL;
}

static struct reel_error *prepare(struct reel_reading *reading)
{
	const struct view *view = reading->context;
	if (!view->no_sched)
		REEL_TRY(add_scheduler_spans(reading));
	// The causes of what --time selects may lie outside it.
	return reading->selection.time && is_thorough(view) ? reel_recording_scan(reading->recording, REEL_ALL_TIME) :
							      NULL;
}

static void describe_selectors(const struct reel_selection *selection, struct reel_buffer *out)
{
	const char *const given[][2] = { { "time", selection->time },  { "pid", selection->pid },
					 { "tid", selection->tid },    { "comm", selection->comm },
					 { "cpu", selection->cpu },    { "event", selection->event },
					 { "where", selection->where } };
	for (size_t i = 0; i < REEL_COUNT(given); i++) {
		if (given[i][1]) {
			reel_buffer_printf(out, "%s--%s ", out->size ? " " : "", given[i][0]);
			reel_escape_shell(out, given[i][1]);
		}
	}
}

/** The baseline is read with the same options, except for times and ids, which mean nothing in another run. */
static struct reel_error *open_baseline(struct view *view)
{
	const struct reel_reading *like = &view->reading;
	struct reel_reading *reading = &view->baseline_reading;
	*reading = (struct reel_reading){ .uses = like->uses,
					  .threads = like->threads,
					  .strict = like->strict,
					  .selection = { .comm = like->selection.comm,
							 .event = like->selection.event,
							 .where = like->selection.where },
					  .span_options = like->span_options,
					  .symbol_options = like->symbol_options,
					  .prepare = like->prepare,
					  .context = view };
	REEL_EACH(path, &view->baselines)
		REEL_TRY(reel_option_list(&reading->inputs, *path));
	for (size_t i = 0; i < view->spans_asked; i++)
		REEL_TRY(reel_option_list(&reading->spans, like->spans.items[i]));
	REEL_TRY(reel_reading_open(reading));
	return reel_reading_check_output(reading, view->output);
}

static bool compares_an_event(const struct view *view)
{
	REEL_EACH(event, &view->overview.events) {
		const struct reel_diff_event *compared = reel_page_comparison(&view->diff, *event);
		if (compared && compared->total.sides[REEL_BEFORE].count > 0)
			return true;
	}
	return false;
}

/** Only the command line tells that a recorder left out its short spans. */
static bool lacks_short_spans(const struct reel_recording *recording)
{
	REEL_LOCAL(reel_buffer) line = { 0 };
	REEL_EACH(part, &recording->parts)
		reel_meta_print_cmdline(part->input->meta, &line);
	return strstr(reel_buffer_string(&line), " --min-duration");
}

/** Whether there are waits, and explaining them is worth its time. */
static bool wants_causes(const struct view *view)
{
	bool has_waits = false, has_trigger = false;
	REEL_EACH(event, &view->overview.events)
		has_waits |= (*event)->class == REEL_CLASS_SPAN;
	REEL_EACH(fact, &view->overview.first_pass.facts)
		has_trigger |= fact->kind != REEL_FACT_MARK;
	return has_waits && (is_thorough(view) || (has_trigger && !view->reading.selection.time));
}

static struct reel_error *explain_one(struct view *view, const struct reel_page *page)
{
	struct reel_reading *reading = &view->reading;
	struct reel_explain_options asked = { .spans = reading->spans.items, .span_count = view->spans_asked };
	REEL_TRY(reel_explain_recording(&view->causes, reading->query, reading->symbols, &asked));
	REEL_TRY(reel_explain_finish(&view->causes, false));
	REEL_LOCAL(reel_given_cases) worst = { 0 };
	REEL_TRY(reel_page_worst_cases(page, &worst));
	asked = (struct reel_explain_options){ REEL_EXPLAIN_GIVEN, .given = worst.items, .given_count = worst.count };
	return reel_explain_recording(&view->worst, reading->query, reading->symbols, &asked);
}

/** Each input is opened again on its own, with the spans that the user named. */
static struct reel_error *explain_many(struct view *view)
{
	REEL_EACH(part, &view->reading.recording->parts)
		if (part->input->form == REEL_FORM_PIPE || !view->overview.has_lanes)
			return NULL;
	view->reading.spans.count = view->spans_asked;
	return reel_explain_inputs(&view->reading, (struct reel_explain_options){ 0 }, NULL, &view->causes);
}

/** A page is of use without causes, so a recording that cannot be explained is no failure. */
static struct reel_error *find_causes(struct view *view, const struct reel_page *page)
{
	if (!wants_causes(view))
		return NULL;
	REEL_AUTO(reel_error) error =
		view->reading.recording->parts.count > 1 ? explain_many(view) : explain_one(view, page);
	if (!error || error->code == REEL_ERR_NOMEM)
		return REEL_TAKE(error);
	// What was found before the failure is kept only if it was finished, and so has groups.
	reel_explanation_release(&view->worst);
	view->worst = (struct reel_explanation){ 0 };
	if (!view->causes.groups.count) {
		reel_explanation_release(&view->causes);
		view->causes = (struct reel_explanation){ 0 };
	}
	if (view->explains || error->code != REEL_ERR_UNSUPPORTED)
		reel_note(reel_console(), "warning: the page lacks causes: %s", error->message);
	return NULL;
}

static struct reel_error *compare(struct view *view)
{
	const struct reel_diff_input inputs[REEL_DIFF_SIDES] = {
		[REEL_BEFORE] = { view->baseline_reading.query, view->baseline_reading.symbols, .divisor = 1 },
		[REEL_AFTER] = { view->reading.query, view->reading.symbols, .divisor = 1 },
	};
	REEL_TRY(reel_sort_parse(&view->diff.options.sort, "dso,sym"));
	return reel_diff_compute(&view->diff, inputs);
}

static struct reel_error *gather(struct view *view)
{
	const struct reel_selection *selection = &view->reading.selection;
	struct reel_overview_options budgets = reel_page_budgets(view->max_size);
	budgets.has_every_wait = !selection->cpu && !selection->where && !view->reading.span_options.min_duration &&
				 !lacks_short_spans(view->reading.recording);
	REEL_TRY(reel_overview_gather(&view->overview, view->reading.query, view->reading.symbols, &budgets));
	REEL_TRY(reel_reading_finish(&view->reading));
	if (!view->overview.events.count)
		reel_note(reel_console(), "warning: there are no samples to show");
	if (!view->baselines.count)
		return NULL;
	budgets.totals_only = true;
	REEL_TRY(reel_overview_gather(&view->baseline, view->baseline_reading.query, view->baseline_reading.symbols,
				      &budgets));
	REEL_TRY(compare(view));
	if (view->overview.events.count && !compares_an_event(view))
		reel_note(reel_console(),
			  "warning: the baseline has samples of none of these events, so nothing is compared");
	return reel_reading_finish(&view->baseline_reading);
}

static struct reel_error *write_page(struct view *view, struct reel_outfile *file)
{
	REEL_LOCAL(reel_buffer) selectors = { 0 };
	REEL_LOCAL(reel_buffer) html = { 0 };
	describe_selectors(&view->reading.selection, &selectors);
	const struct reel_page page = { .overview = &view->overview,
					.baseline = view->baselines.count ? &view->baseline : NULL,
					.diff = view->baselines.count ? &view->diff : NULL,
					.causes = &view->causes,
					.worst = &view->worst,
					.selectors = reel_buffer_string(&selectors),
					.max_size = view->max_size };
	REEL_TRY(reel_buffer_check(&selectors));
	REEL_TRY(find_causes(view, &page));
	REEL_TRY(reel_page_make(&page, &html));
	REEL_TRY(reel_io_write(file->fd, file->name, html.data, html.size));
	REEL_TRY(reel_outfile_commit(file));
	if (!file->is_stream)
		reel_note(reel_console(), "wrote %s (%s, at a resolution of %s); open it in a browser", view->output,
			  reel_format_size(html.size).text, reel_format_duration(view->overview.cells.width).text);
	return NULL;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(view) view = { .output = "perf.html",
				  .max_size = REEL_PAGE_DEFAULT_SIZE,
				  .reading.uses = REEL_READING_SYMBOLS | REEL_READING_SPANS };
	REEL_TRY(reel_reading_parse(&view.reading, &reel_command_view, options, &view, argc, argv));
	if (view.max_size < REEL_PAGE_LEAST_SIZE)
		return reel_error_new(REEL_ERR_USAGE, "--max-size must be at least %s",
				      reel_format_size(REEL_PAGE_LEAST_SIZE).text);
	view.spans_asked = view.reading.spans.count;
	view.reading.prepare = prepare;
	view.reading.context = &view;
	REEL_TRY(reel_reading_open(&view.reading));
	REEL_TRY(reel_reading_check_output(&view.reading, view.output));
	struct reel_error *error = view.baselines.count ? open_baseline(&view) : NULL;
	if (error)
		return reel_error_context(error, "--baseline");
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_outfile_create(view.output, &file));
	REEL_TRY(gather(&view));
	return write_page(&view, file);
}

const struct reel_command reel_command_view = {
	.name = "view",
	.summary = "write one HTML page with causes, a timeline, flame graphs and the worst spans",
	.usage = "[OPTION...] [FILE...]",
	.details =
		"The page needs no network and no other file. Where the recording has scheduler events, it also shows\n"
		"what explain finds, off-CPU time, waits for a CPU and a lane for each thread.",
	.examples = "perfreel view -i perf.data -o page.html\n"
		    "perfreel view snapshots/ -o page.html\n"
		    "perfreel view -i slow.data --baseline good.data -o page.html\n"
		    "perfreel view -i perf.data --span syscall --comm server",
	.run = run,
};
