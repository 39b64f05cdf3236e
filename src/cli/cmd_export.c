#include <unistd.h>

#include "cli/console.h"
#include "cli/explaining.h"
#include "export/causes.h"
#include "export/export.h"
#include "os/io.h"

#define FORMAT_NAMES "folded, pprof, perfetto, firefox, sqlite, csv or jsonl"

extern const struct reel_command reel_command_export;

enum format_trait {
	IS_BINARY = 1,
	HAS_MAIN_EVENT = 2, // Choosing one takes a scan first. The other formats take a pipe as it comes.
};

static const struct format {
	const char *name;
	const char *endings[3]; // Of output names that imply it.
	reel_export_fn *write;
	unsigned traits;
	const char *others; // What becomes of the other events, where that is worth a note.
} formats[] = {
	{ "folded", { ".folded" }, reel_export_folded, HAS_MAIN_EVENT, "left out" },
	{ "pprof", { ".pprof", ".pb.gz" }, reel_export_pprof, IS_BINARY | HAS_MAIN_EVENT, NULL },
	{ "perfetto", { ".pftrace", ".perfetto-trace" }, reel_export_perfetto, IS_BINARY, NULL },
	{ "firefox", { NULL }, reel_export_firefox, HAS_MAIN_EVENT, "markers" },
	{ "sqlite", { ".sqlite", ".db" }, reel_export_sqlite, IS_BINARY, NULL },
	{ "csv", { ".csv" }, reel_export_csv, 0, NULL },
	{ "jsonl", { ".jsonl" }, reel_export_jsonl, 0, NULL },
};

struct arguments {
	const char *format, *output, *host;
	bool counts_samples, causes;
	unsigned worst;
};

static const struct reel_option options[] = {
	{ 0, "format", "NAME", reel_option_string, offsetof(struct arguments, format), FORMAT_NAMES },
	{ 'o', "output", "FILE", reel_option_string, offsetof(struct arguments, output),
	  "write here instead of to standard output" },
	{ 0, "host", "NAME", reel_option_string, offsetof(struct arguments, host),
	  "use this name instead of the recorded host's" },
	{ 0, "count", NULL, reel_option_flag, offsetof(struct arguments, counts_samples),
	  "in folded, pprof and firefox, weigh each sample 1 instead of its period" },
	{ 0, "causes", NULL, reel_option_flag, offsetof(struct arguments, causes),
	  "what 'explain' finds: in sqlite as two more tables, in jsonl in place of the samples" },
	{ 0, "worst", "N", reel_option_unsigned, offsetof(struct arguments, worst),
	  "with --causes, explain the N longest of each recording" },
	{ 0 },
};

static bool is_chosen(const struct format *format, const struct arguments *arguments)
{
	if (arguments->format)
		return strcmp(arguments->format, format->name) == 0;
	size_t length = strlen(arguments->output);
	for (const char *const *ending = format->endings; *ending; ending++)
		if (length > strlen(*ending) && strcmp(arguments->output + length - strlen(*ending), *ending) == 0)
			return true;
	return false;
}

static struct reel_error *choose_format(const struct arguments *arguments, const struct format **chosen)
{
	*chosen = formats;
	while (*chosen < formats + REEL_COUNT(formats) - 1 && !is_chosen(*chosen, arguments))
		++*chosen;
	if (!is_chosen(*chosen, arguments) && arguments->format)
		return reel_error_new(REEL_ERR_USAGE, "there is no format '%s'; choose " FORMAT_NAMES,
				      arguments->format);
	if (!is_chosen(*chosen, arguments))
		return reel_error_new(REEL_ERR_USAGE, "which format? Give --format " FORMAT_NAMES);
	if ((*chosen)->traits & IS_BINARY && strcmp(arguments->output, "-") == 0 && isatty(STDOUT_FILENO))
		return reel_error_new(REEL_ERR_USAGE, "%s is a binary format; name a file with -o", (*chosen)->name);
	return NULL;
}

