/* Calls that time themselves. For each, the file "times" gets its number, how it ended, and four readings of the clock.
 */
#pragma once

#include <stdio.h>
#include <time.h>

enum { MAX_CALLS = 4096 };

static struct timing {
	long long before, entered, leaving, after;
	int is_unwound;
} timings[MAX_CALLS];
static int call_count;

static inline long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline int new_call(void)
{
	int id = __atomic_fetch_add(&call_count, 1, __ATOMIC_RELAXED);
	timings[id].before = now();
	return id;
}

/** For the calls from `first` on that have not returned. */
static inline void note_unwound(int first, long long left)
{
	for (int id = first; id < call_count; id++) {
		if (timings[id].after)
			continue;
		timings[id].leaving = left;
		timings[id].after = now();
		timings[id].is_unwound = 1;
	}
}

static inline int write_timings(void)
{
	FILE *file = fopen("times", "w");
	for (int id = 0; file && id < call_count; id++)
		fprintf(file, "%d %d %lld %lld %lld %lld\n", id, timings[id].is_unwound, timings[id].before,
			timings[id].entered, timings[id].leaving, timings[id].after);
	return !file || fclose(file);
}
