/* Sleeps once in a child, and then spins in a function that is inlined into another. */
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SPIN_CLOCKS (CLOCKS_PER_SEC / 10)

static inline __attribute__((always_inline)) void inner(volatile long *sum)
{
	for (int i = 0; i < 1000000; i++)
		*sum += i;
}

__attribute__((noinline)) void outer(void)
{
	volatile long sum = 0;
	inner(&sum);
}

int main(void)
{
	if (fork() == 0)
		return usleep(1000);
	while (clock() < SPIN_CLOCKS)
		outer();
	return wait(NULL) < 0;
}
