#include <errno.h>
#include <math.h>

#include "cli/console.h"
#include "cli/profile_options.h"
#include "cli/report_graph.h"
#include "cli/text_output.h"
#include "text/payload.h"
#include "text/perf_report.h"

#define USUAL_BRANCH_PERCENT 0.5

enum choice { UNCHOSEN, CHOSEN, REFUSED };

struct request {
	struct reel_profile_options profile;
	struct reel_report_options report;
	struct reel_perf_report_options perf;
	struct reel_column_request columns;
	struct reel_graph_choice graph;
	struct reel_code_filter code;
	struct reel_selection tasks; // In perf's layout, these hide samples but leave them in the totals.
	struct reel_buffer sort;
	const char *last_sort; // perf forgets the earlier ones.
	const char *output;
	enum choice children, inlines;
	bool json, like_perf, header_only, is_inverted;
	struct reel_selector *task_filter; // Owned.
	struct reel_payloads *payloads;	   // Owned.
};

static void request_release(struct request *request)
{
	reel_code_filter_release(&request->code);
	reel_buffer_release(&request->sort);
	reel_selector_free(request->task_filter);
	reel_payloads_free(request->payloads);
}

/* Options */

static struct reel_error *add_keys(struct reel_buffer *keys, const char *value)
{
	reel_buffer_printf(keys, "%s%s", keys->size ? "," : "", *value ? value : ",");
	return reel_buffer_check(keys);
}

static struct reel_error *add_sort(void *field, const char *value)
{
	struct request *request = field;
	request->last_sort = value;
	return add_keys(&request->sort, value);
}

static struct reel_error *set_limit(void *field, const char *value)
{
	struct request *request = field;
	request->graph.is_percent_last = false;
	return reel_option_percent(&request->report.least_percent, value);
}

static struct reel_error *choose(void *field, const char *value)
{
	(void)value;
	*(enum choice *)field = CHOSEN;
	return NULL;
}

static struct reel_error *refuse(void *field, const char *value)
{
	(void)value;
	*(enum choice *)field = REFUSED;
	return NULL;
}

static struct reel_error *set_percentage(void *field, const char *value)
{
	*(bool *)field = strcmp(value, "relative") == 0;
	return *(bool *)field || strcmp(value, "absolute") == 0 ?
		       NULL :
		       reel_error_new(REEL_ERR_USAGE, "expected relative or absolute, not '%s'", value);
}

static struct reel_error *join_events(void *field, const char *value)
{
	(void)value;
	struct reel_perf_report_options *perf = field;
	perf->joins_events = true;
	perf->splits_groups = false;
	return NULL;
}

static struct reel_error *hide_trees(void *field, const char *value)
{
	return reel_option_graph(field, value ?: "none");
}

#define FIELD(member) offsetof(struct request, member)
#define FLAG(member) NULL, reel_option_flag, FIELD(member)
#define USE_PERF "perf report reads the same file"

