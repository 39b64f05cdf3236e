#include "os/host_clock.h"

#include <pthread.h>

#include "base/units.h"
#include "os/pseudo.h"

/** A namespace's offsets are fixed once it has a process, so they are read once. */
static int64_t monotonic_offset, boottime_offset;

static int64_t offset_in(char *text, const char *clock)
{
	char *line = text ? strstr(text, clock) : NULL;
	if (!line)
		return 0;
	int64_t seconds = strtoll(line + strlen(clock), &line, 10);
	return seconds * (int64_t)REEL_SECONDS(1) + strtoll(line, NULL, 10);
}

static void read_offsets(void)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	char *text = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/self/timens_offsets");
	monotonic_offset = offset_in(text, "monotonic");
	boottime_offset = offset_in(text, "boottime");
}

uint64_t reel_host_clock_now(clockid_t id)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_offsets);
	int64_t offset = id == CLOCK_BOOTTIME				    ? boottime_offset :
			 id == CLOCK_MONOTONIC || id == CLOCK_MONOTONIC_RAW ? monotonic_offset :
									      0;
	return reel_clock_now(id) - (uint64_t)offset;
}
