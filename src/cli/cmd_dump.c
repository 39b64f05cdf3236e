/* perfreel dump */
#include "cli/text_output.h"
#include "text/dump.h"

struct settings {
	struct reel_dump_options dump;
	const char *output;
};

static struct reel_error *set_order(void *field, const char *value)
{
	bool in_file_order = strcmp(value, "file") == 0;
	if (!in_file_order && strcmp(value, "time") != 0)
		return reel_error_new(REEL_ERR_USAGE, "expected time or file, not '%s'", value);
	*(bool *)field = in_file_order;
	return NULL;
}

#define DUMP(member) offsetof(struct settings, dump.member)

static const struct reel_option options[] = {
	{ 0, "order", "time|file", set_order, DUMP(in_file_order), "the order of the records (default: time)" },
	{ 0, "file-order", NULL, reel_option_flag, DUMP(in_file_order), NULL },
	{ 0, "disable-order", NULL, reel_option_flag, DUMP(in_file_order), NULL },
	{ 0, "type", "LIST", reel_option_string, DUMP(types), "only these types of record, such as COMM,MMAP*" },
	{ 'G', "hide-call-graph", NULL, reel_option_flag, DUMP(hide_stacks),
	  "count call chains and branches, but do not list them" },
	{ 'x', "hex", NULL, reel_option_flag, DUMP(show_bytes), "follow each record by its bytes" },
	{ 'o', "output", "FILE", reel_option_string, offsetof(struct settings, output), "write the text to FILE" },
	{ 0 },
};

extern const struct reel_command reel_command_dump;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct settings settings = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_STREAM };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_dump, options, &settings, argc, argv));
	REEL_TRY(reel_reading_open(&reading));
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_text_output_open(&reading, settings.output, &output));
	REEL_TRY(reel_dump_write(reading.query, &settings.dump, output->fd));
	return reel_text_output_finish(&reading, output);
}

const struct reel_command reel_command_dump = {
	.name = "dump",
	.summary = "print every record, with its CPU, time and offset",
	.usage = "[OPTIONS] [FILE...]",
	.details =
		"Each line has the CPU if it was recorded, the time in ns, the offset in the file, the size and the\n"
		"decoded fields, as perf report -D shows them. Records are shown as they are stored.\n",
	.examples = "perfreel dump perf.data | less\n"
		    "perfreel dump --order file --type 'COMM,FORK,EXIT,MMAP*' --pid 4711\n"
		    "perfreel dump --hex --time 1234.5,1234.501\n",
	.run = run,
};
