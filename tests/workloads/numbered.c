/*
 * numbered COUNT [RATE]: calls lseek(-1, n, 0) for each n from 0, at most RATE times a second, and moves between the
 * CPUs. Stops early at SIGTERM. Prints how many calls it made, and in how many seconds.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BURST = 256, CALLS_PER_CPU = 16384 };

static volatile sig_atomic_t is_told_to_stop;

static void stop(int number)
{
	is_told_to_stop = number;
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void move_on(const cpu_set_t *allowed)
{
	int cpu = sched_getcpu();
	do
		cpu = (cpu + 1) % CPU_SETSIZE;
	while (!CPU_ISSET(cpu, allowed));
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof one, &one);
	sched_setaffinity(0, sizeof *allowed, allowed);
}

/** After a stall it makes up for a little only, so that the rate is never far above the one asked for. */
static double pace(double due, double rate)
{
	double time = now(), wait = due - time;
	if (wait > 0)
		nanosleep(&(struct timespec){ (time_t)wait, (long)((wait - (double)(time_t)wait) * 1e9) }, NULL);
	return (wait < -0.01 ? time : due) + BURST / rate;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000, made = 0;
	double rate = argc > 2 ? strtod(argv[2], NULL) : 0, start = now(), due = start;
	cpu_set_t allowed;
	if (sched_getaffinity(0, sizeof allowed, &allowed))
		return 1;
	signal(SIGTERM, stop);
	for (; made < count && !is_told_to_stop; made++) {
		if (rate > 0 && made % BURST == 0)
			due = pace(due, rate);
		if (made % CALLS_PER_CPU == CALLS_PER_CPU - 1)
			move_on(&allowed);
		lseek(-1, made, SEEK_SET);
	}
	printf("%ld %f\n", made, now() - start);
	return 0;
}
