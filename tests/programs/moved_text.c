/* moved_text [wait]: copies a function into anonymous memory at its own address, as for huge pages, and runs it. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PIECE = 65536 };

static volatile long total;

__attribute__((noinline, aligned(PIECE))) void moved(void)
{
	for (long i = 0; i < 1000000; i++)
		total += i;
}

__attribute__((aligned(PIECE))) int main(int argc, char **argv)
{
	(void)argv;
	void *copy = mmap(NULL, PIECE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return 1;
	memcpy(copy, (void *)moved, PIECE);
	if (mremap(copy, PIECE, PIECE, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)moved) == MAP_FAILED ||
	    mprotect((void *)moved, PIECE, PROT_READ | PROT_EXEC))
		return 1;
	puts("moved");
	fflush(stdout);
	while (argc > 1 || clock() < CLOCKS_PER_SEC / 20)
		moved();
	return 0;
}
