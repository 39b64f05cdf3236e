#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "analysis/critical_path/cause_samples.h"
#include "cli/console.h"
#include "cli/explain_live.h"
#include "cli/explaining.h"
#include "os/io.h"
#include "os/outfile.h"
#include "text/explain_json.h"
#include "text/explain_text.h"

enum { MOST_CASES = 10000, BACKGROUND_PRIORITY = 10 };
#define DEFAULT_DURATION REEL_SECONDS(2)

struct arguments {
	const char *output, *attach, *keep;
	uint64_t duration;
	unsigned worst;
	bool json, beside;
	struct reel_words_list waits;
};

static void arguments_release(struct arguments *arguments)
{
	reel_vec_release(&arguments->waits);
}

static struct reel_error *add_wait_rule(void *field, const char *value)
{
	REEL_TRY(reel_wait_rule_check(value));
	return reel_option_list(field, value);
}

static struct reel_error *set_worst(void *field, const char *value)
{
	REEL_TRY(reel_option_unsigned(field, value));
	unsigned worst = *(unsigned *)field;
	return worst && worst <= MOST_CASES ? NULL : reel_error_new(REEL_ERR_USAGE, "expected 1 to %d", MOST_CASES);
}

#define FIELD(member) offsetof(struct arguments, member)

static const struct reel_option options[] = {
	{ 'w', "worst", "N", set_worst, FIELD(worst),
	  "explain the N longest of each recording (default: 1 span, or 3 stalls)" },
	{ 0, "attach", "PID", reel_option_string, FIELD(attach), "record these running processes, and explain them" },
	{ 0, "for", "TIME", reel_option_duration, FIELD(duration), "how long --attach records (default 2s)" },
	{ 0, "keep", "FILE", reel_option_string, FIELD(keep), "keep the recording of --attach or of a command" },
	{ 0, "wait", "KIND=FUNCTION", add_wait_rule, FIELD(waits),
	  "what a wait in FUNCTION or syscall:NAME is for, such as lock or work; repeatable" },
	{ 0, "beside", NULL, reel_option_flag, FIELD(beside),
	  "write the text to FILE.txt, at low priority, as record --explain does" },
	{ 0, "json", NULL, reel_option_flag, FIELD(json), "print one JSON object" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output),
	  "also write the causes to FILE, as samples for 'report'" },
	{ 0 },
};

extern const struct reel_command reel_command_explain;

/** The recorder gets the spans and the rules for waits too. */
static struct reel_error *record(struct reel_reading *reading, const struct arguments *arguments,
				 struct reel_live_recording *live)
{
	__attribute__((cleanup(reel_vec_auto_free))) struct reel_words_list more = { 0 };
	REEL_EACH(span, &reading->spans)
		REEL_TRY_ALLOC(reel_vec_push(&more, "--span") && reel_vec_push(&more, *span));
	REEL_EACH(rule, &arguments->waits)
		REEL_TRY_ALLOC(reel_vec_push(&more, "--wait") && reel_vec_push(&more, *rule));
	live->more = more.items;
	live->more_words = more.count;
	live->pids = arguments->attach;
	live->duration = arguments->duration ? arguments->duration : DEFAULT_DURATION;
	live->keep_as = arguments->keep;
	live->frees_output = arguments->json || (arguments->output && !strcmp(arguments->output, "-"));
	REEL_TRY(reel_live_recording_make(live));
	return reel_option_list(&reading->inputs, live->path);
}

static struct reel_error *check(const struct reel_reading *reading, const struct arguments *arguments, bool has_command)
{
	if ((arguments->attach != NULL) + has_command + (reading->inputs.count > 0) > 1)
		return reel_error_new(REEL_ERR_USAGE, "give recordings, --attach or a command, and only one of them");
	if (arguments->duration && !arguments->attach)
		return reel_error_new(REEL_ERR_USAGE, "--for goes with --attach; in a recording, choose with --time");
	if (arguments->keep && !arguments->attach && !has_command)
		return reel_error_new(REEL_ERR_USAGE, "--keep goes with --attach or a command");
	if (arguments->beside &&
	    (reading->inputs.count != 1 || arguments->json || !strcmp(reading->inputs.items[0], "-")))
		return reel_error_new(REEL_ERR_USAGE, "--beside takes one recording, and writes text");
	if (reading->selection.event)
		return reel_error_new(REEL_ERR_USAGE, "explain reads all events; choose a span with --span");
	if (arguments->json && arguments->output && !strcmp(arguments->output, "-"))
		return reel_error_new(REEL_ERR_USAGE, "--json and -o - cannot both have standard output");
	return NULL;
}