static const struct reel_option options[] = {
	{ 's', "sort", "KEYS", add_sort, 0,
	  "rows by comm, pid, tid, cpu, dso, sym, addr, srcline, trace, span (default comm,dso,sym)" },
	{ 0, "children", NULL, choose, FIELD(children), "add inclusive cost, and sort by it" },
	{ 0, "no-children", NULL, refuse, FIELD(children), NULL },
	{ 'g', "call-graph", "[=ORDER,MIN%]", reel_option_graph, FIELD(graph),
	  "call trees: from the callee up, or the caller down; branches of at least 0.5%" },
	{ 0, "whole-waits", FLAG(profile.whole_waits),
	  "keep the kernel's and the system libraries' frames at the top of a wait's stack" },
	{ 0, "percent-limit", "PERCENT", set_limit, 0, "leave out cheaper rows" },
	{ 0, "top", "ROWS", reel_option_u64, FIELD(report.most_rows), "at most this many rows for each event" },
	{ 0, "inline", NULL, choose, FIELD(inlines), "give inlined functions rows and frames of their own" },
	{ 0, "no-inline", NULL, refuse, FIELD(inlines), NULL },
	{ 0, "json", FLAG(json), "print one JSON object" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output), "write here instead of to standard output" },
	{ 0, "stdio", FLAG(like_perf), "perf's layout and defaults. The options from here on imply it" },
	{ 'n', "show-nr-samples", FLAG(columns.samples), "a column with the number of samples" },
	{ 0, "show-total-period", FLAG(columns.period), "a column with the period" },
	{ 'F', "fields", "LIST", reel_option_string, FIELD(columns.fields),
	  "the columns, such as overhead,sym; or more of them, as in +period" },
	{ 't', "field-separator", "TEXT", reel_option_separator, FIELD(perf.cells.separator),
	  "put TEXT between columns" },
	{ 'q', "quiet", FLAG(perf.is_quiet), "rows alone, without comments" },
	{ 'v', "verbose", FLAG(perf.cells.is_verbose), "show files' paths and functions' addresses" },
	{ 'd', "dsos", "LIST", reel_option_names, FIELD(code.dsos), "only samples in these files" },
	{ 'S', "symbols", "LIST", reel_option_names, FIELD(code.symbols), "only samples in these functions" },
	{ 'U', "hide-unresolved", FLAG(code.needs_name), "leave out code that has no name" },
	{ 0, "percentage", "absolute|relative", set_percentage, FIELD(perf.is_relative),
	  "whether samples that are filtered out count in the total (default: they do)" },
	{ 0, "max-stack", "N", reel_option_unsigned, FIELD(profile.max_stack),
	  "use N frames of each stack, from the top of its tree" },
	{ 0, "hierarchy", FLAG(perf.is_hierarchy), "nest the rows, a level for each key" },
	{ 0, "no-group", FLAG(perf.splits_groups), "a table for each event of a group" },
	{ 0, "header", FLAG(perf.has_header), "start with the recording's description" },
	{ 0, "header-only", FLAG(header_only), "print that description alone" },
	{ 0, "dso", "LIST", reel_option_names, FIELD(code.dsos), NULL },
	{ 'G', "inverted", FLAG(is_inverted), NULL },
	{ 0, "stdio2", FLAG(like_perf), NULL },
	{ 0, "group", NULL, join_events, FIELD(perf), NULL },
	{ 0, "no-header", NULL, reel_option_unflag, FIELD(perf.has_header), NULL },
	{ 0, "no-call-graph", NULL, hide_trees, FIELD(graph), NULL },
	/* These change colours, annotations, or nothing. */
	{ 0, "stdio-color", "WHEN", reel_option_ignore, 0, NULL },
	{ 'M', "disassembler-style", "STYLE", reel_option_ignore, 0, NULL },
	{ 'm', "modules", NULL, reel_option_ignore, 0, NULL },
	{ 'I', "show-info", NULL, reel_option_ignore, 0, NULL },
	{ 0, "ignore-vmlinux", NULL, reel_option_ignore, 0, NULL },
	{ 0, "no-branch-stack", NULL, reel_option_ignore, 0, NULL },
	{ 0, "skip-empty", NULL, reel_option_ignore, 0, NULL },
	{ 0, "source", NULL, reel_option_ignore, 0, NULL },
	{ 0, "no-source", NULL, reel_option_ignore, 0, NULL },
	{ 0, "demangle-kernel", NULL, reel_option_ignore, 0, NULL },
	{ 0, "asm-raw", NULL, reel_option_ignore, 0, NULL },
	{ 0, "disable-order", NULL, reel_option_ignore, 0, NULL },
	{ 0, "ns", NULL, reel_option_ignore, 0, NULL },
	{ 0, "objdump", "PATH", reel_option_ignore, 0, NULL },
	{ 0, "percent-type", "TYPE", reel_option_ignore, 0, NULL },
	{ 0, "prefix", "PREFIX", reel_option_ignore, 0, NULL },
	{ 0, "prefix-strip", "N", reel_option_ignore, 0, NULL },
	{ 0, "pretty", "STYLE", reel_option_ignore, 0, NULL },
	{ 0, "samples", "N", reel_option_ignore, 0, NULL },
	{ 'x', "exclude-other", NULL, reel_option_ignore, 0, NULL },
	{ 0, "symbol-filter", NULL, reel_option_refuse, 0, "name the functions with -S" },
	{ 0, "time-quantum", NULL, reel_option_refuse, 0,
	  "choose a stretch with --time, or see them all in 'perfreel view'" },
	{ 0, "socket-filter", NULL, reel_option_refuse, 0, "name the socket's CPUs with -C" },
	{ 0, "full-source-path", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "group-sort-idx", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "ignore-callees", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "raw-trace", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "show-on-off-events", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "show-ref-call-graph", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "stitch-lbr", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "switch-off", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "switch-on", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "total-cycles", NULL, reel_option_refuse, 0, USE_PERF },
	{ 'D', "dump-raw-trace", NULL, reel_option_refuse, 0, "'perfreel dump' prints every record" },
	{ 0, "stats", NULL, reel_option_refuse, 0, "'perfreel info' counts the records" },
	{ 0, "tasks", NULL, reel_option_refuse, 0, "use --sort pid,comm" },
	{ 0, "mmaps", NULL, reel_option_refuse, 0, "use 'perfreel script --show-mmap-events'" },
	{ 'T', "threads", NULL, reel_option_refuse, 0, "use --sort tid,comm" },
	{ 'k', "vmlinux", NULL, reel_option_refuse, 0, "name the kernel's symbols with --kallsyms or --symfs" },
	{ 0, "tui", NULL, reel_option_refuse, 0, "'perfreel view' writes a page to browse, and " USE_PERF },
	{ 'w', "column-widths", NULL, reel_option_refuse, 0, "use -t to separate the columns" },
	{ 'b', "branch-stack", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "branch-history", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "mem-mode", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "itrace", NULL, reel_option_refuse, 0, USE_PERF },
	{ 'p', "parent", NULL, reel_option_refuse, 0, "select by stack with --where, as docs/selectors.md shows" },
	{ 0, "show-cpu-utilization", NULL, reel_option_refuse, 0, "use --sort dso, or --where @kernel" },
	{ 0 },
};

