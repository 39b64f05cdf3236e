#include "capture/builtin.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define SOFTWARE_CGROUP_SWITCHES 11

static const struct reel_builtin plain[] = {
	{ { "cycles" }, "cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ { "instructions" }, NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ { "cache-references" }, NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
	{ { "cache-misses" }, NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ { "branches" }, "branch-instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ { "branch-misses" }, NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
	{ { "bus-cycles" }, NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES },
	{ { "stalled-cycles-frontend" },
	  "idle-cycles-frontend",
	  PERF_TYPE_HARDWARE,
	  PERF_COUNT_HW_STALLED_CYCLES_FRONTEND },
	{ { "stalled-cycles-backend" },
	  "idle-cycles-backend",
	  PERF_TYPE_HARDWARE,
	  PERF_COUNT_HW_STALLED_CYCLES_BACKEND },
	{ { "ref-cycles" }, NULL, PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES },
	{ { "cpu-clock" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
	{ { "task-clock" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
	{ { "page-faults" }, "faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
	{ { "context-switches" }, "cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ { "cpu-migrations" }, "migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS },
	{ { "minor-faults" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN },
	{ { "major-faults" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ },
	{ { "alignment-faults" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS },
	{ { "emulation-faults" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS },
	{ { "dummy" }, NULL, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY },
	{ { "cgroup-switches" }, NULL, PERF_TYPE_SOFTWARE, SOFTWARE_CGROUP_SWITCHES },
};

/* Each table is in the kernel's order, and each row starts with the spelling that is listed. */
#define SPELLINGS 4
enum { LOAD = 1, STORE = 2, PREFETCH = 4 };

static const char *const caches[][SPELLINGS] = {
	{ "L1-dcache", "L1-data", "l1-d", "l1d" },
	{ "L1-icache", "L1-instruction", "l1-i", "l1i" },
	{ "LLC", "L2" },
	{ "dTLB", "d-tlb", "Data-TLB" },
	{ "iTLB", "i-tlb", "Instruction-TLB" },
	{ "branch", "bpu", "btb", "bpc" },
	{ "node" },
};
static const uint8_t cache_operations[] = {
	LOAD | STORE | PREFETCH, LOAD | PREFETCH, LOAD | STORE | PREFETCH, LOAD | STORE | PREFETCH, LOAD, LOAD,
	LOAD | STORE | PREFETCH,
};
static const char *const operations[][SPELLINGS] = {
	{ "loads", "load", "read" },
	{ "stores", "store", "write" },
	{ "prefetches", "prefetch" },
};
static const char *const results[][SPELLINGS] = { { "refs", "access", "ops" }, { "misses", "miss" } };

static uint64_t cache_config(size_t cache, size_t operation, size_t result)
{
	return cache | operation << 8 | result << 16;
}

bool reel_builtin_next(size_t *position, struct reel_builtin *builtin)
{
	if (*position < REEL_COUNT(plain)) {
		*builtin = plain[(*position)++];
		return true;
	}
	for (;;) {
		size_t number = (*position)++ - REEL_COUNT(plain);
		size_t missed = number % 2, operation = number / 2 % REEL_COUNT(operations);
		size_t cache = number / 2 / REEL_COUNT(operations);
		if (cache >= REEL_COUNT(caches))
			return false;
		if (!(cache_operations[cache] >> operation & 1))
			continue;
		*builtin = (struct reel_builtin){ .type = PERF_TYPE_HW_CACHE,
						  .config = cache_config(cache, operation, missed) };
		snprintf(builtin->name.text, sizeof builtin->name.text, "%s-%s%s", caches[cache][0],
			 operations[operation][missed], missed ? "-misses" : "");
		return true;
	}
}

/** Takes one of the table's words, and a dash after it, from the start of *text. Gives its row, or -1. */
static int take_word(const char **text, const char *const table[][SPELLINGS], size_t rows)
{
	for (size_t row = 0; row < rows; row++) {
		for (size_t i = 0; i < SPELLINGS && table[row][i]; i++) {
			size_t length = strlen(table[row][i]);
			if (strncasecmp(*text, table[row][i], length) != 0)
				continue;
			const char *rest = *text + length;
			if (!*rest || (*rest == '-' && rest[1])) {
				*text = rest + (*rest == '-');
				return (int)row;
			}
		}
	}
	return -1;
}

static bool find_cache(const char *name, struct reel_attr *attr)
{
	int cache = take_word(&name, caches, REEL_COUNT(caches));
	if (cache < 0)
		return false;
	int operation = take_word(&name, operations, REEL_COUNT(operations));
	int result = take_word(&name, results, REEL_COUNT(results));
	operation = REEL_MAX(operation, 0);
	if (*name || !(cache_operations[cache] >> operation & 1))
		return false;
	attr->type = PERF_TYPE_HW_CACHE;
	attr->config = cache_config(cache, operation, REEL_MAX(result, 0));
	return true;
}

static bool find_raw(const char *name, struct reel_attr *attr)
{
	if (name[0] != 'r')
		return false;
	const char *digits = name + (strncmp(name, "r0x", 3) ? 1 : 3);
	size_t count = strspn(digits, "0123456789abcdefABCDEF");
	if (!count || count > 16 || digits[count])
		return false;
	attr->type = PERF_TYPE_RAW;
	attr->config = strtoull(digits, NULL, 16);
	return true;
}

bool reel_builtin_find(const char *name, struct reel_attr *attr)
{
	for (size_t i = 0; i < REEL_COUNT(plain); i++) {
		if (!strcmp(name, plain[i].name.text) || (plain[i].alias && !strcmp(name, plain[i].alias))) {
			attr->type = plain[i].type;
			attr->config = plain[i].config;
			return true;
		}
	}
	return find_cache(name, attr) || find_raw(name, attr);
}
