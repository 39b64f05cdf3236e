/* perfreel merge: one recording from several. */
#include "cli/writing.h"

struct merge {
	struct reel_writing writing;
};

static const struct reel_option OPTIONS[] = {
	REEL_WRITING_OPTIONS(struct merge),
	{ 0, "force", NULL, reel_option_flag, offsetof(struct merge, writing.rewrite.force),
	  "join other hosts, boots or clocks too, and keep their pids apart" },
	{ 0 },
};

extern const struct reel_command reel_command_merge;

static void merge_release(struct merge *merge)
{
	reel_writing_release(&merge->writing);
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(merge) merge = { .writing.reading = { .uses = REEL_READING_CUT, .prepare = reel_writing_align } };
	struct reel_reading *reading = &merge.writing.reading;
	REEL_TRY(reel_reading_parse(reading, &reel_command_merge, OPTIONS, &merge, argc, argv));
	REEL_TRY(reel_writing_check(&merge.writing));
	REEL_TRY(reel_reading_open(reading));
	return reel_writing_run(&merge.writing);
}

const struct reel_command reel_command_merge = {
	.name = "merge",
	.summary = "join recordings into one",
	.usage = "[OPTIONS] INPUT... -o OUTPUT",
	.details =
		"Joins rotated files, overlapping snapshots and separate recordings, in any order and any form. A record\n"
		"that several snapshots hold is written once. Equal events become one, and clocks are aligned through\n"
		"their wall-clock references. Inputs from other hosts or boots are refused without --force.",
	.examples = "perfreel merge perf.data.* -o night.data\n"
		    "perfreel merge cpu.data sched.data --time +5s,+6s -o both.data\n"
		    "perfreel merge --force client.data server.data -z -o request.data",
	.run = run,
};
