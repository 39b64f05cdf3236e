/*
 * deep_calls SECONDS: stacks of known shape, through the kinds of frame that unwinders get wrong.
 *
 *   main > recurse (5 times) > with_alloca > realigned > qsort > compare > leaf
 *   main > interrupted > (a signal) > on_signal > leaf
 *
 * In leaf, outer_inline and inner_inline are inlined. With a second argument it also samples itself to that file.
 */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OWN_FRAME __attribute__((noipa)) static
#define INLINED __attribute__((always_inline)) static inline

static volatile unsigned long sink;

INLINED void inner_inline(void)
{
	for (int i = 0; i < 2000; i++)
		sink += i; // The hot line.
}

INLINED void outer_inline(void)
{
	inner_inline(); // The inner call.
}

OWN_FRAME void leaf(void)
{
	outer_inline(); // The outer call.
}

OWN_FRAME int compare(const void *a, const void *b)
{
	leaf(); // The real call.
	return *(const char *)a - *(const char *)b;
}

OWN_FRAME void realigned(size_t size)
{
	_Alignas(128) char text[64] = "the quick brown fox jumps over the lazy dog";
	char *more = alloca(size);
	qsort(text, strlen(text), 1, compare);
	memcpy(more, text, size % sizeof text);
	sink += more[sink % 2];
}

OWN_FRAME void with_alloca(size_t size)
{
	volatile char *room = alloca(size);
	room[0] = 1;
	realigned(size / 2);
	sink += room[0];
}

OWN_FRAME void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		with_alloca(20 + sink % 2 * 200);
	sink++;
}

OWN_FRAME void on_signal(int number)
{
	for (int i = 0; i < 50; i++)
		leaf();
	sink += number;
}

OWN_FRAME void interrupted(void)
{
	sink += raise(SIGUSR1);
}

__attribute__((weak)) void sample_self(const char *path);

int main(int argc, char **argv)
{
	signal(SIGUSR1, on_signal);
	if (argc > 2 && sample_self)
		sample_self(argv[2]);
	while (argc > 1 && (double)clock() < strtod(argv[1], NULL) * CLOCKS_PER_SEC) {
		recurse(5);
		interrupted();
	}
	return 0;
}
