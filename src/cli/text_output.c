#include "cli/text_output.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/console.h"
#include "os/io.h"
#include "text/header_text.h"

/** No progress line is shown while the text goes to a terminal or to a pipe, where a pager may be showing it. */
static void hush_progress(struct reel_reading *reading, int fd)
{
	static struct reel_observer without_progress;
	struct stat status;
	if (reading->progress || !(isatty(fd) || (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))))
		return;
	without_progress = *reel_console();
	without_progress.progress = NULL;
	reading->recording->observer = &without_progress;
	reel_console_clear();
}

struct reel_error *reel_text_output_open(struct reel_reading *reading, const char *path, struct reel_outfile **output)
{
	if (path)
		REEL_TRY(reel_reading_check_output(reading, path));
	REEL_TRY(reel_outfile_create(path ? path : "-", output));
	hush_progress(reading, (*output)->fd);
	return NULL;
}

struct reel_error *reel_text_output_headers(const struct reel_reading *reading, const struct reel_outfile *output)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_EACH(part, &reading->recording->parts)
		reel_header_print(part->input, &text);
	return reel_io_flush(output->fd, output->name, &text);
}

struct reel_error *reel_text_output_finish(struct reel_reading *reading, struct reel_outfile *output)
{
	REEL_TRY(reel_reading_finish(reading));
	return reel_outfile_commit(output);
}