static struct reel_error *write_beside(const char *path, struct reel_buffer *text)
{
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_text(&name, path);
	while (name.size > 1 && name.data[name.size - 1] == '/')
		name.size--;
	reel_buffer_text(&name, ".txt");
	REEL_TRY(reel_buffer_check(&name));
	REEL_AUTO(reel_outfile) file = NULL;
	// This replaces a link or a FIFO of that name, which someone else may have put there.
	REEL_TRY(reel_outfile_create_in(AT_FDCWD, reel_buffer_string(&name), &file));
	REEL_TRY(reel_io_flush(file->fd, file->name, text));
	return reel_outfile_commit(file);
}

static struct reel_error *write_results(const struct reel_explanation *explanation, const struct arguments *arguments,
					const char *input)
{
	if (arguments->output) {
		REEL_AUTO(reel_outfile) file = NULL;
		REEL_TRY(reel_outfile_create(arguments->output, &file));
		REEL_TRY(reel_cause_samples_write(explanation, file->fd, file->name, file->is_stream));
		REEL_TRY(reel_outfile_commit(file));
		if (!strcmp(arguments->output, "-"))
			return NULL;
	}
	REEL_LOCAL(reel_buffer) text = { 0 };
	(arguments->json ? reel_explanation_json : reel_explanation_print)(explanation, &text);
	reel_console_clear();
	return input ? write_beside(input, &text) : reel_io_flush(STDOUT_FILENO, "standard output", &text);
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	REEL_LOCAL(arguments) arguments = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS | REEL_READING_SPANS };
	int own = 1;
	while (own < argc && strcmp(argv[own], "--") != 0)
		own++;
	REEL_LOCAL(reel_live_recording) live = { .command = (const char *const *)argv + own + 1,
						 .command_words = own < argc ? (size_t)(argc - own - 1) : 0 };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_explain, options, &arguments, own, argv));
	if (own < argc && !live.command_words)
		return reel_error_new(REEL_ERR_USAGE, "a command must follow --");
	REEL_TRY(check(&reading, &arguments, live.command_words));
	struct reel_explain_options wanted = { .worst = arguments.worst,
					       .rules = { arguments.waits.items, arguments.waits.count } };
	if (arguments.attach || live.command_words) {
		REEL_TRY(record(&reading, &arguments, &live));
		if (!reading.spans.count && !reading.selection.tid)
			wanted.subject = arguments.attach ? REEL_EXPLAIN_THREADS : REEL_EXPLAIN_COMMAND;
		*status = live.status;
	}
	const char *input = arguments.beside && reading.inputs.count ? reading.inputs.items[0] : NULL;
	if (arguments.beside && getpriority(PRIO_PROCESS, 0) < BACKGROUND_PRIORITY)
		setpriority(PRIO_PROCESS, 0, BACKGROUND_PRIORITY);
	REEL_LOCAL(reel_explanation) explanation = { 0 };
	REEL_TRY(reel_explain_inputs(&reading, wanted, arguments.output, &explanation));
	return write_results(&explanation, &arguments, input);
}

const struct reel_command reel_command_explain = {
	.name = "explain",
	.summary = "name the thread and the function that caused a stall",
	.usage = "[OPTIONS] [FILE... | FOLDER | --attach PID | -- COMMAND...]",
	.details =
		"Splits a slow span, a stretch of a thread or a whole command into its causes, following wake-ups\n"
		"through other threads and processes. Without options it takes the span that fired the snapshot, else\n"
		"the longest stored span, else the worst stalls. With --tid and no --span it takes that thread's time.\n"
		"Several recordings are grouped by cause. 'perfreel record --explain' records all that it needs; in\n"
		"other recordings with scheduler events, what they do not show is 'unknown'.",
	.examples = "perfreel explain out/perf.data.2026013114300512\n"
		    "perfreel explain out/\n"
		    "perfreel explain --span req --worst 3\n"
		    "perfreel explain --tid 42 --time +1s,+2s\n"
		    "perfreel explain --attach 1234 --for 5s\n"
		    "perfreel explain -- make",
	.run = run,
};