/* Defaults */

static bool wants_perf_layout(const struct request *request)
{
	const struct reel_perf_report_options *perf = &request->perf;
	return request->like_perf || request->columns.samples || request->columns.period || request->columns.fields ||
	       perf->cells.separator || perf->is_quiet || perf->cells.is_verbose ||
	       !reel_code_filter_is_empty(&request->code) || perf->is_relative || request->profile.max_stack ||
	       perf->is_hierarchy || perf->splits_groups || perf->joins_events || perf->has_header ||
	       request->is_inverted || request->graph.names_form || strcmp(program_invocation_short_name, "perf") == 0;
}

static struct reel_error *apply_own_defaults(struct request *request, const struct reel_reading *reading)
{
	struct reel_profile_options *profile = &request->profile;
	REEL_TRY(reel_sort_parse(&profile->sort,
				 request->sort.size ? reel_buffer_string(&request->sort) : "comm,dso,sym"));
	if (reading->symbol_options.source_lines)
		reel_sort_add(&profile->sort, REEL_SORT_SRCLINE);
	profile->children = request->children == CHOSEN;
	profile->inlines = request->inlines == CHOSEN;
	// Every wait ends up in the scheduler, so only its stack tells one from another.
	profile->trees = request->graph.is_given ? !request->graph.is_off : reading->spans.count && !request->json;
	request->report.direction = profile->children ? REEL_TREE_CALLEES : REEL_TREE_CALLERS;
	return NULL;
}

static const char *only_name(const struct reel_intern *names)
{
	return names->strings.count == 1 ? reel_intern_text(names, 0) : NULL;
}