static const struct reel_event *choose_event(const struct reel_reading *reading, const struct format *format)
{
	size_t others;
	const struct reel_event *event = reel_export_choose_event(
		reading->query, reading->spans.count ? reading->spans.items[0] : NULL, &others);
	if (!event)
		reel_note(reel_console(), "warning: there are no samples to export");
	else if (others && format->others)
		reel_note(reel_console(), "the profile is of %s, and other events are %s; choose with --event",
			  event->name, format->others);
	return event;
}

static struct reel_error *explain(struct reel_reading *reading, const struct arguments *arguments,
				  const struct format *format, struct reel_explanation *explanation)
{
	enum { MOST_CASES = 10000 };
	if (format->write != reel_export_sqlite && format->write != reel_export_jsonl)
		return reel_error_new(
			REEL_ERR_USAGE,
			"--causes goes with sqlite and jsonl; for other formats, export the file that 'explain -o' writes");
	if (arguments->worst > MOST_CASES)
		return reel_error_new(REEL_ERR_USAGE, "--worst takes at most %d", MOST_CASES);
	REEL_EACH(path, &reading->inputs)
		if (format->write == reel_export_sqlite && !strcmp(*path, "-"))
			return reel_error_new(REEL_ERR_USAGE,
					      "--causes reads the input twice; save the pipe to a file");
	return reel_explain_inputs(reading, (struct reel_explain_options){ .worst = arguments->worst },
				   arguments->output, explanation);
}

static struct reel_error *write_cause_lines(const struct reel_explanation *explanation,
					    const struct arguments *arguments)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_causes_write_lines(explanation, arguments->host, &text);
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_outfile_create(arguments->output, &file));
	REEL_TRY(reel_io_flush(file->fd, file->name, &text));
	return reel_outfile_commit(file);
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct arguments arguments = { .output = "-" };
	const struct format *format;
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS | REEL_READING_SPANS };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_export, options, &arguments, argc, argv));
	REEL_TRY(choose_format(&arguments, &format));
	if (arguments.worst && !arguments.causes)
		return reel_error_new(REEL_ERR_USAGE, "--worst goes with --causes");
	REEL_LOCAL(reel_explanation) explanation = { 0 };
	if (arguments.causes)
		REEL_TRY(explain(&reading, &arguments, format, &explanation));
	if (arguments.causes && format->write == reel_export_jsonl)
		return write_cause_lines(&explanation, &arguments);
	if (!(format->traits & HAS_MAIN_EVENT))
		reading.uses |= REEL_READING_STREAM;
	REEL_TRY(reel_reading_open(&reading));
	REEL_TRY(reel_reading_check_output(&reading, arguments.output));

	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_outfile_create(arguments.output, &file));
	const struct reel_export job = { .query = reading.query,
					 .symbols = reading.symbols,
					 .out = file,
					 .host = arguments.host,
					 .event = format->traits & HAS_MAIN_EVENT ? choose_event(&reading, format) :
										    NULL,
					 .counts_samples = arguments.counts_samples,
					 .explanation = &explanation };
	REEL_TRY(format->write(&job));
	REEL_TRY(reel_reading_finish(&reading));
	return reel_outfile_commit(file);
}

const struct reel_command reel_command_export = {
	.name = "export",
	.summary = "convert a recording to another tool's format",
	.usage = "--format NAME [OPTION...] [FILE...]",
	.details =
		"Formats:\n"
		"  folded      one line for each stack of one event, for flamegraph.pl and speedscope\n"
		"  pprof       for go tool pprof, Pyroscope and Parca\n"
		"  perfetto    scheduling, spans and samples, for ui.perfetto.dev\n"
		"  firefox     for profiler.firefox.com\n"
		"  sqlite      tables of samples, spans, stacks and tasks\n"
		"  csv, jsonl  one row for each sample or span, with its host and wall-clock time\n"
		"\n"
		"An output named *.folded, *.pprof, *.pb.gz, *.pftrace, *.sqlite, *.db, *.csv or *.jsonl needs no --format.",
	.examples = "perfreel export --format folded --span offcpu | flamegraph.pl >offcpu.svg\n"
		    "perfreel export --format pprof -i perf.data -o cpu.pb.gz\n"
		    "perfreel export --format sqlite --span syscall -o perf.db",
	.run = run,
};
