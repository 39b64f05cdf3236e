#include <stdio.h>

#include "cli/console.h"
#include "cli/reading.h"
#include "os/outfile.h"
#include "text/report.h"

#define USUAL_BRANCH_PERCENT 0.5

struct request {
	struct reel_profile_options profile;
	struct reel_report_options report;
	const char *output;
	bool json, chose_trees, chose_direction;
};

static struct reel_error *set_sort(void *field, const char *value)
{
	return reel_sort_parse(field, value);
}

static bool read_percent(const char *text, double *percent)
{
	char *end;
	*percent = strtod(text, &end);
	return end > text && !end[*end == '%'] && *percent >= 0 && *percent <= 100;
}

static struct reel_error *set_percent(void *field, const char *value)
{
	return read_percent(value, field) ?
		       NULL :
		       reel_error_new(REEL_ERR_USAGE, "'%s' is not a percentage from 0 to 100", value);
}

/* perf's words. It names an order by what stands at the top of a tree. */
static bool read_graph_word(struct request *request, const char *word)
{
	if (strcmp(word, "caller") == 0 || strcmp(word, "callee") == 0) {
		request->report.direction = strcmp(word, "caller") == 0 ? REEL_TREE_CALLEES : REEL_TREE_CALLERS;
		request->chose_direction = true;
	} else if (strcmp(word, "none") == 0) {
		request->profile.trees = false;
	} else if (strcmp(word, "graph") != 0 && strcmp(word, "function") != 0 && strcmp(word, "percent") != 0) {
		return read_percent(word, &request->report.least_branch_percent);
	}
	return true;
}

static struct reel_error *set_graph(void *field, const char *value)
{
	struct request *request = field;
	REEL_AUTO_FREE char *words = strdup(value ? value : "");
	REEL_TRY_ALLOC(words);
	request->profile.trees = request->chose_trees = true;
	char *rest;
	for (char *word = strtok_r(words, ",", &rest); word; word = strtok_r(NULL, ",", &rest))
		if (!read_graph_word(request, word))
			return reel_error_new(REEL_ERR_USAGE, "'%s' is not caller, callee, none or a percentage", word);
	return NULL;
}

#define FIELD(member) offsetof(struct request, member)

static const struct reel_option options[] = {
	{ 's', "sort", "KEYS", set_sort, FIELD(profile.sort),
	  "rows by comm, pid, tid, cpu, dso, sym, addr, srcline (default comm,dso,sym)" },
	{ 0, "children", NULL, reel_option_flag, FIELD(profile.children), "add inclusive cost, and sort by it" },
	{ 0, "no-children", NULL, reel_option_unflag, FIELD(profile.children), NULL },
	{ 'g', "call-graph", "[=ORDER,MIN%]", set_graph, 0,
	  "call trees: from the callee up, or the caller down; branches of at least 0.5%" },
	{ 0, "percent-limit", "PERCENT", set_percent, FIELD(report.least_percent), "leave out cheaper rows" },
	{ 0, "top", "ROWS", reel_option_u64, FIELD(report.most_rows), "at most this many rows for each event" },
	{ 0, "json", NULL, reel_option_flag, FIELD(json), "print one JSON object" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output), "write here instead of to standard output" },
	{ 0, "stdio", NULL, reel_option_ignore, 0, NULL },
	{ 'n', "show-nr-samples", NULL, reel_option_ignore, 0, NULL },
	{ 0 },
};

/* Also true of perf's styles that we lack, which should be refused as such and not be taken for an input. */
static bool is_graph_value(const char *text)
{
	static const char *const styles[] = { "graph", "fractal", "flat", "folded" };
	size_t length = strcspn(text, ",");
	for (size_t i = 0; i < REEL_COUNT(styles); i++)
		if (strlen(styles[i]) == length && memcmp(text, styles[i], length) == 0)
			return true;
	REEL_AUTO(reel_error) refused = set_graph(&(struct request){ 0 }, text);
	return *text && !refused;
}