static struct reel_error *plan_columns(struct request *request, const struct reel_reading *reading)
{
	struct reel_perf_report_options *perf = &request->perf;
	const char *comm = request->tasks.comm;
	perf->constants[REEL_SORT_COMM] = comm && !strpbrk(comm, ",*?[") ? comm : NULL;
	perf->constants[REEL_SORT_DSO] = only_name(&request->code.dsos);
	perf->constants[REEL_SORT_SYM] = only_name(&request->code.symbols);
	for (enum reel_sort_key key = 0; key < REEL_SORT_KEY_COUNT; key++)
		request->columns.constant_keys |= (perf->constants[key] != NULL) << key;
	request->sort.size = 0;
	if (request->last_sort)
		REEL_TRY(add_keys(&request->sort, request->last_sort));
	if (reading->symbol_options.source_lines)
		REEL_TRY(add_keys(&request->sort, request->sort.size ? "srcline" : "+srcline"));
	request->columns.sort = request->sort.size ? reel_buffer_string(&request->sort) : NULL;
	request->columns.children = request->profile.children;
	REEL_TRY(reel_columns_plan(&request->columns, &perf->columns));
	request->profile.sort = perf->columns.keys;
	perf->trees.skips_own_frame =
		!request->columns.fields && request->columns.sort && strncmp(request->columns.sort, "sym", 3) == 0;
	return NULL;
}

/* perf's defaults depend on the events: with call chains it shows children and trees, with stack copies inlining. */
static struct reel_error *apply_perf_defaults(struct request *request, struct reel_reading *reading)
{
	struct reel_profile_options *profile = &request->profile;
	uint64_t sample_type = 0;
	request->columns.only_tracepoints = !reading->spans.count;
	REEL_EACH(event, &reading->recording->kinds) {
		sample_type |= (*event)->attr.sample_type;
		request->columns.only_tracepoints &= (*event)->attr.type == PERF_TYPE_TRACEPOINT;
	}
	if (request->perf.is_hierarchy && request->children == CHOSEN)
		return reel_error_new(REEL_ERR_USAGE,
				      "--hierarchy and --children exclude each other; give one of them");
	bool has_chains = sample_type & PERF_SAMPLE_CALLCHAIN || reading->spans.count;
	profile->style = request->perf.cells.is_verbose ? REEL_LABELS_PERF_VERBOSE : REEL_LABELS_PERF;
	profile->children = has_chains && request->children != REFUSED && !request->perf.is_hierarchy;
	profile->trees = has_chains && !request->graph.is_off;
	request->report.direction =
		request->children != REFUSED || request->is_inverted ? REEL_TREE_CALLEES : REEL_TREE_CALLERS;
	if (request->inlines == UNCHOSEN && sample_type & PERF_SAMPLE_STACK_USER)
		request->inlines = CHOSEN;
	if (!request->graph.is_percent_last && !isnan(request->report.least_percent))
		request->report.least_branch_percent = request->report.least_percent;
	request->perf.joins_events &= !request->perf.splits_groups;
	request->perf.cells.recording = reading->recording;
	request->perf.trees = request->graph.style;
	request->perf.trees.separator = request->perf.cells.separator ? request->perf.cells.separator : ";";
	struct reel_selection *selection = &reading->selection;
	request->tasks = (struct reel_selection){ .pid = REEL_TAKE(selection->pid),
						  .tid = REEL_TAKE(selection->tid),
						  .comm = REEL_TAKE(selection->comm) };
	return plan_columns(request, reading);
}

static struct reel_error *apply_defaults(struct reel_reading *reading)
{
	struct request *request = reading->context;
	request->like_perf = !request->json && wants_perf_layout(request);
	request->report.least_branch_percent =
		request->graph.has_percent ? request->graph.least_percent : USUAL_BRANCH_PERCENT;
	REEL_TRY(request->like_perf ? apply_perf_defaults(request, reading) : apply_own_defaults(request, reading));
	if (request->graph.has_direction)
		request->report.direction = request->graph.direction;
	request->profile.keeps_outermost = request->like_perf && request->report.direction == REEL_TREE_CALLEES;
	request->report.least_percent = fmax(request->report.least_percent, 0);
	request->profile.code_filter = reel_code_filter_is_empty(&request->code) ? NULL : &request->code;
	reading->symbol_options.inlines = request->inlines == CHOSEN;
	reading->symbol_options.source_lines = reel_sort_has(&request->profile.sort, REEL_SORT_SRCLINE);
	return NULL;
}

