/*
 * one_code NAME anonymous|unlinked [COMMAND...]: runs generated code at a fixed address, under that name in a perf map
 * that it starts anew and whose last line has no newline. Then it becomes the command.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 65536, ADDRESS = 0x10000000 };

#ifdef __aarch64__
static const uint32_t count_down[] = { 0x71000400, 0x54ffffe1, 0xd65f03c0 }; // subs w0, w0, 1; b.ne; ret
#else
static const uint8_t count_down[] = { 0xff, 0xcf, 0x75, 0xfc, 0xc3 }; // dec edi; jnz; ret
#endif

int main(int argc, char **argv)
{
	char path[32];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = argc > 2 ? fopen(path, "w") : NULL;
	if (!map || fprintf(map, "%x %zx %s", ADDRESS, sizeof count_down, argv[1]) < 0 || fclose(map))
		return 1;
	FILE *file = strcmp(argv[2], "unlinked") ? NULL : tmpfile();
	if (file && ftruncate(fileno(file), SIZE))
		return 1;
	char *code =
		mmap((void *)ADDRESS, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, // NOLINT(performance-no-int-to-ptr)
		     MAP_FIXED | (file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS), file ? fileno(file) : -1, 0);
	if (code == MAP_FAILED)
		return 1;
	memcpy(code, count_down, sizeof count_down);
	__builtin___clear_cache(code, code + sizeof count_down);
	for (clock_t end = clock() + CLOCKS_PER_SEC / 8; clock() < end;)
		((void (*)(int))code)(1000000);
	printf("%d\n", getpid());
	fflush(stdout);
	return argc > 3 && execvp(argv[3], argv + 3);
}
