/* perfreel info */
#include "cli/console.h"
#include "cli/reading.h"
#include "os/io.h"
#include "os/outfile.h"
#include "text/info.h"

struct settings {
	bool json, verbose;
	const char *output;
};

static const struct reel_option options[] = {
	{ 0, "json", NULL, reel_option_flag, offsetof(struct settings, json), "print one JSON object" },
	{ 'v', "verbose", NULL, reel_option_flag, offsetof(struct settings, verbose),
	  "list every CPU, mark, attr, feature and build id" },
	{ 'o', "output", "FILE", reel_option_string, offsetof(struct settings, output), "write the text to FILE" },
	{ 0 },
};

extern const struct reel_command reel_command_info;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct settings settings = { .output = "-" };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_CHECK };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_info, options, &settings, argc, argv));
	// The description of the damage is what this command is for, so --strict fails only after it.
	bool strict = reading.strict;
	reading.strict = false;
	REEL_TRY(reel_reading_open(&reading));
	reading.strict = strict;
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_reading_check_output(&reading, settings.output));
	REEL_TRY(reel_outfile_create(settings.output, &output));
	REEL_LOCAL(reel_summary) summary = { 0 };
	REEL_TRY(reel_summary_make(reading.query, &summary));

	REEL_LOCAL(reel_buffer) text = { 0 };
	if (settings.json)
		reel_info_json(reading.recording, &summary, &text);
	else
		reel_info_print(reading.recording, &summary, settings.verbose, &text);
	reel_console_clear();
	REEL_TRY(reel_io_flush(output->fd, output->name, &text));
	REEL_TRY(reel_outfile_commit(output));
	return reel_reading_finish(&reading);
}

const struct reel_command reel_command_info = {
	.name = "info",
	.summary = "say what a recording holds, and whether it is whole",
	.usage = "[OPTIONS] [FILE...]",
	.details =
		"Shows the header, the events, the time range, each CPU's coverage, losses, throttling, damage, marks\n"
		"and the cause of a snapshot. With selectors, it counts what they keep.\n",
	.examples = "perfreel info perf.data\n"
		    "perfreel info --strict perf.data >/dev/null    # fails if it is damaged or unfinished\n"
		    "perfreel info --json --comm postgres --time -5s, | jq .samples\n",
	.run = run,
};
