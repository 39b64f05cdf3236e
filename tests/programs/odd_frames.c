/* odd_frames noreturn|signal: spins under a caller that ends in its call, or in a signal handler. */
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile long total;

static inline __attribute__((always_inline)) void spin(void)
{
	volatile char frame[300] = { 0 };
	while (clock() < CLOCKS_PER_SEC / 20) { // NOLINT(bugprone-signal-handler): raise() delivers it.
		for (long i = 0; i < 500000; i++)
			total += frame[0];
	}
}

__attribute__((noinline, noreturn)) void serve(void)
{
	spin();
	_exit(0);
}

__attribute__((noinline)) void real_caller(void)
{
	total++;
	serve();
}

__attribute__((noinline)) void never_called(void)
{
	total--;
}

void on_signal(int number)
{
	total += number;
	spin();
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "noreturn"))
		real_caller();
	signal(SIGUSR1, on_signal);
	return raise(SIGUSR1);
}
