/* perfreel cut: a new recording from part of one, or from all of it in another form. */
#include "cli/writing.h"

struct cut {
	struct reel_writing writing;
};

/** As with perf's --switch-output, the unit tells: m is minutes, and M is mebibytes. */
static struct reel_error *parse_every(void *field, const char *value)
{
	struct reel_rewrite_options *options = field;
	const char *unit = *value ? &value[strlen(value) - 1] : "0";
	if (strchr("0123456789", *unit))
		return reel_error_new(REEL_ERR_USAGE, "'%s' needs a unit: 10s for a time, or 100M for a size", value);
	uint64_t *amount = strchr("smhd", *unit) ? &options->every_time : &options->every_size;
	REEL_TRY(amount == &options->every_time ? reel_parse_duration(value, 0, amount) :
						  reel_parse_size(value, amount));
	return *amount ? NULL : reel_error_new(REEL_ERR_USAGE, "it must be more than 0");
}

static const struct reel_option OPTIONS[] = {
	REEL_WRITING_OPTIONS(struct cut),
	{ 0, "every", "TIME|SIZE", parse_every, offsetof(struct cut, writing.rewrite),
	  "split into FILE.0000, FILE.0001 and so on; give it twice for both limits" },
	{ 0 },
};

extern const struct reel_command reel_command_cut;

static void cut_release(struct cut *cut)
{
	reel_writing_release(&cut->writing);
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(cut) cut = { .writing.reading = { .uses = REEL_READING_CUT, .prepare = reel_writing_align } };
	struct reel_reading *reading = &cut.writing.reading;
	REEL_TRY(reel_reading_parse(reading, &reel_command_cut, OPTIONS, &cut, argc, argv));
	REEL_TRY(reel_writing_check(&cut.writing));
	REEL_TRY(reel_reading_open(reading));
	return reel_writing_run(&cut.writing);
}

const struct reel_command reel_command_cut = {
	.name = "cut",
	.summary = "write part of a recording, split it, or convert it",
	.usage = "[OPTIONS] [INPUT...] -o OUTPUT",
	.details =
		"Writes what the selectors keep, sorted by time, with the names and maps that it needs to resolve alone.\n"
		"With no selector, it writes everything: any input becomes one sorted and indexed file, a pipe or a\n"
		"directory, which old and new perf both read.",
	.examples = "perfreel cut --time +10s,+13s -o spike.data\n"
		    "perfreel cut --comm server --event cpu-clock -z -o server.data\n"
		    "perfreel cut --every 100M -i night.data -o part\n"
		    "perfreel cut -i threads.dir -o - | perf script -i -",
	.run = run,
};
