/* two_codes map|dump [memfd]: a tiny JIT. It runs "first" and then "second" at one address, and announces both. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096 };

#ifdef __aarch64__
static const uint32_t count_down[] = { 0x71000400, 0x54ffffe1, 0xd65f03c0 }; // subs w0, w0, 1; b.ne; ret
#else
static const uint8_t count_down[] = { 0xff, 0xcf, 0x75, 0xfc, 0xc3 }; // dec edi; jnz; ret
#endif

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static FILE *open_dump(void)
{
	char path[32];
	snprintf(path, sizeof path, "jit-%d.dump", getpid());
	FILE *file = fopen(path, "w+");
	if (!file || mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
		return NULL;
	const uint32_t header[10] = { 0x4A695444, 1, sizeof header, 0, 0, getpid() };
	fwrite(header, sizeof header, 1, file);
	return file;
}

static void dump_load(FILE *file, const char *name, const void *code, uint64_t index)
{
	const uint32_t header[] = { 0, 56 + strlen(name) + 1 + sizeof count_down };
	const uint64_t words[] = { now(), 0, (uintptr_t)code, (uintptr_t)code, sizeof count_down, index };
	fwrite(header, sizeof header, 1, file);
	fwrite(words, sizeof words, 1, file);
	fwrite(name, strlen(name) + 1, 1, file);
	fwrite(code, sizeof count_down, 1, file);
}

int main(int argc, char **argv)
{
	char path[32];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	int is_dump = argc > 1 && !strcmp(argv[1], "dump"), fd = argc > 2 ? memfd_create("code", 0) : -1;
	FILE *file = is_dump ? open_dump() : fopen(path, "w");
	if (!file || (fd >= 0 && ftruncate(fd, PAGE)))
		return 1;
	char *code =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	if (code == MAP_FAILED)
		return 1;
	memcpy(code, count_down, sizeof count_down);
	__builtin___clear_cache(code, code + sizeof count_down);
	for (int round = 1; round <= 2; round++) {
		const char *name = round == 1 ? "first" : "second";
		if (is_dump)
			dump_load(file, name, code, round);
		else
			fprintf(file, "%lx %zx %s\n", (unsigned long)code, sizeof count_down, name);
		fflush(file);
		printf("%s %llu\n", name, (unsigned long long)now());
		while (clock() < round * CLOCKS_PER_SEC / 4)
			((void (*)(int))code)(1000000);
	}
	return fclose(file);
}
