/* perfreel sched: perf's subcommands, as fronts on record, script and the scheduler's history. */
#include "cli/console.h"
#include "cli/text_output.h"
#include "os/io.h"
#include "text/sched_text.h"

extern const struct reel_command reel_command_sched, reel_command_record, reel_command_script, reel_command_timehist;

struct request {
	struct reel_sched_latency_style latency;
	struct reel_sched_map map;
	const char *output, *cpus;
	struct reel_outfile *file; // Owned.
	struct reel_buffer text;
};

static void request_release(struct request *request)
{
	reel_sched_map_release(&request->map);
	reel_outfile_free(request->file);
	reel_buffer_release(&request->text);
}

#define FIELD(member) offsetof(struct request, member)

static const struct reel_option options[] = {
	{ 's', "sort", "KEYS", reel_option_string, FIELD(latency.sort),
	  "latency: by runtime, switch, avg, max or pid (default avg,max,switch,runtime)" },
	{ 'p', "pids", NULL, reel_option_flag, FIELD(latency.by_thread),
	  "latency: a row for each thread, not for each name" },
	{ 0, "compact", NULL, reel_option_flag, FIELD(map.is_compact), "map: columns only for the CPUs that switch" },
	{ 'o', "output", "FILE", reel_option_string, FIELD(output), "write to FILE instead of standard output" },
	{ 0, "cpus", "LIST", reel_option_string, FIELD(cpus), NULL },
	{ 0, "CPU", "LIST", reel_option_string, FIELD(cpus), NULL },
	{ 'v', "verbose", NULL, reel_option_ignore, 0, NULL },
	{ 0, "color-pids", "LIST", reel_option_ignore, 0, NULL },
	{ 0, "color-cpus", "LIST", reel_option_ignore, 0, NULL },
	{ 0 },
};

static struct reel_error *print_switch(void *context, const struct reel_timehist_line *line)
{
	struct request *request = context;
	return reel_sched_map_print(&request->map, line, &request->text);
}

static struct reel_error *flush(void *context)
{
	struct request *request = context;
	return reel_io_flush(request->file->fd, request->file->name, &request->text);
}

static struct reel_error *scan(struct reel_reading *reading)
{
	return reel_timehist_scan(reading->recording);
}

static struct reel_error *print_history(bool is_map, int argc, char **argv)
{
	REEL_LOCAL(reel_reading) reading = { .prepare = scan };
	REEL_LOCAL(request) request = { 0 };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_sched, options, &request, argc, argv));
	REEL_TRY(reel_sched_latency_check(&request.latency));
	reading.selection.cpu = request.cpus ? request.cpus : reading.selection.cpu;
	REEL_TRY(reel_reading_open(&reading));
	REEL_TRY(reel_text_output_open(&reading, request.output, &request.file));
	const struct reel_timehist_options history = {
		.next = is_map, .line = is_map ? print_switch : NULL, .flush = flush, .context = &request
	};
	REEL_LOCAL(reel_timehist_summary) summary = { 0 };
	REEL_TRY(reel_timehist_run(reading.query, &history, &summary));
	if (!is_map)
		REEL_TRY(reel_sched_latency_print(&summary, &request.latency, &request.text));
	reel_console_clear();
	REEL_TRY(flush(&request));
	return reel_text_output_finish(&reading, request.file);
}

/* As in perf, three letters are enough. */
static bool is_subcommand(const char *word, const char *name)
{
	return strlen(word) >= strlen("map") && strncmp(word, name, strlen(word)) == 0;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	int at = 1; // Options may come before the subcommand.
	while (at < argc && argv[at][0] == '-')
		at += 1 + (strcmp(argv[at], "-i") == 0 || strcmp(argv[at], "--input") == 0);
	const char *word = at < argc ? argv[at] : "";
	REEL_LOCAL_VEC(const char *) words = { 0 };
	REEL_TRY_ALLOC(reel_vec_push(&words, word));
	bool is_record = is_subcommand(word, "record");
	if (is_record)
		REEL_TRY_ALLOC(reel_vec_push(&words, "-a") &&
			       reel_vec_push(&words,
					     "-esched:sched_switch,sched:sched_stat_runtime,sched:sched_process_fork,"
					     "sched:sched_wakeup_new,sched:sched_migrate_task,sched:sched_waking"));
	for (int i = 1; i <= argc; i++)
		REEL_TRY_ALLOC(i == at || reel_vec_push(&words, argv[i]));
	if (at == argc)
		REEL_TRY_ALLOC(reel_vec_push(&words, NULL));
	int count = (int)words.count - 1;
	char **rest = (char **)words.items;
	if (is_record)
		return reel_command_record.run(count, rest, status);
	if (is_subcommand(word, "timehist"))
		return reel_command_timehist.run(count, rest, status);
	if (is_subcommand(word, "script"))
		return reel_command_script.run(count, rest, status);
	if (is_subcommand(word, "latency") || is_subcommand(word, "map") ||
	    (!*word && argc > 1 && strcmp(argv[1], "--help") == 0))
		return print_history(is_subcommand(word, "map"), count, rest);
	return reel_error_new(REEL_ERR_USAGE,
			      "say sched record, latency, map, timehist or script; for anything else, use perf");
}

const struct reel_command reel_command_sched = {
	.name = "sched",
	.summary = "record the scheduler, and print its latency, map or timehist",
	.usage = "record|latency|map|timehist|script [OPTIONS]",
	.details =
		"record takes the scheduler's events on all CPUs, with the options of 'perfreel record'. timehist and\n"
		"script are those commands. latency sums each task's waits for a CPU, and map shows who runs where.",
	.examples = "perfreel sched record -- sleep 1\n"
		    "perfreel sched latency --sort max\n"
		    "perfreel sched map --compact",
	.is_for_perf_scripts = true,
	.run = run,
};
