/* perfreel trace: system calls, from a recording or live. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/units.h"
#include "cli/console.h"
#include "cli/text_output.h"
#include "cli/trace_live.h"
#include "os/io.h"

struct arguments {
	const char *output;
	struct reel_words_list inputs;
	struct reel_capture_options target;
	struct reel_trace trace;
	bool summary_only, with_summary;
};

static void arguments_release(struct arguments *arguments)
{
	reel_vec_release(&arguments->inputs);
	reel_trace_release(&arguments->trace);
}

/** As in perf trace, a bare number is milliseconds. */
static struct reel_error *set_duration(void *field, const char *value)
{
	return reel_parse_duration(value, REEL_MS(1), field);
}

static struct reel_error *set_ring_size(void *field, const char *value)
{
	return reel_capture_parse_ring_size(value, field);
}

#define FIELD(member) offsetof(struct arguments, member)

static const struct reel_option options[] = {
	{ 'i', "input", "FILE", reel_option_list, FIELD(inputs), NULL },
	{ 'p', NULL, "LIST", reel_option_string, FIELD(target.pids), "trace these processes; with -i, as --pid" },
	{ 't', NULL, "LIST", reel_option_string, FIELD(target.tids), "trace these threads; with -i, as --tid" },
	{ 'a', "all-cpus", NULL, reel_option_flag, FIELD(target.all_cpus), "trace all tasks" },
	{ 0, "no-inherit", NULL, reel_option_flag, FIELD(target.no_inherit), "leave out tasks that the target starts" },
	{ 'm', "mmap-pages", "SIZE", set_ring_size, FIELD(target.ring_size),
	  "each ring's size, in pages or with a unit" },
	{ 'e', "calls", "LIST", reel_option_string, FIELD(trace.options.calls),
	  "only these calls, such as 'open*,close'; '!LIST' for all others" },
	{ 0, "duration", "TIME", set_duration, FIELD(trace.options.min_duration),
	  "only calls that take this long; a bare number is milliseconds" },
	{ 0, "failure", NULL, reel_option_flag, FIELD(trace.options.failures_only), "only calls that fail" },
	{ 's', "summary", NULL, reel_option_flag, FIELD(summary_only), "only a table of counts and times, by call" },
	{ 'S', "with-summary", NULL, reel_option_flag, FIELD(with_summary), "the calls, then that table" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output), "write to FILE instead of standard output" },
	{ 0 },
};

static struct reel_error *print_summary(struct reel_trace *trace, const struct reel_outfile *output)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	if (trace->options.summary)
		reel_trace_print_summary(trace, &text);
	reel_console_clear();
	return reel_io_flush(output->fd, output->name, &text);
}

struct printer {
	struct reel_trace *trace; // Borrowed, as are the next two.
	const struct reel_query *query;
	const struct reel_outfile *output;
	struct reel_buffer text;
};

static void printer_release(struct printer *printer)
{
	reel_buffer_release(&printer->text);
}

static struct reel_error *print_batch(void *context, struct reel_batch *batch)
{
	struct printer *printer = context;
	REEL_EACH(record, &batch->records)
		REEL_TRY(reel_trace_add(printer->trace, printer->query->spans,
					reel_recording_tasks(printer->query->recording, record), record,
					&printer->text));
	if (printer->text.size)
		reel_console_clear();
	return reel_io_flush(printer->output->fd, printer->output->name, &printer->text);
}

/** A file that inject left with spans alone still has the names, results and durations. */
static struct reel_error *choose_source(struct reel_reading *reading)
{
	reading->span_options = reel_trace_span_options();
	REEL_EACH(part, &reading->recording->parts)
		reading->span_options.recompute &=
			reel_meta_find_event(part->input->meta, "raw_syscalls:sys_enter") != NULL;
	return reel_option_list(&reading->spans, "syscall");
}

static struct reel_error *trace_files(struct reel_reading *reading, struct arguments *arguments)
{
	if (arguments->target.all_cpus)
		return reel_error_new(REEL_ERR_USAGE, "-a traces live, so it cannot go with a recording");
	for (size_t i = 0; i < arguments->inputs.count; i++)
		REEL_TRY(reel_option_list(&reading->inputs, arguments->inputs.items[i]));
	reading->selection.pid = arguments->target.pids;
	reading->selection.tid = arguments->target.tids;
	reading->prepare = choose_source;
	REEL_TRY(reel_reading_open(reading));
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_text_output_open(reading, arguments->output, &output));

	REEL_LOCAL_VEC(bool) kinds = { 0 };
	for (size_t i = 0; i < reading->recording->kinds.count; i++)
		REEL_TRY_ALLOC(
			reel_vec_push(&kinds, !strcmp(reading->recording->kinds.items[i]->name, "span:syscall") ||
						      reel_event_has_paths(reading->recording->kinds.items[i])));
	REEL_LOCAL(printer) printer = { .trace = &arguments->trace, .query = reading->query, .output = output };
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .kinds = kinds.items, .phase = "reading" };
	reel_pass_add(&pass, (struct reel_stage){ print_batch, &printer, true });
	REEL_TRY(reel_query_run(reading->query, &pass));
	REEL_TRY(print_summary(&arguments->trace, output));
	return reel_text_output_finish(reading, output);
}

