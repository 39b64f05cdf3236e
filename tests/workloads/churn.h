/* What the churn programs share: work that says in a log where it ran, under which name, and when. */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CHURN_SPINS 4000000 // Over a millisecond, so that each spell is sampled.

/** Each is padded, so that all addresses a little past its start are its own. */
#define CHURN_WORK(name)                                                                                               \
	__attribute__((noinline, aligned(256))) void name(void)                                                        \
	{                                                                                                              \
		for (volatile int spin = 0; spin < CHURN_SPINS; spin++)                                                \
			continue;                                                                                      \
	}

static inline unsigned long long churn_now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (unsigned long long)time.tv_sec * 1000000000 + (unsigned long long)time.tv_nsec;
}

/** Logs "TID START END ADDRESS COMM FILE FUNCTION" to standard output, in one write. */
static inline void churn_run(void (*work)(void), const char *file, const char *function)
{
	char comm[16] = "";
	prctl(PR_GET_NAME, comm);
	unsigned long long start = churn_now();
	work();
	unsigned long long end = churn_now();
	dprintf(STDOUT_FILENO, "%ld %llu %llu %llu %s %s %s\n", syscall(SYS_gettid), start, end,
		(unsigned long long)(uintptr_t)work, comm, file, function);
}

/** The path of a file beside this program. It lasts until the next call. */
static inline const char *churn_neighbour(const char *name)
{
	static char path[8192];
	ssize_t length = readlink("/proc/self/exe", path, sizeof path / 2);
	if (length <= 0)
		exit(1);
	path[length] = '\0';
	char *base = strrchr(path, '/') + 1;
	snprintf(base, sizeof path / 2, "%s", name);
	return path;
}

/** The two libraries have one size, so each takes the address that the other left. */
static inline void churn_in_library(unsigned which)
{
	const char *file = which % 2 ? "libchurn_odd.so" : "libchurn_even.so";
	const char *function = which % 2 ? "odd_work" : "even_work";
	void *library = dlopen(churn_neighbour(file), RTLD_NOW);
	void *work = library ? dlsym(library, function) : NULL;
	if (!work)
		exit(1);
	churn_run((void (*)(void))work, file, function);
	dlclose(library);
}
