/* Recordings in all forms, through the reading commands. The first byte picks the command, and whether it is a pipe. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/options.h"
#include "fuzz.h"
#include "os/io.h"

#define REEL_COMMAND(name) extern const struct reel_command reel_command_##name;
#include "commands.inc"

#define NO_FILES "--symfs", "/nonexistent", "--buildid-dir", "/nonexistent"
#define DISCARD "-o", "/dev/null"

enum { MOST_WORDS = 12, PIPE_BIT = 0x80, PIPE_SIZE = 65536 };

static const struct {
	const struct reel_command *command;
	const char *words[MOST_WORDS];
} uses[] = {
	{ &reel_command_info, { "--json" } },
	{ &reel_command_info, { "--time", "10%,90%" } },
	{ &reel_command_report, { NO_FILES } },
	{ &reel_command_report, { NO_FILES, "--children", "-g", "--json" } },
	{ &reel_command_dump, { NULL } },
	{ &reel_command_script, { NO_FILES, "-F", "-trace", "--show-task-events" } },
	{ &reel_command_cut, { DISCARD } },
	{ &reel_command_cut, { DISCARD, "--time", "+1us,", "-z" } },
	{ &reel_command_repair, { DISCARD } },
	{ &reel_command_inject, { DISCARD, "--span", "offcpu" } },
	{ &reel_command_latency, { "--span", "gap = delta any(@tid)" } },
	{ &reel_command_timehist, { NULL } },
	{ &reel_command_export, { NO_FILES, "--format", "pprof", DISCARD } },
	{ &reel_command_export, { NO_FILES, "--format", "perfetto", DISCARD } },
	{ &reel_command_export, { NO_FILES, "--format", "firefox", DISCARD } },
	{ &reel_command_view, { NO_FILES, DISCARD } },
};

static int open_input(const uint8_t *data, size_t size, bool as_pipe)
{
	int ends[2] = { -1, -1 };
	if (as_pipe ? pipe(ends) != 0 : (ends[0] = ends[1] = memfd_create("input", 0)) < 0)
		abort();
	if (!reel_fuzz_passes(reel_io_write(ends[1], "the input", data, size)))
		abort();
	if (as_pipe)
		close(ends[1]);
	return ends[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	REEL_AUTO_CLOSE int fd = open_input(data + 1, size - 1, data[0] & PIPE_BIT && size <= PIPE_SIZE);
	char path[48];
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	size_t use = (data[0] & ~PIPE_BIT) % REEL_COUNT(uses);
	const char *words[MOST_WORDS + 4] = { uses[use].command->name, "-j1", path };
	int count = 3, status = 0;
	for (const char *const *word = uses[use].words; *word; word++)
		words[count++] = *word;
	reel_fuzz_passes(uses[use].command->run(count, (char **)words, &status));
	return 0;
}