/* Running */

static void print_payload(const void *payloads, struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *record, struct reel_buffer *out)
{
	reel_payload_print(payloads, record, &(struct reel_namer){ resolver, tasks }, out);
}

static struct reel_error *prepare_profile(struct request *request, const struct reel_recording *recording)
{
	reel_selector_free(REEL_TAKE(request->task_filter));
	reel_payloads_free(REEL_TAKE(request->payloads));
	REEL_TRY(reel_selector_new(&request->tasks, recording, &request->task_filter));
	request->profile.task_filter = reel_selector_is_empty(request->task_filter) ? NULL : request->task_filter;
	if (!reel_sort_has(&request->profile.sort, REEL_SORT_TRACE))
		return NULL;
	REEL_TRY_ALLOC(request->payloads = reel_payloads_new());
	REEL_EACH(part, &recording->parts)
		REEL_TRY(reel_payloads_add(request->payloads, part->input->meta));
	request->profile.print_payload = print_payload;
	request->profile.payload_context = request->payloads;
	return NULL;
}

static struct reel_error *write_report(struct request *request, const struct reel_reading *reading)
{
	REEL_AUTO_FREE bool *kinds = NULL;
	REEL_TRY(reel_reading_summed_kinds(reading, &kinds));
	request->profile.kinds = kinds;
	REEL_TRY(prepare_profile(request, reading->recording));
	REEL_AUTO(reel_profile) profile = NULL;
	REEL_TRY(reel_profile_build(reading->query, reading->symbols, &request->profile, &profile));
	reel_console_clear();
	if (request->like_perf)
		return reel_perf_report_write(profile, &request->report, &request->perf);
	return (request->json ? reel_report_json : reel_report_text)(profile, &request->report);
}

static struct reel_error *write_report_or_repeat(struct request *request, struct reel_reading *reading)
{
	REEL_AUTO(reel_error) error = write_report(request, reading);
	if (!error || error->code != REEL_ERR_REPEAT)
		return REEL_TAKE(error);
	REEL_TRY(reel_reading_start_again(reading));
	return write_report(request, reading);
}

/* perf's --stdio-color may stand without its value, and must then leave the next word alone. */
static void complete_color_option(int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (strcmp(argv[i], "--stdio-color") == 0 && (i + 1 == argc || argv[i + 1][0] == '-'))
			argv[i] = (char *)"--stdio-color=always";
}

extern const struct reel_command reel_command_report;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(reel_arena) words = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS | REEL_READING_SPANS | REEL_READING_SUMS,
					     .prepare = apply_defaults };
	REEL_LOCAL(request) request = { .output = "-", .report.least_percent = NAN };
	reading.context = &request;
	complete_color_option(argc, argv);
	REEL_TRY(reel_graph_attach_values(argc, argv, &words));
	REEL_TRY(reel_reading_parse(&reading, &reel_command_report, options, &request, argc, argv));
	reading.uses |= request.header_only ? 0 : REEL_READING_ONCE;
	REEL_TRY(reel_reading_open(&reading));
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_text_output_open(&reading, request.output, &output));
	request.report.fd = output->fd;
	request.report.name = output->name;
	REEL_TRY(request.header_only ? reel_text_output_headers(&reading, output) :
				       write_report_or_repeat(&request, &reading));
	return reel_text_output_finish(&reading, output);
}

const struct reel_command reel_command_report = {
	.name = "report",
	.summary = "show where the time went",
	.usage = "[OPTIONS] [FILE...]",
	.details =
		"Sums each event's samples into rows, by their own cost. With --span it shows the spans, by stack;\n"
		"--event then chooses other events too. -g also takes perf's graph, fractal, flat and folded, which\n"
		"imply --stdio.",
	.examples = "perfreel report -i perf.data --top 20\n"
		    "perfreel report --children -g --sort sym --time -2s,\n"
		    "perfreel report --span offcpu --comm server\n"
		    "perfreel report --sort comm,pid --json\n"
		    "perfreel report --stdio --no-children -g folded,0,caller,count",
	.run = run,
};
