/*
 * spinner SECONDS spins for that much CPU time, in the function that -DSPIN names.
 * spinner 0 spins briefly, says so, and waits for stdin to close.
 * spinner with no argument prints where its functions are, and its maps.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef SPIN
#define SPIN spin
#endif

static volatile unsigned long sink;

__attribute__((noinline)) static void SPIN(void)
{
	for (int i = 0; i < 1000000; i++)
		sink += i;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		printf("%p %p\n", (void *)SPIN, (void *)main);
		FILE *maps = fopen("/proc/self/maps", "r");
		for (int byte; maps && (byte = fgetc(maps)) != EOF;)
			putchar(byte);
		return !maps || fclose(maps);
	}
	double seconds = strtod(argv[1], NULL);
	struct pollfd input = { .fd = 0, .events = POLLIN };
	while ((double)clock() < (seconds ? seconds : 0.1) * CLOCKS_PER_SEC)
		SPIN();
	if (seconds)
		return 0;
	puts("spun");
	fflush(stdout);
	return poll(&input, 1, -1) < 0;
}
