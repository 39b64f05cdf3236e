#include "cli/standard_streams.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/console.h"

#define DEFAULT_FILE "perf.data"
#define PATIENCE_MS 2000

static bool is_pipe(int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool reel_stdout_is_pipe(void)
{
	return is_pipe(STDOUT_FILENO);
}

/** tee(2) copies a pipe's first bytes and leaves them in it, for a shell loop that may be reading its lines. */
static bool starts_like_recording(void)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return false;
	REEL_AUTO_CLOSE int from = ends[0], to = ends[1];
	char magic[8];
	return tee(STDIN_FILENO, to, sizeof magic, SPLICE_F_NONBLOCK) == sizeof magic &&
	       read(from, magic, sizeof magic) == sizeof magic &&
	       (!memcmp(magic, "PERFILE2", sizeof magic) || !memcmp(magic, "2ELIFREP", sizeof magic));
}

/* Under ssh or a test runner, standard input is a pipe that stays silent. So the wait has an end if there is a file. */
const char *reel_default_input(void)
{
	if (!is_pipe(STDIN_FILENO))
		return DEFAULT_FILE;
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	if (poll(&input, 1, PATIENCE_MS) > 0)
		return starts_like_recording() ? "-" : DEFAULT_FILE;
	bool has_file = access(DEFAULT_FILE, F_OK) == 0;
	reel_note(reel_console(), "%s",
		  has_file ? "standard input is a silent pipe, so " DEFAULT_FILE " is read; -i - waits for the pipe" :
			     "there is no " DEFAULT_FILE ", so this waits for a recording on standard input");
	return has_file ? DEFAULT_FILE : "-";
}