/* perf takes "-g none" as two words. An optional value is attached, so join the two if the second is such a value. */
static struct reel_error *join_graph_words(int argc, char **argv, struct reel_arena *arena)
{
	for (int i = 1; i + 1 < argc && strcmp(argv[i], "--") != 0; i++) {
		if ((strcmp(argv[i], "-g") != 0 && strcmp(argv[i], "--call-graph") != 0) ||
		    !is_graph_value(argv[i + 1]))
			continue;
		size_t size = strlen(argv[i + 1]) + sizeof "-g";
		char *joined = reel_arena_alloc(arena, size);
		REEL_TRY_ALLOC(joined);
		snprintf(joined, size, "-g%s", argv[i + 1]);
		argv[i + 1] = joined;
	}
	return NULL;
}

static struct reel_error *apply_defaults(struct request *request, struct reel_reading *reading)
{
	struct reel_sort *sort = &request->profile.sort;
	if (!sort->count)
		REEL_TRY(reel_sort_parse(sort, "comm,dso,sym"));
	if (reading->symbol_options.source_lines)
		REEL_TRY(reel_sort_parse(sort, "srcline"));
	reading->symbol_options.source_lines = reel_sort_has(sort, REEL_SORT_SRCLINE);
	request->profile.inlines = reading->symbol_options.inlines;
	// Every wait ends up in the scheduler, so only its stack tells one from another.
	if (reading->spans.count && !request->chose_trees && !request->json)
		request->profile.trees = true;
	if (!request->chose_direction)
		request->report.direction = request->profile.children ? REEL_TREE_CALLEES : REEL_TREE_CALLERS;
	return NULL;
}

extern const struct reel_command reel_command_report;

/** Whether --span names the event's span. The recording may hold others. */
static bool is_named_span(const struct reel_reading *reading, const struct reel_event *event)
{
	REEL_EACH(definition, &reading->spans) {
		const char *name;
		size_t length = reel_span_definition_name(*definition, &name);
		if (reel_span_role(event) && strlen(reel_span_name(event)) == length &&
		    !memcmp(reel_span_name(event), name, length))
			return true;
	}
	return false;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(reel_arena) words = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS | REEL_READING_SPANS | REEL_READING_SUMS };
	struct request request = { .output = "-", .report.least_branch_percent = USUAL_BRANCH_PERCENT };
	REEL_TRY(join_graph_words(argc, argv, &words));
	REEL_TRY(reel_reading_parse(&reading, &reel_command_report, options, &request, argc, argv));
	REEL_TRY(apply_defaults(&request, &reading));
	REEL_TRY(reel_reading_open(&reading));
	REEL_TRY(reel_reading_check_output(&reading, request.output));
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_outfile_create(request.output, &output));
	request.report.fd = output->fd;
	request.report.name = output->name;

	REEL_LOCAL_VEC(bool) span_kinds = { 0 };
	if (reading.spans.count && !reading.selection.event)
		REEL_EACH(event, &reading.recording->kinds)
			REEL_TRY_ALLOC(reel_vec_push(&span_kinds, is_named_span(&reading, *event)));
	request.profile.kinds = span_kinds.items;
	REEL_AUTO(reel_profile) profile = NULL;
	REEL_TRY(reel_profile_build(reading.query, reading.symbols, &request.profile, &profile));
	reel_console_clear();
	REEL_TRY((request.json ? reel_report_json : reel_report_text)(profile, &request.report));
	REEL_TRY(reel_reading_finish(&reading));
	return reel_outfile_commit(output);
}

const struct reel_command reel_command_report = {
	.name = "report",
	.summary = "show where the time went",
	.usage = "[OPTIONS] [FILE...]",
	.details = "Sums each event's samples into rows, by their own cost. With --span it shows the spans, by stack;\n"
		   "--event then chooses other events too.",
	.examples = "perfreel report -i perf.data --top 20\n"
		    "perfreel report --children -g --sort sym --time -2s,\n"
		    "perfreel report --span offcpu --comm server\n"
		    "perfreel report --sort comm,pid --json",
	.run = run,
};
