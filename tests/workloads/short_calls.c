/* short_calls COUNT: calls handle() that often, and prints the nanoseconds of CPU time that a call took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile long sink;

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static __attribute__((noinline)) void note(long value)
{
	sink = value;
}

// It starts with a push, as most functions do. The kernel emulates that instruction, and single-steps most others.
__attribute__((noinline)) long handle(const char *text, long number)
{
	note(*text + number);
	return number;
}

int main(int argc, char **argv)
{
	long count = argc == 2 ? atol(argv[1]) : 0;
	if (count < 1)
		return 2;
	long long start = now();
	for (long i = 0; i < count; i++)
		sink = handle("SELECT balance FROM accounts WHERE id = $1", i);
	printf("%lld\n", (now() - start) / count);
	return 0;
}
