/* Spends three parts of its CPU time under heavy and one under light, the latter through a recursion. */
#include <time.h>

static volatile unsigned long sink;

static __attribute__((noinline)) void spin(long milliseconds)
{
	for (clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (int i = 0; i < 100000; i++)
			sink++;
}

static __attribute__((noinline)) void recurse(int depth)
{
	if (depth)
		recurse(depth - 1);
	else
		spin(60);
}

static __attribute__((noinline)) void light(void)
{
	recurse(4);
}

static __attribute__((noinline)) void heavy(void)
{
	spin(180);
}

int main(void)
{
	heavy();
	light();
	return 0;
}
