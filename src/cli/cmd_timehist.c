#include "cli/console.h"
#include "cli/text_output.h"
#include "os/io.h"
#include "text/timehist_text.h"

enum { DEFAULT_MAX_STACK = 5 };

struct arguments {
	const char *output, *pid, *tid;
	bool summary_only, with_summary, no_stacks;
	struct reel_timehist_options history;
	struct reel_timehist_style style;
};

#define FIELD(member) offsetof(struct arguments, member)

static const struct reel_option options[] = {
	{ 's', "summary", NULL, reel_option_flag, FIELD(summary_only), "only the summary by task" },
	{ 'S', "with-summary", NULL, reel_option_flag, FIELD(with_summary), "the switches, then the summary" },
	{ 'w', "wakeups", NULL, reel_option_flag, FIELD(history.wakeups), "show wake-ups" },
	{ 'M', "migrations", NULL, reel_option_flag, FIELD(history.migrations), "show migrations" },
	{ 'n', "next", NULL, reel_option_flag, FIELD(history.next), "show the task that runs next" },
	{ 0, "state", NULL, reel_option_flag, FIELD(style.state), "show the state that a task leaves the CPU in" },
	{ 'g', "call-graph", NULL, reel_option_unflag, FIELD(no_stacks), NULL },
	{ 0, "no-call-graph", NULL, reel_option_flag, FIELD(no_stacks), "leave out the stacks" },
	{ 0, "max-stack", "N", reel_option_unsigned, FIELD(style.max_stack),
	  "show N frames of each stack (default 5)" },
	{ 'p', NULL, "LIST", reel_option_string, FIELD(pid), "as --pid" },
	{ 't', NULL, "LIST", reel_option_string, FIELD(tid), "as --tid" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output), "write to FILE instead of standard output" },
	{ 'v', "verbose", NULL, reel_option_ignore, 0, NULL },
	{ 'V', "cpu-visual", NULL, reel_option_refuse, 0, "'perfreel sched map' shows who runs where" },
	{ 'I', "idle-hist", NULL, reel_option_refuse, 0,
	  "-s sums each CPU's idle time; perf sched reads the same file" },
	{ 'k', "vmlinux", NULL, reel_option_refuse, 0, "name the kernel's symbols with --kallsyms or --symfs" },
	{ 0 },
};

struct printer {
	const struct reel_timehist_style *style; // Borrowed.
	struct reel_outfile *file;		 // Owned.
	struct reel_buffer text;
};

static void printer_release(struct printer *printer)
{
	reel_outfile_free(printer->file);
	reel_buffer_release(&printer->text);
}

static struct reel_error *print_line(void *context, const struct reel_timehist_line *line)
{
	struct printer *printer = context;
	reel_timehist_print_line(printer->style, line, &printer->text);
	return NULL;
}

static struct reel_error *flush(void *context)
{
	struct printer *printer = context;
	if (printer->style->resolver)
		REEL_TRY(reel_resolver_check(printer->style->resolver));
	if (printer->text.size)
		reel_console_clear();
	return reel_io_flush(printer->file->fd, printer->file->name, &printer->text);
}

static struct reel_error *scan_whole(struct reel_reading *reading)
{
	return reel_timehist_scan(reading->recording);
}

static struct reel_error *print_history(struct reel_reading *reading, struct arguments *arguments)
{
	REEL_AUTO(reel_resolver) resolver = NULL;
	if (!arguments->no_stacks)
		REEL_TRY_ALLOC(resolver = reel_resolver_new(reading->symbols));
	struct reel_timehist_style style = arguments->style;
	style.resolver = resolver;
	style.recording = reading->recording;
	REEL_LOCAL(printer) printer = { .style = &style };
	REEL_TRY(reel_text_output_open(reading, arguments->output, &printer.file));
	struct reel_timehist_options history = arguments->history;
	history.context = &printer;
	history.flush = flush;
	if (!arguments->summary_only) {
		history.line = print_line;
		reel_timehist_print_heading(&style, &printer.text);
	}

	REEL_LOCAL(reel_timehist_summary) summary = { 0 };
	REEL_TRY(reel_timehist_run(reading->query, &history, &summary));
	if (arguments->summary_only || arguments->with_summary)
		reel_timehist_print_summary(&summary, &printer.text);
	REEL_TRY(flush(&printer));
	return reel_text_output_finish(reading, printer.file);
}

extern const struct reel_command reel_command_timehist;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct arguments arguments = { .style.max_stack = DEFAULT_MAX_STACK };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS, .prepare = scan_whole };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_timehist, options, &arguments, argc, argv));
	if ((arguments.pid && reading.selection.pid) || (arguments.tid && reading.selection.tid))
		return reel_error_new(REEL_ERR_USAGE, "-p is --pid and -t is --tid; give one list, with commas");
	reading.selection.pid = arguments.pid ? arguments.pid : reading.selection.pid;
	reading.selection.tid = arguments.tid ? arguments.tid : reading.selection.tid;
	REEL_TRY(reel_reading_open(&reading));
	return print_history(&reading, &arguments);
}

const struct reel_command reel_command_timehist = {
	.name = "timehist",
	.summary = "the scheduler's history: wait time, delay and run time at each switch",
	.usage = "[OPTIONS] [FILE...]",
	.details =
		"Each line is a task leaving a CPU. Its wait time runs from its previous switch until it got this CPU,\n"
		"and its delay is the part of that in which it was runnable. A time that the recording does not tell,\n"
		"as at a task's first switch or after a loss, shows as 0.",
	.examples = "perfreel record -a -e sched:sched_switch,sched:sched_waking -- sleep 5 && perfreel timehist -S\n"
		    "perfreel record --span wakeup -- ./server && perfreel timehist --state --wakeups\n"
		    "perfreel timehist --comm postgres --time +2s,+3s",
	.run = run,
};
