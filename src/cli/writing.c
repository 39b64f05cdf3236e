#include "cli/writing.h"

#include "cli/console.h"
#include "rewrite/machines.h"

struct reel_error *reel_option_zstd_level(void *field, const char *value)
{
	uint64_t level = REEL_DEFAULT_ZSTD_LEVEL;
	if (value)
		REEL_TRY(reel_parse_number(value, REEL_MAX_ZSTD_LEVEL, &level));
	*(unsigned *)field = (unsigned)level;
	return NULL;
}

struct reel_error *reel_writing_check(struct reel_writing *writing)
{
	const char *output = writing->rewrite.output;
	if (!output || !*output)
		return reel_error_new(REEL_ERR_USAGE, "name the output with -o FILE, or -o - for standard output");
	bool as_directory = writing->as_directory || output[strlen(output) - 1] == '/';
	if (as_directory && writing->as_pipe)
		return reel_error_new(REEL_ERR_USAGE, "the output cannot be both a pipe and a directory");
	writing->rewrite.form = as_directory ? REEL_FORM_DIRECTORY : writing->as_pipe ? REEL_FORM_PIPE : REEL_FORM_FILE;
	return NULL;
}

struct reel_error *reel_writing_align(struct reel_reading *reading)
{
	return reel_machines_align(reading->recording,
				   REEL_CONTAINER(reading, struct reel_writing, reading)->rewrite.force);
}

void reel_writing_announce(const char *name, uint64_t samples, uint64_t size)
{
	if (strcmp(name, "-") != 0)
		reel_note(reel_console(), "wrote %s: %s sample%s, %s", name, reel_format_count(samples).text,
			  samples == 1 ? "" : "s", reel_format_size(size).text);
}

static void announce(void *context, const char *name, const struct reel_slice *slice)
{
	(void)context;
	reel_writing_announce(name, slice->totals.samples, slice->size);
}

/** With --strict, damage that comes to light on the way must leave no output either. */
static struct reel_error *finish_reading(void *context)
{
	return reel_reading_finish(context);
}

struct reel_error *reel_writing_run(struct reel_writing *writing)
{
	struct reel_rewrite_options options = writing->rewrite;
	const struct reel_selection *selection = &writing->reading.selection;
	options.omits_unsampled = selection->event || selection->where;
	options.approve = options.approve ?: finish_reading;
	if (options.form == REEL_FORM_DIRECTORY) // An unfinished file has no name, but an unfinished directory has.
		reel_console_catch_interrupts();
	options.written = announce;
	options.context = &writing->reading;
	return reel_rewrite(writing->reading.query, &options);
}

void reel_writing_release(struct reel_writing *writing)
{
	reel_reading_release(&writing->reading);
}