static struct reel_error *trace_live(const struct reel_reading *reading, struct arguments *arguments, int *status)
{
	const struct reel_selection *selection = &reading->selection;
	if (selection->time || selection->comm || selection->event || selection->where)
		return reel_error_new(REEL_ERR_USAGE, "--time, --comm, --event and --where select from a recording; "
						      "live, use -p, -t, -C, -e and --duration");
	arguments->target.cpus = selection->cpu;
	arguments->target.command = reading->inputs.count ? (char *const *)reading->inputs.items : NULL;
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_outfile_create(arguments->output ? arguments->output : "-", &output));
	REEL_TRY(reel_trace_live(&arguments->trace, &arguments->target, output, status));
	REEL_TRY(print_summary(&arguments->trace, output));
	return reel_outfile_commit(output);
}

/** A plain word is an input if it names something that could not be run. */
static bool names_recording(const char *word)
{
	struct stat status;
	if (!strcmp(word, "-"))
		return true;
	if (stat(word, &status) != 0)
		return strstr(word, ".data");
	char inner[PATH_MAX];
	if (S_ISDIR(status.st_mode)) // A folder can have a command's name.
		return snprintf(inner, sizeof inner, "%s/data", word) < PATH_MAX && stat(inner, &status) == 0;
	return !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
}

extern const struct reel_command reel_command_trace;

static struct reel_error *parse(struct reel_reading *reading, struct arguments *arguments, int argc, char **argv,
				bool *is_live)
{
	REEL_TRY(reel_reading_parse(reading, &reel_command_trace, options, arguments, argc, argv));
	size_t words = reading->inputs.count;
	bool has_command =
		words && (!strcmp(argv[argc - (int)words - 1], "--") || !names_recording(reading->inputs.items[0]));
	if (words && !has_command) { // Options can follow a recording, as in every reading command.
		struct reel_command reader = reel_command_trace;
		reader.runs_program = false;
		reading->inputs.count = 0;
		REEL_TRY(reel_reading_parse(reading, &reader, options, arguments, (int)words + 1,
					    argv + argc - words - 1));
	}
	struct reel_capture_options *target = &arguments->target;
	if ((target->pids && reading->selection.pid) || (target->tids && reading->selection.tid))
		return reel_error_new(REEL_ERR_USAGE, "-p is --pid and -t is --tid; give one list, with commas");
	target->pids = target->pids ? target->pids : reading->selection.pid;
	target->tids = target->tids ? target->tids : reading->selection.tid;
	if (has_command && arguments->inputs.count)
		return reel_error_new(REEL_ERR_USAGE, "give a recording or a command, not both");
	*is_live = has_command ||
		   (!words && !arguments->inputs.count && (target->pids || target->tids || target->all_cpus));
	return NULL;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	REEL_LOCAL(arguments) arguments = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_STREAM };
	bool is_live = false;
	REEL_TRY(parse(&reading, &arguments, argc, argv, &is_live));
	arguments.trace.options.lines = !arguments.summary_only;
	arguments.trace.options.summary = arguments.summary_only || arguments.with_summary;
	return is_live ? trace_live(&reading, &arguments, status) : trace_files(&reading, &arguments);
}

const struct reel_command reel_command_trace = {
	.name = "trace",
	.summary = "system calls with arguments, result and duration, from a recording or live",
	.usage = "[OPTIONS] [-i FILE | -p PID | -- COMMAND...]",
	.details =
		"Each line has the time at which a call returned, its duration, the thread, the call and its result.\n"
		"Paths show as text where the kernel offers that; other pointers show as addresses.",
	.examples = "perfreel trace -- ls\n"
		    "perfreel trace -p 1234 --duration 10ms\n"
		    "perfreel trace --summary -- make\n"
		    "perfreel record --span syscall -- ./server && perfreel trace -i perf.data -e 'open*' --failure",
	.runs_program = true,
	.run = run,
};
