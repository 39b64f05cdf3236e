/*
 * time_lost SECONDS: reads the clock in a loop, 30 calls and 12 KiB deep, and prints the share of the time that short
 * interruptions took. Longer ones are other tasks' turns on the CPU, and are left out.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define SHORTEST_GAP 1e-6
#define LONGEST_GAP 200e-6

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noipa)) static double measure(int depth, double seconds)
{
	volatile char room[384];
	room[0] = 0;
	if (depth > 1)
		return measure(depth - 1, seconds) + room[0];
	double lost = 0, counted = 0;
	for (double last = now(), end = last + seconds; last < end;) {
		double gap = now() - last;
		last += gap;
		counted += gap < LONGEST_GAP ? gap : 0;
		lost += gap > SHORTEST_GAP && gap < LONGEST_GAP ? gap : 0;
	}
	return lost / counted;
}

int main(int argc, char **argv)
{
	return argc < 2 || printf("%f\n", measure(30, strtod(argv[1], NULL))) < 0;
}
