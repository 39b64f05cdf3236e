/* Preloaded: makes allocation number $FAIL_ALLOCATION fail, and at exit prints how many there were if that is 0. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name): glibc's own names.
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static atomic_long made;
static long failing;

static __attribute__((constructor)) void start(void)
{
	const char *number = getenv("FAIL_ALLOCATION");
	failing = number ? strtol(number, NULL, 10) : 0;
	made = 0;
}

static __attribute__((destructor)) void finish(void)
{
	if (!failing)
		fprintf(stderr, "allocations: %ld\n", made + 0);
}

static bool fails(void)
{
	if (++made != failing)
		return false;
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
	return fails() ? NULL : __libc_realloc(old, size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
